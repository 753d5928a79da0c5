"""Which axis of an array is which."""

import math
from typing import Any

from numpy.typing import NDArray

from chares import InputError
from chares.learners.settings import whole_number

Shape3 = tuple[int, int, int]  # height, width, channels
Size = tuple[int, int]  # height, width

MOST_VALUES, MOST_IMAGES, _MOST_CHANNELS = 1 << 24, 2**31 - 1, 4


def check_limits(name: str, count: int, shape: tuple[int, ...]) -> None:
    if count > MOST_IMAGES:
        raise InputError(f"{name} has {count:,} images, and the limit is {MOST_IMAGES:,}")
    if not 0 < math.prod(shape) <= MOST_VALUES:
        raise InputError(
            f"{name}: an image has from 1 to {MOST_VALUES:,} values, not {spelt(shape)}"
        )


def checked_size(size: Any) -> Size:
    sides = size if isinstance(size, tuple | list) else (size, size)
    if len(sides) != 2:
        raise InputError(f"size= takes a number or (height, width), not {size!r}")
    height, width = (whole_number("size=", side, 1, MOST_VALUES) for side in sides)
    check_limits("size=", 1, (height, width))
    return height, width


def spelt(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape))


def arranged(name: str, array: NDArray[Any], size: Size | None = None) -> NDArray[Any]:
    """An array of images as [n, h, w, c]. The `size` that they are bound for explains flat rows."""
    if array.ndim == 1 or array.shape[1:] == (1,):
        raise InputError(
            f"{name} has one number an example, as labels do; the images come first, as in "
            "read.images(images, labels)"
        )
    if array.ndim == 2:
        array = array.reshape(len(array), *_folded(name, array.shape[1], size))
    if array.ndim == 3:
        array = array[..., None]
    elif array.ndim == 4 and array.shape[1] <= _MOST_CHANNELS < array.shape[3]:
        array = array.transpose(0, 2, 3, 1)
    elif array.ndim != 4 or array.shape[3] > _MOST_CHANNELS:
        raise InputError(
            f"{name} has the shape {array.shape}; images are (N, H, W), (N, H, W, C) or "
            f"(N, C, H, W) with up to {_MOST_CHANNELS} channels, or flat rows (N, D)"
        )
    check_limits(name, len(array), array.shape[1:])
    return array


def arranged_for(name: str, array: NDArray[Any], shape: Shape3) -> NDArray[Any]:
    """A model's `shape` also explains flat rows of several channels, and a lone image."""
    if array.ndim in (1, 2) and array.shape[-1] == math.prod(shape):
        return array.reshape(-1, *shape)
    if array.shape in (shape, shape[:2]) or (
        array.ndim == 3 and array.shape[2] <= _MOST_CHANNELS < shape[1]
    ):
        return arranged(name, array[None])
    if array.ndim == 2 and array.shape[0] == array.shape[1]:
        raise InputError(
            f"{name} has the shape {array.shape}, which may be one image or flat rows; "
            "reshape it to (N, H, W)"
        )
    return arranged(name, array, shape[:2])


def each_arranged(name: str, stack: NDArray[Any], shape: Shape3) -> NDArray[Any]:
    """Of a `stack` whose first axis is known to count the images."""
    if stack.shape[1:] == (math.prod(shape),):
        return stack.reshape(-1, *shape)
    if not 2 <= stack.ndim <= 4 or stack.shape[1:] == (1,):
        raise InputError(
            f"{name} has the shape {stack.shape[1:]}; an image is (H, W), (H, W, C) or (C, H, W)"
        )
    return arranged(name, stack, shape[:2])


def _folded(name: str, values: int, size: Size | None) -> Size:
    if size and math.prod(size) == values:
        return size
    if (side := math.isqrt(values)) ** 2 == values:
        return side, side
    if size and size[0] > 1:
        raise InputError(
            f"{name} has rows of {values:,} values, which are neither square nor {spelt(size)}; "
            "reshape it to (N, H, W) or (N, H, W, C)"
        )
    return 1, values
