"""Summarises a saved value for `chares inspect`, without looking up any of its classes."""

import reprlib
from typing import Any

import numpy as np

from chares.runtime.codec import ATOMS, Payload, Tag, wire

_MOST_BITS = 1000  # Python refuses to print a number of very many digits.


class Outline(str):
    """A short description that takes the place of a decoded value."""

    def __repr__(self) -> str:
        return f"<{self}>"


def outline(payload: Payload, tag: Tag, parts: Any) -> object:
    """Decodes one tagged value as `wire.build` does, but gives a description of a complex one."""
    if tag == Tag.ARRAY:
        array: Any = wire.build(payload, tag, parts)
        return Outline(f"{array.dtype} array of shape {array.shape}") if array.ndim else array
    if tag == Tag.READ_ONLY:
        return parts
    if tag in (Tag.RECORD, Tag.NAMED_TUPLE):
        fields = parts[1].items() if tag == Tag.RECORD else enumerate(parts[1])
        plain = (f", {name}={each!r:.30}" for name, each in fields if type(each) in ATOMS)
        return Outline(f"{parts[0].rpartition(':')[2]}{''.join(plain)}")
    if tag in (Tag.VALUE, Tag.INSTANCE, Tag.REGISTERED, Tag.CODE):
        name = parts if tag == Tag.CODE else parts[0]
        plain = (f", {x!r:.30}" for x in parts[1:9] if tag == Tag.VALUE and type(x) in ATOMS)
        return Outline(f"{name.rpartition(':')[2]}{''.join(plain)}")
    if tag in (Tag.PROXY, Tag.SHARED_ARRAY):
        return Outline("a proxy" if tag == Tag.PROXY else "a shared array")
    value = wire.build(payload, tag, parts)
    if isinstance(value, int) and value.bit_length() > _MOST_BITS:
        return Outline(f"a number of {value.bit_length():,} bits")
    return value


def brief(value: object) -> str:
    writer = reprlib.Repr()
    writer.maxlevel, writer.maxstring, writer.maxother = 2, 60, 160
    with np.printoptions(threshold=10):
        return writer.repr(value)
