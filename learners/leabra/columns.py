"""`Columns`: one Leabra network across ranks, as in section 3.1.1 of Legel's thesis."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

import chares
from chares.learners.console import count
from chares.learners.leabra.column import ColumnWorker
from chares.learners.leabra.model import LeabraModel
from chares.learners.settings import check_numbers
from chares.learners.strategies.downpour import DownpourDefaults
from chares.learners.strategies.problems import Loss
from chares.native.arrays import Floats


@dataclass(frozen=True)
class Columns:
    """The network is cut into `count` chares, by default one a rank. What one gives to another
    arrives `delay` cycles late, so that they need not wait for it."""

    count: int | None = None
    _: KW_ONLY
    delay: int = 0

    def __post_init__(self) -> None:
        check_numbers(self, {"count": (1, 256), "delay": (0, 24)}, {})

    async def pour(
        self, problem: Any, habits: DownpourDefaults, shards: int | None
    ) -> "ColumnTrainer":
        size = self.count or chares.rank_count()
        delay = self.delay if size > 1 else 0
        LeabraModel.load(chares.directory() / problem.first)._anatomy.check_delay(delay)
        team = chares.create_array(ColumnWorker, size, problem, size, delay)
        return ColumnTrainer(team, habits.step_chunks, ColumnTraffic(size, delay))

    def describe(self) -> str:
        return "Driver → Column[of receptive fields], each telling the others its borders' input"


@chares.saved_as("chares:ColumnTraffic")
@dataclass
class ColumnTraffic:
    columns: int
    delay: int
    bytes_a_cycle: int = 0  # between all the columns
    moves: int = 0  # of a column to another rank

    def __str__(self) -> str:
        late = f", {count(self.delay, 'cycle')} late" * bool(self.delay)
        moves = f"; {count(self.moves, 'move')} to balance them" * bool(self.moves)
        crossing = f"{self.bytes_a_cycle:,} bytes cross a cycle{late}"
        return f"{count(self.columns, 'column')}: {crossing}{moves}"


@chares.saved_as("chares:ColumnTrainer")
@dataclass
class ColumnTrainer:
    """The chares of one training under `Columns`, and its bounded steps."""

    team: Any
    step_chunks: int
    crossings: ColumnTraffic

    async def advance(self, first: int, end: int) -> tuple[int, Loss]:
        stop = first + math.ceil((end - first) / math.ceil((end - first) / self.step_chunks))
        losses, sizes = zip(*await self.team.run(self.team, first, stop), strict=True)
        self.crossings.bytes_a_cycle = sum(sizes)
        if 1 < chares.rank_count() < len(self.team):
            self.crossings.moves += await chares.balance()
        return stop, losses[0]

    async def tables(self) -> list[Floats]:
        found: list[Floats] = await self.team.table()
        return found

    def traffic(self) -> ColumnTraffic:
        return self.crossings

    def advice(self) -> str:
        return ""

    async def discard(self) -> None:
        await chares.destroy(self.team)
