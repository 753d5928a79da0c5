"""Works out which axis of an array is which, and arranges images as [n, h, w, c]."""

import math

import numpy as np
from numpy.typing import NDArray

from chares import InputError
from chares.learners.data.store import Array
from chares.learners.settings import whole_number

Shape3 = tuple[int, int, int]  # These are the height, the width and the channels.
Size = tuple[int, int]  # These are the height and the width.
Pixels = NDArray[np.uint8 | np.float32]  # White is 255 in uint8, and 1 in float32.

MOST_VALUES, MOST_IMAGES, _MOST_CHANNELS = 1 << 24, 2**31 - 1, 4


def check_limits(name: str, count: int, shape: tuple[int, ...]) -> None:
    if count > MOST_IMAGES:
        raise InputError(f"{name} has {count:,} images, and the limit is {MOST_IMAGES:,}")
    if not 0 < math.prod(shape) <= MOST_VALUES:
        raise InputError(
            f"{name}: an image has from 1 to {MOST_VALUES:,} values, not {format_shape(shape)}"
        )


def checked_size(size: object) -> Size:
    sides = size if isinstance(size, tuple | list) else (size, size)
    if len(sides) != 2:
        raise InputError(f"size= takes a number or (height, width), not {size!r}")
    height, width = (whole_number("size=", side, 1, MOST_VALUES) for side in sides)
    check_limits("size=", 1, (height, width))
    return height, width


def format_shape(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape))


def as_nhwc(name: str, array: Array, size: Size | None = None) -> Array:
    """Arranges images as [n, h, w, c]. Flat rows are taken to have the given `size`, if it fits."""
    if array.ndim == 1 or array.shape[1:] == (1,):
        raise InputError(
            f"{name} has one number an example, as labels do; the images come first, as in "
            "read.images(images, labels)"
        )
    if array.ndim == 2:
        array = array.reshape(len(array), *_size_of_flat_image(name, array.shape[1], size))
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


def as_nhwc_for_model(name: str, array: Array, shape: Shape3) -> Array:
    """Arranges images for a model, whose `shape` also explains flat colour rows and one image."""
    if array.ndim in (1, 2) and array.shape[-1] == math.prod(shape):
        return array.reshape(-1, *shape)
    ends_in_channels = array.ndim == 3 and array.shape[2] <= _MOST_CHANNELS < shape[1]
    if ends_in_channels or array.shape in (shape, shape[:2]):
        return as_nhwc(name, array[None])
    if array.ndim == 2 and array.shape[0] == array.shape[1]:
        raise InputError(
            f"{name} has the shape {array.shape}, which may be one image or flat rows; "
            "reshape it to (N, H, W)"
        )
    return as_nhwc(name, array, shape[:2])


def stack_as_nhwc(name: str, stack: Array, shape: Shape3) -> Array:
    """Arranges a `stack` of images whose first axis is known to count them."""
    if stack.shape[1:] == (math.prod(shape),):
        return stack.reshape(-1, *shape)
    if not 2 <= stack.ndim <= 4 or stack.shape[1:] == (1,):
        raise InputError(
            f"{name} has the shape {stack.shape[1:]}; an image is (H, W), (H, W, C) or (C, H, W)"
        )
    return as_nhwc(name, stack, shape[:2])


def _size_of_flat_image(name: str, values: int, size: Size | None) -> Size:
    if size and math.prod(size) == values:
        return size
    if (side := math.isqrt(values)) ** 2 == values:
        return side, side
    if size and size[0] > 1:
        raise InputError(
            f"{name} has rows of {values:,} values, which are neither square nor "
            f"{format_shape(size)}; reshape it to (N, H, W) or (N, H, W, C)"
        )
    return 1, values
