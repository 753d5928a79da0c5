"""A back-off n-gram model, as a trie that leads from the last word to those before it.

An n-gram's key is (the place of its last n - 1 words in the level below) x (the size of the
vocabulary) + (its first word). END also stands for the start of a sentence: so the unigram END has
the probability of `</s>` and the back-off weight of `<s>`.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.learners.data.model_file import StoredModel
from chares.learners.data.outputs import checked_path
from chares.learners.language.model import Judged, LanguageModel, numbered, stored_words
from chares.learners.language.passage import END, END_WORD, UNKNOWN, Passage
from chares.native.arrays import Doubles, Floats, Longs
from chares.native.lexicon import Keys

KIND = "n-gram language model"
MAX_ORDER = 16

Column = NDArray[np.signedinteger[Any]]  # a word for each n-gram, or -1


@dataclass(frozen=True)
class Level:
    """The n-grams of one order."""

    keys: Longs  # ascending
    logs: Floats  # NaN for one that is only on the way to a longer one
    backoffs: Floats  # empty in the highest order


class NgramModel(LanguageModel):
    def __init__(self, keys: Keys, is_open: bool, levels: list[Level]) -> None:
        super().__init__(keys, is_open)
        self._levels = levels

    def __repr__(self) -> str:
        sizes = (
            f"{len(self._keys):,} words, with {sum(len(x.keys) for x in self._levels):,} n-grams"
        )
        return f"<{len(self._levels)}-gram language model of {sizes}>"

    def save_arpa(self, path: str | os.PathLike[str]) -> None:
        from chares.learners.language import arpa

        arpa.write(checked_path(self, path), list(self._keys), self._is_open, self._levels)

    def _judge(self, passage: Passage, is_running: bool) -> Judged:
        tokens, known = numbered(passage, self._rows)
        context = [tokens[:-1]]
        while len(context) < len(self._levels) - 1:
            last = context[-1]
            context.append(np.where(last > END, np.roll(last, 1), -1))
        return self._logs(tokens[1:], context), known

    def _advance(self, state: tuple[int, ...] | None, word: bytes) -> tuple[int, ...]:
        before = () if state is None or word == END_WORD else state
        return (self._rows.get(word, UNKNOWN), *before)[: len(self._levels)]

    def _chances(self, state: tuple[int, ...]) -> Doubles:
        return 10 ** self._logs(np.arange(len(self._keys)), [np.array([x]) for x in state])

    def _logs(self, words: Column, context: Sequence[Column]) -> Doubles:
        """The context has the latest word first."""
        logs = self._levels[0].logs[words].astype(np.float64)
        _, *grams = self._places([words, *context])
        steps = zip(self._levels, self._levels[1:], self._places(context), grams, strict=False)
        for lower, level, before, gram in steps:
            own = _take(level.logs, gram, np.nan)
            logs = np.where(np.isnan(own), logs + _take(lower.backoffs, before, 0), own)
        return logs

    def _places(self, columns: Sequence[Column]) -> Iterator[Longs]:
        """Of the n-grams of each order that end with the first column, or -1."""
        yield (places := columns[0].astype(np.int64))
        for level, words in zip(self._levels[1:], columns[1:], strict=False):
            wanted = np.where((places < 0) | (words < 0), -1, places * len(self._keys) + words)
            found = np.minimum(level.keys.searchsorted(wanted), len(level.keys) - 1)
            yield (places := np.where(_take(level.keys, found, -2) == wanted, found, -1))

    def to_stored(self) -> StoredModel:
        levels = enumerate(self._levels, 1)
        arrays = {
            f"{name}/{order}": x for order, level in levels for name, x in vars(level).items()
        }
        return self._stored_as(KIND, {"order": len(self._levels)}, arrays)


def revive(stored: StoredModel) -> NgramModel:
    keys, is_open = stored_words(stored)
    order, levels = stored.field("order", int), []
    stored.check(1 <= order <= MAX_ORDER, "order")
    for n in range(1, order + 1):
        grams = stored.array(f"keys/{n}", np.int64, len(keys) if n == 1 else None)
        logs = stored.array(f"logs/{n}", np.float32, len(grams), is_finite=False)
        size = len(grams) * (n < order)
        backoffs = stored.array(f"backoffs/{n}", np.float32, size, is_finite=False)
        levels.append(Level(grams, logs, backoffs))
    return NgramModel(keys, is_open, levels)


def _take(values: NDArray[Any], places: Longs, missing: float) -> NDArray[Any]:
    if not len(values):
        return np.full(len(places), missing)
    return np.where(places < 0, missing, values[places])
