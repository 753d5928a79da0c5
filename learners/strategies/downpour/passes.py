"""Downpour as a classifier's strategy: a pass at a time, for the loop that judges and stops."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from chares import saved_as
from chares.learners.online.chunks import OnlineChunks
from chares.learners.online.problem import statistics_of
from chares.learners.strategies.downpour.trainer import DownpourTrainer
from chares.learners.strategies.problems import Loss, PassStatistics
from chares.native.arrays import Floats

_LOOKS = 4  # at the weights in each pass, by a learner that keeps their mean
_EXAMPLE_WORK = 200


@saved_as("chares:DownpourRoute")
@dataclass
class DownpourRoute:
    """`Route`. The mean of the weights favours later looks, as the early ones are far off."""

    pour: DownpourTrainer
    problem: OnlineChunks
    chunk: int = 0
    looks: int = 0
    mean: Floats | None = None

    async def sweep(self) -> PassStatistics:
        total, chunks = Loss(), self.problem.chunks
        averages = self.problem.problem.learner.averages
        for end in np.linspace(0, chunks, (_LOOKS if averages else 1) + 1)[1:] + self.chunk:
            while self.chunk < int(end):
                self.chunk, loss = await self.pour.advance(self.chunk, int(end))
                total += loss
            if averages:
                table, self.looks = await self.pour.table(), self.looks + 1
                past = table if self.mean is None else self.mean
                self.mean = past + np.float32(2 / (self.looks + 1)) * (table - past)
        return statistics_of(total.total, total.count, _EXAMPLE_WORK * total.count + self.pour.size)

    async def measure(self) -> PassStatistics:
        raise NotImplementedError("an online learner has no optimum to measure")

    async def peek(self) -> Any:
        return self.problem.weights_in(await self.pour.table() if self.mean is None else self.mean)

    async def finish(self) -> Any:
        weights, self.mean = await self.peek(), None
        await self.pour.discard()
        return self.problem.problem.solution(weights, [])

    async def discard(self) -> None:
        await self.pour.discard()
