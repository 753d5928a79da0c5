"""What an array's numbers mean. Pixels are uint8, where 255 is white, or float32, where 1 is."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from chares import InputError

Coding = Literal["bits", "bytes", "words", "floats"]
Placed = tuple[NDArray[Any], Callable[[int], str]]  # images, and what messages call each

_CHUNK_VALUES = 1 << 18
_LARGEST = float(np.finfo(np.float32).max)


def check_numeric(name: str, array: NDArray[Any]) -> None:
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} holds values of type {array.dtype}, and pixels are real numbers")


def codings(arrays: Sequence[Placed]) -> list[Coding]:
    """All arrays of one type are judged together, so a dark image is read like the others."""
    kinds = [array.dtype.name for array, _ in arrays]
    found = {
        kind: _coding(kind, [each for each in arrays if each[0].dtype.name == kind])
        for kind in dict.fromkeys(kinds)
    }
    return [found[kind] for kind in kinds]


def needs_floats(found: Sequence[Coding]) -> bool:
    return "words" in found or "floats" in found


def decoded(array: NDArray[Any], coding: Coding) -> NDArray[Any]:
    """Always a new array, in C order."""
    kind = np.float32 if needs_floats([coding]) else np.uint8
    pixels: NDArray[Any] = np.array(array, kind, order="C")
    if coding == "bits":
        pixels *= 255
    elif coding == "words":
        pixels /= 65535
    return pixels


def as_floats(pixels: NDArray[Any]) -> NDArray[np.float32]:
    return pixels / np.float32(255) if pixels.dtype == np.uint8 else pixels


def chunks(array: NDArray[Any]) -> Iterator[tuple[int, NDArray[Any]]]:
    """Runs of images, each with its start, since a mapped array may be larger than memory."""
    step = max(1, _CHUNK_VALUES // max(1, array[:1].size))
    return ((start, array[start : start + step]) for start in range(0, len(array), step))


def _coding(kind: str, arrays: list[Placed]) -> Coding:
    if kind in ("bool", "uint8"):
        return "bits" if kind == "bool" else "bytes"
    highest, are_bytes = 0.0, True
    for array, place in arrays:
        for start, chunk in chunks(array):
            low, high = float(chunk.min()), float(chunk.max())
            if not -_LARGEST <= low <= high <= _LARGEST:
                first = int(np.argmin(np.abs(chunk, dtype=np.float64) <= _LARGEST))
                raise InputError(
                    f"{place(start + first // chunk[0].size)}: a pixel is {chunk.flat[first]}; "
                    "pixels are finite numbers that fit float32"
                )
            highest = max(highest, high)
            are_bytes = are_bytes and low >= 0 and high <= 255 and _is_whole(chunk)
    if are_bytes and highest > 1:
        return "bytes"
    return "words" if kind == "uint16" and highest > 255 else "floats"


def _is_whole(chunk: NDArray[Any]) -> bool:
    return chunk.dtype.kind != "f" or bool((np.rint(chunk) == chunk).all())
