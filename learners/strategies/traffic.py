"""The counts of messages that a strategy gives for a report."""

from dataclasses import dataclass

import chares
from chares.learners.console import count


@dataclass(frozen=True)
class DownpourTraffic:
    """What each replica has done. A push counts once for each shard that it went to."""

    shards: int
    batches: list[int]
    pushes: list[int]
    dropped: list[int]

    def __str__(self) -> str:
        sizes = f"{count(len(self.batches), 'replica')} and {count(self.shards, 'shard')}"
        pushes = f"{sum(self.pushes):,} pushes, {sum(self.dropped):,} dropped as stale"
        return f"Downpour on {sizes}: {pushes}"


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
