"""The rows of a table that have changed, in the bfloat16 form in which replicas exchange them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.native._kernels import ffi
from chares.native.arrays import Floats, Longs, pointer
from chares.native.dispatch import kernels


@dataclass(frozen=True)
class Changes:
    """Holds the changes to some rows of a table. api.h describes the fields."""

    rows: Longs
    values: NDArray[np.uint16]
    squares: Floats

    def __add__(self, other: "Changes") -> "Changes":
        if not len(self.rows) or not len(other.rows):
            return self if len(self.rows) else other
        out = Changes.room(len(self.rows) + len(other.rows), self.values.shape[1])
        return out.first(kernels().embedding.add_changes(out.as_c(), self.as_c(), other.as_c()))

    @staticmethod
    def room(count: int, stride: int) -> "Changes":
        values, squares = np.empty((count, stride), np.uint16), np.empty((count, 2), np.float32)
        return Changes(np.empty(count, np.int64), values, squares)

    def first(self, count: int) -> "Changes":
        return Changes(self.rows[:count], self.values[:count], self.squares[:count])

    def as_c(self) -> Any:
        arrays = pointer(self.rows), pointer(self.values)
        return ffi.new("Changes *", (*arrays, pointer(self.squares), *self.values.shape))


@dataclass(frozen=True)
class Replica:
    """Holds one replica of a table. api.h has the fields, and the rule for applying changes."""

    table: Floats
    base: Floats
    axes: Floats

    def changes(self, rows: Longs) -> Changes:
        """Returns the changes among some rows, which must be in ascending order."""
        out, given = Changes.room(len(rows), self.table.shape[1]), pointer(rows)
        return out.first(
            kernels().embedding.find_changes(out.as_c(), self._as_c(), given, len(rows))
        )

    def apply(self, total: Changes, shares: Floats, boldness: float, own: Changes | None) -> None:
        rule, sent = (pointer(shares), boldness), own.as_c() if own else ffi.NULL
        kernels().embedding.apply_changes(self._as_c(), total.as_c(), *rule, sent)

    def _as_c(self) -> Any:
        tables = map(pointer, (self.table, self.base, self.axes))
        return ffi.new("Replica *", (*tables, len(self.table) // len(self.axes)))
