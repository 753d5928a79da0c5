"""Finds a gazetteer's phrases in sentences."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from chares.native._kernels import ffi, lib
from chares.native.arrays import Ints, Longs, pointer
from chares.native.lexicon import Keys
from chares.native.tagging.spelling import joined

ROLES = "SBIE"  # The kernel gives these a bit each, the lowest first.


class PhraseTable:
    """A hash table of phrases, each of which is in one of `count` lists."""

    def __init__(self, phrases: Keys, lists: Ints, count: int) -> None:
        words = len(phrases) + int(np.count_nonzero(phrases.data == ord(" ")))
        bits = (words + words // 2).bit_length()
        self._buckets = np.empty(ffi.sizeof("Bucket") << bits, np.uint8)
        self.c = ffi.new("PhraseTable *", (ffi.from_buffer("Bucket[]", self._buckets), bits, count))
        lib.index_phrases(self.c, phrases.as_c(), pointer(lists))

    def roles(self, words: Sequence[str], starts: Longs) -> NDArray[np.uint8]:
        """Returns each word's roles in each list. The words within a token have spaces between."""
        text, edges = joined(words), np.empty(len(words) + 1, np.int64)
        lib.find_word_edges(pointer(edges), len(words), text, len(text))
        roles = np.empty((len(words), self.c.lists), np.uint8)
        lib.mark_phrases(
            pointer(roles), self.c, text, pointer(edges), pointer(starts), len(starts) - 1
        )
        return roles
