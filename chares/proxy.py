"""Proxies. Their attributes are the user's methods and nothing else, hence the awkward names."""

import difflib
import functools
import inspect
import operator
from collections.abc import Awaitable, Iterator
from typing import Any

from chares.reducers import Reducer
from chares.runtime import scheduler
from chares.runtime.codec import Handle
from chares.runtime.futures import Site, describe
from chares.runtime.placement import Family
from chares.runtime.reducing import COLLECT
from chares.runtime.resident import class_of


class Method:
    """A method of one chare, or of every element of an array or group."""

    __slots__ = ("_site",)

    def __init__(self, site: Site) -> None:
        self._site = site

    def __call__(self, /, *args: Any, **kwargs: Any) -> Awaitable[Any]:
        """Sends the call now. Await the result; from many elements, it is a list in index order."""
        return scheduler.current().call(self._site, args, kwargs, COLLECT)

    def send(self, /, *args: Any, **kwargs: Any) -> None:
        """Sends a call that has no reply. If the method raises, the job ends."""
        scheduler.current().send(self._site, args, kwargs)

    def reduce(self, reducer: Reducer, /, *args: Any, **kwargs: Any) -> Awaitable[Any]:
        """Calls every element, and combines the results in a fixed tree over the indices."""
        if self._site[1] is not None:
            raise TypeError(
                f"{describe(self._site)} is on one chare; reduce needs an array or group"
            )
        if not isinstance(reducer, Reducer):
            raise TypeError(
                "reduce takes a reducer first: chares.SUM or its like, or a function of two values "
                f"decorated with @chares.reducer; found {reducer!r}"
            )
        return scheduler.current().call(self._site, args, kwargs, reducer.name)

    def __repr__(self) -> str:
        return f"<method {describe(self._site)}>"


class Proxy(Handle):
    """Stands for one chare or, where the index is None, for a whole array or group."""

    __slots__ = ("_chares_family", "_chares_index")

    def __init__(self, family: Family, index: int | None) -> None:
        self._chares_family, self._chares_index = family, index

    def __getitem__(self, index: int) -> "Proxy":
        size = len(self)
        try:
            position = operator.index(index)
        except TypeError:
            raise TypeError(f"{self!r} is indexed by a whole number, not {index!r}") from None
        if not -size <= position < size:
            raise IndexError(f"{self!r} has the indices 0 to {size - 1}, not {position}")
        return type(self)(self._chares_family, position % size)

    def __len__(self) -> int:
        if self._chares_index is not None:
            raise TypeError(f"{self!r} is one chare, and has no elements")
        return self._chares_family.size or scheduler.current().ranks

    def __iter__(self) -> Iterator["Proxy"]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Proxy) and self.__chares_parts__() == other.__chares_parts__()

    def __hash__(self) -> int:
        return hash((self._chares_family.id, self._chares_index))

    def __repr__(self) -> str:
        return f"<proxy to {self._chares_family.label(self._chares_index)}>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{name} is private, so a proxy cannot call it")
        methods = [method for method in vars(type(self)) if not method.startswith("_")]
        close = difflib.get_close_matches(name, methods, n=1)
        hint = f"did you mean {close[0]}?" if close else "a proxy reaches methods, not attributes"
        raise AttributeError(f"{self._chares_family.label()} has no method {name}; {hint}")

    def __chares_parts__(self) -> list[Any]:
        return [*self._chares_family, self._chares_index]

    @classmethod
    def __chares_build__(cls, parts: list[Any]) -> Any:
        return proxy_to(Family(*parts[:-1]), parts[-1])


Handle._chares_class = Proxy


def proxy_to(family: Family, index: int | None) -> Proxy:
    cls: type = class_of(family)
    return _proxy_class(cls)(family, index)


@functools.cache
def _proxy_class(cls: type) -> type[Proxy]:
    """A property for each method is several times faster than going through `__getattr__`."""

    def forward(name: str) -> property:
        return property(lambda self: Method((self._chares_family, self._chares_index, name)))

    members = inspect.getmembers(cls, callable)
    methods = {name: forward(name) for name, _ in members if not name.startswith("_")}
    return type(f"{cls.__name__}Proxy", (Proxy,), {"__slots__": (), **methods})
