"""The penalty of a sparse autoencoder."""

from dataclasses import dataclass

import numpy as np

from chares.learners.vision.layers.base import Layer, Turn, Weights, Work
from chares.native.arrays import Floats
from chares.native.nets import Shape3

_NEAREST = 1e-4  # that a mean comes to 0 or 1


@dataclass(frozen=True)
class Sparsity(Layer):
    """Passes sigmoids on unchanged. Adds to the loss `penalty` times the Kullback-Leibler
    divergence of each one's mean over the batch from `sparsity`."""

    sparsity: float = 0.05
    penalty: float = 3.0

    def work(self, given: Shape3, batch: int) -> Work:
        return Thinning(self, given, batch)


class Thinning(Work):
    def __init__(self, layer: Sparsity, given: Shape3, batch: int) -> None:
        super().__init__(layer, given, batch)
        self._layer = layer

    def forward(self, weights: Weights, given: Floats, turn: Turn | None) -> Floats:
        if turn is not None:
            wanted, penalty = self._layer.sparsity, self._layer.penalty
            means = given[..., : turn.count].mean(axis=-1, keepdims=True)
            means = means.clip(_NEAREST, 1 - _NEAREST)
            on, off = wanted / means, (1 - wanted) / (1 - means)
            divergence = wanted * np.log(on) + (1 - wanted) * np.log(off)
            turn.penalty += penalty * turn.count * float(divergence.sum())
            self._slopes = penalty * (off - on)
        return given

    def backward(self, weights: Weights, errors: Floats, turn: Turn, passes_on: bool) -> Floats:
        errors += self._slopes
        return errors
