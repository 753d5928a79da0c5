"""Multinomial naive Bayes: a pass that counts, and the weights that the counts give."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from chares import InputError, saved_as
from chares.learners.data.shards import Shard
from chares.learners.linear.objective import row_work, slices
from chares.learners.online.problem import OnlineState, updater_for
from chares.learners.strategies.sharded_problems import Pass, PassSettings, PassStatistics
from chares.native.arrays import Doubles, Ints, Rows
from chares.native.online import UpdateRule
from chares.native.online.table import Table

# In single precision, a count that goes up by one at a time sticks at 2^24.
_BATCH = 1 << 20


@saved_as("chares:BayesProblem")
@dataclass(frozen=True)
class BayesProblem:
    """Its table has a column of counts for each class, and then one for all the examples."""

    smoothing: float
    features: int
    classes: int
    sets: Rows | None  # the classes of each label, where it has several
    tolerance: float = 0.0

    def first_weights(self) -> Table:
        return Table.blank(self.features, self.classes + 1, averaged=False)

    def open(self, shard: Shard, rows: Ints, seed: int, state: Any) -> "Counting":
        if shard.rows.values is not None and shard.rows.values.min(initial=0) < 0:
            raise InputError("NaiveBayes counts features, so their values cannot be negative")
        return Counting(self, shard, rows, state or OnlineState())

    def dual_objective(self, weights: Table, statistics: PassStatistics) -> None:
        return None

    def solution(self, weights: Table, owned: list[Any]) -> Table:
        """A feature that it never counted has no row, so a fold knows only its own features."""
        table, counts = weights.copy(), weights.weights[1:].astype(np.float64)
        if not len(counts):  # a fold may leave it no examples
            return table
        bias, own = table.slots[-1] - 1, counts[:, : self.classes]
        logs = self._logs(own, bias)
        # A class with no examples has even chances, with which it could outscore the others.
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
        """Of each feature's chance in each class, and in the bias's row, of the class's own."""
        totals = counts.sum(axis=0) - counts[bias] + self.smoothing * max(len(counts) - 1, 1)
        logs: Doubles = np.log(counts + self.smoothing) - np.log(totals)
        logs[bias] = np.log(np.maximum(counts[bias], 1e-9))
        return logs


class Counting:
    def __init__(self, problem: BayesProblem, shard: Shard, rows: Ints, state: OnlineState) -> None:
        self.state, self._problem, self._rows = state, problem, rows
        self._updater = updater_for(shard, problem.classes, problem.sets)
        self._row_work = row_work(shard.rows)

    def sweep(self, weights: Table, share: PassSettings) -> Pass:
        """Any pass after the first has nothing to add."""
        rows = self._rows[: 0 if self.state.passes else None]
        for start in range(0, len(rows), _BATCH):
            counts = self._problem.first_weights()
            for some in slices(rows[start : start + _BATCH], self._row_work):
                self._updater.update(counts, UpdateRule("count"), some, 0)
                yield
            counts.scale(round(share.averaged_passes))  # so that the shards' mean is their sum
            weights += counts
        self.state.passes += 1
        return PassStatistics.of_loss(0, len(rows), self._row_work * len(rows))

    def local_result(self) -> None:
        return None
