"""Hogwild's deterministic mode: replicas that take fixed chunks, and exchange rows in between.

No table has two writers, and changes are added in a fixed tree, so timing decides nothing.
"""

from dataclasses import dataclass
from typing import Any

import chares
from chares.learners.strategies.chunked_problems import (
    ChunkTrainer,
    Loss,
    StreamProblem,
    StreamRunner,
    end_of_step,
)
from chares.learners.strategies.merge_deltas import DeltaTracker, ExchangeRound, boost_for
from chares.native.arrays import Floats, aligned_copy, aligned_zeros
from chares.native.embedding.changes import Changes

_ROUND_CHUNKS, _FEWEST_ROUNDS = 32, 32
# A step ends by exchanging every changed row, so it is longer for a larger table.
_STEP_CHUNKS, _ROWS_A_CHUNK = range(1200, 4097), 256


def round_chunks(problem: StreamProblem, replicas: int, most: int = _ROUND_CHUNKS) -> int:
    """Those that each replica takes between two exchanges."""
    return max(min(most, problem.chunks // (replicas * _FEWEST_ROUNDS)), 1)


def step_chunks(problem: StreamProblem) -> int:
    """Those that each replica takes between two exchanges of every row."""
    return min(max(problem.shape[0] // _ROWS_A_CHUNK, _STEP_CHUNKS[0]), _STEP_CHUNKS[-1])


@chares.saved_as("chares:LockstepTrainer")
@dataclass
class LockstepTrainer(ChunkTrainer):
    problem: StreamProblem
    workers: Any

    @staticmethod
    def create(problem: StreamProblem, replicas: int) -> "LockstepTrainer":
        return LockstepTrainer(problem, chares.create_array(LockstepWorker, replicas, problem))

    async def advance(self, first: int, end: int, scale: float = 1.0) -> tuple[int, Loss]:
        replicas, losses = len(self.workers), Loss()
        stop = end_of_step(first, end, replicas * step_chunks(self.problem))
        apart = replicas * round_chunks(self.problem, replicas)
        for start in range(first, stop, apart):
            until = min(start + apart, stop)
            total, loss = await self.workers.train.reduce(
                chares.SUM, ExchangeRound(start, until, replicas, until == stop)
            )
            self.workers.accept.send(total)
            losses += loss
        return stop, losses

    async def replicas(self) -> int:
        return len(self.workers)

    async def tables(self) -> list[Floats]:
        return [await self.workers[0].whole()]

    async def discard(self) -> None:
        await chares.destroy(self.workers)


@chares.saved_as("chares:LockstepWorker")
class LockstepWorker(chares.Chare):
    def __init__(self, problem: StreamProblem) -> None:
        self.problem = problem
        self._stream: StreamRunner | None = problem.open(chares.directory())
        self.table = aligned_zeros(problem.shape)
        self._stream.initialise(self.table)
        self.tracker: DeltaTracker | None = None

    def __getstate__(self) -> dict[str, Any]:
        needed = self.tracker if self.tracker and not self.tracker.is_settled else None
        return vars(self) | {"_stream": None, "tracker": needed}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, table=aligned_copy(state["table"]))

    async def train(self, turn: ExchangeRound) -> tuple[Changes, Loss]:
        stream = self._stream = self._stream or self.problem.open(chares.directory())
        tracker = self.tracker = self.tracker or DeltaTracker.of(self.table)
        loss = Loss()
        for chunk in range(turn.first + self.index, turn.stop, turn.replicas):
            loss += stream.train(self.table, chunk, boost_for(turn.replicas))
            await chares.sleep(0)
        return tracker.offer(self.table, stream, turn), loss

    def accept(self, total: Changes) -> None:
        assert self.tracker is not None
        self.tracker.accept(self.table, total)

    def whole(self) -> Floats:
        return self.table
