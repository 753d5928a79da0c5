"""Hogwild's replicas merge their changes to the weights by exchanging the rows that have changed.

The replicas' changes come from different examples, and should add up. But where a row converges on
each replica by itself, the changes repeat each other, and their sum would overshoot. So a row moves
by only a fraction of the sum, which is the least of these three:

- If one replica shrinks the row's distance from its optimum by e^-x, then R replicas should shrink
  it by e^-Rx. The code calls x the row's progress.
- The sum of the changes' squares, over the square of their sum, is 1 if they are orthogonal and
  1 / R if they are equal. Overshooting by less than twice still converges, so this is raised a bit.
- Along the stiff axis, where one example nearly makes a row converge, that ratio is not raised.

Those fractions also hold back true progress, and a higher rate on each replica makes up for that.
"""

import math
from dataclasses import dataclass

import numpy as np

from chares import saved_as
from chares.learners.strategies.chunked_problems import StreamRunner
from chares.native.arrays import Doubles, Floats, aligned_copy
from chares.native.embedding.changes import Changes, Replica

_OVER_RELAXATION = 1.6
# Within a step, a row is exchanged only once the other replicas' progress on it adds up to this.
_PROGRESS_TO_EXCHANGE = 0.3


def rate_scale_for(replicas: int) -> float:
    """Returns the factor of each replica's rate. Much more would make a replica unstable."""
    return min(math.sqrt(replicas), 2)


@dataclass(frozen=True)
class ExchangeRound:
    """The replicas have trained on these chunks since their last exchange."""

    first: int
    stop: int
    replicas: int
    is_last: bool  # In a step's last round, training has paused and every row is exchanged.


@saved_as("chares:DeltaTracker")
@dataclass
class DeltaTracker:
    base: Floats  # It holds each row as of its last exchange, and is the same on every replica.
    progress: Doubles  # Each row has made this much since then.
    fractions: Floats  # Each row moves by at most this fraction of the summed changes.
    axes: Floats | None = None  # These are the stiff axes of the exchange that is under way.
    sent: Changes | None = None
    equals_base: bool = True

    @staticmethod
    def of(table: Floats) -> "DeltaTracker":
        rows = len(table)
        return DeltaTracker(aligned_copy(table), np.zeros(rows), np.ones(rows, np.float32))

    def collect_changes(self, table: Floats, runner: StreamRunner, past: ExchangeRound) -> Changes:
        """Returns this replica's changes to the rows that are due to be exchanged."""
        replicas = past.replicas
        scaled_chunks = rate_scale_for(replicas) * (past.stop - past.first) / replicas
        self.progress += runner.convergence_rates(past.first) * scaled_chunks
        threshold = 0 if past.is_last else _PROGRESS_TO_EXCHANGE / max(replicas - 1, 1)
        due = np.flatnonzero(self.progress >= threshold)
        x = np.maximum(self.progress[due], 1e-9)
        self.fractions[due] = np.expm1(-replicas * x) / (replicas * np.expm1(-x))
        self.progress[due] = 0
        self.axes = runner.stiff_axes(self.base)
        changes = Replica(table, self.base, self.axes).changes(due)
        self.sent = None if past.is_last else changes
        self.equals_base = False
        return changes

    def merge_changes(self, table: Floats, total: Changes) -> None:
        """Applies the sum of all replicas' last changes. The table may have trained on since."""
        assert self.axes is not None
        replica = Replica(table, self.base, self.axes)
        replica.apply(total, self.fractions, _OVER_RELAXATION, self.sent)
        self.equals_base = self.sent is None
        self.sent = None
