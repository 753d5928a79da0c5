"""Detaches arguments and results from their sender, at the moment that they are sent."""

import inspect
from typing import Any

from chares.runtime.codec import ATOMS, Parcel, UnsendableError, decode, encode
from chares.runtime.futures import Site, describe
from chares.runtime.resident import class_of

# A call's lone atom goes without a tuple, which halves the garbage collector's work on a queue.
Arguments = tuple[Any, ...] | Parcel | Any


def pack_arguments(site: Site, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
    """Atoms cannot change, so a call that has nothing else is not encoded on its own."""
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
            *zip(_parameter_names(site, len(args)), args, strict=True),
            *kwargs.items(),
        ]:
            try:
                encode(argument, copy=False)
            except UnsendableError as error:
                raise error.named(f"the argument {name}", f"of {describe(site)}") from None
        raise


def pack_result(site: Site, result: object, *, copy: bool = True) -> object:
    if type(result) in ATOMS:
        return result
    try:
        return encode(result, copy=copy)
    except UnsendableError as error:
        raise error.named("the result", f"of {describe(site)}") from None


def unpack_result(packed: object) -> Any:
    return decode(packed) if type(packed) is Parcel else packed


def _parameter_names(site: Site, count: int) -> list[str]:
    family, _, method = site
    parameters = inspect.signature(getattr(class_of(family), method)).parameters.values()
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD][1:]
    return [names[at] if at < len(names) else f"number {at + 1}" for at in range(count)]
