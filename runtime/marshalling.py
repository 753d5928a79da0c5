"""Copies or encodes arguments and results as they are sent, so the sender cannot change them."""

import contextlib
import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any, NamedTuple, NoReturn

import numpy as np
from msgpack import ExtType

from chares.runtime.chare_base import INSERT, class_of
from chares.runtime.codec import ATOMS, Payload, UnsendableError, decode, encode
from chares.runtime.futures import CallTarget, Future, describe
from chares.runtime.plain_values import is_immutable

# A call's arguments are a tuple of plain values, or a payload. Its only argument goes without a
# tuple if it is an atom, which halves the garbage collector's work on a long queue. A dict has any
# of those under "arguments", and more about the call under these keys:
#
#   "step", "count"  the step of a collective that the call belongs to
#   "caller"         the token of the multicast that it is part of, whose members share a payload
#   "may_skip"       whether it is dropped if its element of a sparse array is gone
#   "again"          why a method that was waiting in `at_sync` is entered again
Arguments = tuple[Any, ...] | Payload | Any

_LONGEST_KEY = 4  # A tuple this short is taken for an index, and not looked into.


class PendingArguments(NamedTuple):
    """Arguments that include the futures of other calls. The rest have been copied already."""

    payload: Payload
    futures: list[Future]
    wrap: Callable[[Any], Any] = lambda ready: ready

    def filled(self, results: list[Payload]) -> Any:
        """Returns the arguments with the futures' encoded results in their places."""
        values = list(map(decode, results))
        return self.wrap(encode(decode(self.payload, import_future=values.__getitem__)))


class _HasFuture(Exception):
    pass


def pack_arguments(
    target: CallTarget, args: tuple[Any, ...], kwargs: dict[str, Any], may_wait: bool = False
) -> Arguments:
    """Encodes a call's arguments, unless they cannot change. Many receivers may share them."""
    if not kwargs and is_immutable(args):
        return args
    try:
        return _packed([list(args), kwargs], may_wait)
    except UnsendableError:
        collection, _, method = target
        method = "__init__" if method == INSERT else method
        bound = MethodType(getattr(class_of(collection), method), collection)
        names = _parameter_names(bound, len(args))
        _blame(
            [*zip(names, args, strict=True), *kwargs.items()],
            describe((*target[:2], method)),
            may_wait,
        )
        raise


def unpack_arguments(arguments: Arguments, shared: bool) -> tuple[Any, dict[str, Any]]:
    """Returns the positional arguments and the keywords."""
    if type(arguments) is dict:
        arguments = arguments["arguments"]
    if type(arguments) is Payload:
        args, kwargs = decode(arguments, shared=shared)
        return args, kwargs
    return arguments if type(arguments) is tuple else (arguments,), {}


def copy_of_arguments(arguments: Arguments) -> Arguments:
    """Copies the arrays that a call's only receiver would take over."""
    if type(arguments) is dict:
        inner = arguments["arguments"]
        if type(inner) is Payload and ("caller" in arguments or "again" in arguments):
            return arguments  # Its receivers decode copies.
        return arguments | {"arguments": copy_of_arguments(inner)}
    if type(arguments) is Payload and arguments.buffers:
        return Payload(arguments.data, [each.copy() for each in arguments.buffers])
    if type(arguments) is tuple and np.ndarray in map(type, arguments):
        return tuple([each.copy() if type(each) is np.ndarray else each for each in arguments])
    return arguments


def size_of_packed(packed: Any) -> int:
    """Estimates the bytes that a call's arguments or a result take in a message."""
    if type(packed) is dict:
        return size_of_packed(packed.get("arguments"))
    size = 0
    for part in packed if isinstance(packed, tuple) else (packed,):
        kind = type(part)
        if kind is ExtType:
            size += len(part[1])
        elif kind is bytes or kind is str:
            size += len(part)
        elif kind is np.ndarray:
            size += part.nbytes
        elif kind is tuple:
            size += size_of_packed(part) if len(part) > _LONGEST_KEY else 8 * len(part)
        else:
            size += part.size() if kind is Payload else 8
    return size


def pack_task(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not callable(function):
        raise TypeError(f"a task is a function and then its arguments; found {function!r}")
    try:
        return _packed([[function, *args], kwargs], may_wait=True)
    except UnsendableError:
        try:
            encode(function, copy=False)
        except UnsendableError as error:
            raise error.named("the function", f"of a task, {name_of_function(function)},") from None
        named = [*zip(_parameter_names(function, len(args)), args, strict=True), *kwargs.items()]
        _blame(named, name_of_function(function), may_wait=True)
        raise


def name_of_function(function: object) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def pack_result(target: CallTarget, result: object, *, copy: bool = True) -> object:
    if type(result) in ATOMS:
        return result
    try:
        return encode(result, copy=copy)
    except UnsendableError as error:
        raise error.named("the result", f"of {describe(target)}") from None


def unpack_result(packed: object) -> Any:
    return decode(packed) if type(packed) is Payload else packed


def _packed(arguments: object, may_wait: bool) -> Payload | PendingArguments:
    try:
        return encode(arguments, export_future=_report_future if may_wait else None)
    except _HasFuture:
        futures: dict[Future, int] = {}

    def export(future: object) -> int:
        if not isinstance(future, Future):
            raise TypeError
        return futures.setdefault(future, len(futures))

    payload = encode(arguments, export_future=export)
    return PendingArguments(payload, list(futures))


def _report_future(value: object) -> NoReturn:
    raise _HasFuture if isinstance(value, Future) else TypeError


def _blame(arguments: list[tuple[str, object]], callee: str, may_wait: bool) -> None:
    for name, argument in arguments:
        try:
            _packed(argument, may_wait)
        except UnsendableError as error:
            raise error.named(f"the argument {name}", f"of {callee}") from None


def _parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    names = []
    with contextlib.suppress(ValueError):  # Some built-in functions have no signature.
        parameters = inspect.signature(function).parameters.values()
        names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return [names[at] if at < len(names) else f"number {at + 1}" for at in range(count)]
