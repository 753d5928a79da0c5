"""Passes NumPy arrays to C, which trusts their type and layout."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.native._kernels import ffi

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Hashes = NDArray[np.uint64]
LaneMasks = NDArray[np.uint16]  # Bit k of each stands for the lane k.

_C_TYPES = {np.dtype(np.float32): "float[]", np.dtype(np.float64): "double[]"} | {
    np.dtype(name): f"{name}_t[]" for name in ("uint8", "uint16", "int32", "int64", "uint64")
}
_CACHE_LINE, _HUGE_PAGE = 64, 2 << 20


def pointer(array: NDArray[np.generic] | None) -> Any:
    """Returns the array's address, which is valid for as long as the array lives, or else NULL.

    The pointer has the array's type, so cffi refuses to pass it to a kernel that takes another.
    """
    if array is None:
        return ffi.NULL
    if array.dtype not in _C_TYPES:
        raise TypeError(f"no kernel takes {array.dtype}")
    return ffi.from_buffer(_C_TYPES[array.dtype], array)


def padded(count: int) -> int:
    """Rounds a number of floats up to whole cache lines, which are also whole vectors."""
    return count + -count % 16


def aligned_zeros(shape: tuple[int, ...]) -> Floats:
    """Allocates zeros that start on a cache line, so that no row of 16 floats straddles two."""
    zeros = _aligned(shape, np.empty)
    zeros.fill(0)
    return zeros


def aligned_room(shape: tuple[int, ...]) -> Floats:
    """Allocates aligned zeros lazily, so that only the pages that are used cost memory or time."""
    return _aligned(shape, np.zeros)


def aligned_copy(array: Floats) -> Floats:
    copy = _aligned(array.shape, np.empty)
    copy[...] = array
    return copy


def _aligned(shape: tuple[int, ...], make: Callable[..., Floats]) -> Floats:
    size = math.prod(shape)
    # A table is read at random, so on small pages it would miss the TLB at every turn. NumPy asks
    # for huge ones from 4 MiB up, and only those that lie wholly in the array are given.
    unit = _HUGE_PAGE if 4 * size >= _HUGE_PAGE // 4 else _CACHE_LINE
    room = make((math.ceil(4 * size / unit) + 1) * unit // 4, np.float32)
    start = -room.ctypes.data % unit // 4
    return room[start : start + size].reshape(shape)


def offsets_of(sizes: Any) -> Longs:
    """Turns the sizes of concatenated runs into their offsets, with the total size last."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def pick_runs(offsets: Longs, chosen: NDArray[np.integer]) -> tuple[Longs, Longs]:
    """Returns the offsets of the chosen runs once concatenated, and their items' positions."""
    starts = offsets[chosen]
    sizes = offsets[chosen + 1] - starts
    packed = offsets_of(sizes)
    return packed, np.repeat(starts - packed[:-1], sizes) + np.arange(packed[-1])


@dataclass(frozen=True)
class Rows:
    """Sparse rows in CSR form. No id repeats within a row, and `values` is None if all are 1."""

    offsets: Longs
    ids: Ints
    values: Floats | None

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def take(self, chosen: NDArray[np.integer]) -> "Rows":
        offsets, positions = pick_runs(self.offsets, chosen)
        values = None if self.values is None else self.values[positions]
        return Rows(offsets, self.ids[positions], values)

    def as_c(self) -> Any:
        values = pointer(self.values)
        fields = len(self), pointer(self.offsets), pointer(self.ids), values
        return ffi.new("Rows *", fields)
