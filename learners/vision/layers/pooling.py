"""Layers with no weights that work on each window of the input: pooling and normalisation."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from chares import InputError
from chares.learners.vision.layers.base import BatchUpdate, Layer, LayerOp, count_windows
from chares.native.arrays import Floats, aligned_zeros
from chares.native.vision import Geometry, Shape3


@dataclass(frozen=True)
class MaxPool(Layer):
    """Takes the largest value in each square of each channel. `stride` defaults to `size`."""

    size: int = 2
    stride: int | None = None
    by_length: ClassVar[bool] = False

    def output(self, in_shape: Shape3) -> Shape3:
        return *count_windows(self, in_shape, self.size, self.stride or self.size), in_shape[2]

    def create_op(self, in_shape: Shape3, batch: int) -> LayerOp:
        return PoolOp(self, in_shape, batch)


@dataclass(frozen=True)
class L2Pool(MaxPool):
    """Takes the root of the sum of squares in each square of each channel."""

    stride: int | None = None
    by_length = True


class PoolOp(LayerOp):
    layer: MaxPool

    def __init__(self, layer: MaxPool, in_shape: Shape3, batch: int) -> None:
        super().__init__(layer, in_shape, batch)
        window = layer.size, layer.size, layer.stride or layer.size
        self._geometry = Geometry(in_shape, window, layer.output(in_shape), batch)

    def forward(self, inputs: Floats, update: BatchUpdate | None) -> Floats:
        self._inputs = inputs
        self._geometry.pool(self.out, inputs, self.layer.by_length)
        return self.out

    def backward(self, errors: Floats, update: BatchUpdate, propagates: bool) -> Floats:
        self._geometry.pool_backward(
            self.in_errors, self._inputs, self.out, errors, self.layer.by_length
        )
        return self.in_errors


@dataclass(frozen=True)
class ContrastNorm(Layer):
    """Local contrast normalisation. It subtracts the mean of the square around each position, over
    all channels, and divides by the root of `least` plus the mean square of what is left."""

    size: int = 5
    _: KW_ONLY
    least: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size % 2 == 0:
            raise InputError(
                f"ContrastNorm's size is odd, so that it has a centre: not {self.size}"
            )

    def create_op(self, in_shape: Shape3, batch: int) -> LayerOp:
        return ContrastNormOp(self, in_shape, batch)


class ContrastNormOp(LayerOp):
    layer: ContrastNorm

    def __init__(self, layer: ContrastNorm, in_shape: Shape3, batch: int) -> None:
        super().__init__(layer, in_shape, batch)
        self._geometry = Geometry(in_shape, (layer.size, layer.size, 1), in_shape, batch)
        self._maps = aligned_zeros((3, *in_shape[:2], batch))

    def forward(self, inputs: Floats, update: BatchUpdate | None) -> Floats:
        self._geometry.normalise(self.out, self._maps, inputs, self.layer.least)
        return self.out

    def backward(self, errors: Floats, update: BatchUpdate, propagates: bool) -> Floats:
        self._geometry.normalise_backward(self.in_errors, self._maps, self.out, errors)
        return self.in_errors
