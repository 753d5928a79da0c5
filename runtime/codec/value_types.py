"""The table of the types that have a codec of their own, such as dates and data frames.

A codec takes a value apart into simpler ones. Its module is imported when a value of its package is
first met, so no library is imported before the program uses it. Checkpoints hold each codec's name
and parts, so neither may change.
"""

import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

_LIBRARIES = "numpy", "pandas", "polars", "pyarrow", "scipy", "torch"

# This gives the type that each part must have, or a tuple of the types that it may have.
Layout = Sequence[Any]


class ValueCodec(NamedTuple):
    name: str  # It starts with a library's name and a colon, unless the type is Python's own.
    encode: Callable[[Any], list[Any]]
    decode: Callable[..., object]
    layout: Layout


class Unshared:
    """Marks an array that is only a part of another value, and so never shares memory or is
    read-only once it has been decoded."""

    __slots__ = ("array",)

    def __init__(self, array: Any) -> None:
        self.array = array


_by_name: dict[str, ValueCodec] = {}
_by_type: dict[type, ValueCodec] = {}
_by_base: dict[type, ValueCodec] = {}


def define(
    name: str,
    cls: type,
    encode: Callable[[Any], list[Any]],
    decode: Callable[..., object],
    *layout: Any,
    subclasses: bool = False,
) -> None:
    """Adds a codec. With `subclasses`, it also serves those in the same package."""
    _by_name[name] = (_by_base if subclasses else _by_type)[cls] = ValueCodec(
        name, encode, decode, layout
    )


def codec_for(cls: type) -> ValueCodec | None:
    package = cls.__module__.partition(".")[0]
    if package in _LIBRARIES or package in sys.stdlib_module_names:
        _load(package)
    bases = (x for x in cls.__mro__ if x in _by_base and x.__module__.startswith(package))
    return _by_type.get(cls) or next(map(_by_base.get, bases), None)


def codec_named(name: str) -> ValueCodec:
    if name not in _by_name:
        _load(name.partition(":")[0])
    if name not in _by_name:
        raise ValueError(f"there is no kind of value called {name!r}")
    return _by_name[name]


def build(parts: list[Any]) -> object:
    """Makes a value from its codec's name and parts. They may be a file's, so they are checked."""
    name, *parts = parts
    codec = codec_named(name)
    if len(parts) != len(codec.layout) or not all(map(isinstance, parts, codec.layout)):
        raise ValueError(f"the parts of a {name} are malformed")
    return codec.decode(*parts)


def _load(package: str) -> None:
    module = f"libraries.{package}" if package in _LIBRARIES else "standard"
    importlib.import_module(f"chares.runtime.codec.{module}")
