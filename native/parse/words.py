"""Splits text into words, and numbers them."""

from dataclasses import dataclass

import numpy as np

from chares.native._kernels import ffi, lib
from chares.native.arrays import Ints, Longs, pointer
from chares.native.lexicon import Keys

LINE_END: int = lib.LINE_END


@dataclass(frozen=True)
class Words:
    keys: Keys  # These are the distinct words, sorted.
    counts: Longs
    tokens: Ints  # Each indexes the keys. One LINE_END follows each line that has words.


def split_words(text: bytes) -> Words:
    """Splits a text of under 2 GiB. The arrays fit the worst case, but unused pages are free."""
    most = len(text) // 2 + 1
    tokens, slots = np.empty(2 * most, np.int32), np.empty(8 * most + 16, np.int32)
    offsets, counts = np.empty(most + 1, np.int64), np.empty(most, np.int64)
    data, words = np.empty(len(text), np.uint8), np.empty((most, ffi.sizeof("Word")), np.uint8)
    out = ffi.new("Words *")
    out.tokens, out.slots = pointer(tokens), pointer(slots)
    out.offsets, out.counts = pointer(offsets), pointer(counts)
    out.bytes, out.words = pointer(data), ffi.from_buffer("Word[]", words)
    lib.split_words(out, text + b" " * 8, len(text))
    keys = Keys(offsets[: out.distinct + 1], data[: offsets[out.distinct]])
    return Words(keys, counts[: out.distinct], tokens[: out.count])
