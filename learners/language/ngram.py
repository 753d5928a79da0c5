"""A back-off n-gram model, as a trie that leads from the last word to those before it.

An n-gram's key is (the place of its last n - 1 words in the level below) x (the size of the
vocabulary) + (its first word). END also stands for the start of a sentence: so the unigram END has
the probability of `</s>` and the back-off weight of `<s>`.
"""

import os
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from chares.learners.data.model_file import StoredModel
from chares.learners.data.outputs import checked_path
from chares.learners.data.store import Array
from chares.learners.language import arpa
from chares.learners.language.arpa import MAX_ORDER, Level
from chares.learners.language.corpus import END, END_WORD, UNKNOWN, EncodedText, TokenScores
from chares.learners.language.model import LanguageModel, numbered, stored_words
from chares.native.arrays import Doubles, Ints, Longs
from chares.native.lexicon import Keys

# It has a word for each n-gram, or -1 where there is none.
Column = Ints | Longs


class NgramModel(LanguageModel):
    _KIND = arpa.KIND

    def __init__(self, keys: Keys, is_open: bool, levels: list[Level]) -> None:
        super().__init__(keys, is_open)
        self._levels = levels

    def __repr__(self) -> str:
        ngrams = sum(len(level.keys) for level in self._levels)
        sizes = f"{len(self._keys):,} words, with {ngrams:,} n-grams"
        return f"<{len(self._levels)}-gram language model of {sizes}>"

    def save_arpa(self, path: str | os.PathLike[str]) -> None:
        arpa.write(checked_path(self, path), list(self._keys), self._is_open, self._levels)

    def score_tokens(self, encoded: EncodedText, is_running: bool) -> TokenScores:
        tokens, known = numbered(encoded, self._rows)
        context = [tokens[:-1]]
        while len(context) < len(self._levels) - 1:
            last = context[-1]
            context.append(np.where(last > END, np.roll(last, 1), -1))
        return self._logs(tokens[1:], context), known

    def _advance(self, state: tuple[int, ...] | None, word: bytes) -> tuple[int, ...]:
        before = () if state is None or word == END_WORD else state
        return (self._rows.get(word, UNKNOWN), *before)[: len(self._levels)]

    def _next_probabilities(self, state: tuple[int, ...]) -> Doubles:
        return 10 ** self._logs(np.arange(len(self._keys)), [np.array([x]) for x in state])

    def _logs(self, words: Column, context: Sequence[Column]) -> Doubles:
        """Returns each word's log10 probability. The context has the latest word first."""
        logs = self._levels[0].logs[words].astype(np.float64)
        _, *grams = self._places([words, *context])
        steps = zip(self._levels, self._levels[1:], self._places(context), grams, strict=False)
        for lower, level, before, gram in steps:
            own = _take(level.logs, gram, np.nan)
            logs = np.where(np.isnan(own), logs + _take(lower.backoffs, before, 0), own)
        return logs

    def _places(self, columns: Sequence[Column]) -> Iterator[Longs]:
        """Yields, for each order, where the n-grams that end with the first column are, or -1."""
        places = columns[0].astype(np.int64)
        yield places
        for level, words in zip(self._levels[1:], columns[1:], strict=False):
            wanted = np.where((places < 0) | (words < 0), -1, places * len(self._keys) + words)
            found = np.minimum(level.keys.searchsorted(wanted), len(level.keys) - 1)
            places = np.where(_take(level.keys, found, -2) == wanted, found, -1)
            yield places

    def to_stored(self) -> StoredModel:
        return arpa.stored_form(self._keys, self._is_open, self._levels)

    @classmethod
    def build_from(cls, stored: StoredModel) -> Self:
        keys, is_open = stored_words(stored)
        order, levels = stored.field("order", int), []
        stored.check(1 <= order <= MAX_ORDER, "order")
        for n in range(1, order + 1):
            grams = stored.array(f"keys/{n}", np.int64, len(keys) if n == 1 else None)
            logs = stored.array(f"logs/{n}", np.float32, len(grams), is_finite=False)
            size = len(grams) if n < order else 0
            backoffs = stored.array(f"backoffs/{n}", np.float32, size, is_finite=False)
            levels.append(Level(grams, logs, backoffs))
        return cls(keys, is_open, levels)


def _take(values: Array, places: Longs, missing: float) -> Array:
    if not len(values):
        return np.full(len(places), missing)
    return np.where(places < 0, missing, values[places])
