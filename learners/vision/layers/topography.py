"""Topographic independent component analysis (Hyvärinen, Hoyer and Inki, 2001)."""

import math
from dataclasses import dataclass

import numpy as np

from chares.learners.vision.layers.base import Turn, Weights, Work, flat
from chares.learners.vision.layers.basis import Basis, Projecting
from chares.native.arrays import Floats
from chares.native.nets import Shape3

_LEAST_ENERGY = 0.005
_LONGEST_STEP = 1.5


@dataclass(frozen=True)
class Topography(Basis):
    """Orthonormal filters on a torus. The loss is the sum, over each square of neighbours, of the
    root of their energy, so it is least when neighbours respond together."""

    grid: int
    neighbourhood: int

    def output(self, given: Shape3) -> Shape3:
        return 1, 1, self.grid**2

    def constrain(self, basis: Floats) -> None:
        left, _, right = np.linalg.svd(basis, full_matrices=False)
        basis[...] = left @ right

    def work(self, given: Shape3, batch: int) -> Work:
        return Mapping(self, given, batch)


class Mapping(Projecting):
    def __init__(self, layer: Topography, given: Shape3, batch: int) -> None:
        super().__init__(layer, given, batch)
        self._layer, ring = layer, np.arange(layer.grid)
        is_near = (
            ring[:, None] - ring + layer.neighbourhood // 2
        ) % layer.grid < layer.neighbourhood
        self._pools = (np.kron(is_near, is_near) / layer.neighbourhood**2).astype(np.float32)

    def forward(self, weights: Weights, given: Floats, turn: Turn | None) -> Floats:
        np.matmul(self.basis(weights).T, flat(given), out=flat(self.out))
        return self.out

    def code(self, made: Floats) -> Floats:
        """The complex cells."""
        energies: Floats = np.sqrt(_LEAST_ENERGY + self._pools @ np.square(flat(made)))
        return energies

    def gradient(self, weights: Weights, given: Floats, count: int) -> tuple[float, Floats]:
        """The summed loss, and its derivatives."""
        simple = flat(self.forward(weights, given, None))[:, :count]
        pooled = self.code(simple)
        slopes = simple * (self._pools.T @ (1 / pooled))
        derivatives: Floats = np.matmul(flat(given)[:, :count], slopes.T)
        return float(pooled.sum()), derivatives

    def learn(self, weights: Weights, given: Floats, turn: Turn) -> float:
        filters, (loss, slopes) = self.basis(weights), self.gradient(weights, given, turn.count)
        turning = slopes @ filters.T
        slopes -= (turning + turning.T) / 2 @ filters  # the part that would only stretch them
        length = float(np.linalg.norm(slopes)) or 1.0
        filters -= min(turn.rate / turn.count, _LONGEST_STEP / length) * slopes
        excess = filters @ filters.T - np.eye(len(filters), dtype=np.float32)
        if 1 < np.linalg.norm(excess) < math.inf:
            self._layer.constrain(filters)
        else:  # so near that a round of Newton and Schulz's iteration will do
            filters -= excess @ filters / 2
        return loss
