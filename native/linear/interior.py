"""Wraps the sums of the interior-point method, and its linear algebra. api.h has the fields."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from chares.native._kernels import ffi, lib
from chares.native.arrays import Doubles, aligned_zeros, pointer
from chares.native.dispatch import kernels
from chares.native.linear.descent import Examples

# A table of terms has a row for each, with these columns.
TERM_FIELDS = [name for name, _ in ffi.typeof("LossTerm").fields]


@dataclass
class InteriorSums:
    vectors: Doubles  # Its shape is [features + 1, 2].
    matrix: Doubles | None  # Its rows are padded, and only its lower triangle counts.
    loss: float = 0.0
    dual: float = 0.0
    products: float = 0.0
    steepest: float = 0.0
    terms: int = 0
    work: int = 0

    @staticmethod
    def zeros(features: int, has_matrix: bool) -> "InteriorSums":
        shape = features + 2, 2 * (features + 1 + -(features + 1) % 8)
        matrix = aligned_zeros(shape).view(np.float64) if has_matrix else None
        return InteriorSums(np.zeros((features + 1, 2)), matrix)

    def __iadd__(self, other: "InteriorSums") -> Self:
        self.vectors += other.vectors
        if self.matrix is not None and other.matrix is not None:
            self.matrix += other.matrix
        for name in "loss", "dual", "products", "terms", "work":
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.steepest = max(self.steepest, other.steepest)
        return self

    def add(self, terms: Doubles, examples: Examples, vector: Doubles, number: float) -> None:
        """Calls `interior_move` if it has a matrix, and otherwise `interior_aim`."""
        if terms.shape[1] != len(TERM_FIELDS) or len(vector) != examples.c.features + 1:
            raise ValueError(f"tables of the shapes {terms.shape} and {vector.shape} do not fit")
        table, stride = examples.kernels, 0 if self.matrix is None else self.matrix.shape[1]
        figures = self.loss, self.dual, self.products, self.steepest
        c = ffi.new(
            "InteriorSums *", [pointer(self.vectors), pointer(self.matrix), stride, *figures]
        )
        kernel: Any = table.interior_move if stride else table.interior_aim
        kernel(
            c, ffi.from_buffer("LossTerm[]", terms), len(terms), examples.c, pointer(vector), number
        )
        self.loss, self.dual, self.products, self.steepest = c.loss, c.dual, c.products, c.steepest
        self.terms += len(terms)


def cholesky(matrix: Doubles) -> Doubles:
    """Factors the identity plus an `InteriorSums.matrix`. LAPACK's bits depend on its threads."""
    factor = matrix[:-1].copy()
    kernels().linear.cholesky(pointer(factor), *factor.shape)
    return factor


def solve(factor: Doubles, right: Doubles) -> Doubles:
    if right.shape != factor.shape[:1]:
        raise ValueError(f"a vector of shape {right.shape} does not fit {len(factor)} equations")
    solution = right.copy()
    lib.cholesky_solve(pointer(solution), pointer(factor), *factor.shape)
    return solution
