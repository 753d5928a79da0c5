"""Sparse coding and topographic ICA, which each learn a basis, and the whitening before them."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from chares.learners.vision.layers.base import BatchUpdate, Layer, LayerOp, Weights, flat
from chares.learners.vision.layers.weighted import Dense, WeightedOp
from chares.native.arrays import Doubles, Floats
from chares.native.vision import Shape3

# The power method takes this many iterations, and falls short by less than this factor.
_POWERS, _MARGIN = 12, 1.1
_LEAST_ENERGY = 0.005
_LONGEST_STEP = 1.5
# A component with less than this share of the largest variance is only rounding error.
_FAINTEST = 1e-6


class Basis(Layer):
    """A layer whose weights are a matrix with a column for each unit."""

    def arrays(self, in_shape: Shape3) -> dict[str, Shape3]:
        return {"basis": (1, math.prod(in_shape), self.output(in_shape)[2])}

    def initial_weights(self, in_shape: Shape3, random: np.random.Generator) -> Weights:
        basis = random.standard_normal(self.arrays(in_shape)["basis"], np.float32)
        self.constrain(basis[0])
        return {"basis": basis}

    @abstractmethod
    def constrain(self, basis: Floats) -> None:
        """Projects the basis exactly onto its constraint, in place, however far off it is."""


class BasisOp(LayerOp):
    def basis(self) -> Floats:
        return self.weights["basis"][0, :, : self.out.shape[2]]

    def reverse(self, outputs: Floats) -> Floats:
        return (self.basis() @ flat(outputs)).reshape(*self.shape, -1)


@dataclass(frozen=True)
class Atoms(Basis):
    """Sparse coding (Olshausen and Field, 1996), in which each input is a sum of a few atoms.

    The code s of x minimises |x - D s|² / 2 + penalty |s|₁, for atoms D of length 1.
    """

    units: int
    penalty: float
    steps: int

    def output(self, in_shape: Shape3) -> Shape3:
        return 1, 1, self.units

    def constrain(self, basis: Floats) -> None:
        basis /= np.maximum(np.linalg.norm(basis, axis=0), 1e-12)

    def create_op(self, in_shape: Shape3, batch: int) -> LayerOp:
        return SparseCodingOp(self, in_shape, batch)


class SparseCodingOp(BasisOp):
    layer: Atoms

    def forward(self, inputs: Floats, update: BatchUpdate | None) -> Floats:
        """Finds the codes by FISTA (Beck and Teboulle, 2009)."""
        atoms, wanted = self.basis(), flat(inputs)
        step = 1 / _curvature(atoms)
        scaled_atoms, threshold = step * atoms.T, step * self.layer.penalty
        codes = ahead = np.zeros_like(flat(self.out))
        for number in range(self.layer.steps):
            moved = ahead + scaled_atoms @ (wanted - atoms @ ahead)
            moved -= moved.clip(-threshold, threshold)
            ahead = moved + number / (number + 3) * (moved - codes)
            codes = moved
        flat(self.out)[...] = codes
        return self.out

    def learn(self, inputs: Floats, update: BatchUpdate) -> float:
        atoms, real = self.basis(), np.s_[:, : update.count]
        codes = flat(self.forward(inputs, update))[real]
        residual = flat(inputs)[real] - atoms @ codes
        atoms += update.rate / update.count * (residual @ codes.T)
        self.layer.constrain(atoms)
        return float(np.square(residual).sum() / 2 + self.layer.penalty * np.abs(codes).sum())


def _curvature(atoms: Floats) -> float:
    """Estimates the largest eigenvalue of DᵀD by the power method."""
    vector, size = np.sin(np.arange(1, len(atoms) + 1, dtype=np.float32)), 1.0
    for _ in range(_POWERS):
        vector = atoms @ (vector / max(math.sqrt(vector @ vector), 1e-20) @ atoms)
        size = math.sqrt(vector @ vector)
    return max(_MARGIN * size, 1.0)


@dataclass(frozen=True)
class Topography(Basis):
    """Topographic ICA (Hyvärinen, Hoyer and Inki, 2001), with orthonormal filters on a torus.

    The loss is the sum, over each square of neighbours, of the root of their energy. So it is least
    when neighbours respond together.
    """

    grid: int
    neighbourhood: int

    def output(self, in_shape: Shape3) -> Shape3:
        return 1, 1, self.grid**2

    def constrain(self, basis: Floats) -> None:
        left, _, right = np.linalg.svd(basis, full_matrices=False)
        basis[...] = left @ right

    def create_op(self, in_shape: Shape3, batch: int) -> LayerOp:
        return TopographyOp(self, in_shape, batch)


class TopographyOp(BasisOp):
    layer: Topography

    def __init__(self, layer: Topography, in_shape: Shape3, batch: int) -> None:
        super().__init__(layer, in_shape, batch)
        ring = np.arange(layer.grid)
        distances = (ring[:, None] - ring + layer.neighbourhood // 2) % layer.grid
        is_near = distances < layer.neighbourhood
        self._pools = (np.kron(is_near, is_near) / layer.neighbourhood**2).astype(np.float32)

    def forward(self, inputs: Floats, update: BatchUpdate | None) -> Floats:
        np.matmul(self.basis().T, flat(inputs), out=flat(self.out))
        return self.out

    def code(self, outputs: Floats) -> Floats:
        """Returns the complex cells: the root of the energy in each neighbourhood."""
        energies: Floats = np.sqrt(_LEAST_ENERGY + self._pools @ np.square(flat(outputs)))
        return energies

    def gradient(self, inputs: Floats, count: int) -> tuple[float, Floats]:
        """Returns the summed loss, and its gradient with respect to the filters."""
        simple = flat(self.forward(inputs, None))[:, :count]
        pooled = self.code(simple)
        slopes = simple * (self._pools.T @ (1 / pooled))
        derivatives: Floats = np.matmul(flat(inputs)[:, :count], slopes.T)
        return float(pooled.sum()), derivatives

    def learn(self, inputs: Floats, update: BatchUpdate) -> float:
        filters = self.basis()
        loss, slopes = self.gradient(inputs, update.count)
        products = slopes @ filters.T
        # This removes the part of the gradient that would only stretch the filters.
        slopes -= (products + products.T) / 2 @ filters
        length = float(np.linalg.norm(slopes)) or 1.0
        filters -= min(update.rate / update.count, _LONGEST_STEP / length) * slopes
        excess = filters @ filters.T - np.eye(len(filters), dtype=np.float32)
        if 1 < np.linalg.norm(excess) < math.inf:
            self.layer.constrain(filters)
        else:  # They are so near orthonormal that one Newton-Schulz iteration will do.
            filters -= excess @ filters / 2
        return loss


@dataclass(frozen=True)
class Whiten(Dense):
    """Subtracts an input's own mean, and gives its principal components, each of variance 1."""

    activation: str = "linear"

    def arrays(self, in_shape: Shape3) -> dict[str, Shape3]:
        return super().arrays(in_shape) | {"inverse": (1, self.units + 1, math.prod(in_shape))}

    def create_op(self, in_shape: Shape3, batch: int) -> WeightedOp:
        return WhitenOp(self, in_shape, batch)


def whitening(means: Doubles, products: Doubles, most: int) -> tuple[int, Weights]:
    """Returns the number of components and their weights, given the inputs' first two moments."""
    centring = np.eye(len(means)) - 1 / len(means)
    variances, axes = np.linalg.eigh(centring @ (products - np.outer(means, means)) @ centring)
    kept = np.flatnonzero(variances > max(_FAINTEST * variances[-1], 1e-12))[::-1][:most]
    spreads, axes, means = np.sqrt(variances[kept]), axes[:, kept], centring @ means
    arrays = {
        "weights": np.vstack([axes / spreads, -means @ axes / spreads]),
        "inverse": np.vstack([(axes * spreads).T, means]),
    }
    return len(kept), {name: each[None].astype(np.float32) for name, each in arrays.items()}


class WhitenOp(WeightedOp):
    def forward(self, inputs: Floats, update: BatchUpdate | None) -> Floats:
        self._seen = inputs
        return super().forward(inputs, update)

    def reverse(self, outputs: Floats) -> Floats:
        """Reconstructs the input, with the mean brightness that each image had in `forward`."""
        inverse = self.weights["inverse"][0, :, : math.prod(self.shape)]
        brightness = flat(self._seen).mean(axis=0)
        pixels = inverse[:-1].T @ flat(outputs) + inverse[-1][:, None] + brightness
        found: Floats = pixels.reshape(*self.shape, -1)
        return found
