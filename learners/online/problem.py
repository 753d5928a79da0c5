"""Passes of an online learner over one shard. native/online/ has the mathematics."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from chares import saved_as
from chares.learners.data.shards import Shard
from chares.learners.linear.objective import row_work, slices
from chares.learners.strategies.problems import DivergedError, Pass, PassSettings, PassStatistics
from chares.learners.strategies.worker import OVERFLOW
from chares.native.arrays import Ints, Longs, Rows
from chares.native.linear import shuffle
from chares.native.online import Lesson, Step
from chares.native.online.decoder import Decoder
from chares.native.online.table import Table

# Weights decay between kernel calls, and by no more than this share each time.
_MOST_DECAY = 0.05


@saved_as("chares:OnlineProblem")
@dataclass(frozen=True)
class OnlineProblem:
    """It has no optimum to stop at, which its tolerance of 0 says."""

    learner: Any
    examples: int
    features: int
    classes: int  # 1 in regression
    length: float  # an example's mean squared length, with the bias
    sets: Rows | None  # the classes of each label, where it has several
    decoder: Decoder | None  # with which it learns from whole sentences
    tolerance: float = 0.0

    @property
    def is_regression(self) -> bool:
        return self.classes == 1 and self.sets is None

    def first_weights(self) -> Table:
        return Table.blank(self.features, self.classes, self.learner.averages)

    def open(self, shard: Shard, rows: Ints, seed: int, state: Any) -> "OnlineSweep":
        return OnlineSweep(self, shard, rows, seed, state or OnlineState())

    def merit(self, weights: Table, statistics: PassStatistics) -> None:
        return None

    def solution(self, weights: Table, owned: list[Any]) -> Table:
        with np.errstate(over="ignore", invalid="ignore"):
            solution = weights.mean()
        if not np.isfinite(solution.weights).all():
            raise DivergedError(OVERFLOW)
        return solution


@saved_as("chares:OnlineState")
@dataclass
class OnlineState:
    passes: int = 0


class OnlineSweep:
    def __init__(
        self, problem: OnlineProblem, shard: Shard, rows: Ints, seed: int, state: OnlineState
    ) -> None:
        self.state, self._problem, self._shard, self._seed = state, problem, shard, seed
        self._units, self._rows, sentences = rows, len(rows), None
        if problem.decoder and shard.starts is not None:
            chosen = rows.searchsorted(shard.starts)
            self._units = np.flatnonzero(np.diff(chosen)).astype(np.int32)
            sentences = problem.decoder, shard.starts
        self._lesson = lesson_of(shard, problem.classes, problem.sets, sentences)
        self._work = row_work(shard.rows) * math.ceil(problem.classes / 16) * len(rows)

    def sweep(self, weights: Table, share: PassSettings) -> Pass:
        passes, loss = self.state.passes, 0.0
        for lost in self.teach(weights, *self.order(passes), passes, passes + 1, share.among):
            loss += lost
            yield
        self.state.passes += 1
        return statistics_of(loss, self._rows, self._work)

    def order(self, passes: int) -> tuple[Ints, int]:
        """The examples or sentences as that pass takes them, and the key of its dropout."""
        order, seeds = self._units.copy(), [self._seed, self._shard.number, passes]
        shuffle(order, *seeds)
        return order, int(np.random.SeedSequence(seeds).generate_state(1, np.uint64)[0])

    def teach(
        self, weights: Table, order: Ints, key: int, since: float, until: float, among: float
    ) -> Iterator[float]:
        """Yields the loss of each kernel call. Training goes from so many passes to so many."""
        problem, learner, done = self._problem, self._problem.learner, 0
        decay = learner.decay * learner.step(problem, since, among).rate
        for some in slices(order, self._work // max(len(self._units), 1) + 1):
            parts = min(math.ceil(decay * len(some) / _MOST_DECAY), len(some))
            for units in np.array_split(some, max(parts, 1)):
                passes = since + (until - since) * done / max(len(order), 1)
                step: Step = learner.step(problem, passes, among)
                loss = self._lesson.teach(weights, step, units, key)
                if decay:
                    with np.errstate(over="ignore", invalid="ignore"):  # `solution` reports it
                        weights.scale(math.exp(-learner.decay * step.rate * len(units)))
                done += len(units)
                yield loss

    def rows_in(self, units: Ints) -> int:
        starts = self._shard.starts if self._problem.decoder else None
        return len(units) if starts is None else int((starts[units + 1] - starts[units]).sum())

    def own(self) -> None:
        return None


def lesson_of(
    shard: Shard, classes: int, sets: Rows | None, sentences: tuple[Decoder, Longs] | None = None
) -> Lesson:
    truth = shard.targets if shard.labels is None else shard.labels
    assert truth is not None
    return Lesson(shard.rows, truth, classes, sets, sentences)


def statistics_of(loss: float, rows: int, work: int) -> PassStatistics:
    nothing = np.zeros(1)
    return PassStatistics(np.array([loss]), nothing, np.array([float(rows)]), nothing, work)
