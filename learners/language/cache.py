"""A cache of recent words (Kuhn and De Mori, 1990), which is of use only in a mixture."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from chares.learners.console import count
from chares.learners.data.model_file import StoredModel, key_arrays
from chares.learners.language.corpus import END, EncodedText, TokenScores
from chares.learners.language.learners import LARGEST_CACHE
from chares.learners.language.model import LanguageModel, numbered, stored_words
from chares.native.arrays import Doubles, Longs
from chares.native.lexicon import Keys

# A word counts once for each of these shares of the cache that it lies in, with that weight.
_WINDOWS = {1: 0.05, 1 / 4: 0.25, 1 / 16: 0.7}
# For the contexts of 0, 1 and 2 words, the estimate of the order below is worth this many counts.
_SMOOTHING = 0.1, 1.5, 1.0


class CacheModel(LanguageModel):
    """Interpolates the unigrams, bigrams and trigrams of the last `size` tokens.

    Words outside the vocabulary are never remembered, or a run of them would score well.
    """

    _KIND = "cache of recent words"
    _adds_words = False

    def __init__(self, keys: Keys, is_open: bool, size: int) -> None:
        super().__init__(keys, is_open)
        self._size = size
        self._windows = [(max(round(size * x), 1), weight) for x, weight in _WINDOWS.items()]

    def __repr__(self) -> str:
        return f"<cache of {count(self._size, 'word')}>"

    @property
    def keeps_context(self) -> bool:
        return True

    def score_tokens(self, encoded: EncodedText, is_running: bool) -> TokenScores:
        tokens, known = numbered(encoded, self._rows)
        words, places = np.where(known, tokens[1:], -1), np.arange(len(known))
        # Each token's history starts at this place, and END stands for what comes before that.
        starts = np.maximum.accumulate(np.where((tokens[:-1] == END) & (not is_running), places, 0))
        probabilities = np.full(len(words), 1 / len(self._keys))
        contexts = np.zeros(len(words), np.int64)
        for order, smoothing in enumerate(_SMOOTHING):
            if order:
                before = np.where(places - order < starts, END, np.roll(words, order))
                contexts = self._extended(contexts, before)
            ngrams = self._extended(contexts, words)
            seen, total = (self._recent(each, known, starts) for each in (ngrams, contexts))
            probabilities = (seen + smoothing * probabilities) / (total + smoothing)
        return np.log10(probabilities), known

    def _extended(self, codes: Longs, words: NDArray[np.integer]) -> Longs:
        """Numbers the different pairs of a code and a word from 0."""
        return np.unique(codes * (len(self._keys) + 1) + words + 1, return_inverse=True)[1]

    def _recent(self, codes: Longs, known: NDArray[np.bool_], starts: Longs) -> Doubles:
        """Returns the weighted count of the known tokens before each that have the same code."""
        order = np.argsort(codes, kind="stable")
        keys = codes[order] * len(codes) + order
        remembered, counts = keys[known[order]], np.zeros(len(codes))
        latest = remembered.searchsorted(keys)
        for window, weight in self._windows:
            oldest = keys - np.minimum(order - starts[order], window)
            counts[order] += weight * (latest - remembered.searchsorted(oldest))
        return counts

    def _advance(self, state: Longs | None, word: bytes) -> Longs:
        """Its state has the latest words, after the two that are the context of the oldest."""
        if state is None:
            return np.array([END, END])
        return np.append(state[-self._size - 1 :], self._rows.get(word, -1))

    def _next_probabilities(self, state: Longs) -> Doubles:
        words, ages = state[2:], np.arange(len(state) - 2, 0, -1)
        weights = (words >= 0) * sum(weight * (ages <= window) for window, weight in self._windows)
        probabilities = np.full(len(self._keys), 1 / len(self._keys))
        for order, smoothing in enumerate(_SMOOTHING):
            if order:
                weights = weights * (state[2 - order : -order] == state[-order])
            seen = np.bincount(np.maximum(words, 0), weights, len(probabilities))
            probabilities = (seen + smoothing * probabilities) / (seen.sum() + smoothing)
        return probabilities

    def to_stored(self) -> StoredModel:
        fields = {"size": self._size, "open": self._is_open}
        return StoredModel(self._KIND, fields, key_arrays(self._keys))

    @classmethod
    def build_from(cls, stored: StoredModel) -> Self:
        size = stored.field("size", int)
        stored.check(1 <= size <= LARGEST_CACHE, "size")
        return cls(*stored_words(stored), size)
