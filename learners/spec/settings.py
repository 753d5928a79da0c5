"""Checks of the numbers that a spec gives as settings."""

import numbers
from typing import Any

from chares import InputError


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not low <= value <= high:
        span = f"from {low} to {high:,}" if high < 2**32 else f"of at least {low}"
        raise InputError(f"{name} takes a whole number {span}, not {value!r}")
    return int(value)


def real_number(name: str, value: object, low: float, high: float) -> float:
    if not isinstance(value, numbers.Real) or not low <= float(value) <= high:
        raise InputError(f"{name} is a number from {low:g} to {high:g}, not {value!r}")
    return float(value)
