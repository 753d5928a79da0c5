"""Passes of an online learner over one shard. native/online/ has the mathematics."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from chares.learners.data.shards import Shard
from chares.learners.linear.objective import row_work, slices
from chares.learners.protocols import Pass, Share, Tally
from chares.native.arrays import Ints, Rows
from chares.native.linear import shuffle
from chares.native.online import Lesson, Step
from chares.native.online.decoder import Decoder
from chares.native.online.table import Table


@dataclass(frozen=True)
class OnlineProblem:
    """It has no optimum to stop at, which its tolerance of 0 says."""

    learner: Any
    features: int
    classes: int  # 1 in regression
    length: float  # an example's mean squared length, with the bias
    sets: Rows | None  # the classes of each label, where it has several
    decoder: Decoder | None  # with which it learns from whole sentences
    tolerance: float = 0.0

    def first_weights(self) -> Table:
        columns = self.classes + (self.learner.step(self, 0, 1).rule == "count")
        return Table.blank(self.features, columns, self.learner.averages)

    def open(self, shard: Shard, rows: Ints, seed: int, state: Any) -> "OnlineSweep":
        return OnlineSweep(self, shard, rows, seed, state or Progress())

    def merit(self, weights: Table, tally: Tally) -> None:
        return None

    def solution(self, weights: Table, owned: list[Any]) -> Table:
        solution: Table = self.learner.finished(weights.mean(), self)
        return solution


@dataclass
class Progress:
    passes: int = 0


class OnlineSweep:
    def __init__(
        self, problem: OnlineProblem, shard: Shard, rows: Ints, seed: int, state: Progress
    ) -> None:
        self.state, self._problem, self._shard, self._seed = state, problem, shard, seed
        truth, sentences = shard.targets if shard.labels is None else shard.labels, None
        self._units, self._rows = rows, len(rows)
        if problem.decoder and shard.starts is not None:
            is_chosen = np.zeros(len(shard.rows), bool)
            is_chosen[rows] = True
            self._units = np.flatnonzero(is_chosen[shard.starts[:-1]]).astype(np.int32)
            sentences = problem.decoder, shard.starts
        assert truth is not None
        self._lesson = Lesson(shard.rows, truth, problem.classes, problem.sets, sentences)
        self._work = row_work(shard.rows) * math.ceil(problem.classes / 16) * len(rows)

    def sweep(self, weights: Table, share: Share) -> Pass:
        problem, passes, order = self._problem, self.state.passes, self._units.copy()
        shuffle(order, self._seed, self._shard.number, passes)
        key = int(
            np.random.SeedSequence([self._seed, self._shard.number, passes]).generate_state(
                1, np.uint64
            )[0]
        )
        loss, done = 0.0, 0
        for units in slices(order, self._work // max(len(order), 1) + 1):
            step: Step = problem.learner.step(problem, passes + done / len(order), share.among)
            loss += self._lesson.teach(weights, step, units, key)
            if decay := problem.learner.decay * step.rate:
                weights.scale(math.exp(-decay * len(units)))
            done += len(units)
            yield
        self.state.passes += 1
        nothing = np.zeros(1)
        return Tally(np.array([loss]), nothing, np.array([float(self._rows)]), nothing, self._work)

    def own(self) -> None:
        return None
