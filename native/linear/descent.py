"""Wraps a shard's problem, and dual and L1 coordinate descent on it. api.h has the fields."""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from chares.native._kernels import ffi, lib
from chares.native.arrays import Doubles, Floats, Ints, LaneMasks, Rows, aligned_zeros, pointer
from chares.native.dispatch import kernels
from chares.native.linear import WIDTHS


def width_for(classes: int) -> int:
    return min((each for each in WIDTHS if each >= classes), default=classes + -classes % 16)


class Examples:
    """Holds a shard's problem. `loss` is a `Loss` in lower case. Each output and sign has a C."""

    def __init__(
        self,
        rows: Rows,
        *,
        labels: Ints | None = None,
        masks: LaneMasks | None = None,
        targets: Floats | None = None,
        costs: Floats | None = None,
        classes: range,
        features: int,
        loss: str,
        margin: float,
        bias: float,
        positive: Sequence[float],
        negative: Sequence[float],
    ) -> None:
        self.rows, self._kept_alive = rows, (labels, masks, targets, costs)
        self.kernels = kernels().linear
        self.width, self.outputs = width_for(len(classes)), len(positive)
        self.c = ffi.new(
            "Examples *",
            {
                "rows": rows.as_c()[0],
                "labels": pointer(labels),
                "masks": pointer(masks),
                "targets": pointer(targets),
                "costs": pointer(costs),
                "width": self.width,
                "first_class": classes.start,
                "classes": len(classes),
                "features": features,
                "loss": getattr(lib, loss.upper()),
                "margin": margin,
                "bias": bias,
                "positive": list(positive),
                "negative": list(negative),
            },
        )

    def table(self, table: Floats, rows: int) -> Any:
        """Returns a table's address after checking its shape, which the kernels trust."""
        if table.shape != (rows, self.width):
            raise ValueError(f"expected a table of shape {(rows, self.width)}, not {table.shape}")
        return pointer(table)

    def weights(self, table: Floats) -> Any:
        return self.table(table, self.c.features + 1)


@dataclass(frozen=True)
class PassStats:
    """Holds the statistics of a pass, with one entry for each output."""

    gap: Doubles
    loss: Doubles
    gain: Doubles
    highest: Floats
    lowest: Floats


class StatsAccumulator:
    """Accumulates the statistics that the kernels add to as they visit rows."""

    def __init__(self, outputs: int) -> None:
        self._record = np.zeros((4, lib.MAX_WIDTH))  # The last row holds two rows of floats.
        self._sums = self._record[:3, :outputs]
        self._extremes = self._record[3].view(np.float32).reshape(2, -1)[:, :outputs]
        self.c = ffi.from_buffer("PassStats[]", self._record)

    def take(self) -> PassStats:
        """Returns the statistics since the last call, and starts again from zero."""
        sums, extremes = self._sums.copy(), self._extremes.copy()
        found = PassStats(sums[0], sums[1], sums[2], extremes[0], extremes[1])
        self._record.fill(0)
        return found


# The extremes are outliers, and waiting for gradients past them shrinks too few rows.
_CAUTION = float(np.float32(0.3))


def shrinking_bounds(outputs: int, last: PassStats | None = None) -> tuple[Floats, Floats]:
    """Returns the gradients past which rows are shrunk, given the last pass's statistics."""
    highest = [0.0] * outputs if last is None else last.highest.tolist()
    lowest = [0.0] * outputs if last is None else last.lowest.tolist()
    above = [_CAUTION * each if each > 0 else math.inf for each in highest]
    below = [_CAUTION * each if each < 0 else -math.inf for each in lowest]
    return np.array(above, np.float32), np.array(below, np.float32)


class Dual:
    def __init__(self, examples: Examples, norms: Floats, alpha: Floats, previous: Floats) -> None:
        scratch, rows = aligned_zeros((3, examples.width)), len(examples.rows)
        self._examples, self._kept_alive = examples, (norms, alpha, previous, scratch)
        self.stats = StatsAccumulator(examples.outputs)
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
            self.stats.c, examples.weights(weights), *rows, examples.c, self._c, descend
        )
        return order[:kept]

    def repeat(
        self,
        weights: Floats,
        order: Ints,
        keys: tuple[int, int],
        most_rounds: int,
        wanted: float,
        at_once: int,
    ) -> Generator[None, None, tuple[float, int]]:
        """Makes shuffled passes for a lone output, until the gap is `wanted`.

        It yields after about `at_once` visits to rows. It returns the gain, and the visits in all.
        """
        examples = self._examples
        fields = examples.kernels, pointer(order), len(order), *keys, most_rounds, wanted, _CAUTION
        rounds = ffi.new("DualRounds *", fields)
        while not lib.dual_rounds(rounds, examples.weights(weights), examples.c, self._c, at_once):
            yield
        return rounds.gain, rounds.visits


class Lasso:
    """Runs the kernels on `examples` whose rows are columns of the data, with ids below `count`."""

    def __init__(self, examples: Examples, count: int, weights: Floats, penalties: Floats) -> None:
        self._examples = examples
        self._count = count
        self.stats = StatsAccumulator(examples.outputs)
        self._model = aligned_zeros((count, 2, examples.width))
        self.slopes, self.curvatures = self._model.swapaxes(0, 1)
        diagonal = aligned_zeros(weights.shape)
        self._kept_alive = weights, diagonal, penalties
        others = map(pointer, (diagonal, penalties))
        self._c = ffi.new("Lasso *", [examples.table(weights, len(examples.rows)), *others])

    def fit_quadratic(self, margins: Floats) -> Doubles:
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
            self.stats.c, pointer(self._model), *columns, examples.c, self._c, descend
        )
        return order[:kept]

    def add_columns(self, margins: Floats, order: Ints, changes: Floats) -> None:
        examples = self._examples
        examples.kernels.lasso_add_columns(
            examples.table(margins, self._count),
            pointer(order),
            len(order),
            examples.c,
            examples.table(changes, len(order)),
        )
