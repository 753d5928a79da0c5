"""How a replica of a table keeps up with the others, by exchanging the rows that have changed.

The replicas' changes come from different examples, and should add up. But where a row settles on
each replica by itself, they repeat each other, and their sum would overshoot. So a row moves by
only a share of the sum, which is the least of these:

- If one replica leaves e^-x of the row's way to its optimum, R replicas should leave e^-Rx.
- The changes' own squares over the square of their sum, which is 1 if they are at right angles and
  1 / R if they are equal. Overshooting by less than twice still converges, so this is raised a bit.
- Along the one axis where a single example all but settles a row, that ratio as it is.

Those shares also hold back true progress, and a higher rate on each replica makes up for that.
"""

import math
from dataclasses import dataclass

import numpy as np

from chares import saved_as
from chares.learners.strategies.chunked_problems import StreamRunner
from chares.native.arrays import Doubles, Floats, aligned_copy
from chares.native.embedding.changes import Changes, Replica

_BOLDNESS = 1.6
# Within a step, a row travels only once the other replicas' x has come this far.
_DUE = 0.3


def boost_for(replicas: int) -> float:
    """Of the rate. Much more would unsettle each replica by itself."""
    return min(math.sqrt(replicas), 2)


@dataclass(frozen=True)
class ExchangeRound:
    """The chunks that the replicas have trained on since their last offers."""

    first: int
    stop: int
    replicas: int
    is_last: bool  # of its step, so that training has paused and every row is to travel


@saved_as("chares:DeltaTracker")
@dataclass
class DeltaTracker:
    base: Floats  # the table as of the last exchange of each row, the same on every replica
    owed: Doubles  # each row's x since then
    shares: Floats
    axes: Floats | None = None  # of the exchange under way
    offered: Changes | None = None
    is_settled: bool = True  # the table equals the base

    @staticmethod
    def of(table: Floats) -> "DeltaTracker":
        return DeltaTracker(
            aligned_copy(table), np.zeros(len(table)), np.ones(len(table), np.float32)
        )

    def offer(self, table: Floats, stream: StreamRunner, past: ExchangeRound) -> Changes:
        replicas = past.replicas
        self.owed += stream.convergence_rates(past.first) * (
            boost_for(replicas) * (past.stop - past.first) / replicas
        )
        due = np.flatnonzero(self.owed >= (0 if past.is_last else _DUE / max(replicas - 1, 1)))
        x = np.maximum(self.owed[due], 1e-9)
        self.shares[due] = np.expm1(-replicas * x) / (replicas * np.expm1(-x))
        self.owed[due], self.axes = 0, stream.stiff_axes(self.base)
        changes = Replica(table, self.base, self.axes).changes(due)
        self.offered, self.is_settled = None if past.is_last else changes, False
        return changes

    def accept(self, table: Floats, total: Changes) -> None:
        """Takes the sum of the last offers. The table may have trained on since."""
        assert self.axes is not None
        Replica(table, self.base, self.axes).apply(total, self.shares, _BOLDNESS, self.offered)
        self.offered, self.is_settled = None, self.offered is None
