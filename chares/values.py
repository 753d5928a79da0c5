"""`chares.register`, which lets another library's objects and functions travel."""

from collections.abc import Callable
from typing import Any, TypeVar

from chares.runtime.class_names import name_of
from chares.runtime.codec import own_code, wire

T = TypeVar("T", bound=Callable[..., Any])


def register(
    cls: T,
    encode: Callable[[Any], Any] | None = None,
    decode: Callable[[Any], Any] | None = None,
) -> T:
    """Lets instances of a class and its subclasses be sent and saved, and returns the class.

    `encode(instance)` gives a value that can be sent, and `decode(value)` makes the instance again.
    With neither, an instance travels by its state. Given a function, it lets a checkpoint name it.
    """
    if not callable(cls) or cls is object or cls in wire.BASIC_TYPES:
        raise TypeError(f"register takes a class or a function that cannot travel yet, not {cls!r}")
    if (encode or decode) and not (callable(encode) and callable(decode) and isinstance(cls, type)):
        raise TypeError("register takes a class with both encode and decode, or with neither")
    if isinstance(cls, type):
        name_of(cls)
    own_code.registered[cls] = own_code.Registration(cls, encode, decode)
    wire.form_of.cache_clear()
    return cls
