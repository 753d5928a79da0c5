"""The example that a feature function sees."""

import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from chares.learners.data.decimals import Notation

_NEVER_MISSING = frozenset({str, int, bool, list, dict, tuple, type(None)})


@functools.lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    """What `Full Text`, `full-text` and `full_text` have in common."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


class NoFieldError(AttributeError):
    """The data lacks a field that a feature reads."""


class Row:
    """Named fields, read as `row.text` or `row["text"]`, in any letter case."""

    def __init__(self, fields: Mapping[Any, Any]) -> None:
        self.__dict__ = dict(fields)

    def __getattr__(self, name: str) -> Any:
        return self.__dict__[_field(name, tuple(self.__dict__))]

    def __getitem__(self, name: Any) -> Any:
        return self.__dict__[name] if name in self.__dict__ else self.__getattr__(str(name))

    def __iter__(self) -> Iterator[Any]:
        return iter(self.__dict__)

    def __repr__(self) -> str:
        return f"Row({self.__dict__!r})"


class DecimalRow(Row):
    """A row of a file that may use decimal commas. Its cells are strings, like any table's."""

    __slots__ = ("_notations",)

    def __init__(self, fields: Mapping[str, str], notations: Mapping[str, Notation]) -> None:
        self.__dict__, self._notations = dict(fields), notations


def decimal_in(row: DecimalRow, name: str) -> float | None:
    """Reads a cell in its column's notation. As a method, it would hide a field of its name."""
    name = name if name in row.__dict__ else _field(name, tuple(row.__dict__))
    return row._notations[name].number(row.__dict__[name].strip())


class FillerRow(Row):
    """A blank line or a repeated header, which prediction answers so that later answers stay in
    step with their rows. If the features cannot read it, it has none."""


def is_missing(value: Any) -> bool:
    """Whether it is None, a NaN, or one of the NA and NaT of pandas and NumPy."""
    if type(value) in _NEVER_MISSING:
        return value is None
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(value != value)
    return type(value).__name__ in ("NAType", "NaTType")


def as_example(given: Any) -> Any:
    """Makes one row look as it does in a whole DataFrame, where a missing value is None."""
    if isinstance(given, Row):
        return given
    if isinstance(given, Mapping):
        if _NEVER_MISSING.issuperset(map(type, given.values())):
            return Row(given)
        return Row({name: None if is_missing(each) else each for name, each in given.items()})
    kind: Any = type(given)
    if isinstance(given, tuple) and hasattr(kind, "_fields"):
        kind = _with_any_case(kind) if kind.__module__.startswith("pandas.") else kind
        if kind is not type(given) or any(x is not None and is_missing(x) for x in given):
            return kind._make(None if is_missing(each) else each for each in given)
    elif hasattr(kind, "iloc") and not hasattr(kind, "columns"):  # a Series
        if not any(isinstance(name, str) for name in given.index):  # a sequence, such as a sentence
            return given.astype(object).where(given.notna(), None)
        values = (x.item() if isinstance(x, np.number | np.bool_) else x for x in given.tolist())
        return as_example(dict(zip(given.index, values, strict=True)))
    return given


@functools.lru_cache(maxsize=64)
def _with_any_case(named_tuple: Any) -> Any:
    """A subclass of a tuple of `itertuples`, whose fields are also read as a `Row`'s are."""

    class TupleRow(named_tuple):  # type: ignore[misc]
        __slots__ = ()

        def __getattr__(self, name: str) -> Any:
            return getattr(self, _field(name, self._fields))

        def __getitem__(self, key: Any) -> Any:
            return self.__getattr__(key) if isinstance(key, str) else super().__getitem__(key)

    return TupleRow


def _field(name: str, fields: tuple[Any, ...]) -> Any:
    if (match := _match(name, fields)) is None:
        names = ", ".join(map(repr, fields[:20]))
        raise NoFieldError(f"the example has no field {name!r}, only {names}")
    return match


@functools.lru_cache(maxsize=1024)
def _match(name: str, fields: tuple[Any, ...]) -> Any:
    if name.startswith("__"):
        return None
    return next((each for each in fields if plain_name(str(each)) == plain_name(name)), None)
