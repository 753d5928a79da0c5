"""Sends the commonest arguments and results without the codec: atoms, tuples and small arrays.

A frame's envelope gives back tuples as they were, and nobody can change them, so they need no copy.
A small array is copied if it stays on its rank, and otherwise becomes a msgpack extension at once.
"""

import functools
from collections.abc import Iterator
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray

from chares.runtime.codec import ATOMS

SMALL_ARRAY = 3  # This is the extension's code. Its data is a header and then the elements.
MOST_ARRAY_BYTES = 7000  # With its envelope, an array of this size is still one small message.

_MOST_LEVELS = 12
_DTYPES = frozenset(map(np.dtype, "?bBhHiIqQefdFD"))
_MOST_HEADERS = 4096
_headers: dict[tuple[np.dtype[Any], tuple[int, ...]], bytes] = {}

_ndarray, _ExtType, _new_tuple = np.ndarray, msgpack.ExtType, tuple.__new__


def is_immutable(values: tuple[Any, ...], levels: int = _MOST_LEVELS) -> bool:
    for value in values:
        kind = type(value)
        if kind not in ATOMS and not (kind is tuple and levels and is_immutable(value, levels - 1)):
            return False
    return True


def plain_copies(values: tuple[Any, ...], is_leaving: bool) -> tuple[Any, ...] | None:
    """Returns values that one receiver may keep, or None if any needs the codec."""
    copies = []
    for value in values:
        kind = type(value)
        if kind in ATOMS:
            pass
        elif kind is _ndarray:
            # The codec keeps Fortran order, and so the bits of later sums.
            header = _headers.get((value.dtype, value.shape)) or _header_of(value)
            if not header or value.flags.fnc:
                return None
            if is_leaving:
                value = _new_tuple(_ExtType, (SMALL_ARRAY, header + value.tobytes()))
            else:
                value = value.copy()
        elif kind is not tuple:
            return None
        else:
            for part in value:
                if type(part) not in ATOMS and not (type(part) is tuple and is_immutable(part)):
                    return None
        copies.append(value)
    return tuple(copies)


def copies_of(values: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
    """Yields copies of plain values without end, each for one receiver on this rank."""
    places = [place for place, value in enumerate(values) if type(value) is _ndarray]
    copies = list(values)
    while True:
        for place in places:
            copies[place] = values[place].copy()
        yield tuple(copies)


def pack_array(array: NDArray[Any]) -> object:
    """Packs an array that was copied as if for this rank, and must go to another after all."""
    header = _headers.get((array.dtype, array.shape)) or _header(array.dtype, array.shape)
    return _new_tuple(_ExtType, (SMALL_ARRAY, header + array.tobytes()))


def unpack_array(data: bytes) -> NDArray[Any]:
    start = data[0]
    shape, dtype = _layout(data[:start])
    return _ndarray(shape, dtype, bytearray(data), start)


def _header_of(array: NDArray[Any]) -> bytes | None:
    if array.nbytes > MOST_ARRAY_BYTES or array.dtype not in _DTYPES or array.ndim > 8:
        return None
    if len(_headers) > _MOST_HEADERS:
        _headers.clear()
    header = _headers[array.dtype, array.shape] = _header(array.dtype, array.shape)
    return header


def _header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    """A header is its own length, in one byte, the dtype and the shape. Spaces align its end."""
    layout = " ".join(map(str, [dtype.str, *shape]))
    length = (len(layout) + 16) // 16 * 16
    return bytes([length]) + layout.encode().ljust(length - 1)


@functools.lru_cache(_MOST_HEADERS)
def _layout(header: bytes) -> tuple[tuple[int, ...], np.dtype[Any]]:
    description, *shape = header[1:].decode().split()
    return tuple(map(int, shape)), np.dtype(description)
