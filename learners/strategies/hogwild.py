"""Hogwild (Niu et al., 2011): the ranks of a host train one table together, with no locks.

Each host's table is a replica. While the ranks train, the hosts exchange their busy rows, and at
the end of a step all the rest, so that any one host's table is a whole checkpoint. With GPUs, each
of those has a replica, and one rank that feeds it.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import chares
from chares.learners.strategies.chunked_problems import (
    ChunkTrainer,
    DeviceTable,
    Loss,
    StreamProblem,
    StreamRunner,
    end_of_step,
)
from chares.learners.strategies.lockstep import LockstepTrainer, round_chunks, step_chunks
from chares.learners.strategies.merge_deltas import DeltaTracker, ExchangeRound, boost_for
from chares.learners.strategies.strategy import ProblemKind, Strategy
from chares.native.arrays import Floats, aligned_copy
from chares.native.embedding.changes import Changes

_REPLICAS = 4
_STEP_CHUNKS = 400  # for each rank
# Rank 0 hands out work only between tasks of its own, so each other rank holds spare ones.
_TASKS_HELD, _TASK_CHUNKS, _RANKS_A_CHUNK = 3, 2, 4
# For each GPU. An exchange, like the end of a step, copies the whole table from it and back.
_GPU_STEP_CHUNKS, _GPU_ROUND_CHUNKS, _GPU_TASK_CHUNKS = 32_768, 4224, 528


@dataclass(frozen=True, kw_only=True)
class Hogwild(Strategy[StreamProblem, ChunkTrainer]):
    """With `deterministic`, `shards=` replicas take the hosts' place, and each has one writer."""

    accepts = (ProblemKind.STREAM,)
    deterministic: bool = False

    async def start(
        self, problems: Sequence[StreamProblem], shards: int | None
    ) -> list[ChunkTrainer]:
        return [await self._start_one(each, shards) for each in problems]

    async def _start_one(self, problem: StreamProblem, shards: int | None) -> ChunkTrainer:
        if self.deterministic:
            return LockstepTrainer.create(problem, shards or _REPLICAS)
        try:
            shared = await chares.create_shared(problem.shape, np.float32)
        except MemoryError as error:
            raise chares.InputError(f"the model is too large: {error}") from None
        hosts = HogwildTrainer(problem, shared, chares.create_group(HogwildWorker, problem, shared))
        await (await hosts.leaders()).initialise()
        return hosts

    def describe(self) -> str:
        if self.deterministic:
            return "Driver ⇉ LockstepWorker[every shard] ⇉ Driver, exchanging changed rows"
        return "Driver → HogwildWorker[every rank], on one table a host; hosts exchange rows"


@chares.saved_as("chares:HogwildTrainer")
@dataclass
class HogwildTrainer(ChunkTrainer):
    problem: StreamProblem
    shared: chares.SharedArray
    workers: Any
    feeders: list[int] = field(default_factory=list)  # the ranks that have GPUs

    async def use_gpus(self, gpus: dict[int, int]) -> None:
        """After each start: the GPU of each rank that is to have one. With none, all train."""
        self.feeders, hosts = sorted(gpus), await self.workers.host()
        firsts = {hosts[rank]: rank for rank in reversed(self.feeders)}
        await self.workers.use(gpus, list(firsts.values()))

    async def leaders(self) -> Any:
        """A trainer for each replica. A restart can change them."""
        if self.feeders:
            return self.workers[self.feeders]
        hosts = await self.workers.host()
        return self.workers[sorted(map(hosts.index, set(hosts)))]

    async def advance(self, first: int, end: int, scale: float = 1.0) -> tuple[int, Loss]:
        leaders, ranks = await self.leaders(), len(self.workers)
        hosts, (own, *others) = len(leaders), self.workers
        if self.feeders:
            each = round_chunks(self.problem, hosts, _GPU_ROUND_CHUNKS) if hosts > 1 else end
            size, wanted = min(each, _GPU_TASK_CHUNKS), hosts * _GPU_STEP_CHUNKS
            feeds = [*leaders] * 2
        else:
            each = round_chunks(self.problem, hosts)
            size = max(_TASK_CHUNKS, ranks // _RANKS_A_CHUNK)
            wanted = max(ranks * _STEP_CHUNKS, hosts * step_chunks(self.problem) * (hosts > 1))
            feeds = [*others * _TASKS_HELD, own]
        stop = end_of_step(first, end, wanted)
        tasks, losses = iter(range(first, stop, size)), list[Loss]()

        async def feed(trainer: Any) -> None:
            for start in tasks:
                losses.append(await trainer.train(start, min(start + size, stop), boost_for(hosts)))

        def done() -> int:
            return min(first + size * len(losses), stop)

        async def exchange() -> None:
            since, apart = first, hosts * each
            while since < stop:
                await chares.until(lambda: done() >= min(since + apart, stop))  # noqa: B023
                until = done()
                past = ExchangeRound(since, until, hosts, until == stop)
                await leaders.accept(await leaders.offer.reduce(chares.SUM, past))
                since = until

        if hosts > 1:
            await leaders.start_tracking()
        await chares.gather(*map(feed, feeds), *([exchange()] if hosts > 1 else []))
        return stop, sum([*losses, *(await leaders.collect() if self.feeders else ())], Loss())

    async def replicas(self) -> int:
        return len(await self.leaders())

    async def tables(self) -> list[Floats]:
        return [self.shared.array]

    async def discard(self) -> None:
        await chares.destroy(self.workers)
        await chares.destroy(self.shared)


@chares.saved_as("chares:HogwildWorker")
class HogwildWorker(chares.Chare):
    def __init__(self, problem: StreamProblem, shared: chares.SharedArray) -> None:
        self._problem, self._shared = problem, shared
        self._tracker: DeltaTracker | None = None
        self._gpu: DeviceTable | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A checkpoint needs nothing of it. After a restart, all hosts begin from one table."""
        return {}

    @functools.cached_property
    def _stream(self) -> StreamRunner:
        """Not at once: after a restart its files may be gone, with the plan that they were for."""
        return self._problem.open(chares.directory())

    def host(self) -> str:
        return chares.host()

    def initialise(self) -> None:
        self._stream.initialise(self._shared.array)

    def use(self, gpus: dict[int, int], firsts: list[int]) -> None:
        """The first GPU of each host has the host's table, and any other a copy."""
        if self.index in gpus:
            table = self._shared.array if self.index in firsts else aligned_copy(self._shared.array)
            self._gpu = self._stream.on_gpu(gpus[self.index], table)

    def train(self, first: int, stop: int, rate_scale: float) -> Loss:
        if self._gpu:
            self._gpu.start(first, stop, rate_scale)
            return Loss()
        table = self._shared.array
        return sum(
            (self._stream.train(table, chunk, rate_scale) for chunk in range(first, stop)), Loss()
        )

    def collect(self) -> Loss:
        """What the GPU has learned and lost in this step."""
        assert self._gpu is not None
        self._gpu.fetch()
        return self._gpu.take_loss()

    def start_tracking(self) -> None:
        self._tracker = self._tracker or DeltaTracker.of(self._table())

    def offer(self, past: ExchangeRound) -> Changes:
        assert self._tracker is not None
        return self._tracker.offer(self._table(), self._stream, past)

    def accept(self, total: Changes) -> None:
        assert self._tracker is not None
        self._tracker.accept(self._table(), total)
        if self._gpu:
            self._gpu.send()

    def _table(self) -> Floats:
        return self._gpu.fetch() if self._gpu else self._shared.array
