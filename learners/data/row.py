"""The rows that feature functions are given, and the rules for missing values."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from chares.learners.data.decimals import Notation

# An example is whatever the user's data holds: one of our rows, or any object of their own.
Example = Any
# A field's value has the type that the user gave it in a DataFrame, a dict or JSON.
Value = Any
Fields = Mapping[str, Value] | Iterable[tuple[str, Value]]

_NEVER_MISSING = frozenset({str, int, bool, list, dict, tuple, type(None)})


@functools.lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    """Normalises a name, so that `Full Text`, `full-text` and `full_text` are equal."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


class NoFieldError(AttributeError):
    """The data lacks a field that a feature reads."""


class Row:
    """An example whose fields are read as `row.text` or `row["text"]`, in any letter case."""

    def __init__(self, fields: Fields) -> None:
        self.__dict__ = dict(fields)

    def __getattr__(self, name: str) -> Value:
        return self.__dict__[_field(name, tuple(self.__dict__))]

    def __getitem__(self, name: str) -> Value:
        return self.__dict__[name] if name in self.__dict__ else self.__getattr__(str(name))

    def __iter__(self) -> Iterator[str]:
        return iter(self.__dict__)

    def __repr__(self) -> str:
        return f"Row({self.__dict__!r})"


class DecimalRow(Row):
    """A row of a file that may use decimal commas. Its cells are strings, like any table's."""

    __slots__ = ("_notations",)

    def __init__(self, fields: Fields, notations: Mapping[str, Notation]) -> None:
        self.__dict__, self._notations = dict(fields), notations

    def read_decimal_cell(self, name: str) -> float | None:
        """Parses a cell in its column's notation. The long name is unlikely to hide a field."""
        name = name if name in self.__dict__ else _field(name, tuple(self.__dict__))
        return self._notations[name].number(self.__dict__[name].strip())


class LazyRow(Row):
    """A row of a table that is stored by columns. A column is converted when it is first read."""

    __slots__ = ("_lazy_at", "_lazy_column", "_lazy_names")

    def __init__(self, names: tuple[str, ...], column: Callable[[str], list[Value]], at: int):
        self._lazy_names, self._lazy_column, self._lazy_at = names, column, at

    def __getitem__(self, name: str) -> Value:
        name = name if name in self._lazy_names else _field(str(name), self._lazy_names)
        return self._lazy_column(name)[self._lazy_at]

    __getattr__ = __getitem__

    def __iter__(self) -> Iterator[str]:
        return iter(self._lazy_names)

    @property
    def __dict__(self) -> dict[str, Value]:  # type: ignore[override]
        return {name: self[name] for name in self}

    def __reduce__(self) -> tuple[type[Row], tuple[Fields]]:
        return Row, (self.__dict__,)


class FillerRow(Row):
    """Stands for a blank line or a repeated header. Prediction answers it, so that later answers
    stay in step with their rows. If the features cannot read it, it gets no features."""


def is_missing(value: object) -> bool:
    """Returns whether a value is None, a NaN, or the NA or NaT of pandas or NumPy."""
    if type(value) in _NEVER_MISSING:
        return value is None
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(value != value)
    return type(value).__name__ in ("NAType", "NaTType")


def as_example(given: Example) -> Example:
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
    elif hasattr(kind, "iloc") and not hasattr(kind, "columns"):  # It is a pandas Series.
        if not any(isinstance(name, str) for name in given.index):  # It is a sequence, not a row.
            return given.astype(object).where(given.notna(), None)
        values = (x.item() if isinstance(x, np.number | np.bool_) else x for x in given.tolist())
        return as_example(dict(zip(given.index, values, strict=True)))
    return given


@functools.lru_cache(maxsize=64)
def _with_any_case(named_tuple: Any) -> Any:
    """Subclasses a tuple of `itertuples`, so that its fields can be read as a `Row`'s are."""

    class TupleRow(named_tuple):  # type: ignore[misc]
        __slots__ = ()

        def __getattr__(self, name: str) -> Value:
            return getattr(self, _field(name, self._fields))

        def __getitem__(self, key: str | int | slice) -> Value:
            return self.__getattr__(key) if isinstance(key, str) else super().__getitem__(key)

    return TupleRow


def _field(name: str, fields: tuple[str, ...]) -> str:
    if (match := _match(name, fields)) is None:
        names = ", ".join(map(repr, fields[:20]))
        raise NoFieldError(f"the example has no field {name!r}, only {names}")
    return match


@functools.lru_cache(maxsize=1024)
def _match(name: str, fields: tuple[str, ...]) -> str | None:
    if name.startswith("__"):
        return None
    return next((each for each in fields if plain_name(str(each)) == plain_name(name)), None)
