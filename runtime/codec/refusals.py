"""Explains why a value cannot be sent, and finds the part of it that is at fault."""

from collections.abc import Callable, Iterator, MappingView
from io import IOBase
from operator import attrgetter, methodcaller
from types import BuiltinMethodType
from typing import Any

import msgpack
import numpy as np

from chares.runtime.codec import value_types
from chares.runtime.codec.wire import (
    ATOMS,
    TOO_LARGE,
    Payload,
    RefusedError,
    Tag,
    UnsendableError,
    are_names,
    is_named_tuple,
    take_apart,
)

_TOO_DEEP = "contains itself, or is too deeply nested; keep to 150 levels"


def encode_or_explain(value: object, attempt: Callable[[object], Payload]) -> Payload:
    """Encodes the value by `attempt`, or raises an error that says which part is at fault."""
    try:
        return attempt(value)
    except TypeError as error:
        path, part = _find_unsendable_part(value, attempt)
        raise UnsendableError(
            path, str(error) if type(error) is RefusedError else _refusal(part)
        ) from None
    except ValueError as error:
        reason = f"cannot be sent or saved ({error})"
        if "too large" in str(error):
            reason = TOO_LARGE
        elif isinstance(error, msgpack.StackError) or "recursion" in str(error):
            reason = _TOO_DEEP
        raise UnsendableError("", reason) from None


def _refusal(value: object) -> str:
    remedy = "call chares.register for that class, if a copy of one makes sense"
    if hasattr(type(value), "_chares_collection"):
        remedy = "a chare travels as self.proxy, and no function that is sent may capture self"
    elif type(value).__name__ in ("Future", "_BatchFuture", "coroutine"):
        remedy = "await it for its result"
    elif isinstance(value, BuiltinMethodType | attrgetter | methodcaller):
        remedy = "wrap it in a lambda"
    elif isinstance(value, Iterator | MappingView) and not isinstance(value, IOBase):
        remedy = "make a list of its items"
    return f"has the type {type(value).__qualname__}, which cannot be sent or saved; {remedy}"


def _find_unsendable_part(
    value: object, attempt: Callable[[object], Payload]
) -> tuple[str, object]:
    def is_refused(part: object) -> bool:
        try:
            attempt(part)
        except TypeError:
            return True
        return False

    def refused_within(path: str, whole: object) -> Iterator[tuple[str, object]]:
        parts = ((path + step, part) for step, part in _parts(whole) if id(part) not in seen)
        return (each for each in parts if is_refused(each[1]))

    # A state may hold itself, so the search can come to parts that only lead back.
    seen = {id(value): value}
    trail: list[Iterator[tuple[str, object]]] = [iter([("", value)])]
    while True:
        if (found := next(trail[-1], None)) is None:
            trail.pop()
            continue
        path, value = found
        seen[id(value)] = value
        if not any(is_refused(part) for _, part in _parts(value)):
            return found
        trail.append(refused_within(path, value))


def _parts(value: Any) -> Iterator[tuple[str, object]]:
    if type(value) is dict:
        for key, item in value.items():
            yield from ((f"[{key!r}]", key), (f"[{key!r}]", item))
    elif type(value) in (list, tuple) or is_named_tuple(type(value)):
        yield from ((f"[{at}]", item) for at, item in enumerate(value))
    elif type(value) in (set, frozenset):
        yield from (("{…}", item) for item in value)
    elif type(value) is value_types.Unshared:
        yield "", value.array
    elif type(value) not in ATOMS:
        yield from _parts_within(value)


def _parts_within(value: Any) -> Iterator[tuple[str, object]]:
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return
    try:
        tag, parts = take_apart(value) or (Tag.CODE, [])
    except RefusedError:
        return
    if tag == Tag.VALUE and parts[0] == "closure":
        yield from ((f"'s variable {name}", item) for name, item in parts[3].items())
    if tag == Tag.INSTANCE and parts[2]:
        yield from _parts(parts[2][0])
    if tag in (Tag.RECORD, Tag.INSTANCE) and are_names(parts[-1]):
        yield from ((f".{name}", item) for name, item in parts[-1].items())
    if type(parts) is list:
        yield from (("", item) for item in parts)
