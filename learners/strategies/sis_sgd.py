"""This is sentence-independent subsampling SGD (Shi, Hwang, Yao and Larson, 2013).

In a round, each worker runs SGD from the master's weights over a sample of its own. The master then
follows their changes, weighted by the logarithm of each worker's entropy, with momentum. Here every
worker keeps a copy of the master, so changed rows are all that travels, and no rank only waits.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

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
from chares.learners.strategies.strategy import ChareProxy, ProblemKind, Strategy
from chares.native.arrays import Floats, aligned_copy, aligned_zeros
from chares.native.embedding.changes import Changes
from chares.native.language import GlobalWeights

_STEP_ROUNDS = 8
# Unless the spec says otherwise, an epoch has this many rounds and a sample this many examples.
_FEWEST_ROUNDS, _SMALLEST_SAMPLE = 32, 64
# A worker converges in some directions within one round, and past these limits the master would
# oscillate in them. The second applies when changes are stale, or rounds are few.
_LONGEST_STEP, _SAFE_GAIN = 2, 1.5
_LEAST_WEIGHT = 0.01  # An entropy under 1 would otherwise have a negative weight.


@dataclass(frozen=True, kw_only=True)
class SisSGD(Strategy[SampleProblem, SampleTrainer]):
    """In a round, a worker takes `sample` sentences or, if that is a float, such a share of all.
    Together the samples cover each sentence `overlap` times. `step` is the paper's α/n."""

    accepts = (ProblemKind.SAMPLE,)
    sample: int | float | None = None
    overlap: float | None = None
    step: float | None = None
    momentum: float | None = None
    synchronous: bool = True

    def __post_init__(self) -> None:
        limits = {"overlap": (1, 65_536), "step": (1e-6, 1e3), "momentum": (0, 0.999)}
        check_numbers(self, {}, limits)
        if isinstance(self.sample, float):
            real_number("SisSGD's sample, as a share,", self.sample, 1e-9, 1)
        elif self.sample is not None:
            vars(self)["sample"] = whole_number("SisSGD's sample", self.sample, 1, 2**63 - 1)

    async def start(
        self, problems: Sequence[SampleProblem], shards: int | None
    ) -> list[SampleTrainer]:
        trainers: list[SampleTrainer] = []
        for problem in problems:
            schedule = self._schedule(problem, shards)
            workers = chares.create_array(SisWorker, schedule.workers, problem, schedule)
            trainers.append(SisTrainer(schedule, workers))
        return trainers

    def _schedule(self, problem: SampleProblem, shards: int | None) -> "SisSchedule":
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
        # Step and momentum make up for the averaging, where there are enough rounds to converge.
        gain = min(workers / overlap, max(rounds / 4, _SAFE_GAIN))
        step = min(math.sqrt(max(gain / 2, 1)), _LONGEST_STEP)
        if not self.synchronous:
            step = gain = min(gain, _SAFE_GAIN)
        step = self.step or (step if self.momentum is None else 1)
        momentum = max(1 - step / gain, 0) if self.momentum is None else self.momentum
        return SisSchedule(workers, rounds, overlap, step, momentum, not self.synchronous)

    def describe(self) -> str:
        way = "add up their changed rows" if self.synchronous else "pass on changed rows in turn"
        return f"Driver ⇉ SisWorker[every shard], which {way} after each sample"


@chares.saved_as("chares:SisSchedule")
@dataclass(frozen=True)
class SisSchedule:
    workers: int
    rounds: int  # An epoch has this many.
    overlap: float
    step: float
    momentum: float
    asynchronous: bool

    def sample(self, epoch: int, number: int, worker: int, scale: float) -> Sample:
        """Returns a worker's sample. A round's samples are evenly spaced in it, and wrap round."""
        start, stop = worker / self.workers, (worker + self.overlap) / self.workers
        spans = [(start, min(stop, 1)), (0, max(stop - 1, 0))]
        stretches = [((number + x) / self.rounds, (number + y) / self.rounds) for x, y in spans]
        return Sample(epoch, number / self.rounds, (number + 1) / self.rounds, stretches, scale)


@chares.saved_as("chares:SisTrainer")
@dataclass
class SisTrainer(SampleTrainer):
    schedule: SisSchedule
    workers: ChareProxy

    @property
    def chunks(self) -> int:
        """A chunk is one round."""
        return self.schedule.rounds

    async def replicas(self) -> int:
        return self.schedule.workers

    async def advance(self, first: int, end: int, scale: float = 1.0) -> tuple[int, Loss]:
        epoch, first_round = divmod(first, self.chunks)
        stop = end_of_step(first, end, _STEP_ROUNDS)
        rounds = first_round, first_round + stop - first
        await self.workers.restore_master()
        return stop, await self.workers.train.reduce(chares.SUM, epoch, *rounds, scale)

    async def validate(self) -> Loss:
        await self.workers.restore_master()
        loss: Loss = await self.workers.validate.reduce(chares.SUM)
        return loss

    async def keep(self) -> None:
        await self.workers[0].keep()

    async def revert(self) -> None:
        await self.workers.revert()

    async def tables(self) -> list[Floats]:
        return [await self.workers[0].weights()]

    def advice(self) -> str:
        step, momentum = self.schedule.step, self.schedule.momentum
        if step == 1 and momentum == 0:
            return ""
        return f", or SisSGD's step from {step:.3g} or momentum from {momentum:.3g}"

    async def discard(self) -> None:
        await chares.destroy(self.workers)


@chares.saved_as("chares:SisWorker")
class SisWorker(chares.Endpoint):
    """Between steps all workers hold the same master. The first saves it, and the rest ask it."""

    def __init__(self, problem: SampleProblem, schedule: SisSchedule) -> None:
        self.problem, self.schedule = problem, schedule
        self.master: GlobalWeights | None = None
        self.best: Floats | None = None
        table = aligned_zeros(problem.shape)
        self._runner.initialise(table)
        self._set_master(table, None)

    def __getstate__(self) -> dict[str, object]:
        state = {name: value for name, value in vars(self).items() if name != "_runner"}
        return state | {"master": None if self.index else self.snapshot()}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        if isinstance(snapshot := state["master"], tuple):
            self._set_master(*snapshot)

    async def train(self, epoch: int, first: int, stop: int, scale: float) -> Loss:
        schedule, total = self.schedule, Loss()
        for number in range(first, stop):
            sample = schedule.sample(epoch, number, self.index, scale)
            loss, changes = await self._train_on(sample)
            if schedule.asynchronous:
                await self._exchange_in_turn(changes, is_first=number == first)
            else:
                summed = await chares.allreduce(self, chares.SUM, changes)
                self._update_master(summed, schedule.workers, 1)
            total += loss
        if schedule.asynchronous:
            await self._receive_changes(range(self.index + 1, schedule.workers))
        return total

    async def validate(self) -> Loss:
        steps = self._runner.validate(self._master.table, self.index, self.schedule.workers)
        return await run_pass(steps)

    async def restore_master(self) -> None:
        if self.master is None:
            self._set_master(*await chares.array_of(self.proxy)[0].snapshot())

    def snapshot(self) -> tuple[Floats, Floats]:
        return self._master.base, self._master.velocity

    def weights(self) -> Floats:
        return self._master.base

    def keep(self) -> None:
        self.best = self._master.base.copy()

    def revert(self) -> None:
        self.master = None
        if self.best is not None:
            self._set_master(self.best, None)

    async def _train_on(self, sample: Sample) -> tuple[Loss, "WeightedChanges"]:
        master, changed = self._master, np.zeros(self.problem.shape[0], np.uint8)
        loss, decay = await run_pass(self._runner.train(master.table, changed, sample))
        if self.schedule.asynchronous:
            weight = 1.0  # There is no sum of the workers' weights to divide by.
        else:
            entropy = max(min(loss.mean / math.log(2), 1e9), 1)
            weight = max(math.log(entropy), _LEAST_WEIGHT)
        return loss, WeightedChanges(master.changes(np.flatnonzero(changed), weight), weight, decay)

    def _update_master(self, total: "WeightedChanges", workers: int, share: float) -> None:
        """Moves the master by the changes of `workers` workers, which are `share` of a round."""
        schedule = self.schedule
        gain = schedule.step / (1 - schedule.momentum)
        momentum = schedule.momentum**share
        factor = gain * share * (1 - momentum) / total.weight
        shrink = math.exp(-gain * share * total.decay / workers)
        self._master.follow(total.changes, factor, momentum, shrink)

    async def _exchange_in_turn(self, changes: "WeightedChanges", is_first: bool) -> None:
        """All workers apply changes in one order, so each waits only for those before its own."""
        workers = chares.array_of(self.proxy)
        for other in range(len(workers)):
            if other != self.index:
                chares.Channel(self, workers[other]).send(changes)
        if not is_first:  # The later workers' changes are still those of the round before.
            await self._receive_changes(range(self.index + 1, len(workers)))
        await self._receive_changes(range(self.index))
        self._update_master(changes, 1, 1 / len(workers))

    async def _receive_changes(self, others: Iterable[int]) -> None:
        workers = chares.array_of(self.proxy)
        for other in others:
            self._update_master(
                await chares.Channel(self, workers[other]).receive(), 1, 1 / len(workers)
            )

    def _set_master(self, weights: Floats, velocity: Floats | None) -> None:
        moving = aligned_zeros(weights.shape) if velocity is None else aligned_copy(velocity)
        self.master = GlobalWeights(aligned_copy(weights), aligned_copy(weights), moving)

    @property
    def _master(self) -> GlobalWeights:
        assert self.master is not None
        return self.master

    @functools.cached_property
    def _runner(self) -> SampleRunner:
        """It is opened late, as after a restart the plan may have changed and its files be gone."""
        return self.problem.open(chares.directory())


@dataclass(frozen=True)
class WeightedChanges:
    changes: Changes  # They have been multiplied by the weight.
    weight: float
    decay: float

    def __add__(self, other: "WeightedChanges") -> "WeightedChanges":
        return WeightedChanges(*(getattr(self, name) + getattr(other, name) for name in vars(self)))
