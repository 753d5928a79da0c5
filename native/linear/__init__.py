"""The kernels of linear models."""

from dataclasses import dataclass

import numpy as np

from chares.native._kernels import ffi, lib
from chares.native.arrays import Doubles, Floats, Ints, Rows, pointer
from chares.native.dispatch import kernels

WIDTHS = (1, 4, 8, 16)


def shuffle(order: Ints, seed: int, shard: int, step: int) -> None:
    lib.shuffle(pointer("int32_t", order), len(order), seed, shard, step)


def squared_norms(rows: Rows) -> Floats:
    norms = np.empty(len(rows), np.float32)
    kernels().squared_norms(pointer("float", norms), rows.as_c())
    return norms


def column_moments(table: Floats) -> Doubles:
    """The sums, and the sums of squares, of columns that number one of `WIDTHS`."""
    moments = np.empty((2, table.shape[1]))
    kernels().column_moments(pointer("double", moments), pointer("float", table), *table.shape)
    return moments


def extrapolate(table: Floats, previous: Floats, momentum: Floats) -> None:
    """Moves the first columns on by `momentum` times their last move, and updates `previous`."""
    if table.shape != previous.shape:
        raise ValueError(f"tables of the shapes {table.shape} and {previous.shape} do not match")
    factors = np.zeros(table.shape[1], np.float32)
    factors[: len(momentum)] = momentum
    kernels().extrapolate(
        *(pointer("float", each) for each in (table, previous, factors)), *table.shape
    )


def scores(rows: Rows, weights: Floats, intercepts: Floats) -> Floats:
    """`rows @ weights + intercepts`. Every id in `rows` must be a row of `weights`."""
    out = np.tile(intercepts, (len(rows), 1))
    kernels().add_scores(
        pointer("float", out), rows.as_c(), pointer("float", weights), weights.shape[1]
    )
    return out


@dataclass(frozen=True)
class Tally:
    """`DualTally` in kernels.h, with one entry a class."""

    gap: Doubles
    loss: Doubles
    highest: Floats
    lowest: Floats


_TALLY = np.dtype(
    [(name, np.float64, lib.MAX_WIDTH) for name in ("gap", "loss")]
    + [(name, np.float32, lib.MAX_WIDTH) for name in ("highest", "lowest")]
)


class Dual:
    """One shard of several one-against-rest SVMs; `Dual` in kernels.h describes the fields."""

    def __init__(
        self,
        rows: Rows,
        labels: Ints,
        norms: Floats,
        alpha: Floats,
        previous: Floats,
        *,
        classes: range,
        features: int,
        bias: float,
        cost: float,
        squared: bool,
    ) -> None:
        self._kept_alive = rows, labels, norms, alpha, previous
        self._visit = kernels().dual_visit
        self._tally = np.zeros(1, _TALLY)
        self._c = ffi.new(
            "Dual *",
            {
                "rows": rows.as_c()[0],
                "labels": pointer("int32_t", labels),
                "norms": pointer("float", norms),
                "alpha": pointer("float", alpha),
                "previous": pointer("float", previous),
                "width": alpha.shape[1],
                "first_class": classes.start,
                "classes": len(classes),
                "features": features,
                "bias": bias,
                "cost": cost,
                "squared": squared,
            },
        )

    def begin(
        self, rest_above: Floats, rest_below: Floats, coupling: float = 1, keep: float = 1
    ) -> None:
        """Starts a pass, which any number of visits then make."""
        self._tally.fill(0)
        self._c.rest_above, self._c.rest_below = rest_above.tolist(), rest_below.tolist()
        self._c.coupling, self._c.keep = coupling, keep

    def visit(self, weights: Floats, order: Ints, *, descend: bool) -> Ints:
        """Visits the rows in `order`, which is overwritten, and returns those that do not rest."""
        if weights.shape != (self._c.features + 1, self._c.width):
            raise ValueError(f"weights of shape {weights.shape} do not fit this problem")
        kept = self._visit(
            ffi.from_buffer("DualTally[]", self._tally),
            pointer("float", weights),
            pointer("int32_t", order),
            len(order),
            self._c,
            descend,
        )
        return order[:kept]

    def tally(self) -> Tally:
        """What the visits since `begin` found."""
        return Tally(*(lanes[: self._c.classes].copy() for lanes in self._tally[0].item()))
