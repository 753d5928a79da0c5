"""The two ends of Downpour's exchanges. native/downpour/api.h has the rules."""

from dataclasses import dataclass

from chares.native.arrays import Floats, Longs, pointer
from chares.native.dispatch import kernels
from chares.native.embedding.changes import Changes


@dataclass(frozen=True)
class Copy:
    """A replica's rows of one shard, and what they were when last pushed or fetched."""

    table: Floats
    base: Floats

    def take_changes(self) -> Changes:
        room = Changes.room(*self.table.shape)
        tables = pointer("float", self.base), pointer("float", self.table)
        return room.first(kernels().downpour.take_changes(room.as_c(), *tables, len(self.table)))

    def adopt(self, rows: Longs, fresh: Floats) -> None:
        tables = (pointer("float", each) for each in (self.table, self.base, fresh))
        kernels().downpour.adopt_rows(*tables, pointer("int64_t", rows), *fresh.shape)


def apply_push(
    weights: Floats, memory: Floats, push: Changes, rate: float, momentum: float | None
) -> None:
    """By AdaGrad, if there is no momentum."""
    tables = pointer("float", weights), pointer("float", memory)
    kernels().downpour.apply_push(*tables, push.as_c(), rate, -1 if momentum is None else momentum)
