"""Coordinate descent under an L1 penalty. lanes/lasso.h has the mathematics."""

import numpy as np

from chares.native._kernels import ffi
from chares.native.arrays import Doubles, Floats, Ints, aligned_zeros, pointer
from chares.native.linear.examples import Examples, StatsAccumulator


class Lasso:
    """Runs the kernels on `examples` whose rows are columns of the data, with ids below `count`."""

    def __init__(self, examples: Examples, count: int, weights: Floats, penalties: Floats) -> None:
        self._examples, self._count, self.tally = (
            examples,
            count,
            StatsAccumulator(examples.outputs),
        )
        self._model = aligned_zeros((count, 2, examples.width))
        self.slopes, self.curvatures = self._model.swapaxes(0, 1)
        diagonal = aligned_zeros(weights.shape)
        self._kept_alive = weights, diagonal, penalties
        others = map(pointer, (diagonal, penalties))
        self._c = ffi.new("Lasso *", [examples.table(weights, len(examples.rows)), *others])

    def expand(self, margins: Floats) -> Doubles:
        """Makes the quadratic model at these margins, and returns the loss there."""
        examples, loss = self._examples, np.zeros(self._examples.width)
        tables = pointer(self._model), examples.table(margins, self._count)
        examples.kernels.lasso_quadratic(pointer(loss), *tables, self._count, examples.c)
        return loss[: examples.outputs]

    def visit(self, order: Ints, slack: Floats, *, descend: bool) -> Ints:
        """Visits the columns in `order`, which is overwritten. Returns those that stay active."""
        examples, columns = self._examples, (pointer(order), len(order))
        self._c.slack = slack.tolist()
        kept = examples.kernels.lasso_visit(
            self.tally.c, pointer(self._model), *columns, examples.c, self._c, descend
        )
        return order[:kept]

    def spread(self, margins: Floats, order: Ints, changes: Floats) -> None:
        examples = self._examples
        examples.kernels.lasso_add_columns(
            examples.table(margins, self._count),
            pointer(order),
            len(order),
            examples.c,
            examples.table(changes, len(order)),
        )
