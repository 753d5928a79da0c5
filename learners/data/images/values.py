"""What an array's numbers mean. Pixels are uint8, where 255 is white, or float32, where 1 is.

The training data decides the scale once, and the model stores it. Each image is then read by its
own values and that scale, so the others that come with it make no difference.

| Scale    | The training data had                     | Arrays other than uint8 are           |
|----------|-------------------------------------------|---------------------------------------|
| "unit"   | uint8, bool, or only values from 0 to 1   | divided by 255 if whole, and some > 1 |
| "8-bit"  | other types, with whole numbers up to 255 | divided by 255                        |
| "16-bit" | uint16, or 16-bit files                   | divided by 65,535                     |
| "small"  | other values, of which none is over 16    | kept as they are                      |
| "raw"    | any other values                          | kept as they are, and so is uint8     |

Training reads the first kind with no scale at all, and its model gets "unit" when it is published.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from chares import InputError
from chares.learners.data.images.fitting import fitted
from chares.learners.data.images.shapes import Shape3

Scale = Literal["unit", "8-bit", "16-bit", "small", "raw"]
Placed = tuple[NDArray[Any], Callable[[int], str]]  # images, and what messages call each

WHITES: dict[Scale, int] = {"unit": 1, "8-bit": 255, "16-bit": 65535, "small": 1, "raw": 1}
_CHUNK_VALUES = 1 << 18
_LARGEST = float(np.finfo(np.float32).max)
# Resampling or noise can take an image of 0 to 1 this far, and standardising can take one that far.
_NEAR_ONE, _SMALL = 2, 16


@dataclass(frozen=True)
class Range:
    """The least and the greatest of an array's values, and whether all of them are whole."""

    type: str
    low: float
    high: float
    is_whole: bool

    @staticmethod
    def of(array: NDArray[Any], place: Callable[[int], str]) -> "Range":
        """Refuses a value that is not finite. Bytes count as 0 to 1, and are not read."""
        if _is_plain(array):
            return Range(array.dtype.name, 0, 1, True)
        lows, highs, is_whole = [], [], True
        for start, chunk in chunks(array):
            lows.append(float(chunk.min()))
            highs.append(float(chunk.max()))
            if not -_LARGEST <= lows[-1] <= highs[-1] <= _LARGEST:
                first = int(np.argmin(np.abs(chunk, dtype=np.float64) <= _LARGEST))
                raise InputError(
                    f"{place(start + first // chunk[0].size)}: a pixel is {chunk.flat[first]}; "
                    "pixels are finite numbers that fit float32"
                )
            is_whole = is_whole and bool(_are_whole(chunk).all())
        return Range(array.dtype.name, min(lows), max(highs), is_whole)


def check_numeric(name: str, array: NDArray[Any]) -> None:
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} holds values of type {array.dtype}, and pixels are real numbers")


def scale_of(ranges: Sequence[Range]) -> Scale | None:
    """Decides the scale from all the arrays of the training data."""
    beyond = [each for each in ranges if each.low < 0 or each.high > 1]
    if not beyond:
        return None
    high = max(each.high for each in beyond)
    if all(each.is_whole and each.low >= 0 for each in beyond):
        if high <= 255:
            return "8-bit"
        if any(each.type == "uint16" and each.high > 255 for each in beyond):
            return "16-bit"
    return "raw" if high > _SMALL else "small"


def scales_for(ranges: Sequence[Range], scale: Scale | None) -> list[Scale | None]:
    """Gives the scale at which a model reads each array of one call.

    A model of format 1 stores no scale, whatever it learned from. So where a model has none, a
    value over 255 or a negative integer shows that no image of its type holds bytes.
    """
    wide = {x.type for x in ranges if x.high > 255 or (x.low < 0 and "int" in x.type)}
    shown: dict[str, Scale] = {each: "16-bit" if each == "uint16" else "small" for each in wide}
    return [scale or shown.get(each.type) for each in ranges]


def are_bytes(array: NDArray[Any], scale: Scale | None) -> bool:
    """Whether `decoded` gives uint8 for every image of the array."""
    if _is_plain(array):
        return scale != "raw"
    return all(_whites(chunk, scale)[1].all() for _, chunk in chunks(array))


def decoded(name: str, array: NDArray[Any], scale: Scale | None, shape: Shape3) -> NDArray[Any]:
    """Returns the images as pixels of that shape, in a new array in C order."""
    if _is_plain(array):
        plain = np.array(array, np.uint8, order="C")
        pixels = fitted(name, plain * np.uint8(255) if array.dtype == bool else plain, shape)
        return pixels.astype(np.float32) if scale == "raw" else pixels
    whites, is_bytes = _whites(array, scale)
    if is_bytes.all():
        return fitted(name, np.array(array, np.uint8, order="C"), shape)
    floats = np.array(array, np.float32, order="C")
    floats /= whites[:, None, None, None]
    pixels = fitted(name, floats, shape)
    if is_bytes.any():  # Bytes are rounded as they are resized, so they must take their own path.
        pixels[is_bytes] = as_floats(decoded(name, array[is_bytes], scale, shape))
    return pixels


def as_floats(pixels: NDArray[Any]) -> NDArray[np.float32]:
    return pixels / np.float32(255) if pixels.dtype == np.uint8 else pixels


def chunks(array: NDArray[Any]) -> Iterator[tuple[int, NDArray[Any]]]:
    """Runs of images, each with its start, since a mapped array may be larger than memory."""
    step = max(1, _CHUNK_VALUES // max(1, array[:1].size))
    return ((start, array[start : start + step]) for start in range(0, len(array), step))


def _whites(images: NDArray[Any], scale: Scale | None) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Gives the value that is white in each image, and whether the image can be kept as bytes."""
    if scale in ("small", "raw"):
        return np.ones(len(images), np.float32), np.zeros(len(images), bool)
    low, high = images.min(axis=(1, 2, 3)), images.max(axis=(1, 2, 3))
    is_whole, fits_bytes = _are_whole(images), (low >= 0) & (high <= 255)
    if scale == "unit":
        is_deep = (high > 255) & (images.dtype == np.uint16)
        whites = np.where(is_deep, WHITES["16-bit"], np.where(is_whole & (high > 1), 255, 1))
    elif scale:  # It learned from whole numbers, so fractions near 0 to 1 have been scaled already.
        whites = np.where(is_whole | (high > _NEAR_ONE), WHITES[scale], 1)
    else:
        whites = np.where(is_whole & fits_bytes & (high > 1), 255, 1)
    return whites.astype(np.float32), (whites == 255) & is_whole & fits_bytes


def _are_whole(images: NDArray[Any]) -> NDArray[np.bool_]:
    if images.dtype.kind != "f":
        return np.ones(len(images), bool)
    return np.asarray((np.rint(images) == images).all(axis=(1, 2, 3)))


def _is_plain(array: NDArray[Any]) -> bool:
    return array.dtype.name in ("bool", "uint8")
