"""Proxies, through which chares are called.

A proxy's public attributes are the user's methods and nothing else, so its own fields all start
with `_chares_`.
"""

import inspect
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

from chares.proxy_methods import GeneralMethod, ProxyMethod
from chares.runtime import run_scope, scheduler
from chares.runtime.chare_base import ChareBase, class_of
from chares.runtime.codec import Handle, Tag, value_types
from chares.runtime.collective_steps import CollectiveChare
from chares.runtime.keys import Index, checked_key
from chares.runtime.placement import SINGLE, SPARSE, ChareCollection
from chares.runtime.plain_values import is_immutable
from chares.sections import Section

_MOST_CACHED = 1 << 14


class Proxy(Handle, tag=Tag.PROXY):
    """A reference to one chare or, if its index is None, to a whole array or group."""

    __slots__ = ("__dict__", "_chares_collection", "_chares_index")
    _chares_collection: ChareCollection
    _chares_index: Index | None
    _chares_run: ClassVar[run_scope.RunScope]

    def __init__(self, collection: ChareCollection, index: Index | None) -> None:
        _set_collection(self, collection)
        _set_index(self, index)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"cannot set {name}: a proxy reaches methods, not attributes")

    def __getitem__(self, key: Any) -> Any:
        try:
            return self._chares_run.elements[self._chares_collection[0], self._chares_index, key]
        except (KeyError, TypeError):
            found = _look_up(self, key)
        cache = self._chares_run.elements
        if type(found) is type(self) and is_immutable((key,)):
            if len(cache) >= _MOST_CACHED:
                cache.clear()
            cache[self._chares_collection.id, None, key] = found
        return found

    def __len__(self) -> int:
        if self._chares_index is not None:
            raise TypeError(
                f"{self!r} is one chare, with no elements; chares.array_of(proxy) gives its array"
            )
        if self._chares_collection.kind == SPARSE:
            raise TypeError(
                f"{self!r} is a sparse array, whose keys no one rank knows; "
                "await chares.keys(array) lists them"
            )
        collection = self._chares_collection
        return collection.size or scheduler.current().placement.size(collection)

    def __iter__(self) -> Iterator["Proxy"]:
        return map(type(self), itertools.repeat(self._chares_collection), range(len(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        """Lets the `copy` module copy a proxy, on which it could not set attributes."""
        return type(self), (self._chares_collection, self._chares_index)

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Proxy) and (
            self._chares_index == other._chares_index
            and self._chares_collection == other._chares_collection
            and self._chares_run is other._chares_run
        )

    def __hash__(self) -> int:
        return hash((self._chares_collection.id, self._chares_index))

    def __repr__(self) -> str:
        return f"<proxy to {self._chares_collection.label(self._chares_index)}>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{name} is private, so a proxy cannot call it")
        import difflib

        methods = [method for method in vars(type(self)) if not method.startswith("_")]
        close = difflib.get_close_matches(name, methods, n=1)
        hint = f"did you mean {close[0]}?" if close else "a proxy reaches methods, not attributes"
        raise AttributeError(f"{self._chares_collection.label()} has no method {name}; {hint}")

    def __chares_parts__(self) -> list[Any]:
        number, *fields, shape = self._chares_collection
        return [self._chares_run.id_to_send(number), *fields, list(shape), self._chares_index]

    @classmethod
    def __chares_build__(cls, parts: list[Any]) -> Any:
        return proxy_to(ChareCollection.of(parts[:-1]), parts[-1])


def _method_of(proxy: Proxy, name: str, priority: float) -> ProxyMethod:
    if name.startswith("_"):
        raise ValueError(f"{name} is private, so a proxy cannot call it")
    method: ProxyMethod = getattr(proxy, name)
    return method.options(priority=priority) if priority else method


value_types.define(
    "chares:method",
    ProxyMethod,
    ProxyMethod.parts,
    _method_of,
    Proxy,
    str,
    (int, float),
    subclasses=True,
)
# A proxy refuses assignment, so its constructor sets the slots through their descriptors.
_set_collection = vars(Proxy)["_chares_collection"].__set__
_set_index = vars(Proxy)["_chares_index"].__set__


class _MethodDescriptor:
    """Makes a proxy's method on first use. Later uses find it in the proxy, and run no code."""

    def __init__(self, name: str, kind: type[ProxyMethod]) -> None:
        self._name, self._kind = name, kind

    def __get__(self, proxy: Proxy | None, _: type) -> "ProxyMethod | _MethodDescriptor":
        if proxy is None:
            return self
        target = proxy._chares_collection, proxy._chares_index, self._name
        method = proxy.__dict__[self._name] = self._kind(proxy._chares_run, target)
        return method


def array_of(element: Proxy, /) -> Any:
    """Returns the array or group of an element, as in `chares.array_of(self.proxy)[i]`."""
    collection, _ = address_of(element, "array_of")
    if collection.kind == SINGLE:
        raise TypeError(f"{element!r} is a single chare, and belongs to no array")
    return proxy_to(collection, None)


def section(proxies: Iterable[Any], /) -> Any:
    """Returns some chares, to be called and reduced as one, with one message for each rank.

    An array, a group or a section among the proxies stands for all its elements.
    """
    members: list[Proxy] = []
    for each in proxies:
        is_many = isinstance(each, Section) or address_of(each, "section")[1] is None
        members += each if is_many else [each]
    return Section(tuple(members))


def address_of(proxy: object, taker: str) -> tuple[ChareCollection, Index | None]:
    if not isinstance(proxy, Proxy):
        hint = "; pass its elements one by one" if isinstance(proxy, Section) else ""
        raise TypeError(f"{taker} takes a proxy, such as self.proxy, not {proxy!r}{hint}")
    if proxy._chares_run is not run_scope.latest:
        proxy._chares_run.check(proxy._chares_collection.label(proxy._chares_index))
    return proxy._chares_collection, proxy._chares_index


def proxy_to(collection: ChareCollection, index: Index | None) -> Proxy:
    cls = class_of(collection)
    run = run_scope.of_received(collection.id)
    if cls not in run.proxy_classes:
        run.proxy_classes[cls] = _proxy_class(cls, run)
    proxy: Proxy = run.proxy_classes[cls](collection, index)
    return proxy


def _look_up(proxy: Proxy, key: Any) -> Any:
    """Returns the element, or the section of elements, that an index picks."""
    collection, cls = proxy._chares_collection, type(proxy)
    if collection.kind == SPARSE and proxy._chares_index is None:
        if type(key) is list:
            return Section(tuple(cls(collection, checked_key(each)) for each in key))
        return cls(collection, checked_key(key))
    size = len(proxy)
    if type(key) is int and not collection.shape and 0 <= key < size:
        return cls(collection, key)
    shape = collection.shape or (size,)
    keys = key if isinstance(key, tuple) else (key,)
    if len(keys) != len(shape):
        raise IndexError(
            f"{proxy!r} has the shape {shape}, so it takes {len(shape)} "
            f"{'indices' if shape[1:] else 'index'}, not {key!r}; a colon takes a whole axis"
        )
    positions = [0]
    for part, extent in zip(keys, shape, strict=True):
        chosen = _along(proxy, part, extent)
        positions = [at * extent + step for at in positions for step in chosen]
    elements = tuple(cls(collection, position) for position in positions)
    return Section(elements) if any(map(_picks_several, keys)) else elements[0]


def _picks_several(part: object) -> bool:
    return isinstance(part, slice | list | range) or getattr(part, "ndim", 0) > 0


def _along(proxy: Proxy, part: Any, extent: int) -> Sequence[int]:
    """Returns the positions that one part of a key picks, on an axis of that extent."""
    if isinstance(part, slice):
        return range(extent)[part]
    try:
        parts = part if _picks_several(part) else [part]
        if bool in map(type, parts):  # NumPy would take booleans for a mask.
            raise TypeError
        positions = [operator.index(each) for each in parts]
    except TypeError:
        raise TypeError(
            f"{proxy!r} is indexed by a whole number, a slice or a list, not {part!r}"
        ) from None
    for position in positions:
        if not -extent <= position < extent:
            raise IndexError(f"{proxy!r} has the indices 0 to {extent - 1}, not {position}")
    return [position % extent for position in positions]


def _proxy_class(cls: type[ChareBase], run: run_scope.RunScope) -> type[Proxy]:
    kind = GeneralMethod if issubclass(cls, CollectiveChare) else ProxyMethod
    members = inspect.getmembers(cls, callable)
    methods = {
        name: _MethodDescriptor(name, kind) for name, _ in members if not name.startswith("_")
    }
    return type(f"{cls.__name__}Proxy", (Proxy,), {"__slots__": (), "_chares_run": run, **methods})
