"""Sentence-independent subsampling SGD (Shi, Hwang, Yao and Larson, 2013).

In a round, each worker runs SGD from the master's weights over a sample of its own. The master then
follows their changes, weighted by the logarithm of each worker's entropy, with momentum. Here every
worker keeps a copy of the master, so changed rows are all that travels, and no rank only waits.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import chares
from chares.learners.settings import check_numbers, real_number, whole_number
from chares.learners.strategies.chunked_problems import (
    Loss,
    Sample,
    SampleProblem,
    SampleRunner,
    SampleTrainer,
    end_of_step,
)
from chares.learners.strategies.shard_worker import run_pass
from chares.learners.strategies.strategy import ProblemKind, Strategy
from chares.native.arrays import Floats, aligned_copy, aligned_zeros
from chares.native.embedding.changes import Changes
from chares.native.language import GlobalWeights

_STEP_ROUNDS = 8
_FEWEST_ROUNDS, _SMALLEST_SAMPLE = 32, 64  # in an epoch, and in examples, unless the spec says
# A worker settles some directions within one round. Past these, the master would swing in them:
# the second is for changes that are stale, or rounds that are few.
_LONGEST_STEP, _SAFE_GAIN = 2, 1.5
_LEAST_WEIGHT = 0.01  # for an entropy under 1, whose logarithm is negative


@dataclass(frozen=True, kw_only=True)
class SisSGD(Strategy[SampleProblem, SampleTrainer]):
    """`sample` is what a worker takes in a round: so many sentences, or such a share of them all.
    Together the samples cover each sentence `overlap` times. `step` is the paper's α/n."""

    accepts = (ProblemKind.SAMPLE,)
    sample: int | float | None = None
    overlap: float | None = None
    step: float | None = None
    momentum: float | None = None
    synchronous: bool = True

    def __post_init__(self) -> None:
        check_numbers(
            self, {}, {"overlap": (1, 65_536), "step": (1e-6, 1e3), "momentum": (0, 0.999)}
        )
        if isinstance(self.sample, float):
            real_number("SisSGD's sample, as a share,", self.sample, 1e-9, 1)
        elif self.sample is not None:
            vars(self)["sample"] = whole_number("SisSGD's sample", self.sample, 1, 2**63 - 1)

    async def start(
        self, problems: Sequence[SampleProblem], shards: int | None
    ) -> list[SampleTrainer]:
        return [self._start_one(each, shards) for each in problems]

    def _start_one(self, problem: SampleProblem, shards: int | None) -> "SisTrainer":
        most = problem.examples // (_FEWEST_ROUNDS * _SMALLEST_SAMPLE)
        workers = shards or max(min(chares.rank_count(), most), 1)
        if isinstance(self.sample, float):
            share, overlap = self.sample, self.overlap or max(workers * self.sample, 1)
        else:
            usual = max(problem.examples // (workers * _FEWEST_ROUNDS), _SMALLEST_SAMPLE)
            share = (self.sample or min(usual, problem.usual_sample)) / problem.examples
            overlap = self.overlap or 1
        overlap = min(overlap, workers)
        rounds = max(round(overlap / (workers * share)), 1)
        # Step and momentum make up for the averaging, where there are rounds enough to settle.
        gain = min(workers / overlap, max(rounds / 4, _SAFE_GAIN))
        step = min(math.sqrt(max(gain / 2, 1)), _LONGEST_STEP)
        if not self.synchronous:
            step = gain = min(gain, _SAFE_GAIN)
        step = self.step or (step if self.momentum is None else 1)
        momentum = max(1 - step / gain, 0) if self.momentum is None else self.momentum
        schedule = SisSchedule(workers, rounds, overlap, step, momentum, not self.synchronous)
        return SisTrainer(schedule, chares.create_array(SisWorker, workers, problem, schedule))

    def describe(self) -> str:
        way = "add up their changed rows" if self.synchronous else "pass on changed rows in turn"
        return f"Driver ⇉ SisWorker[every shard], which {way} after each sample"


@chares.saved_as("chares:SisSchedule")
@dataclass(frozen=True)
class SisSchedule:
    workers: int
    rounds: int  # in an epoch
    overlap: float
    step: float
    momentum: float
    asynchronous: bool

    def sample(self, epoch: int, number: int, worker: int, scale: float) -> Sample:
        """A round has a stretch of the epoch. Its samples start evenly along it, and wrap."""
        start, stop = worker / self.workers, (worker + self.overlap) / self.workers
        spans = [(start, min(stop, 1)), (0, max(stop - 1, 0))]
        stretches = [((number + x) / self.rounds, (number + y) / self.rounds) for x, y in spans]
        return Sample(epoch, number / self.rounds, (number + 1) / self.rounds, stretches, scale)


@chares.saved_as("chares:SisTrainer")
@dataclass
class SisTrainer(SampleTrainer):
    schedule: SisSchedule
    workers: Any

    @property
    def chunks(self) -> int:
        """A chunk is one round."""
        return self.schedule.rounds

    async def replicas(self) -> int:
        return self.schedule.workers

    async def advance(self, first: int, end: int, scale: float = 1.0) -> tuple[int, Loss]:
        stop, epoch = end_of_step(first, end, _STEP_ROUNDS), first // self.chunks
        rounds = first - epoch * self.chunks, stop - epoch * self.chunks
        await self.workers.catch_up()
        return stop, await self.workers.train.reduce(chares.SUM, epoch, *rounds, scale)

    async def validate(self) -> Loss:
        await self.workers.catch_up()
        loss: Loss = await self.workers.validate.reduce(chares.SUM)
        return loss

    async def keep(self) -> None:
        await self.workers[0].keep()

    async def revert(self) -> None:
        """To the weights that were last kept."""
        await self.workers.revert()

    async def tables(self) -> list[Floats]:
        return [await self.workers[0].weights()]

    def advice(self) -> str:
        schedule = self.schedule
        others = (
            f", or SisSGD's step from {schedule.step:.3g} or momentum from {schedule.momentum:.3g}"
        )
        return others * ((schedule.step, schedule.momentum) != (1, 0))

    async def discard(self) -> None:
        await chares.destroy(self.workers)


@chares.saved_as("chares:SisWorker")
class SisWorker(chares.Endpoint):
    """Between steps all hold the same master. Only the first saves it; the rest ask again."""

    def __init__(self, problem: SampleProblem, schedule: SisSchedule) -> None:
        self.problem, self.schedule = problem, schedule
        self.master: GlobalWeights | None = None
        self.best: Floats | None = None
        table = aligned_zeros(problem.shape)
        self._sampler.initialise(table)
        self._adopt(table, None)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_sampler"}
        return state | {"master": None if self.index else self.snapshot()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if state["master"]:
            self._adopt(*state["master"])

    async def train(self, epoch: int, first: int, stop: int, scale: float) -> Loss:
        schedule, total = self.schedule, Loss()
        for number in range(first, stop):
            loss, offer = await self._learn(schedule.sample(epoch, number, self.index, scale))
            if schedule.asynchronous:
                await self._take_turn(offer, is_first=number == first)
            else:
                self._follow(await chares.allreduce(self, chares.SUM, offer), schedule.workers, 1)
            total += loss
        if schedule.asynchronous:
            await self._hear(range(self.index + 1, schedule.workers))
        return total

    async def validate(self) -> Loss:
        return await run_pass(
            self._sampler.validate(self._master.table, self.index, self.schedule.workers)
        )

    async def catch_up(self) -> None:
        if self.master is None:
            self._adopt(*await chares.array_of(self.proxy)[0].snapshot())

    def snapshot(self) -> tuple[Floats, Floats]:
        return self._master.base, self._master.velocity

    def weights(self) -> Floats:
        return self._master.base

    def keep(self) -> None:
        self.best = self._master.base.copy()

    def revert(self) -> None:
        self.master = None
        if self.best is not None:
            self._adopt(self.best, None)

    async def _learn(self, sample: Sample) -> tuple[Loss, "WeightedChanges"]:
        master, changed = self._master, np.zeros(self.problem.shape[0], np.uint8)
        loss, decay = await run_pass(self._sampler.train(master.table, changed, sample))
        weight = max(math.log(max(min(loss.mean / math.log(2), 1e9), 1)), _LEAST_WEIGHT)
        # The turns of the asynchronous mode have no sum to divide by.
        weight = 1 if self.schedule.asynchronous else weight
        return loss, WeightedChanges(master.changes(np.flatnonzero(changed), weight), weight, decay)

    def _follow(self, total: "WeightedChanges", workers: int, share: float) -> None:
        """For the offers of so many workers, which are such a share of a round."""
        schedule = self.schedule
        gain, momentum = schedule.step / (1 - schedule.momentum), schedule.momentum**share
        factor = gain * share * (1 - momentum) / total.weight
        shrink = math.exp(-gain * share * total.decay / workers)
        self._master.follow(total.changes, factor, momentum, shrink)

    async def _take_turn(self, offer: "WeightedChanges", is_first: bool) -> None:
        """All follow the offers in one order, so a worker waits only for those before its own."""
        own, workers = self.index, chares.array_of(self.proxy)
        for other in (each for each in range(len(workers)) if each != own):
            chares.Channel(self, workers[other]).send(offer)
        await self._hear([*range(own + 1, 0 if is_first else len(workers)), *range(own)])
        self._follow(offer, 1, 1 / len(workers))

    async def _hear(self, others: Any) -> None:
        workers = chares.array_of(self.proxy)
        for other in others:
            self._follow(await chares.Channel(self, workers[other]).receive(), 1, 1 / len(workers))

    def _adopt(self, weights: Floats, velocity: Floats | None) -> None:
        moving = aligned_zeros(weights.shape) if velocity is None else aligned_copy(velocity)
        self.master = GlobalWeights(aligned_copy(weights), aligned_copy(weights), moving)

    @property
    def _master(self) -> GlobalWeights:
        assert self.master is not None
        return self.master

    @functools.cached_property
    def _sampler(self) -> SampleRunner:
        """Not at once: after a restart its files may be gone, with the plan that they were for."""
        return self.problem.open(chares.directory())


@dataclass(frozen=True)
class WeightedChanges:
    changes: Changes  # times the weight
    weight: float
    decay: float

    def __add__(self, other: "WeightedChanges") -> "WeightedChanges":
        return WeightedChanges(*(getattr(self, name) + getattr(other, name) for name in vars(self)))
