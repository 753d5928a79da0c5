"""Dual coordinate descent. lanes/dual.h has the mathematics."""

import numpy as np

from chares.native._kernels import ffi
from chares.native.arrays import Floats, Ints, aligned_zeros, pointer
from chares.native.linear.examples import Examples, Found, StatsAccumulator

# The extremes are outliers, and waiting for gradients past them shrinks too few rows.
_CAUTION = 0.3


def resting_bounds(outputs: int, last: Found | None = None) -> tuple[Floats, Floats]:
    """Returns the gradients past which rows are shrunk, given the last pass's statistics."""
    never = np.full(outputs, np.inf, np.float32)
    if last is None:
        return never, -never
    above = np.where(last.highest > 0, _CAUTION * last.highest, never)
    return above, np.where(last.lowest < 0, _CAUTION * last.lowest, -never)


class Dual:
    def __init__(self, examples: Examples, norms: Floats, alpha: Floats, previous: Floats) -> None:
        scratch, rows = aligned_zeros((3, examples.width)), len(examples.rows)
        self._examples, self._kept_alive = examples, (norms, alpha, previous, scratch)
        self.tally = StatsAccumulator(examples.outputs)
        tables = examples.table(alpha, rows), examples.table(previous, rows)
        self._c = ffi.new("Dual *", [pointer(norms), *tables, pointer(scratch)])

    def begin(
        self, shrink_above: Floats, shrink_below: Floats, coupling: float = 1, keep: float = 1
    ) -> None:
        """Starts a pass, which may be made of any number of calls to `visit`."""
        self._c.shrink_above, self._c.shrink_below = shrink_above.tolist(), shrink_below.tolist()
        self._c.coupling, self._c.keep = coupling, keep

    def visit(self, weights: Floats, order: Ints, *, descend: bool) -> Ints:
        """Visits the rows in `order`, which is overwritten, and returns those that stay active."""
        examples, rows = self._examples, (pointer(order), len(order))
        kept = examples.kernels.dual_visit(
            self.tally.c, examples.weights(weights), *rows, examples.c, self._c, descend
        )
        return order[:kept]
