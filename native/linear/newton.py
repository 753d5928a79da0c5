"""Wraps Newton's method: its sums over examples, and the decisions that it makes from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from chares.native._kernels import ffi, lib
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
    memory: Floats | None = None,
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
        pointer(memory),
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


class WholeShard:
    """Holds all the examples of a problem, so that a method can answer its own queries."""

    def __init__(self, examples: Examples, rows: Ints, curvatures: Floats, tables: Floats) -> None:
        curved = np.empty_like(rows)
        self._kept_alive = examples, rows, curved, curvatures, tables
        orders = pointer(rows), pointer(curved), len(rows), 0
        room = examples.table(curvatures, len(examples.rows)), pointer(tables)
        self.c = ffi.new("NewtonShard *", [examples.c, *orders, *room])


class Method:
    """Runs the `Newton` of solvers.h, which is `c`.

    `tables` has the trial weights, the residual, the direction and the preconditioner.
    """

    def __init__(
        self,
        tables: Floats,
        weights: Floats,
        start: Floats | None,
        penalised: int,
        balance: Sequence[float],
    ) -> None:
        if tables.shape != (4, *weights.shape) or (
            start is not None and start.shape != weights.shape
        ):
            raise ValueError(f"every table must have the weights' shape, {weights.shape}")
        self._kept_alive = tables, weights, start
        self._rows, self._width = weights.shape
        conjugate = [*map(pointer, tables), self._rows, penalised, self._width]
        self.c = ffi.new(
            "Newton *", [kernels().linear, conjugate, pointer(weights), pointer(start)]
        )
        self.c.balance = [*balance, *[1] * (self._width - len(balance))]

    def lanes(self, field: str) -> Any:
        """Returns a view of a field that has an entry for each lane."""
        array = getattr(self.c, field)
        kind = np.bool_ if ffi.sizeof(array) == lib.MAX_WIDTH else np.float64
        return np.frombuffer(ffi.buffer(array), kind, self._width)

    def query(self) -> tuple[bool, Floats | None]:
        """Says whether it needs derivatives or else a product, and what curvature to keep."""
        memory = np.empty(self._width, np.float32)
        query = lib.newton_query(pointer(memory), self.c)
        is_recalled = query == lib.NEWTON_DERIVATIVES_RECALLED
        return query != lib.NEWTON_PRODUCT, memory if is_recalled else None

    def advance(self, sums: Doubles, tables: Floats) -> None:
        shape = 2 if self.query()[0] else 1, self._rows, self._width
        if tables.shape != shape or len(sums) != self._width:
            raise ValueError(f"expected tables of shape {shape}, not {tables.shape}")
        lib.newton_advance(self.c, pointer(sums), pointer(tables))

    def solve(self, shard: WholeShard, most_passes: int) -> int:
        """Makes passes until it stops, or has made so many. Returns their number."""
        passes: int = lib.newton_solve(self.c, shard.c, most_passes)
        return passes

    def double_costs(self, shard: WholeShard) -> None:
        lib.newton_double_costs(self.c, shard.c)
