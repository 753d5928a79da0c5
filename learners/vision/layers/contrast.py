"""Local contrast normalisation."""

from dataclasses import KW_ONLY, dataclass

from chares import InputError
from chares.learners.vision.layers.base import Layer, Turn, Weights, Work
from chares.native.arrays import Floats, aligned_zeros
from chares.native.nets import Fields, Shape3


@dataclass(frozen=True)
class ContrastNorm(Layer):
    """Takes away the mean of the square around each place, over all its channels, and divides by
    the root of `least` plus the mean square of what is left."""

    size: int = 5
    _: KW_ONLY
    least: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size % 2 == 0:
            raise InputError(
                f"ContrastNorm's size is odd, so that it has a centre: not {self.size}"
            )

    def work(self, given: Shape3, batch: int) -> Work:
        return Normalising(self, given, batch)


class Normalising(Work):
    def __init__(self, layer: ContrastNorm, given: Shape3, batch: int) -> None:
        super().__init__(layer, given, batch)
        self._fields = Fields(given, (layer.size, layer.size, 1), given, batch)
        self._maps, self._least = aligned_zeros((3, *given[:2], batch)), layer.least

    def forward(self, weights: Weights, given: Floats, turn: Turn | None) -> Floats:
        self._fields.normalise(self.out, self._maps, given, self._least)
        return self.out

    def backward(self, weights: Weights, errors: Floats, turn: Turn, passes_on: bool) -> Floats:
        self._fields.normalise_back(self.in_errors, self._maps, self.out, errors)
        return self.in_errors
