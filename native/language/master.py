"""The global weights of SIS-SGD, which follow the workers' changes with momentum."""

from dataclasses import dataclass
from typing import Any

from chares.native._kernels import ffi
from chares.native.arrays import Floats, Longs, pointer
from chares.native.dispatch import kernels
from chares.native.embedding.changes import Changes


@dataclass(frozen=True)
class Master:
    """Holds the agreed weights in `base`, their velocity, and the `table` that a worker trains."""

    table: Floats
    base: Floats
    velocity: Floats

    def changes(self, rows: Longs, weight: float) -> Changes:
        room = Changes.room(len(rows), self.table.shape[1])
        room.rows[:] = rows
        kernels().language.scaled_changes(room.as_c(), self._as_c(), weight)
        return room

    def follow(self, total: Changes, factor: float, momentum: float, shrink: float) -> None:
        kernels().language.apply_momentum(self._as_c(), total.as_c(), factor, momentum, shrink)

    def _as_c(self) -> Any:
        tables = map(pointer, (self.table, self.base, self.velocity))
        return ffi.new("GlobalWeights *", (*tables, len(self.table)))
