"""The example that a feature function sees."""

import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any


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
        fields = self.__dict__
        match = _match(name, tuple(fields))
        if match is None:
            names = ", ".join(map(repr, list(fields)[:20]))
            raise NoFieldError(f"the example has no field {name!r}, only {names}")
        return fields[match]

    def __getitem__(self, name: Any) -> Any:
        return self.__dict__[name] if name in self.__dict__ else self.__getattr__(str(name))

    def __iter__(self) -> Iterator[Any]:
        return iter(self.__dict__)

    def __repr__(self) -> str:
        return f"Row({self.__dict__!r})"


@functools.lru_cache(maxsize=1024)
def _match(name: str, fields: tuple[Any, ...]) -> Any:
    if name.startswith("__"):
        return None
    return next((each for each in fields if plain_name(str(each)) == plain_name(name)), None)


def as_example(given: Any) -> Any:
    return Row(given) if isinstance(given, Mapping) else given
