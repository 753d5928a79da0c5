"""Checks of what a spec gives as settings."""

import numbers
from collections.abc import Mapping
from typing import Any

from chares import InputError


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not low <= value <= high:
        span = f"from {low} to {high:,}" if high < 2**32 else f"of at least {low}"
        raise InputError(f"{name} takes a whole number {span}, not {value!r}")
    return int(value)


def real_number(name: str, value: Any, low: float, high: float) -> float:
    is_number = isinstance(value, numbers.Real)
    if not (is_number and low <= value <= high):
        raise InputError(f"{name} is a number from {low:g} to {high:g}, not {value!r}")
    return float(value)


def listed(given: object) -> list[Any]:
    """Of a setting that takes none, one or several."""
    return list(given) if isinstance(given, list | tuple) else [] if given is None else [given]


def check_numbers(
    holder: object, whole: Mapping[str, tuple[int, int]], real: Mapping[str, tuple[float, float]]
) -> None:
    """Of a frozen dataclass, by the limits for each name. A default of None may stay None."""
    kind, given = type(holder).__name__, vars(holder)
    for name, value in given.items():
        if value is None and getattr(type(holder), name, 0) is None:
            continue
        if isinstance(getattr(type(holder), name, None), bool) and value not in (True, False):
            raise InputError(f"{kind}'s {name} is True or False, not {value!r}")
        if name in real:
            given[name] = real_number(f"{kind}'s {name}", value, *real[name])
        elif name in whole:
            given[name] = whole_number(f"{kind}'s {name}", value, *whole[name])
