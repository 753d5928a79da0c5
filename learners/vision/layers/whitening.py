"""The fixed first layer of sparse coding and topographic ICA."""

import math
from dataclasses import dataclass

import numpy as np

from chares.learners.vision.layers.base import Turn, Weights, flat
from chares.learners.vision.layers.weighted import Dense, Weighing
from chares.native.arrays import Doubles, Floats
from chares.native.nets import Shape3

_FAINTEST = 1e-6  # of the largest variance; a component with less is only rounding


@dataclass(frozen=True)
class Whiten(Dense):
    """Takes away an input's own mean, and gives its principal components, each of variance 1."""

    activation: str = "linear"

    def arrays(self, given: Shape3) -> dict[str, Shape3]:
        return super().arrays(given) | {"inverse": (1, self.units + 1, math.prod(given))}

    def work(self, given: Shape3, batch: int) -> Weighing:
        return Whitening(self, given, batch)


def whitening(means: Doubles, products: Doubles, most: int) -> tuple[int, Weights]:
    """The count of components and their weights, from the inputs' means and mean products."""
    centring = np.eye(len(means)) - 1 / len(means)
    variances, axes = np.linalg.eigh(centring @ (products - np.outer(means, means)) @ centring)
    kept = np.flatnonzero(variances > max(_FAINTEST * variances[-1], 1e-12))[::-1][:most]
    spreads, axes, means = np.sqrt(variances[kept]), axes[:, kept], centring @ means
    arrays = {
        "weights": np.vstack([axes / spreads, -means @ axes / spreads]),
        "inverse": np.vstack([(axes * spreads).T, means]),
    }
    return len(kept), {name: each[None].astype(np.float32) for name, each in arrays.items()}


class Whitening(Weighing):
    def forward(self, weights: Weights, given: Floats, turn: Turn | None) -> Floats:
        self._seen = given
        return super().forward(weights, given, turn)

    def reverse(self, weights: Weights, made: Floats) -> Floats:
        """With the brightness of what it last saw."""
        inverse = weights["inverse"][0, :, : math.prod(self.shape)]
        pixels = inverse[:-1].T @ flat(made) + inverse[-1][:, None] + flat(self._seen).mean(axis=0)
        found: Floats = pixels.reshape(*self.shape, -1)
        return found
