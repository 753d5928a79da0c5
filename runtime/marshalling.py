"""Copies or encodes arguments and results as they are sent, so the sender cannot change them."""

import contextlib
import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any, NamedTuple, NoReturn

from chares.runtime.chare_base import class_of
from chares.runtime.codec import ATOMS, Payload, UnsendableError, decode, encode
from chares.runtime.futures import CallTarget, Future, describe

# A call's only argument goes without a tuple if it is an atom. That halves the garbage collector's
# work on a long queue.
Arguments = tuple[Any, ...] | Payload | Any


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
    """Encodes a call's arguments, unless they are all atoms, which cannot change."""
    if not kwargs:
        for argument in args:
            if type(argument) not in ATOMS:
                break
        else:
            return args
    try:
        return _packed([list(args), kwargs], may_wait)
    except UnsendableError:
        collection, _, method = target
        bound = MethodType(getattr(class_of(collection), method), collection)
        names = _parameter_names(bound, len(args))
        _blame([*zip(names, args, strict=True), *kwargs.items()], describe(target), may_wait)
        raise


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
