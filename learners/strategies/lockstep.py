"""Hogwild's deterministic mode: replicas that take fixed chunks, and exchange rows in between.

No table has two writers, and changes are added in a fixed tree, so timing decides nothing.
"""

import math
from dataclasses import dataclass
from typing import Any

import chares
from chares.learners.strategies.delta_tracker import DeltaTracker, ExchangeRound, boost_for
from chares.learners.strategies.problems import Loss, Stream, StreamProblem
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
class LockstepTrainer:
    problem: StreamProblem
    copies: Any

    @staticmethod
    def create(problem: StreamProblem, replicas: int) -> "LockstepTrainer":
        return LockstepTrainer(problem, chares.create_array(LockstepWorker, replicas, problem))

    async def advance(self, first: int, end: int) -> tuple[int, Loss]:
        replicas, losses = len(self.copies), Loss()
        steps = math.ceil((end - first) / (replicas * step_chunks(self.problem)))
        stop, apart = (
            first + math.ceil((end - first) / steps),
            replicas * round_chunks(self.problem, replicas),
        )
        for start in range(first, stop, apart):
            until = min(start + apart, stop)
            total, loss = await self.copies.train.reduce(
                chares.SUM, ExchangeRound(start, until, replicas, until == stop)
            )
            self.copies.accept.send(total)
            losses += loss
        return stop, losses

    async def replicas(self) -> int:
        return len(self.copies)

    async def table(self) -> Floats:
        table: Floats = await self.copies[0].whole()
        return table

    async def discard(self) -> None:
        await chares.destroy(self.copies)


@chares.saved_as("chares:LockstepWorker")
class LockstepWorker(chares.Chare):
    def __init__(self, problem: StreamProblem) -> None:
        self.problem = problem
        self._stream: Stream | None = problem.open(chares.directory())
        self.table = aligned_zeros(problem.shape)
        self._stream.initialise(self.table)
        self.ledger: DeltaTracker | None = None

    def __getstate__(self) -> dict[str, Any]:
        needed = self.ledger if self.ledger and not self.ledger.is_settled else None
        return vars(self) | {"_stream": None, "ledger": needed}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, table=aligned_copy(state["table"]))

    async def train(self, turn: ExchangeRound) -> tuple[Changes, Loss]:
        stream = self._stream = self._stream or self.problem.open(chares.directory())
        ledger = self.ledger = self.ledger or DeltaTracker.of(self.table)
        loss = Loss()
        for chunk in range(turn.first + self.index, turn.stop, turn.replicas):
            loss += stream.train(self.table, chunk, boost_for(turn.replicas))
            await chares.sleep(0)
        return ledger.offer(self.table, stream, turn), loss

    def accept(self, total: Changes) -> None:
        assert self.ledger is not None
        self.ledger.accept(self.table, total)

    def whole(self) -> Floats:
        return self.table
