"""Multinomial naive Bayes: a pass that counts, and the weights that the counts give."""

from dataclasses import dataclass

import numpy as np

from chares import InputError, saved_as
from chares.learners.data.shards import Shard
from chares.learners.linear.class_weights import times_label_weights
from chares.learners.linear.objective import row_work, slices
from chares.learners.online.problem import OnlineState, updater_for
from chares.learners.strategies.sharded_problems import Pass, PassSettings, PassStatistics
from chares.native.arrays import Doubles, Ints, Rows
from chares.native.online import UpdateRule
from chares.native.online.table import WeightTable

# In single precision, a count that goes up by one at a time sticks at 2^24.
_BATCH = 1 << 20


@saved_as("chares:BayesProblem")
@dataclass(frozen=True)
class BayesProblem:
    """Counts features in a table, with a column for each class and one for all the examples."""

    smoothing: float
    features: int
    classes: int
    sets: Rows | None  # In a multi-label task, it has the classes of each label.
    tolerance: float = 0.0
    class_weights: list[float] | None = None

    def first_weights(self) -> WeightTable:
        return WeightTable.blank(self.features, self.classes + 1, averaged=False)

    def open(self, shard: Shard, rows: Ints, seed: int, state: OnlineState | None) -> "BayesSweep":
        check_counts(shard)
        return BayesSweep(self, shard, rows, state or OnlineState())

    def dual_objective(self, weights: WeightTable, statistics: PassStatistics) -> None:
        return None

    def solution(self, weights: WeightTable, owned: list[None]) -> WeightTable:
        """Turns counts into weights. A feature with no count has no row, so a fold ignores it."""
        table, counts = weights.copy(), weights.weights[1:].astype(np.float64)
        if not len(counts):  # A fold may leave it no examples.
            return table
        bias, own = table.slots[-1] - 1, counts[:, : self.classes]
        logs = self._logs(own, bias)
        # A class with no examples gives every feature one probability, and so could outscore the
        # rest.
        if self.sets is None:
            is_seen = own[bias] > 0
            logs[:, ~is_seen] = logs[:, is_seen].min(axis=1, keepdims=True)
            # This changes no answer, and shows the features that tell the classes apart.
            logs -= logs.mean(axis=1, keepdims=True)
            logs[bias, ~is_seen] -= 1
        else:
            rest = np.maximum(counts[:, self.classes, None] - own, 0)
            logs -= self._logs(rest, bias)
            is_certain = (own[bias] == 0) | (rest[bias] == 0)
            logs[np.ix_(np.arange(len(logs)) != bias, is_certain)] = 0
        table.weights[1:] = 0
        table.weights[1:, : self.classes] = logs
        return table

    def _logs(self, counts: Doubles, bias: int) -> Doubles:
        """Returns each feature's log-probability in each class. The bias's row has the priors."""
        totals = counts.sum(axis=0) - counts[bias] + self.smoothing * max(len(counts) - 1, 1)
        logs: Doubles = np.log(counts + self.smoothing) - np.log(totals)
        logs[bias] = np.log(np.maximum(counts[bias], 1e-9))
        return logs


def check_counts(shard: Shard) -> None:
    if shard.rows.values is not None and shard.rows.values.min(initial=0) < 0:
        raise InputError("NaiveBayes counts features, so their values cannot be negative")


class BayesSweep:
    def __init__(self, problem: BayesProblem, shard: Shard, rows: Ints, state: OnlineState) -> None:
        self.state, self._problem, self._rows = state, problem, rows
        costs = times_label_weights(shard.costs, shard, problem.class_weights)
        self._updater = updater_for(shard, problem.classes, problem.sets, costs=costs)
        self._row_work = row_work(shard.rows)

    def sweep(self, weights: WeightTable, share: PassSettings) -> Pass:
        """Counts the examples in the first pass. Any later pass has nothing to add."""
        rows = self._rows[:0] if self.state.passes else self._rows
        for start in range(0, len(rows), _BATCH):
            counts = self._problem.first_weights()
            for some in slices(rows[start : start + _BATCH], self._row_work):
                self._updater.update(counts, UpdateRule("count"), some, 0)
                yield
            counts.scale(
                round(share.averaged_passes)
            )  # This makes the shards' mean equal to their sum.
            weights += counts
        self.state.passes += 1
        return PassStatistics.of_loss(0, len(rows), self._row_work * len(rows))

    def local_result(self) -> None:
        return None
