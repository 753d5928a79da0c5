"""Hashes the character n-grams of words, and sums the rows that they stand for."""

import numpy as np

from chares.native._kernels import lib
from chares.native.arrays import Floats, Rows, pointer
from chares.native.lexicon import Keys


def hash_subwords(words: Keys, shortest: int, longest: int, buckets: int) -> Rows:
    """Returns the bucket of each n-gram of each word. A bucket may repeat within a word."""
    offsets = np.empty(len(words) + 1, np.int64)
    settings = pointer(offsets), words.as_c(), shortest, longest, buckets
    lib.hash_subwords(pointer(None), *settings)
    hashed = np.empty(offsets[-1], np.int32)
    lib.hash_subwords(pointer(hashed), *settings)
    return Rows(offsets, hashed, None)


def add_chosen_rows(sums: Floats, chosen: Rows, table: Floats) -> None:
    """Adds to each sum the table's rows that are chosen for it. An id of -1 adds nothing."""
    sizes = sums.shape[1], table.shape[1]
    lib.add_chosen_rows(pointer(sums), chosen.as_c(), pointer(table), *sizes)
