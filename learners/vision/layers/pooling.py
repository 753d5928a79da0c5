"""Layers that sum up each window of each channel."""

from dataclasses import dataclass
from typing import ClassVar

from chares.learners.vision.layers.base import Layer, Turn, Weights, Work, places
from chares.native.arrays import Floats
from chares.native.nets import Fields, Shape3


@dataclass(frozen=True)
class MaxPool(Layer):
    """The largest value of each square. The `stride` defaults to the `size`."""

    size: int = 2
    stride: int | None = None
    by_length: ClassVar[bool] = False

    def output(self, given: Shape3) -> Shape3:
        return *places(self, given, self.size, self.stride or self.size), given[2]

    def work(self, given: Shape3, batch: int) -> Work:
        return Pooling(self, given, batch)


@dataclass(frozen=True)
class L2Pool(MaxPool):
    """The root of each square's sum of squares."""

    stride: int | None = None
    by_length = True


class Pooling(Work):
    def __init__(self, layer: MaxPool, given: Shape3, batch: int) -> None:
        super().__init__(layer, given, batch)
        window = layer.size, layer.size, layer.stride or layer.size
        self._fields = Fields(given, window, layer.output(given), batch)
        self._by_length = layer.by_length

    def forward(self, weights: Weights, given: Floats, turn: Turn | None) -> Floats:
        self._given = given
        self._fields.pool(self.out, given, self._by_length)
        return self.out

    def backward(self, weights: Weights, errors: Floats, turn: Turn, passes_on: bool) -> Floats:
        self._fields.pool_back(self.in_errors, self._given, self.out, errors, self._by_length)
        return self.in_errors
