"""Downpour as a classifier's strategy: a pass at a time, for the loop that judges and stops."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from chares import saved_as
from chares.learners.strategies.chunked_problems import ChunkProblem, Loss
from chares.learners.strategies.downpour.trainer import DownpourTrainer
from chares.learners.strategies.sharded_problems import PassStatistics
from chares.native.arrays import Floats

_LOOKS = 4  # at the weights in each pass, by a learner that keeps their mean
_EXAMPLE_WORK = 200


class ChunkedSweep(ChunkProblem, Protocol):
    """An online learner's sweeps, cut into chunks that any replica can take."""

    @property
    def averages(self) -> bool:
        """Whether its model is the mean of the weights that training went through."""

    def weights_in(self, table: Floats) -> Any:
        """Returns a view of the table in the form that the learner's sweeps take."""

    def solution(self, table: Floats) -> Any: ...


@saved_as("chares:DownpourRoute")
@dataclass
class DownpourTopology:
    """`Topology`. The mean of the weights favours later looks, as the early ones are far off."""

    trainer: DownpourTrainer
    problem: ChunkedSweep
    chunk: int = 0
    looks: int = 0
    mean: Floats | None = None

    async def sweep(self) -> PassStatistics:
        total, chunks = Loss(), self.problem.chunks
        averages = self.problem.averages
        for end in np.linspace(0, chunks, (_LOOKS if averages else 1) + 1)[1:] + self.chunk:
            while self.chunk < int(end):
                self.chunk, loss = await self.trainer.advance(self.chunk, int(end))
                total += loss
            if averages:
                table, self.looks = await self.trainer.table(), self.looks + 1
                past = table if self.mean is None else self.mean
                self.mean = past + np.float32(2 / (self.looks + 1)) * (table - past)
        return PassStatistics.of_loss(
            total.total, total.count, _EXAMPLE_WORK * total.count + self.trainer.size
        )

    async def measure(self) -> PassStatistics:
        raise NotImplementedError("an online learner has no optimum to measure")

    async def peek(self) -> Any:
        return self.problem.weights_in(
            await self.trainer.table() if self.mean is None else self.mean
        )

    async def finish(self) -> Any:
        table = await self.trainer.table() if self.mean is None else self.mean
        self.mean = None
        await self.trainer.discard()
        return self.problem.solution(table)

    async def discard(self) -> None:
        await self.trainer.discard()
