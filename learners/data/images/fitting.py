"""Brings pixels to another size and another number of channels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares import InputError
from chares.learners.data.images.shapes import Shape3, Size

_LUMA = 0.299, 0.587, 0.114  # ITU-R BT.601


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


def fitted(name: str, pixels: NDArray[Any], shape: Shape3) -> NDArray[Any]:
    """From [n, h, w, c] of uint8 or float32, to the same type."""
    channels = shape[2]
    check_channels(name, pixels.shape[3], channels)
    if pixels.shape[3] == 4 != channels:  # before resizing, or hidden colours would bleed in
        pixels = _over_white(pixels)
    if pixels.shape[1:3] != shape[:2]:
        require_pillow(name, "resizing")
        pixels = _resized(pixels, shape[:2])
    if pixels.shape[3] == channels:
        return pixels
    if channels == 1:
        grey = sum(pixels[..., [at]] * np.float32(weight) for at, weight in enumerate(_LUMA))
        return _like(pixels, np.asarray(grey))
    wider = np.full((len(pixels), *shape), _white(pixels), pixels.dtype)
    wider[..., :3] = pixels
    return wider


def _resized(pixels: NDArray[Any], size: Size) -> NDArray[Any]:
    """Pillow widens the filter as it shrinks, and a bilinear one never overshoots."""
    from PIL import Image

    channels = pixels.shape[3]
    resized = np.empty((len(pixels), *size, channels), pixels.dtype)
    is_rgb = channels == 3 and pixels.dtype == np.uint8
    planes: list[Any] = [slice(None)] if is_rgb else list(range(channels))
    for before, after in zip(pixels, resized, strict=True):
        for plane in planes:
            image = Image.fromarray(before[..., plane])
            after[..., plane] = np.asarray(image.resize(size[::-1], Image.Resampling.BILINEAR))
    return resized


def _over_white(pixels: NDArray[Any]) -> NDArray[Any]:
    white = np.float32(_white(pixels))
    opacity = (pixels[..., 3:] / white).clip(0, 1)
    return _like(pixels, pixels[..., :3] * opacity + white * (1 - opacity))


def _white(pixels: NDArray[Any]) -> int:
    return 255 if pixels.dtype == np.uint8 else 1


def _like(pixels: NDArray[Any], computed: NDArray[Any]) -> NDArray[Any]:
    return (np.rint(computed) if pixels.dtype == np.uint8 else computed).astype(pixels.dtype, "C")
