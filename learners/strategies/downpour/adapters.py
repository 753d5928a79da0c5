"""Replicas take only chunks, so these adapt a classifier's sweeps and an RNN's samples to them."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

import chares
from chares import saved_as
from chares.learners.strategies.chunked_problems import (
    ChunkProblem,
    DownpourDefaults,
    Loss,
    Sample,
    SampleProblem,
    SampleRunner,
    SampleTrainer,
)
from chares.learners.strategies.downpour.trainer import DownpourTrainer
from chares.learners.strategies.shard_worker import run_pass
from chares.learners.strategies.sharded_problems import PassStatistics
from chares.native.arrays import Floats

_SNAPSHOTS = 4  # A learner that averages its weights does so this many times in each pass.
_EXAMPLE_WORK = 200
_CHUNK_EXAMPLES, _FEWEST_CHUNKS, _DECAY_EVERY = 128, 32, 8


class ChunkedSweep(ChunkProblem, Protocol):
    """An online learner cuts its sweeps into chunks that any replica can take."""

    @property
    def averages(self) -> bool:
        """Says whether its model is the mean of the weights that training went through."""

    def weights_in(self, table: Floats) -> object:
        """Returns a view of the table in the form that the learner's sweeps take."""

    def solution(self, table: Floats) -> object: ...


@saved_as("chares:DownpourRoute")
@dataclass
class DownpourTopology:
    """Runs a sweep as one epoch of chunks, so that an `EpochSolver` can drive it."""

    trainer: DownpourTrainer
    problem: ChunkedSweep
    chunk: int = 0
    snapshots: int = 0
    mean: Floats | None = None

    async def sweep(self) -> PassStatistics:
        first, total = self.chunk, Loss()
        parts = _SNAPSHOTS if self.problem.averages else 1
        for part in range(1, parts + 1):
            end = first + self.problem.chunks * part // parts
            while self.chunk < end:
                self.chunk, loss = await self.trainer.advance(self.chunk, end)
                total += loss
            if self.problem.averages:
                self._add_to_mean(await self.trainer.table())
        work = _EXAMPLE_WORK * total.count + math.prod(self.problem.shape)
        return PassStatistics.of_loss(total.total, total.count, work)

    def _add_to_mean(self, table: Floats) -> None:
        """Later snapshots weigh more, since the early ones are far from the optimum."""
        self.snapshots += 1
        past = table if self.mean is None else self.mean
        self.mean = past + np.float32(2 / (self.snapshots + 1)) * (table - past)

    async def current_weights(self) -> object:
        table = await self.trainer.table() if self.mean is None else self.mean
        return self.problem.weights_in(table)

    async def finish(self) -> object:
        table = await self.trainer.table() if self.mean is None else self.mean
        self.mean = None
        await self.trainer.discard()
        return self.problem.solution(table)

    async def discard(self) -> None:
        await self.trainer.discard()


@saved_as("chares:SampleChunks")
@dataclass(frozen=True)
class SampleChunks:
    """Makes a `ChunkProblem` of a `SampleProblem`, by cutting each epoch into short samples."""

    defaults = DownpourDefaults(push_every=4, adagrad_rate=0.03)
    problem: SampleProblem

    @property
    def shape(self) -> tuple[int, int]:
        return self.problem.shape

    @property
    def chunks(self) -> int:
        examples = self.problem.examples
        return max(examples // _CHUNK_EXAMPLES, min(examples, _FEWEST_CHUNKS))

    def open(self, directory: Path) -> "_SampleChunkRunner":
        return _SampleChunkRunner(self.chunks, self.problem.open(directory))


@dataclass(frozen=True)
class _SampleChunkRunner:
    chunks: int
    runner: SampleRunner

    def initialise(self, table: Floats) -> None:
        self.runner.initialise(table)

    def train(self, table: Floats, chunk: int, rate_scale: float) -> Loss:
        epoch, at = divmod(chunk, self.chunks)
        stretch = at / self.chunks, (at + 1) / self.chunks
        sample = Sample(epoch, *stretch, [stretch], rate_scale)
        steps = self.runner.train(table, np.zeros(len(table), np.uint8), sample)
        try:
            while True:
                next(steps)
        except StopIteration as end:
            result: tuple[Loss, float] = end.value
        loss, decay = result
        if chunk % _DECAY_EVERY == 0:  # Decay is applied seldom, since it changes every row.
            table *= np.float32(math.exp(-_DECAY_EVERY * decay))
        return loss


@saved_as("chares:DownpourSampleTrainer")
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
        runner = self.problem.problem.open(chares.directory())
        return await run_pass(runner.validate(await self.trainer.table(), 0, 1))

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
