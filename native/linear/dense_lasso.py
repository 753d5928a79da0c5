"""Wraps the exact proximal Newton step for the L1 penalty. api.h has the fields."""

import math
from typing import NamedTuple

import numpy as np

from chares.native._kernels import ffi
from chares.native.arrays import Doubles, Floats, pointer
from chares.native.linear import squared_norms
from chares.native.linear.descent import Examples


class Measurement(NamedTuple):
    objective: float
    gap: float  # It is at least the objective's distance from the optimum.
    subgradient: float  # This is the L1 norm of the smallest one.
    is_solved: bool


class DenseLasso:
    """Steps `weights[outputs, columns]`, on `examples` whose rows are columns of `count` examples.

    Only the columns that have `penalties` are used. Each output has a reach, which starts as 0.
    """

    def __init__(
        self, examples: Examples, count: int, weights: Doubles, reaches: Doubles, penalties: Floats
    ) -> None:
        columns = len(examples.rows)
        if weights.shape != (len(reaches), columns) or len(penalties) > columns:
            raise ValueError(f"weights of shape {weights.shape} do not fit {columns} columns")
        squares = np.maximum(squared_norms(examples.rows), np.float32(1e-30))
        self._examples, self._kept_alive = examples, (weights, reaches, penalties, squares)
        shared = pointer(penalties), pointer(squares), count, len(penalties)
        self._lanes = [
            ffi.new("DenseLasso *", [pointer(own), pointer(reaches[lane:]), *shared, lane])
            for lane, own in enumerate(weights)
        ]

    def step(self, output: int, gap: float, subgradient: float) -> Measurement:
        """Measures an output's weights, and then moves them unless they meet both bounds."""
        c, examples = self._lanes[output], self._examples
        if not examples.kernels.dense_lasso_step(c, examples.c, gap, subgradient):
            raise MemoryError
        return Measurement(c.objective, c.gap, c.subgradient, bool(c.is_solved))

    def measure(self, output: int) -> Measurement:
        return self.step(output, math.inf, math.inf)
