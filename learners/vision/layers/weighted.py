"""Layers of weighted sums: dense, convolutional and locally connected."""

import math
from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar

import numpy as np

from chares.learners.vision.layers.base import Layer, Turn, Weights, Work, places
from chares.native import nets
from chares.native.arrays import Floats, aligned_zeros
from chares.native.nets import Fields, Shape3

# Of the first weights' variance, so that activity keeps its size from layer to layer.
_GAINS = {"relu": 2, "leaky_relu": 2, "elu": 1.5, "softplus": 2, "sigmoid": 4}


class Weighted(Layer):
    """Its weights are [places, inputs + 1, units], with the biases last."""

    activation: str
    is_tied: ClassVar[bool] = True

    @abstractmethod
    def window(self, given: Shape3) -> Shape3:
        """Its height, width and stride."""

    @property
    def padding(self) -> int:
        return 0

    def arrays(self, given: Shape3) -> dict[str, Shape3]:
        (rows, columns, units), (tall, wide, _) = self.output(given), self.window(given)
        return {
            "weights": (1 if self.is_tied else rows * columns, tall * wide * given[2] + 1, units)
        }

    def first_weights(self, given: Shape3, random: np.random.Generator) -> Weights:
        zeros = super().first_weights(given, random)
        weights = zeros["weights"][:, :-1]
        weights[...] = random.standard_normal(weights.shape, np.float32)
        weights *= self.spread(weights.shape[1])
        return zeros

    def spread(self, inputs: int) -> float:
        return math.sqrt(_GAINS.get(self.activation, 1) / inputs)

    def work(self, given: Shape3, batch: int) -> "Weighing":
        return Weighing(self, given, batch)


@dataclass(frozen=True)
class Dense(Weighted):
    """Each of its units sees all of the input."""

    units: int
    activation: str = "relu"

    def window(self, given: Shape3) -> Shape3:
        return *given[:2], 1

    def output(self, given: Shape3) -> Shape3:
        return 1, 1, self.units


@dataclass(frozen=True)
class Conv(Weighted):
    """Square filters, which slide over the input once it has `pad` zeros on every side."""

    filters: int
    size: int
    activation: str = "relu"
    _: KW_ONLY
    stride: int = 1
    pad: int = 0

    @property
    def padding(self) -> int:
        return self.pad

    def window(self, given: Shape3) -> Shape3:
        return self.size, self.size, self.stride

    def output(self, given: Shape3) -> Shape3:
        return *places(self, given, self.size, self.stride, self.pad), self.filters


@dataclass(frozen=True)
class Local(Conv):
    """Receptive fields: as `Conv`, with weights of its own at each place."""

    is_tied = False


@dataclass(frozen=True)
class Output(Dense):
    """A last layer. Its loss is the one that cancels its activation's slope: the cross-entropy for
    a sigmoid, and half the squared error for none."""

    def work(self, given: Shape3, batch: int) -> "Weighing":
        return Weighing(self, given, batch, slope="linear")


@dataclass(frozen=True)
class Choice(Output):
    """A probability for each class."""

    activation: str = "linear"

    def work(self, given: Shape3, batch: int) -> "Weighing":
        return Choosing(self, given, batch)


@dataclass(frozen=True)
class Softmax(Choice):
    """A probability for each class. The data says how many those are."""

    units: int = field(default=1, init=False, repr=False)
    activation: str = field(default="linear", init=False, repr=False)


class Weighing(Work):
    def __init__(
        self, layer: Weighted, given: Shape3, batch: int, slope: str | None = None
    ) -> None:
        super().__init__(layer, given, batch)
        self.activation, self._slope = layer.activation, slope or layer.activation
        pad, (height, width, channels) = layer.padding, given
        self.shape = height + 2 * pad, width + 2 * pad, channels
        self._inside = np.s_[pad : pad + height, pad : pad + width]
        self._padded = aligned_zeros((*self.shape, batch)) if pad else None
        window, made = layer.window(given), layer.output(given)
        self.fields = Fields(self.shape, window, made, batch, layer.is_tied)
        self._scratch = aligned_zeros(self.fields.scratch_shape)
        self._mixed = aligned_zeros(self.out.shape) if made[:2] == (1, 1) else None

    def forward(self, weights: Weights, given: Floats, turn: Turn | None) -> Floats:
        if self._padded is not None:
            self._padded[self._inside] = given
        self._given = given if self._padded is None else self._padded
        self.fields.weigh(self.out, weights["weights"], self._given, self.activation)
        return self.out

    def backward(self, weights: Weights, errors: Floats, turn: Turn, passes_on: bool) -> Floats:
        nets.activate_back(errors, self.out, self._slope)
        if passes_on:
            self.fields.weigh_back(self.in_errors, weights["weights"], errors)
        self.penalise(weights, turn)
        if turn.decorrelates and self._mixed is not None:
            nets.decorrelate(self._mixed, self._given, errors, turn.count)
            errors = self._mixed
        self.step(weights, self._given, errors, turn, -1)
        return np.ascontiguousarray(self.in_errors[self._inside]) if passes_on else errors

    def step(self, weights: Weights, given: Floats, made: Floats, turn: Turn, sign: int) -> None:
        factor = sign * turn.rate / turn.count
        self.fields.step(weights["weights"], given, made, turn.count, factor, self._scratch)

    def penalise(self, weights: Weights, turn: Turn) -> None:
        if turn.l1 or turn.l2:
            table = weights["weights"]
            biases = table[:, -1].copy()
            nets.penalise(table, turn.rate * turn.l1, min(turn.rate * turn.l2, 1))
            table[:, -1] = biases


class Choosing(Weighing):
    def forward(self, weights: Weights, given: Floats, turn: Turn | None) -> Floats:
        nets.softmax(super().forward(weights, given, turn))
        return self.out
