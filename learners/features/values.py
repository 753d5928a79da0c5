"""Converts whatever a feature function returned into names, numbers and labels."""

import contextlib
import numbers
import operator
from collections.abc import Iterable, Mapping

import numpy as np

from chares.learners.data.row import Value, is_missing

# This is ASCII's unit separator. A space would not keep ("a b", "c") apart from ("a", "b c").
JOINER = "\x1f"

_COMMA_ADVICE = 'write it like 1234.5, or use real(column(…)) on read.table(…, decimal=",")'
_LARGEST, _HEAVIEST = float(np.finfo(np.float32).max), 1e12


class UnusableError(Exception):
    """A feature's result cannot be used. The message completes "the feature gave …"."""


def discrete(result: Value) -> list[str]:
    is_dict = type(result) is not list and isinstance(result, Mapping)
    values = _pairs(result) if is_dict else as_list(result)
    if operator.countOf(map(type, values), str) == len(values):
        return values
    return [_name(value) for value in values if not is_missing(value)]


def real(result: Value) -> tuple[list[str], list[float]]:
    if type(result) is np.ndarray and result.ndim == 1 and result.dtype.kind == "f":
        return list(map(str, range(len(result)))), finite(result.tolist())
    if isinstance(result, Mapping):
        pairs = list(result.items())
    else:
        pairs = [
            item if isinstance(item, tuple) and len(item) == 2 else (position, item)
            for position, item in enumerate(as_list(result))
        ]
    pairs = [pair for pair in pairs if not _is_blank(pair[1])]
    return [_name(name) for name, _ in pairs], finite([_number(value) for _, value in pairs])


def finite(values: list[float]) -> list[float]:
    for value in values:
        if not abs(value) <= _LARGEST:
            raise UnusableError(too_large(value))
    return values


def too_large(value: float) -> str:
    return f"{value}; give a finite number within ±3.4e38, or None to skip it"


def label(result: Value) -> str | int | float | None:
    """Converts a result to a label, or returns None if the label is missing."""
    values = as_list(result)
    if len(values) > 1:
        raise UnusableError(
            f"{len(values)} values, and a label is one; for more, use multilabel(…), or in "
            "`chares text` --multilabel"
        )
    if not values or is_missing(values[0]):
        return None
    value = values[0].item() if isinstance(values[0], np.generic) else values[0]
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, int):
        return value if isinstance(value, bool) else int(value)
    raise UnusableError(f"a {type(value).__name__}, and a label is a string, a number or a bool")


def target(label: str | int | float) -> float:
    with contextlib.suppress(ValueError, OverflowError):
        if abs(float(label)) <= _LARGEST:
            return float(label)
    raise UnusableError(f"{label!r}, and regression needs a finite number within ±3.4e38")


def weight(result: Value) -> float:
    if is_missing(result) or not 0 <= (number := _number(result)) <= _HEAVIEST:
        raise UnusableError(f"{result!r}, and an example's weight is a number from 0 to 1e12")
    return number


def as_list(result: Value) -> list[Value]:
    if type(result) is list:
        return result.copy()
    if isinstance(result, str | bytes) or not isinstance(result, Iterable):
        return [result]
    if isinstance(result, set | frozenset):  # A set's order differs between processes.
        return sorted(result, key=_name)
    return list(result)


def _pairs(named: Mapping[object, object]) -> list[Value]:
    """Lists a dict's names and values. A list or set holds several values, and a tuple is one."""
    return [
        (name, each)
        for name, value in named.items()
        for each in (as_list(value) if isinstance(value, list | set | frozenset) else [value])
    ]


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _name(value: object) -> str:
    """Names a value. 3, 3.0 and "3" get one name, so that files and dicts agree."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, tuple | list):
        return JOINER.join(map(_name, value))
    if value is None or isinstance(value, numbers.Number):
        return str(value)
    if not any("__str__" in vars(cls) for cls in type(value).__mro__[:-1]):
        raise UnusableError(f"a {type(value).__name__}; give strings, numbers or tuples of them")
    return str(value)


def _number(value: Value) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        advice = _COMMA_ADVICE if "," in str(value) else "leave it empty, or give None"
        raise UnusableError(f"{value!r}, which is not a number; {advice}") from None
