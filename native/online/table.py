"""A table of weights that has a row only for the features that training has changed."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from chares.native._kernels import ffi
from chares.native.arrays import Floats, Ints, aligned_copy, aligned_room, aligned_zeros, pointer


def width_for(columns: int) -> int:
    if columns <= 8:
        return 4 if columns <= 4 else 8
    return columns + -columns % 16


@dataclass
class WeightTable:
    """Feature `i` has `weights[slots[i]]`. Row 0 stays zero, and the last feature is the bias.

    Tables of one size add, subtract and divide as the arrays that they stand for would.
    """

    slots: Ints
    weights: Floats
    sums: Floats | None = None  # For averaging, they sum each change times the clock.
    clock: float = 0.0
    is_full: bool = False  # If so, every feature has a row, and the table is trained in place.

    @staticmethod
    def blank(features: int, columns: int, averaged: bool) -> "WeightTable":
        weights = np.zeros((1, width_for(columns)), np.float32)
        return WeightTable(
            np.zeros(features + 1, np.int32), weights, weights.copy() if averaged else None
        )

    @staticmethod
    def zeros(features: int, columns: int, averaged: bool) -> "WeightTable":
        """Returns a table in which feature `i` already has the row `i + 1`."""
        weights = aligned_zeros((features + 2, width_for(columns)))
        slots = np.arange(1, features + 2, dtype=np.int32)
        return WeightTable(slots, weights, np.zeros_like(weights) if averaged else None)

    @staticmethod
    def of(dense: Floats) -> "WeightTable":
        used = np.flatnonzero(dense.any(axis=1))
        slots = np.zeros(len(dense), np.int32)
        slots[used] = np.arange(1, len(used) + 1)
        weights = aligned_zeros((len(used) + 1, width_for(dense.shape[1])))
        weights[1:, : dense.shape[1]] = dense[used]
        return WeightTable(slots, weights)

    @property
    def size(self) -> int:
        return self.weights.size

    def dense(self, columns: int) -> Floats:
        return np.ascontiguousarray(self.weights[:, :columns]).take(self.slots, axis=0)

    def copy(self) -> "WeightTable":
        sums = None if self.sums is None else self.sums.copy()
        return WeightTable(self.slots.copy(), aligned_copy(self.weights), sums, self.clock)

    def mean(self) -> "WeightTable":
        """Returns the weights averaged over all steps of training, if it has kept the sums."""
        if self.sums is None or not self.clock:
            return WeightTable(self.slots.copy(), self.weights.copy())
        weights = self.sums * np.float32(-1 / self.clock)
        weights += self.weights
        return WeightTable(self.slots.copy(), weights)

    def scale(self, factor: float, origin: Floats | None = None) -> None:
        """Multiplies the weights' distance from `origin`, which has the same rows, or else from 0.

        It is a step of training, which the average takes into account.
        """
        if origin is not None:
            self.weights -= origin
        if self.sums is not None:
            self.sums += self.weights * np.float32(self.clock * (factor - 1))
        self.weights *= np.float32(factor)
        if origin is not None:
            self.weights += origin

    def __add__(self, other: "WeightTable") -> "WeightTable":
        return self.copy()._combine(other, np.add)

    def __iadd__(self, other: "WeightTable") -> Self:
        return self._combine(other, np.add)

    def __isub__(self, other: "WeightTable") -> Self:
        return self._combine(other, np.subtract)

    def __itruediv__(self, divisor: int) -> Self:
        for array in self.arrays().values():
            array /= divisor
        self.clock /= divisor
        return self

    def with_room(self, rows: int) -> "WeightTable":
        """Returns a copy with spare rows, which shares the slots."""
        larger = {name: aligned_room((rows, self.weights.shape[1])) for name in self.arrays()}
        for name, array in self.arrays().items():
            larger[name][: len(array)] = array
        return dataclasses.replace(self, **larger)  # type: ignore[arg-type]

    def as_c(self, used: int | None = None) -> Any:
        room, width = self.weights.shape
        arrays = pointer(self.weights), pointer(self.sums)
        sizes = room if used is None else used, 2**62 if self.is_full else room
        fields = pointer(self.slots), *arrays, *sizes, len(self.slots) - 1, width
        return ffi.new("WeightTable *", (*fields, self.clock))

    def arrays(self) -> dict[str, Floats]:
        return {"weights": self.weights} | ({} if self.sums is None else {"sums": self.sums})

    def _combine(self, other: "WeightTable", operation: np.ufunc) -> Self:
        [theirs], used = other.slots.nonzero(), len(self.weights)
        new = theirs[self.slots[theirs] == 0]
        if len(new):
            self.slots[new] = np.arange(used, used + len(new))
            vars(self).update(self.with_room(used + len(new)).arrays())
        rows = np.zeros(len(self.weights), np.int32)
        rows[self.slots[theirs]] = other.slots[theirs]
        for own, given in zip(self.arrays().values(), other.arrays().values(), strict=True):
            operation(own, given.take(rows, axis=0), out=own)
        self.clock = float(operation(self.clock, other.clock))
        return self
