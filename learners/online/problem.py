"""Passes of an online learner over one shard. native/online/ has the mathematics."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Protocol

import numpy as np

from chares import saved_as
from chares.learners.data.shards import Shard
from chares.learners.linear.class_weights import times_label_weights
from chares.learners.linear.objective import row_work, slices
from chares.learners.linear.start import StartingWeights
from chares.learners.strategies.chunked_problems import DownpourDefaults, Loss
from chares.learners.strategies.shard_worker import OVERFLOW, open_on_shard
from chares.learners.strategies.sharded_problems import (
    Assignment,
    Pass,
    PassSettings,
    PassStatistics,
)
from chares.learners.strategies.strategy import DivergedError
from chares.native.arrays import Floats, Ints, Longs, Rows
from chares.native.linear import shuffle
from chares.native.online import OnlineUpdater, UpdateRule
from chares.native.online.decoder import Decoder
from chares.native.online.table import WeightTable, width_for

# Weights decay between kernel calls, and by no more than this share each time.
_MOST_DECAY = 0.05
_ROW, _FEWEST_CHUNKS, _MOST_EXAMPLES = 32, 32, 4096  # The least number of chunks is for each shard.

# The kernels know nothing of checkpoints, so their classes get their saved names here.
saved_as("chares:Rows")(Rows)
saved_as("chares:WeightTable")(WeightTable)


class RuleSource(Protocol):
    """What a problem needs of its learner. `Incremental` describes these."""

    averages: ClassVar[bool]

    @property
    def decay(self) -> float: ...

    def step(self, problem: "OnlineProblem", passes: float, among: float) -> UpdateRule: ...


@saved_as("chares:OnlineProblem")
@dataclass(frozen=True)
class OnlineProblem:
    """An online learner's problem. It has no optimum to stop at, so its tolerance is 0."""

    learner: RuleSource
    examples: int
    features: int
    classes: int  # It is 1 in regression.
    length: float  # It is the examples' mean squared norm, with the bias.
    sets: Rows | None  # In a multi-label task, it has the classes of each label.
    decoder: Decoder | None  # With a decoder, it learns from whole sentences.
    tolerance: float = 0.0
    class_weights: list[float] | None = None
    start: StartingWeights | None = None

    @property
    def is_regression(self) -> bool:
        return self.classes == 1 and self.sets is None

    def first_weights(self) -> WeightTable:
        if self.start is None:
            return WeightTable.blank(self.features, self.classes, self.learner.averages)
        table = WeightTable.zeros(self.features, self.classes, self.learner.averages)
        self.start.write_to(table.weights[1:, : self.classes])
        return table

    def open(
        self, shard: Shard, rows: Ints, seed: int, state: "OnlineState | None"
    ) -> "OnlineSweep":
        return OnlineSweep(self, shard, rows, seed, state or OnlineState())

    def in_chunks(self, assignment: Assignment) -> "OnlineChunks":
        return OnlineChunks(assignment)

    def dual_objective(self, weights: WeightTable, statistics: PassStatistics) -> None:
        return None

    def solution(self, weights: WeightTable, owned: list[None]) -> WeightTable:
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
        self._shares: Floats | None = None
        costs = times_label_weights(shard.costs, shard, problem.class_weights)
        if problem.decoder and shard.starts is not None:
            chosen = rows.searchsorted(shard.starts)
            self._units = np.flatnonzero(np.diff(chosen)).astype(np.int32)
            sentences = problem.decoder, shard.starts
        elif costs is not None:
            self._units, self._shares = _weighted_visits(rows, costs)
            self._rows = self.rows_in(self._units)
        self._updater = updater_for(shard, problem.classes, problem.sets, sentences, self._shares)
        visits = len(rows if sentences else self._units)
        self._work = row_work(shard.rows) * math.ceil(problem.classes / 16) * visits
        # The weights decay towards the earlier model's, so it keeps what the data does not touch.
        decays = problem.start and problem.learner.decay
        self._origin = problem.first_weights().weights if decays else None

    def sweep(self, weights: WeightTable, share: PassSettings) -> Pass:
        passes, loss = self.state.passes, 0.0
        order, key = self.order(passes)
        for lost in self.train(weights, order, key, passes, passes + 1, share.averaged_passes):
            loss += lost
            yield
        self.state.passes += 1
        return PassStatistics.of_loss(loss, self._rows, self._work)

    def order(self, passes: int) -> tuple[Ints, int]:
        """Returns that pass's order of the examples or sentences, and the seed of its dropout."""
        order, seeds = self._units.copy(), [self._seed, self._shard.number, passes]
        shuffle(order, *seeds)
        return order, int(np.random.SeedSequence(seeds).generate_state(1, np.uint64)[0])

    def train(
        self, weights: WeightTable, order: Ints, key: int, since: float, until: float, among: float
    ) -> Iterator[float]:
        """Yields the loss of each kernel call. `since` and `until` are measured in passes."""
        problem, learner, done = self._problem, self._problem.learner, 0
        decay = learner.decay * learner.step(problem, since, among).rate
        for some in slices(order, self._work // max(len(self._units), 1) + 1):
            parts = min(math.ceil(decay * len(some) / _MOST_DECAY), len(some))
            for units in np.array_split(some, max(parts, 1)):
                passes = since + (until - since) * done / max(len(order), 1)
                step = learner.step(problem, passes, among)
                loss = self._updater.update(weights, step, units, key)
                if decay:
                    seen = len(units) if self._shares is None else float(self._shares[units].sum())
                    # `solution` reports an overflow.
                    with np.errstate(over="ignore", invalid="ignore"):
                        weights.scale(math.exp(-learner.decay * step.rate * seen), self._origin)
                done += len(units)
                yield loss

    def rows_in(self, units: Ints) -> int:
        """Counts the examples or tokens in these visits. A visit may be a share of an example."""
        if self._shares is not None:
            return round(float(self._shares[units].sum(dtype=np.float64)))
        starts = self._shard.starts if self._problem.decoder else None
        return len(units) if starts is None else int((starts[units + 1] - starts[units]).sum())

    def local_result(self) -> None:
        return None


def _weighted_visits(rows: Ints, costs: Floats) -> tuple[Ints, Floats]:
    """Returns the rows that a pass visits, and the share of a step that each takes at a visit.

    The weights are scaled to a mean of 1, so that they leave the learning rate alone. A heavy
    example is visited several times, since one long step would overshoot.
    """
    rows = rows[costs[rows] > 0]
    weights = costs[rows].astype(np.float64)
    weights /= weights.mean() if len(rows) else 1
    visits, shares = np.ceil(weights).astype(np.int64), np.zeros_like(costs)
    shares[rows] = weights / visits
    return np.repeat(rows, visits), shares


def updater_for(
    shard: Shard,
    classes: int,
    sets: Rows | None,
    sentences: tuple[Decoder, Longs] | None = None,
    costs: Floats | None = None,
) -> OnlineUpdater:
    truth = shard.targets if shard.labels is None else shard.labels
    assert truth is not None
    return OnlineUpdater(shard.rows, truth, classes, sets, sentences, costs)


@saved_as("chares:OnlineChunks")
@dataclass(frozen=True)
class OnlineChunks:
    """The same passes as a `ChunkProblem`, on a dense table. The shards give chunks in turn."""

    defaults = DownpourDefaults(push_every=2, adagrad_rate=0.1)
    assignment: Assignment

    @property
    def problem(self) -> OnlineProblem:
        problem: OnlineProblem = self.assignment.problem
        return problem

    @property
    def shape(self) -> tuple[int, int]:
        return math.ceil(math.prod(self._cells) / _ROW), _ROW

    @property
    def chunks(self) -> int:
        shards = len(self.assignment.shards)
        return shards * max(self.problem.examples // (shards * _MOST_EXAMPLES), _FEWEST_CHUNKS)

    def open(self, directory: Path) -> "OnlineChunkRunner":
        return OnlineChunkRunner(self)

    @property
    def averages(self) -> bool:
        return self.problem.learner.averages

    def solution(self, table: Floats) -> WeightTable:
        return self.problem.solution(self.weights_in(table), [])

    def weights_in(self, table: Floats) -> WeightTable:
        """Returns a view of the flat table as a table of weights."""
        rows = table.reshape(-1)[: math.prod(self._cells)].reshape(self._cells)
        return WeightTable(np.arange(1, len(rows), dtype=np.int32), rows, is_full=True)

    @property
    def _cells(self) -> tuple[int, int]:
        return self.problem.features + 2, width_for(self.problem.classes)


class OnlineChunkRunner:
    def __init__(self, whole: OnlineChunks) -> None:
        self._whole = whole
        self._sweeps: dict[int, OnlineSweep] = {}
        self._orders: dict[int, tuple[int, Ints, int]] = {}
        self._viewed: tuple[Floats, WeightTable] | None = None

    def initialise(self, table: Floats) -> None:
        if (problem := self._whole.problem).start:
            self._whole.weights_in(table).weights[...] = problem.first_weights().weights

    def train(self, table: Floats, chunk: int, rate_scale: float) -> Loss:
        assignment = self._whole.assignment
        shards = len(assignment.shards)
        each = self._whole.chunks // shards  # A shard has this many chunks in a pass.
        passes, at = divmod(chunk, self._whole.chunks)
        number, shard = divmod(at, shards)
        if shard not in self._sweeps:
            self._sweeps[shard] = open_on_shard(assignment, shard, None)
        sweep = self._sweeps[shard]
        if shard not in self._orders or self._orders[shard][0] != passes:
            self._orders[shard] = passes, *sweep.order(passes)
        if self._viewed is None or self._viewed[0] is not table:
            self._viewed = table, self._whole.weights_in(table)
        _, order, key = self._orders[shard]
        units = order[len(order) * number // each : len(order) * (number + 1) // each]
        done = passes + number / each, passes + (number + 1) / each
        return Loss(sum(sweep.train(self._viewed[1], units, key, *done, 1)), sweep.rows_in(units))
