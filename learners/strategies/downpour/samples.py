"""Downpour as an RNN's strategy, in which a chunk is a short sample."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import chares
from chares.learners.strategies.chunked_problems import (
    DownpourDefaults,
    Loss,
    Sample,
    SampleProblem,
    SampleRunner,
    SampleTrainer,
)
from chares.learners.strategies.downpour.trainer import DownpourTrainer
from chares.learners.strategies.shard_worker import run_pass
from chares.native.arrays import Floats

_CHUNK_EXAMPLES, _FEWEST_CHUNKS, _DECAY_EVERY = 128, 32, 8


@chares.saved_as("chares:SampleChunks")
@dataclass(frozen=True)
class SampleChunks:
    """A `ChunkProblem` that cuts each epoch of a `SampleProblem` into short samples."""

    defaults = DownpourDefaults(push_every=4, adagrad_rate=0.03)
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
    sampler: SampleRunner

    def initialise(self, table: Floats) -> None:
        self.sampler.initialise(table)

    def train(self, table: Floats, chunk: int, rate_scale: float) -> Loss:
        epoch, at = divmod(chunk, chunks := self.whole.chunks)
        stretch = at / chunks, (at + 1) / chunks
        sample = Sample(epoch, *stretch, [stretch], rate_scale)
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
class DownpourSampleTrainer(SampleTrainer):
    trainer: DownpourTrainer
    problem: SampleChunks
    best: Floats | None = None

    @property
    def chunks(self) -> int:
        return self.problem.chunks

    async def replicas(self) -> int:
        return await self.trainer.replicas()

    async def advance(self, first: int, end: int, scale: float = 1.0) -> tuple[int, Loss]:
        return await self.trainer.advance(first, end, scale)

    async def validate(self) -> Loss:
        sampler = self.problem.problem.open(chares.directory())
        return await run_pass(sampler.validate(await self.trainer.table(), 0, 1))

    async def keep(self) -> None:
        self.best = await self.trainer.table()

    async def revert(self) -> None:
        if self.best is not None:
            await self.trainer.load(self.best)

    async def tables(self) -> list[Floats]:
        return await self.trainer.tables()

    def advice(self) -> str:
        return self.trainer.advice()

    async def discard(self) -> None:
        await self.trainer.discard()
