"""Some of an array's elements, called as one."""

from collections.abc import Awaitable, Iterator
from dataclasses import dataclass
from typing import Any

import chares


@dataclass(frozen=True, repr=False)
class Slice:
    """The elements that `cells[2:8]` selects. As on a proxy, the attributes are their methods."""

    _chares_elements: tuple[Any, ...]

    def __len__(self) -> int:
        return len(self._chares_elements)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._chares_elements)

    def __getitem__(self, key: int | slice) -> Any:
        if not (isinstance(key, slice) or hasattr(key, "__index__")):
            raise TypeError(
                f"a slice of chares is flat, so it takes one whole number or slice, not {key!r}; "
                "index the array itself for anything else"
            )
        found = self._chares_elements[key]
        return Slice(found) if isinstance(key, slice) else found

    def __getattr__(self, name: str) -> "SliceMethod":
        if name.startswith("_"):
            raise AttributeError(f"{name} is private, so a slice cannot call it")
        return SliceMethod([getattr(element, name) for element in self._chares_elements])

    def __repr__(self) -> str:
        return f"<slice of {len(self)} chares>"


@dataclass(frozen=True)
class SliceMethod:
    """One method of every element of a slice."""

    _methods: list[Any]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Awaitable[list[Any]]:
        return chares.gather(*[method(*args, **kwargs) for method in self._methods])

    def send(self, /, *args: Any, **kwargs: Any) -> None:
        for method in self._methods:
            method.send(*args, **kwargs)

    def reduce(self, reducer: Any, /, *args: Any, **kwargs: Any) -> Awaitable[Any]:
        """Combines the results as an array of this many elements would."""
        if not callable(reducer):
            raise TypeError(f"reduce takes a reducer first, such as chares.SUM; found {reducer!r}")
        if not self._methods:
            raise ValueError("cannot reduce over an empty slice")
        return _combined(reducer, self(*args, **kwargs))


async def _combined(reducer: Any, results: Awaitable[list[Any]]) -> Any:
    values = await results
    while len(values) > 1:
        unpaired = values[-1:] if len(values) % 2 else []
        values = [*map(reducer, values[::2], values[1::2]), *unpaired]
    return values[0]
