"""The trainer creates Downpour's chares, and drives them in bounded steps, by its settings."""

import itertools
import math
from dataclasses import dataclass, field

import numpy as np

import chares
from chares import InputError
from chares.learners import console
from chares.learners.settings import check_numbers
from chares.learners.strategies.chunked_problems import (
    ChunkProblem,
    DownpourDefaults,
    DownpourTraffic,
    Loss,
    MeteredTrainer,
    end_of_step,
)
from chares.learners.strategies.downpour.parameter_server import ParameterShard, StepSettings
from chares.learners.strategies.downpour.replica import (
    ChunkDispatcher,
    DownpourReplica,
    ReplicaCounts,
)
from chares.learners.strategies.strategy import ChareProxy
from chares.native.arrays import Floats, aligned_zeros

_WHOLE = {"push_every": (1, 2**31), "fetch_every": (1, 2**31), "parameter_shards": (1, 65_536)}
_REAL = {
    "rate": (1e-9, 1e3),
    "momentum": (0, 0.999),
    "max_staleness": (0, math.inf),
    "warm_start": (0, 1e9),
}
_SLOW_FACTOR = 4  # A replica is slow once it is this many times as stale as equals would make it.
_FEWEST_CHUNKS = 16  # A replica is worth having if it gets this many chunks of an epoch.
_SMALLEST_SHARD, _LARGEST_SHARD = 1 << 14, 1 << 24  # These count weights.


@dataclass(frozen=True, kw_only=True)
class DownpourSettings:
    """These are the fields of `Downpour`, whose docstring explains them."""

    rule: str = "momentum"
    rate: float | None = None
    momentum: float = 0.0
    push_every: int | None = None
    fetch_every: int | None = None
    max_staleness: float | None = None
    warm_start: float = 0.0
    synchronous: bool = False
    parameter_shards: int | None = None

    def __post_init__(self) -> None:
        check_numbers(self, _WHOLE, _REAL)
        if self.rule not in ("adagrad", "momentum"):
            raise InputError(f"Downpour's rule is 'adagrad' or 'momentum', not {self.rule!r}")
        if self.rule == "adagrad" and self.momentum:
            raise InputError("Downpour's momentum goes with rule='momentum', and not 'adagrad'")

    def for_step(self, defaults: DownpourDefaults, replicas: int, scale: float) -> StepSettings:
        interval = defaults.push_every
        if replicas == 1 and self.rule == "momentum" and not (self.rate or self.momentum):
            interval = defaults.step_chunks  # The shards would only copy this replica's changes.
        push = self.push_every or min(interval, self.fetch_every or interval)
        fetch = self.fetch_every or push
        synchronous = self.synchronous or replicas == 1
        staleness = math.inf if synchronous else self.max_staleness
        if staleness is None:
            staleness = _SLOW_FACTOR * (replicas - 1) * math.ceil(fetch / push)
        if self.rule == "adagrad":
            rate, momentum = self.rate or defaults.adagrad_rate, None
        else:
            # Where the loss is steep, all replicas take the same step, and their sum overshoots.
            damping = min(2 / (replicas + 0.5), 1)
            rate, momentum = self.rate or damping * (1 - self.momentum), self.momentum
        return StepSettings(replicas, push, fetch, rate, momentum, staleness, synchronous, scale)


@chares.saved_as("chares:DownpourTrainer")
@dataclass
class DownpourTrainer(MeteredTrainer):
    """Between steps the shards hold everything, so the replicas can change."""

    settings: DownpourSettings
    problem: ChunkProblem
    defaults: DownpourDefaults
    fixed_replicas: int | None  # With None, their number follows that of the ranks.
    row_bounds: list[int]  # Shard n holds the rows from the nth of these to the next.
    shards: ChareProxy
    dispatcher: ChareProxy
    workers: ChareProxy = None
    counts: list[ReplicaCounts] = field(default_factory=list)

    @staticmethod
    async def create(
        settings: DownpourSettings, problem: ChunkProblem, replicas: int | None
    ) -> "DownpourTrainer":
        rows, width = problem.shape
        at_first = replicas or _usual_replicas(problem)
        fewest, most = math.ceil(rows * width / _LARGEST_SHARD), rows * width // _SMALLEST_SHARD
        shards = min(settings.parameter_shards or max(min(at_first, most), fewest), rows)
        trainer = DownpourTrainer(
            settings,
            problem,
            problem.defaults,
            fixed_replicas=at_first if settings.synchronous else replicas,
            row_bounds=[rows * at // shards for at in range(shards + 1)],
            shards=chares.create_array(ParameterShard, shards),
            dispatcher=chares.create_array(ChunkDispatcher, 1),
        )
        table = aligned_zeros((rows, width))
        problem.open(chares.directory()).initialise(table)
        await trainer.load(table)
        return trainer

    async def advance(self, first: int, end: int, scale: float = 1.0) -> tuple[int, Loss]:
        await self._resize_replicas()
        active = len(self.workers)
        warm_start_end = round(self.settings.warm_start * self.problem.chunks)
        if first < warm_start_end:
            active, end = 1, min(end, warm_start_end)
        settings = self.settings.for_step(self.defaults, active, scale)
        per_replica = max(self.defaults.step_chunks, settings.push_every, settings.fetch_every)
        stop = end_of_step(first, end, active * per_replica)
        [dispatcher] = self.dispatcher
        await dispatcher.start_step(first, stop, active)
        runs = (self.workers[at].run(settings, dispatcher, first, stop) for at in range(active))
        losses, counts = zip(*await chares.gather(*runs), strict=True)
        pairs = itertools.zip_longest(self.counts, counts, fillvalue=ReplicaCounts())
        self.counts = [before + now for before, now in pairs]
        return stop, sum(losses, Loss())

    async def replicas(self) -> int:
        return len(self.counts)

    def traffic(self) -> DownpourTraffic:
        return DownpourTraffic(
            len(self.shards),
            batches=[each.chunks for each in self.counts],
            pushes=[each.pushes for each in self.counts],
            dropped=[each.dropped for each in self.counts],
        )

    def advice(self) -> str:
        settings = self.settings.for_step(self.defaults, max(len(self.counts), 1), 1.0)
        if settings.replicas > 1 or self.settings.rate or self.settings.rule == "adagrad":
            return f", or Downpour's rate from {settings.rate:.3g}"
        return ""

    async def table(self) -> Floats:
        return np.concatenate(await self.shards.all_rows())

    async def tables(self) -> list[Floats]:
        return [await self.table()]

    async def load(self, table: Floats) -> None:
        """Gives the shards these weights, and resets their optimisers."""
        parts = zip(self.shards, np.split(table, self.row_bounds[1:-1]), strict=True)
        await chares.gather(*(shard.load(rows) for shard, rows in parts))

    async def discard(self) -> None:
        if self.counts and not self.defaults.is_reported:
            console.note(str(self.traffic()))
        parts = self.workers, self.shards, self.dispatcher
        await chares.gather(*(chares.destroy(each) for each in parts if each is not None))

    async def _resize_replicas(self) -> None:
        wanted = self.fixed_replicas or _usual_replicas(self.problem)
        if self.workers is not None and len(self.workers) != wanted:
            await chares.destroy(self.workers)
            self.workers = None
        if self.workers is None:
            self.workers = chares.create_array(
                DownpourReplica, wanted, self.problem, self.shards, self.row_bounds
            )


def _usual_replicas(problem: ChunkProblem) -> int:
    return max(min(chares.rank_count(), problem.chunks // _FEWEST_CHUNKS), 1)
