"""Model parallelism cuts one network across ranks, as in section 3.1.1 of Legel's thesis."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Protocol

import chares
from chares.learners.settings import check_numbers
from chares.learners.strategies.chunked_problems import (
    ChunkProblem,
    ColumnTraffic,
    Loss,
    MeteredTrainer,
    end_of_step,
)
from chares.learners.strategies.strategy import ChareProxy, ProblemKind, Strategy
from chares.native.arrays import Floats


class ColumnProblem(ChunkProblem, Protocol):
    def create_columns(self, count: int, delay: int) -> ChareProxy:
        """Returns an array of chares, each with the methods `run` and `table`."""


@chares.saved_as("chares:ColumnTrainer")
@dataclass
class ColumnTrainer(MeteredTrainer):
    workers: ChareProxy
    step_chunks: int
    column_traffic: ColumnTraffic

    async def advance(self, first: int, end: int, scale: float = 1.0) -> tuple[int, Loss]:
        stop = end_of_step(first, end, self.step_chunks)
        losses, sizes = zip(*await self.workers.run(self.workers, first, stop), strict=True)
        self.column_traffic.bytes_a_cycle = sum(sizes)
        if 1 < chares.rank_count() < len(self.workers):
            self.column_traffic.moves += await chares.balance()
        return stop, losses[0]

    async def tables(self) -> list[Floats]:
        found: list[Floats] = await self.workers.table()
        return found

    async def replicas(self) -> int:
        return 1

    def traffic(self) -> ColumnTraffic:
        return self.column_traffic

    async def discard(self) -> None:
        await chares.destroy(self.workers)


@dataclass(frozen=True)
class Columns(Strategy[ColumnProblem, ColumnTrainer]):
    """The network is cut into `count` chares, by default one a rank. The input that one sends
    to another arrives `delay` cycles late, so that they need not wait for it."""

    accepts = (ProblemKind.CORTEX,)
    count: int | None = None
    _: KW_ONLY
    delay: int = 0

    def __post_init__(self) -> None:
        check_numbers(self, {"count": (1, 256), "delay": (0, 24)}, {})

    async def start(
        self, problems: Sequence[ColumnProblem], shards: int | None
    ) -> list[ColumnTrainer]:
        count = self.count or chares.rank_count()
        delay = self.delay if count > 1 else 0
        trainers = []
        for problem in problems:
            workers, traffic = problem.create_columns(count, delay), ColumnTraffic(count, delay)
            trainers.append(ColumnTrainer(workers, problem.defaults.step_chunks, traffic))
        return trainers

    def describe(self) -> str:
        return "Driver → ColumnWorker[of receptive fields], each sending its borders' input"
