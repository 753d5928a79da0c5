"""Summarises a saved value for `chares inspect`, without looking up any of its classes."""

import reprlib
from typing import Any

import numpy as np

from chares.runtime import codec
from chares.runtime.codec import ATOMS, Payload, Tag

_MOST_BITS = 1000  # Python refuses to print a number of very many digits.


class Outline(str):
    """A short description that takes the place of a decoded value."""

    def __repr__(self) -> str:
        return f"<{self}>"


def outline(payload: Payload, tag: Tag, parts: Any) -> object:
    """Decodes one tagged value as `codec.build` does, but gives a description of a complex one."""
    if tag == Tag.ARRAY:
        array: Any = codec.build(payload, tag, parts)
        return Outline(f"{array.dtype} array of shape {array.shape}") if array.ndim else array
    if tag == Tag.READ_ONLY:
        return parts
    if tag in (Tag.RECORD, Tag.NAMED_TUPLE):
        fields = parts[1].items() if tag == Tag.RECORD else enumerate(parts[1])
        plain = (f", {name}={each!r:.30}" for name, each in fields if type(each) in ATOMS)
        return Outline(f"{parts[0].rpartition(':')[2]}{''.join(plain)}")
    if tag in (Tag.PROXY, Tag.SHARED_ARRAY):
        return Outline("a proxy" if tag == Tag.PROXY else "a shared array")
    value = codec.build(payload, tag, parts)
    if isinstance(value, int) and value.bit_length() > _MOST_BITS:
        return Outline(f"a number of {value.bit_length():,} bits")
    return value


def brief(value: object) -> str:
    writer = reprlib.Repr()
    writer.maxlevel, writer.maxstring, writer.maxother = 2, 60, 160
    with np.printoptions(threshold=10):
        return writer.repr(value)
