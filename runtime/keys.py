"""Checks, sorts and hashes the keys of sparse arrays, in the same way in every process."""

import operator
from collections.abc import Iterable
from typing import Any

import xxhash

# Inside the runtime, an index is a position in row-major order or, in a sparse array, a key.
Index = Any

_MOST_LEVELS = 8


def checked_key(key: Any, levels: int = _MOST_LEVELS) -> Index:
    """Returns a key that is made of Python's own integers, strings and tuples."""
    if isinstance(key, tuple):
        if not levels:
            raise ValueError(f"a key's tuples nest at most {_MOST_LEVELS} deep")
        return tuple([checked_key(part, levels - 1) for part in key])
    if isinstance(key, str):
        return "".join(key)
    if isinstance(key, bool) or not hasattr(key, "__index__") or getattr(key, "shape", None):
        raise TypeError(f"a key is a whole number, a string or a tuple of them; found {key!r}")
    if not -(1 << 63) <= (number := int(operator.index(key))) < 1 << 63:
        raise ValueError(f"a key's numbers must fit in 64 bits; found {number}")
    return number


def sorted_keys(keys: Iterable[Index]) -> list[Index]:
    """Sorts as Python does, with numbers before strings, and strings before tuples."""
    keys = list(keys)
    try:
        return sorted(keys)
    except TypeError:
        return sorted(keys, key=_comparable)


def hash_of(key: Index) -> int:
    """Returns a hash that, unlike Python's hash of a string, every rank agrees on."""
    return xxhash.xxh3_64_intdigest(ascii(key).encode())


def _comparable(key: Index) -> tuple[int, object]:
    if type(key) is tuple:
        return 2, tuple(map(_comparable, key))
    return int(type(key) is str), key
