"""The kernels of Downpour's replicas and parameter shards. api.h has their rules."""

from dataclasses import dataclass

from chares.native.arrays import Floats, Longs, pointer
from chares.native.dispatch import kernels
from chares.native.embedding.changes import Changes


@dataclass(frozen=True)
class ReplicaRows:
    """Holds a replica's rows of one shard, and their values when last pushed or fetched."""

    table: Floats
    base: Floats

    def take_changes(self) -> Changes:
        room = Changes.room(*self.table.shape)
        tables = pointer(self.base), pointer(self.table)
        return room.first(kernels().downpour.take_changes(room.as_c(), *tables, len(self.table)))

    def adopt(self, rows: Longs, fresh: Floats) -> None:
        tables = map(pointer, (self.table, self.base, fresh))
        kernels().downpour.adopt_rows(*tables, pointer(rows), *fresh.shape)


def apply_push(
    weights: Floats, memory: Floats, push: Changes, rate: float, momentum: float | None
) -> None:
    """Applies a replica's push to a shard's weights. With no momentum, it uses AdaGrad."""
    tables = pointer(weights), pointer(memory)
    kernels().downpour.apply_push(*tables, push.as_c(), rate, -1 if momentum is None else momentum)
