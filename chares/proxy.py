"""Proxies, through which chares are called.

A proxy's public attributes are the user's methods and nothing else, so its own fields all start
with `_chares_`.
"""

import inspect
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NoReturn

from chares.patterns.slices import Slice, SliceMethod
from chares.reducers import Reducer
from chares.runtime import run_scope, scheduler
from chares.runtime.chare_base import ChareBase, class_of
from chares.runtime.class_names import set_saved_name
from chares.runtime.codec import Handle, Tag, value_types
from chares.runtime.collective_steps import CollectiveChare, CollectiveStep, in_step, running_step
from chares.runtime.futures import CallTarget, Future, describe
from chares.runtime.marshalling import PendingArguments, pack_arguments
from chares.runtime.placement import SINGLE, ChareCollection
from chares.runtime.reductions import COLLECT


class ProxyMethod:
    """A method of one chare, or of every element of an array or group."""

    __slots__ = ("_run", "_target")

    def __init__(self, run: run_scope.RunScope, target: CallTarget) -> None:
        self._run, self._target = run, target

    def __call__(self, /, *args: Any, **kwargs: Any) -> Future:
        """Sends the call now, and returns a future. Many elements give a list in index order."""
        return (self._run.scheduler or self._refuse()).call(self._target, args, kwargs, COLLECT)

    def send(self, /, *args: Any, **kwargs: Any) -> None:
        """Sends a call that has no reply. If the method raises, the job ends."""
        (self._run.scheduler or self._refuse()).send(self._target, args, kwargs)

    def reduce(self, reducer: Reducer, /, *args: Any, **kwargs: Any) -> Future:
        """Calls every element, and combines the results in a fixed tree over the indices."""
        if self._target[1] is not None:
            raise TypeError(
                f"{describe(self._target)} is on one chare; reduce needs an array or group"
            )
        if not isinstance(reducer, Reducer):
            raise TypeError(
                "reduce takes a reducer first: chares.SUM or its like, or a function of two values "
                f"decorated with @chares.reducer; found {reducer!r}"
            )
        return self._call(args, kwargs, reducer.name)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ProxyMethod):
            return NotImplemented
        return self._run is other._run and self._target == other._target

    def _parts(self) -> list[object]:
        collection, index, method = self._target
        return [self._run.proxy_classes[class_of(collection)](collection, index), method]

    def __hash__(self) -> int:
        return hash(self._target)

    def __repr__(self) -> str:
        return f"<method {describe(self._target)}>"

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any], reducer: str) -> Future:
        return (self._run.scheduler or self._refuse()).call(self._target, args, kwargs, reducer)

    def _refuse(self) -> NoReturn:
        self._run.refuse_call(describe(self._target))


class _CollectiveMethod(ProxyMethod):
    """A method of a chare that can call `allreduce`. Each call carries the step it belongs to."""

    __slots__ = ()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Future:
        return self._call(args, kwargs, COLLECT)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any], reducer: str) -> Future:
        here = self._run.scheduler or self._refuse()
        arguments = pack_arguments(self._target, args, kwargs, may_wait=True)
        step, future = here.steps.begin_call(self._target, here.runner.task, here.runner.chare)
        token = future.work = next(here.replies.tokens)
        self._send_in(step, arguments, token, reducer)
        here.replies.expected[token] = future
        return future

    def send(self, /, *args: Any, **kwargs: Any) -> None:
        here = self._run.scheduler or self._refuse()
        running = running_step.get()
        if running is not None and running.is_target(self._target):
            self._send_in(running.step, pack_arguments(self._target, args, kwargs, may_wait=True))
        else:
            here.send(self._target, args, kwargs)

    def _send_in(
        self,
        step: CollectiveStep,
        packed: object,
        token: int | None = None,
        reducer: str | None = None,
    ) -> None:
        here, arguments = scheduler.current(), in_step(step, packed, self._target)
        if type(arguments) is PendingArguments:
            here.deferred.add(self._target, arguments, token, reducer)
        else:
            here.send(self._target, arguments, None, token, reducer)


class Proxy(Handle, tag=Tag.PROXY):
    """A reference to one chare or, if its index is None, to a whole array or group."""

    __slots__ = ("__dict__", "_chares_collection", "_chares_index")
    _chares_collection: ChareCollection
    _chares_index: int | None
    _chares_run: ClassVar[run_scope.RunScope]

    def __init__(self, collection: ChareCollection, index: int | None) -> None:
        _set_collection(self, collection)
        _set_index(self, index)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"cannot set {name}: a proxy reaches methods, not attributes")

    def __getitem__(self, key: Any) -> Any:
        collection = self._chares_collection
        is_plain = type(key) is int and self._chares_index is None and not collection.shape
        if is_plain and 0 <= key < collection.size:
            return type(self)(collection, key)
        size = len(self)
        shape = collection.shape or (size,)
        keys = key if isinstance(key, tuple) else (key,)
        if len(keys) != len(shape):
            raise IndexError(
                f"{self!r} has the shape {shape}, so it takes {len(shape)} "
                f"{'indices' if shape[1:] else 'index'}, not {key!r}; a colon takes a whole axis"
            )
        positions = [0]
        for part, extent in zip(keys, shape, strict=True):
            chosen = _along(self, part, extent)
            positions = [at * extent + step for at in positions for step in chosen]
        elements = tuple(type(self)(collection, position) for position in positions)
        return Slice(elements) if any(map(_picks_several, keys)) else elements[0]

    def __len__(self) -> int:
        if self._chares_index is not None:
            raise TypeError(
                f"{self!r} is one chare, with no elements; chares.array_of(proxy) gives its array"
            )
        return self._chares_collection.size or scheduler.current().ranks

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


def _method_of(proxy: Proxy, name: str) -> ProxyMethod:
    if name.startswith("_"):
        raise ValueError(f"{name} is private, so a proxy cannot call it")
    method: ProxyMethod = getattr(proxy, name)
    return method


value_types.define(
    "chares:method", ProxyMethod, ProxyMethod._parts, _method_of, Proxy, str, subclasses=True
)
set_saved_name(Slice, "chares:Slice")
set_saved_name(SliceMethod, "chares:SliceMethod")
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


def address_of(proxy: object, taker: str) -> tuple[ChareCollection, int | None]:
    if not isinstance(proxy, Proxy):
        hint = "; pass its elements one by one" if isinstance(proxy, Slice) else ""
        raise TypeError(f"{taker} takes a proxy, such as self.proxy, not {proxy!r}{hint}")
    if proxy._chares_run is not run_scope.latest:
        proxy._chares_run.check(proxy._chares_collection.label(proxy._chares_index))
    return proxy._chares_collection, proxy._chares_index


def proxy_to(collection: ChareCollection, index: int | None) -> Proxy:
    cls = class_of(collection)
    run = run_scope.of_received(collection.id)
    if cls not in run.proxy_classes:
        run.proxy_classes[cls] = _proxy_class(cls, run)
    proxy: Proxy = run.proxy_classes[cls](collection, index)
    return proxy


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
    kind = _CollectiveMethod if issubclass(cls, CollectiveChare) else ProxyMethod
    members = inspect.getmembers(cls, callable)
    methods = {
        name: _MethodDescriptor(name, kind) for name, _ in members if not name.startswith("_")
    }
    return type(f"{cls.__name__}Proxy", (Proxy,), {"__slots__": (), "_chares_run": run, **methods})
