"""Checks the settings that a spec gives, and converts them to plain types."""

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
    """Returns as a list a setting that takes None, one value or several."""
    if isinstance(given, list | tuple):
        return list(given)
    return [] if given is None else [given]


def check_numbers(
    holder: object, whole: Mapping[str, tuple[int, int]], real: Mapping[str, tuple[float, float]]
) -> None:
    """Checks a frozen dataclass's fields against their limits. A default of None may stay None."""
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
