"""Downpour as an RNN's strategy, in which a chunk is a short sample."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import chares
from chares.learners.strategies.downpour.trainer import DownpourTrainer
from chares.learners.strategies.problems import Loss, Sample, SampleProblem, Sampler
from chares.learners.strategies.worker import run_pass
from chares.native.arrays import Floats

_CHUNK_EXAMPLES, _FEWEST_CHUNKS, _DECAY_EVERY = 128, 32, 8


@chares.saved_as("chares:SampleChunks")
@dataclass(frozen=True)
class SampleChunks:
    """`ChunkProblem`."""

    problem: SampleProblem

    @property
    def shape(self) -> tuple[int, int]:
        return self.problem.shape

    @property
    def chunks(self) -> int:
        examples = self.problem.examples
        return max(examples // _CHUNK_EXAMPLES, min(examples, _FEWEST_CHUNKS))

    def open(self, directory: Path) -> "Sampling":
        return Sampling(self, self.problem.open(directory))


@dataclass(frozen=True)
class Sampling:
    whole: SampleChunks
    sampler: Sampler

    def initialise(self, table: Floats) -> None:
        self.sampler.initialise(table)

    def train(self, table: Floats, chunk: int, boost: float) -> Loss:
        epoch, at = divmod(chunk, chunks := self.whole.chunks)
        stretch = at / chunks, (at + 1) / chunks
        sample = Sample(epoch, *stretch, [stretch], boost)
        steps = self.sampler.train(table, np.zeros(len(table), np.uint8), sample)
        try:
            while True:
                next(steps)
        except StopIteration as end:
            found: tuple[Loss, float] = end.value
        if chunk % _DECAY_EVERY == 0:  # seldom, since it changes every row
            table *= np.float32(math.exp(-_DECAY_EVERY * found[1]))
        return found[0]


@chares.saved_as("chares:DownpourSampleTrainer")
@dataclass
class DownpourSampleTrainer:
    """It stands in for SIS-SGD's `SisTrainer`, with a chunk as its round."""

    pour: DownpourTrainer
    problem: SampleChunks
    best: Floats | None = None

    @property
    def rounds(self) -> int:
        return self.problem.chunks

    @property
    def size(self) -> int:
        return len(self.pour.efforts)

    async def advance(self, epoch: int, first: int, end: int, scale: float) -> tuple[int, Loss]:
        before = epoch * self.rounds
        stop, loss = await self.pour.advance(before + first, before + end, scale)
        return stop - before, loss

    async def judge(self) -> Loss:
        sampler = self.problem.problem.open(chares.directory())
        return await run_pass(sampler.judge(await self.table(), 0, 1))

    async def keep(self) -> None:
        self.best = await self.table()

    async def revert(self) -> None:
        if self.best is not None:
            await self.pour.load(self.best)

    async def table(self) -> Floats:
        return await self.pour.table()

    def advice(self) -> str:
        return self.pour.advice()

    async def discard(self) -> None:
        await self.pour.discard()
