"""Sparse coding (Olshausen and Field, 1996): each input is a sum of a few atoms."""

import math
from dataclasses import dataclass

import numpy as np

from chares.learners.vision.layers.base import Turn, Weights, Work, flat
from chares.learners.vision.layers.basis import Basis, Projecting
from chares.native.arrays import Floats
from chares.native.nets import Shape3

_POWERS, _MARGIN = 12, 1.1  # of the estimate of the steepest curvature, which falls a little short


@dataclass(frozen=True)
class Atoms(Basis):
    """The code s of x minimises |x - D s|² / 2 + penalty |s|₁, for atoms D of length 1."""

    units: int
    penalty: float
    steps: int

    def output(self, given: Shape3) -> Shape3:
        return 1, 1, self.units

    def constrain(self, basis: Floats) -> None:
        basis /= np.maximum(np.linalg.norm(basis, axis=0), 1e-12)

    def work(self, given: Shape3, batch: int) -> Work:
        return Coding(self, given, batch)


class Coding(Projecting):
    def __init__(self, layer: Atoms, given: Shape3, batch: int) -> None:
        super().__init__(layer, given, batch)
        self._layer = layer

    def forward(self, weights: Weights, given: Floats, turn: Turn | None) -> Floats:
        """By FISTA (Beck and Teboulle, 2009)."""
        atoms, wanted = self.basis(weights), flat(given)
        step = 1 / _curvature(atoms)
        pull, reach = step * atoms.T, step * self._layer.penalty
        codes = ahead = np.zeros_like(flat(self.out))
        for number in range(self._layer.steps):
            moved = ahead + pull @ (wanted - atoms @ ahead)
            moved -= moved.clip(-reach, reach)
            codes, ahead = moved, moved + number / (number + 3) * (moved - codes)
        flat(self.out)[...] = codes
        return self.out

    def learn(self, weights: Weights, given: Floats, turn: Turn) -> float:
        atoms, real = self.basis(weights), np.s_[:, : turn.count]
        codes = flat(self.forward(weights, given, turn))[real]
        left = flat(given)[real] - atoms @ codes
        atoms += turn.rate / turn.count * (left @ codes.T)
        self._layer.constrain(atoms)
        return float(np.square(left).sum() / 2 + self._layer.penalty * np.abs(codes).sum())


def _curvature(atoms: Floats) -> float:
    """The largest eigenvalue of DᵀD, by the power method."""
    vector, size = np.sin(np.arange(1, len(atoms) + 1, dtype=np.float32)), 1.0
    for _ in range(_POWERS):
        vector = atoms @ (vector / max(math.sqrt(vector @ vector), 1e-20) @ atoms)
        size = math.sqrt(vector @ vector)
    return max(_MARGIN * size, 1.0)
