"""Records a program's figures in the run's `metrics.jsonl`, for `chares report` to draw."""

import math
import numbers

import numpy as np

from chares.runtime.job.rank import current

_RESERVED = "time", "event", "series"


def record(series: str, /, **figures: float | str | None) -> None:
    """Adds a line to the run's metrics, from any rank. The first figure places the others.

    If it is a number, the report draws curves along it, and if it is text, a table:

    chares.record("relax", step=step, residual=residual)
    chares.record("scores", label="spam", recall=0.93)
    """
    if len(figures) < 2:
        raise TypeError(
            "record takes a place and figures by name, as in record('fit', step=1, loss=0.5)"
        )
    if taken := [name for name in figures if name in _RESERVED]:
        raise ValueError(f"every line has its {taken[0]} already; give this figure another name")
    plain = {name: _plain(name, value) for name, value in figures.items()}
    current().event_log.note("metrics", series=str(series), **plain)


def _plain(name: str, value: object) -> float | str | None:
    """Converts a figure for JSON. Infinity and NaN become None, since JSON lacks them."""
    if value is None:
        return None
    if isinstance(value, str):
        return str(value)
    if isinstance(value, numbers.Integral | np.bool_):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else None
    raise TypeError(f"the figure {name} must be a number or text, not a {type(value).__name__}")
