"""Converts an array's numbers to pixels, at the size and with the channels that a model takes.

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
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from chares import InputError
from chares.learners.data.images.shapes import Pixels, Shape3, Size
from chares.learners.data.row import Value
from chares.learners.data.store import Array
from chares.native.arrays import Floats

Scale = Literal["unit", "8-bit", "16-bit", "small", "raw"]
Placed = tuple[Array, Callable[[int], str]]  # The function names each image for messages.

WHITE_LEVELS: dict[Scale, int] = {"unit": 1, "8-bit": 255, "16-bit": 65535, "small": 1, "raw": 1}
_CHUNK_VALUES = 1 << 18
_LARGEST = float(np.finfo(np.float32).max)
# Resampling or noise can take an image of 0 to 1 this far, and standardising can take one that far.
_NEAR_ONE, _SMALL = 2, 16


@dataclass(frozen=True)
class ValueRange:
    """Holds an array's least and greatest values, and whether all its values are whole."""

    type: str
    low: float
    high: float
    is_whole: bool

    @staticmethod
    def of(array: Array, place: Callable[[int], str]) -> "ValueRange":
        """Scans an array, and refuses a value that is not finite. Bytes count as 0 to 1 unread."""
        if _is_plain(array):
            return ValueRange(array.dtype.name, 0, 1, True)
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
        return ValueRange(array.dtype.name, min(lows), max(highs), is_whole)


def check_numeric(name: str, array: Array) -> None:
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} holds values of type {array.dtype}, and pixels are real numbers")


def scale_of(ranges: Sequence[ValueRange]) -> Scale | None:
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


def scales_for(ranges: Sequence[ValueRange], scale: Scale | None) -> list[Scale | None]:
    """Gives the scale at which a model reads each array of one call.

    A model of format 1 stores no scale, whatever it learned from. So where a model has none, a
    value over 255 or a negative integer shows that no image of its type holds bytes.
    """
    wide = {x.type for x in ranges if x.high > 255 or (x.low < 0 and "int" in x.type)}
    shown: dict[str, Scale] = {each: "16-bit" if each == "uint16" else "small" for each in wide}
    return [scale or shown.get(each.type) for each in ranges]


def are_bytes(array: Array, scale: Scale | None) -> bool:
    """Returns whether `decoded` gives uint8 for every image of the array."""
    if _is_plain(array):
        return scale != "raw"
    return all(_white_levels(chunk, scale)[1].all() for _, chunk in chunks(array))


def decoded(name: str, array: Array, scale: Scale | None, shape: Shape3) -> Pixels:
    """Returns the images as pixels of that shape, in a new array in C order."""
    if _is_plain(array):
        plain = np.array(array, np.uint8, order="C")
        plain = plain * np.uint8(255) if array.dtype == bool else plain
        pixels = resized_and_converted(name, plain, shape)
        return pixels.astype(np.float32) if scale == "raw" else pixels
    whites, is_bytes = _white_levels(array, scale)
    if is_bytes.all():
        return resized_and_converted(name, np.array(array, np.uint8, order="C"), shape)
    floats = np.array(array, np.float32, order="C")
    floats /= whites[:, None, None, None]
    pixels = resized_and_converted(name, floats, shape)
    if is_bytes.any():  # Bytes are rounded as they are resized, so they must take their own path.
        pixels[is_bytes] = as_floats(decoded(name, array[is_bytes], scale, shape))
    return pixels


def as_floats(pixels: Array) -> Floats:
    return np.divide(pixels, np.float32(255)) if pixels.dtype == np.uint8 else pixels


def chunks(array: Array) -> Iterator[tuple[int, Array]]:
    """Yields runs of images after their starts, since a mapped array may not fit in memory."""
    step = max(1, _CHUNK_VALUES // max(1, array[:1].size))
    return ((start, array[start : start + step]) for start in range(0, len(array), step))


def _white_levels(
    images: Array, scale: Scale | None
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Gives the value that is white in each image, and whether the image can be kept as bytes."""
    if scale in ("small", "raw"):
        return np.ones(len(images), np.float32), np.zeros(len(images), bool)
    low, high = images.min(axis=(1, 2, 3)), images.max(axis=(1, 2, 3))
    is_whole, fits_bytes = _are_whole(images), (low >= 0) & (high <= 255)
    if scale == "unit":
        is_deep = (high > 255) & (images.dtype == np.uint16)
        whites = np.where(is_deep, WHITE_LEVELS["16-bit"], np.where(is_whole & (high > 1), 255, 1))
    elif scale:  # It learned from whole numbers, so fractions near 0 to 1 have been scaled already.
        whites = np.where(is_whole | (high > _NEAR_ONE), WHITE_LEVELS[scale], 1)
    else:
        whites = np.where(is_whole & fits_bytes & (high > 1), 255, 1)
    return whites.astype(np.float32), (whites == 255) & is_whole & fits_bytes


def _are_whole(images: Array) -> NDArray[np.bool_]:
    if images.dtype.kind != "f":
        return np.ones(len(images), bool)
    return np.asarray((np.rint(images) == images).all(axis=(1, 2, 3)))


def _is_plain(array: Array) -> bool:
    return array.dtype.name in ("bool", "uint8")


class _ImageBuffer:
    """Owns a decoded image's memory and remembers its original, so the image is a plain array.

    An example's image has been scaled for its own classifier. An image model that a feature passes
    it to may have another scale, and must start from the original numbers or file.
    """

    def __init__(self, pixels: Pixels, original: Array | Path) -> None:
        self.pixels, self.original = pixels, original
        self.__array_interface__ = pixels.__array_interface__


def with_original(pixels: Pixels, original: Array | Path) -> Pixels:
    return np.asarray(_ImageBuffer(pixels, original))


def original_of(image: Value) -> Value:
    """Returns what an image was decoded from, or else the image. A copy or view has no original."""
    if isinstance(image, np.ndarray) and isinstance(image.base, _ImageBuffer):
        return image.base.original
    return image


_LUMA = 0.299, 0.587, 0.114  # These weights are ITU-R BT.601's.


def require_pillow(name: str, purpose: str) -> None:
    try:
        import PIL.Image  # noqa: F401
    except ImportError:
        raise InputError(
            f"{name}: {purpose} needs Pillow; run pip install 'chares[images]'"
        ) from None


def check_channels(name: str, found: int, wanted: int) -> None:
    if found != wanted and not {found, wanted} <= {1, 3, 4}:
        raise InputError(
            f"{name}: cannot turn {found}-channel images into {wanted}-channel ones; only grey "
            "(1), RGB (3) and RGBA (4) can be converted"
        )


def resized_and_converted(name: str, pixels: Pixels, shape: Shape3) -> Pixels:
    """Resizes [n, h, w, c] images and converts their channels. The dtype stays the same."""
    channels = shape[2]
    check_channels(name, pixels.shape[3], channels)
    if pixels.shape[3] == 4 and channels != 4:  # Resizing first would let hidden colours bleed in.
        pixels = _over_white(pixels)
    if pixels.shape[1:3] != shape[:2]:
        require_pillow(name, "resizing")
        pixels = _resized(pixels, shape[:2])
    if pixels.shape[3] == channels:
        return pixels
    if channels == 1:
        grey = sum(pixels[..., [at]] * np.float32(weight) for at, weight in enumerate(_LUMA))
        return _with_dtype_of(pixels, np.asarray(grey))
    wider = np.full((len(pixels), *shape), _white(pixels), pixels.dtype)
    wider[..., :3] = pixels
    return wider


def _resized(pixels: Pixels, size: Size) -> Pixels:
    """Resizes with a bilinear filter, which never overshoots. Pillow widens it to shrink."""
    from PIL import Image

    channels = pixels.shape[3]
    resized = np.empty((len(pixels), *size, channels), pixels.dtype)
    is_rgb = channels == 3 and pixels.dtype == np.uint8
    planes: list[slice | int] = [slice(None)] if is_rgb else list(range(channels))
    for before, after in zip(pixels, resized, strict=True):
        for plane in planes:
            image = Image.fromarray(before[..., plane])
            after[..., plane] = np.asarray(image.resize(size[::-1], Image.Resampling.BILINEAR))
    return resized


def _over_white(pixels: Pixels) -> Pixels:
    white = np.float32(_white(pixels))
    opacity = (pixels[..., 3:] / white).clip(0, 1)
    return _with_dtype_of(pixels, pixels[..., :3] * opacity + white * (1 - opacity))


def _white(pixels: Pixels) -> int:
    return 255 if pixels.dtype == np.uint8 else 1


def _with_dtype_of(pixels: Pixels, computed: NDArray[np.floating]) -> Pixels:
    return (np.rint(computed) if pixels.dtype == np.uint8 else computed).astype(pixels.dtype, "C")
