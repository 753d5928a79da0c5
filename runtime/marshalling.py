"""Copies or encodes arguments and results as they are sent, so the sender cannot change them."""

import inspect
from typing import Any

from chares.runtime.chare_base import class_of
from chares.runtime.codec import ATOMS, Payload, UnsendableError, decode, encode
from chares.runtime.futures import CallTarget, describe

# A call's only argument goes without a tuple if it is an atom. That halves the garbage collector's
# work on a long queue.
Arguments = tuple[Any, ...] | Payload | Any


def pack_arguments(target: CallTarget, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
    """Encodes a call's arguments, unless they are all atoms, which cannot change."""
    if not kwargs:
        for argument in args:
            if type(argument) not in ATOMS:
                break
        else:
            return args
    try:
        return encode([list(args), kwargs])
    except UnsendableError:
        for name, argument in [
            *zip(_parameter_names(target, len(args)), args, strict=True),
            *kwargs.items(),
        ]:
            try:
                encode(argument, copy=False)
            except UnsendableError as error:
                raise error.named(f"the argument {name}", f"of {describe(target)}") from None
        raise


def pack_result(target: CallTarget, result: object, *, copy: bool = True) -> object:
    if type(result) in ATOMS:
        return result
    try:
        return encode(result, copy=copy)
    except UnsendableError as error:
        raise error.named("the result", f"of {describe(target)}") from None


def unpack_result(packed: object) -> Any:
    return decode(packed) if type(packed) is Payload else packed


def _parameter_names(target: CallTarget, count: int) -> list[str]:
    collection, _, method = target
    parameters = inspect.signature(getattr(class_of(collection), method)).parameters.values()
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD][1:]
    return [names[at] if at < len(names) else f"number {at + 1}" for at in range(count)]
