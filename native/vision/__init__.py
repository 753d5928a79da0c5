"""The kernels of image networks. api.h has their layouts and meanings."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.native._kernels import ffi, lib
from chares.native.arrays import Floats, Longs, padded, pointer
from chares.native.dispatch import kernels

Shape3 = tuple[int, int, int]  # These are the height, the width and the channels.

ACTIVATIONS = {
    name: getattr(lib, f"AS_{name.upper()}")
    for name in ("linear", "relu", "leaky_relu", "elu", "sigmoid", "tanh", "softplus")
}


def pitch_for(units: int) -> int:
    """Pads a row. Rows that lay a power of two apart would crowd into a few sets of the cache."""
    width = padded(units)
    return width + 16 if width > 64 and width % 64 == 0 else width


class Geometry:
    """Holds the geometry of a layer that slides a window over its input, and runs its kernels."""

    def __init__(
        self, given: Shape3, window: Shape3, made: Shape3, batch: int, is_tied: bool = True
    ) -> None:
        """The `window` is given as its height, its width and its stride."""
        pitch = pitch_for(made[2])
        apart = 0 if is_tied else (window[0] * window[1] * given[2] + 1) * pitch
        self._c = ffi.new("Geometry *", (*given, *window, *made, batch, pitch, apart))
        self._kernels = kernels().vision
        self.scratch_shape = made[1], batch, pitch

    def affine(self, out: Floats, weights: Floats, given: Floats, activation: str) -> None:
        kind = ACTIVATIONS[activation]
        self._kernels.affine(pointer(out), self._c, pointer(weights), pointer(given), kind)

    def affine_backward(self, out: Floats, weights: Floats, errors: Floats) -> None:
        self._kernels.affine_backward(pointer(out), self._c, pointer(weights), pointer(errors))

    def step(
        self,
        weights: Floats,
        given: Floats,
        errors: Floats,
        count: int,
        factor: float,
        scratch: Floats,
    ) -> None:
        arrays = pointer(weights), self._c, pointer(given), pointer(errors)
        self._kernels.affine_update(*arrays, count, factor, pointer(scratch))

    def pool(self, out: Floats, given: Floats, by_length: bool) -> None:
        self._kernels.pool(pointer(out), self._c, pointer(given), by_length)

    def pool_backward(
        self, out: Floats, given: Floats, made: Floats, errors: Floats, by_length: bool
    ) -> None:
        self._kernels.pool_backward(
            pointer(out), self._c, pointer(given), pointer(made), pointer(errors), by_length
        )

    def normalise(self, out: Floats, maps: Floats, given: Floats, least: float) -> None:
        self._kernels.normalise(pointer(out), pointer(maps), self._c, pointer(given), least)

    def normalise_backward(self, out: Floats, maps: Floats, made: Floats, errors: Floats) -> None:
        self._kernels.normalise_backward(
            pointer(out), pointer(maps), self._c, pointer(made), pointer(errors)
        )


class ImageArray:
    """Holds images as [count, height, width, channels], in which a byte stands for itself / 255."""

    def __init__(self, pixels: NDArray[Any], gain: float = 1.0, offset: float = 0.0) -> None:
        is_bytes, self._pixels = pixels.dtype == np.uint8, pixels
        stored = (pointer(pixels if is_bytes else None), pointer(None if is_bytes else pixels))
        gain /= 255 if is_bytes else 1
        self._c = ffi.new("ImageArray *", (*stored, *pixels.shape[1:], gain, offset))

    def load_batch(self, out: Floats, chosen: Longs, views: Floats | None) -> None:
        height, width, _, batch = out.shape
        which = pointer(chosen), pointer(views), len(chosen)
        kernels().vision.load_batch(pointer(out), height, width, batch, self._c, *which)


def decorrelate(out: Floats, given: Floats, errors: Floats, count: int) -> None:
    batch = out.shape[-1]
    sizes = given.size // batch, out.size // batch, batch, count
    kernels().vision.decorrelate(pointer(out), pointer(given), pointer(errors), *sizes)


def activate(values: Floats, biases: Floats, activation: str) -> None:
    batch = values.shape[-1]
    sizes = values.size // batch, batch
    kernels().vision.activate(pointer(values), pointer(biases), *sizes, ACTIVATIONS[activation])


def activate_backward(errors: Floats, values: Floats, activation: str) -> None:
    kernels().vision.activate_backward(
        pointer(errors), pointer(values), values.size, ACTIVATIONS[activation]
    )


def penalise(weights: Floats, l1: float, l2: float) -> None:
    kernels().vision.penalise(pointer(weights), weights.size, l1, l2)


def dropout(out: Floats, given: Floats, chance: float, key: int) -> None:
    kernels().vision.dropout(pointer(out), pointer(given), out.size, chance, key)


def bernoulli(out: Floats, chances: Floats, key: int) -> None:
    kernels().vision.bernoulli(pointer(out), pointer(chances), out.size, key)


def softmax(scores: Floats) -> None:
    kernels().vision.softmax(pointer(scores), *scores.shape[-2:])


def squared_error(errors: Floats, found: Floats, wanted: Floats, count: int) -> float:
    batch, arrays = found.shape[-1], map(pointer, (errors, found, wanted))
    return float(kernels().vision.squared_error(*arrays, found.size // batch, batch, count))
