"""Dropout (Srivastava et al., 2014)."""

from dataclasses import dataclass

from chares.learners.vision.layers.base import Layer, Turn, Weights, Work
from chares.native import nets
from chares.native.arrays import Floats
from chares.native.nets import Shape3


@dataclass(frozen=True)
class Dropout(Layer):
    """In training, that `share` of the values become 0, and the rest grow to make up."""

    share: float = 0.5

    def work(self, given: Shape3, batch: int) -> Work:
        return Dropping(self, given, batch)


class Dropping(Work):
    def __init__(self, layer: Dropout, given: Shape3, batch: int) -> None:
        super().__init__(layer, given, batch)
        self._share = layer.share

    def forward(self, weights: Weights, given: Floats, turn: Turn | None) -> Floats:
        if turn is None:
            return given
        self.identity = turn.draw_key()
        nets.drop(self.out, given, self._share, self.identity)
        return self.out

    def backward(self, weights: Weights, errors: Floats, turn: Turn, passes_on: bool) -> Floats:
        nets.drop(errors, errors, self._share, self.identity)
        return errors
