"""The kernels of Newton's method: sums over examples, and conjugate gradients on whole tables."""

from typing import Any

import numpy as np

from chares.native._kernels import ffi
from chares.native.arrays import Doubles, Floats, Ints, pointer
from chares.native.dispatch import kernels
from chares.native.linear.descent import Examples


def evaluate(
    loss: Doubles,
    tables: Floats,
    curvatures: Floats,
    order: Ints,
    examples: Examples,
    weights: Floats,
) -> Ints:
    """Adds to the loss, and to the gradient and diagonal in `tables`. Returns the active rows."""
    kept = examples.kernels.newton_evaluate(
        pointer(loss),
        *map(examples.weights, tables),
        examples.table(curvatures, len(examples.rows)),
        pointer(order),
        len(order),
        examples.c,
        examples.weights(weights),
    )
    return order[:kept]


def multiply(
    bend: Doubles,
    product: Floats,
    order: Ints,
    examples: Examples,
    curvatures: Floats,
    vector: Floats,
) -> None:
    examples.kernels.newton_multiply(
        pointer(bend),
        examples.weights(product),
        pointer(order),
        len(order),
        examples.c,
        examples.table(curvatures, len(examples.rows)),
        examples.weights(vector),
    )


class Conjugate:
    """Runs conjugate gradients in `tables`: the trial weights, residual, direction and scales."""

    def __init__(self, tables: Floats, penalised: int) -> None:
        self._tables, (_, rows, self._width) = tables, tables.shape
        addresses = [pointer(table) for table in tables]
        self._c = ffi.new("Conjugate *", [*addresses, rows, penalised, self._width])

    def begin(self, gradient: Floats, diagonal: Floats) -> Doubles:
        return self._call(kernels().linear.conjugate_begin, (4, self._width), gradient, diagonal)

    def move(self, product: Floats, steps: Doubles) -> Doubles:
        return self._call(
            kernels().linear.conjugate_move, self._width, product, steps.astype(np.float32)
        )

    def turn(self, kept: Doubles) -> Doubles:
        return self._call(kernels().linear.conjugate_turn, self._width, kept.astype(np.float32))

    def _call(self, kernel: Any, shape: int | tuple[int, int], *inputs: Floats) -> Doubles:
        sums = np.empty(shape)
        kernel(pointer(sums), self._c, *map(pointer, inputs))
        return sums
