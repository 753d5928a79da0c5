"""The arguments and the statistics that every solver's kernels share. api.h has the fields."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from chares.native._kernels import ffi, lib
from chares.native.arrays import Doubles, Floats, Ints, Rows, pointer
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
        self.rows, self._kept_alive = rows, (labels, targets, costs)
        self.kernels = kernels().linear
        self.width, self.outputs = width_for(len(classes)), len(positive)
        self.c = ffi.new(
            "Examples *",
            {
                "rows": rows.as_c()[0],
                "labels": pointer(labels),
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
class Found:
    """Holds the statistics of a pass, with one entry for each output."""

    gap: Doubles
    loss: Doubles
    gain: Doubles
    highest: Floats
    lowest: Floats


class StatsAccumulator:
    """Accumulates the statistics that the kernels add to as they visit rows."""

    _FIELDS = np.dtype(
        [(name, np.float64, lib.MAX_WIDTH) for name in ("gap", "loss", "gain")]
        + [(name, np.float32, lib.MAX_WIDTH) for name in ("highest", "lowest")]
    )

    def __init__(self, outputs: int) -> None:
        self._outputs, self._record = outputs, np.zeros(1, self._FIELDS)
        self.c = ffi.from_buffer("PassStats[]", self._record)

    def take(self) -> Found:
        """Returns the statistics since the last call, and starts again from zero."""
        found = Found(*(lanes[: self._outputs].copy() for lanes in self._record[0].item()))
        self._record.fill(0)
        return found
