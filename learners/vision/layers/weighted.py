"""Layers of weighted sums: dense, convolutional and locally connected."""

import math
from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar

import numpy as np

from chares.learners.vision.layers.base import BatchUpdate, Layer, LayerOp, Weights, count_windows
from chares.native import vision
from chares.native.arrays import Floats, aligned_zeros
from chares.native.vision import Geometry, Shape3

# These scale the initial weights' variance, so that activations keep their size through layers.
_GAINS = {"relu": 2, "leaky_relu": 2, "elu": 1.5, "softplus": 2, "sigmoid": 4}


class Weighted(Layer):
    """A layer with weights of the shape [positions, inputs + 1, units]. The biases come last."""

    activation: str
    is_tied: ClassVar[bool] = True

    @abstractmethod
    def window(self, in_shape: Shape3) -> Shape3:
        """Returns the height, width and stride of the window that each unit sees."""

    @property
    def padding(self) -> int:
        return 0

    def arrays(self, in_shape: Shape3) -> dict[str, Shape3]:
        rows, columns, units = self.output(in_shape)
        height, width, _ = self.window(in_shape)
        positions = 1 if self.is_tied else rows * columns
        return {"weights": (positions, height * width * in_shape[2] + 1, units)}

    def initial_weights(self, in_shape: Shape3, random: np.random.Generator) -> Weights:
        zeros = super().initial_weights(in_shape, random)
        weights = zeros["weights"][:, :-1]
        weights[...] = random.standard_normal(weights.shape, np.float32)
        weights *= self.initial_std(weights.shape[1])
        return zeros

    def initial_std(self, inputs: int) -> float:
        return math.sqrt(_GAINS.get(self.activation, 1) / inputs)

    def create_op(self, in_shape: Shape3, batch: int) -> "WeightedOp":
        return WeightedOp(self, in_shape, batch)


@dataclass(frozen=True)
class Dense(Weighted):
    """A fully connected layer: each unit sees all of the input."""

    units: int
    activation: str = "relu"

    def window(self, in_shape: Shape3) -> Shape3:
        return *in_shape[:2], 1

    def output(self, in_shape: Shape3) -> Shape3:
        return 1, 1, self.units


@dataclass(frozen=True)
class Conv(Weighted):
    """A convolutional layer of square filters, over an input with `pad` zeros on each side."""

    filters: int
    size: int
    activation: str = "relu"
    _: KW_ONLY
    stride: int = 1
    pad: int = 0

    @property
    def padding(self) -> int:
        return self.pad

    def window(self, in_shape: Shape3) -> Shape3:
        return self.size, self.size, self.stride

    def output(self, in_shape: Shape3) -> Shape3:
        return *count_windows(self, in_shape, self.size, self.stride, self.pad), self.filters


@dataclass(frozen=True)
class Local(Conv):
    """A locally connected layer. It is like `Conv`, but has separate weights at each position."""

    is_tied = False


@dataclass(frozen=True)
class Output(Dense):
    """A network's last layer. Its loss is the one that cancels its activation's derivative: the
    cross-entropy for a sigmoid, and half the squared error for a linear unit."""

    def create_op(self, in_shape: Shape3, batch: int) -> "WeightedOp":
        return WeightedOp(self, in_shape, batch, slope="linear")


@dataclass(frozen=True)
class SoftmaxOutput(Output):
    """A classifier's last layer, which gives a probability for each class."""

    activation: str = "linear"

    def create_op(self, in_shape: Shape3, batch: int) -> "WeightedOp":
        return SoftmaxOp(self, in_shape, batch)


@dataclass(frozen=True)
class Softmax(SoftmaxOutput):
    """Gives a probability for each class. The number of classes comes from the data."""

    units: int = field(default=1, init=False, repr=False)
    activation: str = field(default="linear", init=False, repr=False)


class WeightedOp(LayerOp):
    def __init__(
        self, layer: Weighted, in_shape: Shape3, batch: int, slope: str | None = None
    ) -> None:
        super().__init__(layer, in_shape, batch)
        self.activation, self._slope = layer.activation, slope or layer.activation
        pad = layer.padding
        height, width, channels = in_shape
        self.shape = height + 2 * pad, width + 2 * pad, channels
        self._inside = np.s_[pad : pad + height, pad : pad + width]
        self._padded = aligned_zeros((*self.shape, batch)) if pad else None
        window, out_shape = layer.window(in_shape), layer.output(in_shape)
        self.geometry = Geometry(self.shape, window, out_shape, batch, layer.is_tied)
        self._scratch = aligned_zeros(self.geometry.scratch_shape)
        self._mixed = aligned_zeros(self.out.shape) if out_shape[:2] == (1, 1) else None

    def forward(self, inputs: Floats, update: BatchUpdate | None) -> Floats:
        if self._padded is not None:
            self._padded[self._inside] = inputs
        self._inputs = inputs if self._padded is None else self._padded
        self.geometry.affine(self.out, self.weights["weights"], self._inputs, self.activation)
        return self.out

    def backward(self, errors: Floats, update: BatchUpdate, propagates: bool) -> Floats:
        vision.activate_backward(errors, self.out, self._slope)
        if propagates:
            self.geometry.affine_backward(self.in_errors, self.weights["weights"], errors)
        self.penalise(update)
        if update.decorrelates and self._mixed is not None:
            vision.decorrelate(self._mixed, self._inputs, errors, update.count)
            errors = self._mixed
        self.step(self._inputs, errors, update, -1)
        return np.ascontiguousarray(self.in_errors[self._inside]) if propagates else errors

    def step(self, inputs: Floats, outputs: Floats, update: BatchUpdate, sign: int) -> None:
        factor = sign * update.rate / update.count
        self.geometry.step(
            self.weights["weights"], inputs, outputs, update.count, factor, self._scratch
        )

    def penalise(self, update: BatchUpdate) -> None:
        if update.l1 or update.l2:
            table = self.weights["weights"]
            biases = table[:, -1].copy()
            vision.penalise(table, update.rate * update.l1, min(update.rate * update.l2, 1))
            table[:, -1] = biases


class SoftmaxOp(WeightedOp):
    def forward(self, inputs: Floats, update: BatchUpdate | None) -> Floats:
        vision.softmax(super().forward(inputs, update))
        return self.out
