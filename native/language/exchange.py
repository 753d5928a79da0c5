"""Clusters the words of a text into classes. exchange.c has the algorithm."""

import numpy as np

from chares.native._kernels import ffi, lib
from chares.native.arrays import Ints, offsets_of, pointer

_TABULATED = 1 << 16


class WordExchange:
    """Improves `class_of`, which starts by dealing the words to the classes in turn."""

    def __init__(self, tokens: Ints, words: int, classes: int, size_penalty: float) -> None:
        self.class_of = np.arange(words, dtype=np.int32) % np.int32(classes)
        self.counts = np.bincount(tokens, minlength=words)
        ring = np.concatenate([tokens[-1:], tokens, tokens[:1]])
        own, following = self.class_of[ring[1:-1]], self.class_of[ring[2:]]
        pairs = np.bincount(own.astype(np.int64) * classes + following, minlength=classes**2)
        table = pairs.astype(np.int32).reshape(classes, classes)
        numbers = np.arange(_TABULATED)
        # Sorting one key that holds the word and the position is far quicker than an argsort.
        keys = np.sort(tokens.astype(np.int64) << 32 | np.arange(1, len(tokens) + 1))
        arrays = {
            "tokens": ring,
            "places": keys.astype(np.int32),
            "offsets": offsets_of(self.counts),
            "class_of": self.class_of,
            "pairs": table,
            "reversed": table.T.copy(),
            "totals": table.sum(axis=1, dtype=np.int32),
            "sizes": np.bincount(self.class_of).astype(np.int32),
            "neighbours": np.zeros(2 * classes, np.int32),
            "gains": np.zeros(classes),
            "entropies": numbers * np.log(np.maximum(numbers, 1)),
        }
        self._pointers = {name: pointer(each) for name, each in arrays.items()}
        sizes = {"classes": classes, "tabulated": _TABULATED, "size_penalty": size_penalty}
        self._c = ffi.new("WordClasses *", self._pointers | sizes)

    def move(self, first: int, stop: int) -> int:
        """Moves each of a range of words into its best class, and returns how many moved."""
        return int(lib.exchange_words(self._c, first, min(stop, len(self.class_of))))
