"""Dual coordinate descent. lanes/dual.h has the mathematics."""

import numpy as np

from chares.native._kernels import ffi
from chares.native.arrays import Floats, Ints, aligned_zeros, pointer
from chares.native.linear.examples import Examples, Found, Tally

_CAUTION = 0.3  # the extremes are outliers, and waiting for gradients past them rests too few rows


def resting_bounds(outputs: int, last: Found | None = None) -> tuple[Floats, Floats]:
    """`rest_above` and `rest_below`, after a pass that found this."""
    never = np.full(outputs, np.inf, np.float32)
    if last is None:
        return never, -never
    above = np.where(last.highest > 0, _CAUTION * last.highest, never)
    return above, np.where(last.lowest < 0, _CAUTION * last.lowest, -never)


class Dual:
    def __init__(self, examples: Examples, norms: Floats, alpha: Floats, previous: Floats) -> None:
        scratch, rows = aligned_zeros((3, examples.width)), len(examples.rows)
        self._examples, self._kept_alive = examples, (norms, alpha, previous, scratch)
        self.tally = Tally(examples.outputs)
        tables = examples.table(alpha, rows), examples.table(previous, rows)
        self._c = ffi.new("Dual *", [pointer("float", norms), *tables, pointer("float", scratch)])

    def begin(
        self, rest_above: Floats, rest_below: Floats, coupling: float = 1, keep: float = 1
    ) -> None:
        """Starts a pass, which any number of visits then make."""
        self._c.rest_above, self._c.rest_below = rest_above.tolist(), rest_below.tolist()
        self._c.coupling, self._c.keep = coupling, keep

    def visit(self, weights: Floats, order: Ints, *, descend: bool) -> Ints:
        """Visits the rows in `order`, which is overwritten, and returns those that do not rest."""
        examples, rows = self._examples, (pointer("int32_t", order), len(order))
        kept = examples.kernels.dual_visit(
            self.tally.c, examples.weights(weights), *rows, examples.c, self._c, descend
        )
        return order[:kept]
