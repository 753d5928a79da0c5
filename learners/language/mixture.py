"""Language models interpolated linearly.

The vocabulary is the union of theirs. A model gives nothing to a word that only others know, so the
probabilities still sum to 1.
"""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from chares import InputError
from chares.learners.data.model_file import StoredModel
from chares.learners.language.model import Judged, LanguageModel
from chares.learners.language.passage import UNKNOWN, UNKNOWN_WORD, Passage
from chares.native.arrays import Doubles, Longs
from chares.native.lexicon import Keys

KIND = "mixture of language models"
_MOST_STEPS, _SETTLED = 1000, 1e-6
_LEAST = 1e-300


class Mixture(LanguageModel):
    def __init__(self, parts: Sequence[LanguageModel], weights: Sequence[float]) -> None:
        words = dict.fromkeys(word for part in parts for word in part._keys)
        super().__init__(Keys.of(list(words)), any(part._is_open for part in parts))
        self._parts, self.weights = list(parts), list(weights)

    @staticmethod
    def tuned(parts: Sequence[LanguageModel], text: Iterable[Passage]) -> "Mixture":
        """By expectation-maximisation, on the words that any of them knows."""
        each = [_each_chance(parts, passage, True) for passage in text]
        if not each:
            raise InputError("the text to tune the weights on has no sentences")
        chances = np.hstack([found[:, known] for found, known in each])
        weights = np.full(len(parts), 1 / len(parts))
        for _ in range(_MOST_STEPS):
            before, weights = weights, weights * (chances / (weights @ chances)).mean(axis=1)
            if abs(weights - before).max() < _SETTLED:
                break
        return Mixture(parts, weights.tolist())

    def __repr__(self) -> str:
        terms = (f"{x:.3f} × {y!r}" for x, y in zip(self.weights, self._parts, strict=True))
        return f"<{' + '.join(terms)}>"

    @property
    def keeps_context(self) -> bool:
        return any(part.keeps_context for part in self._parts)

    def _judge(self, passage: Passage, is_running: bool) -> Judged:
        parts = list(itertools.compress(self._parts, self.weights))
        chances, known = _each_chance(parts, passage, is_running)
        return np.log10(np.array([x for x in self.weights if x]) @ chances), known

    def _advance(self, state: list[Any] | None, word: bytes) -> list[Any]:
        states = state or [None] * len(self._parts)
        return [part._advance(each, word) for part, each in zip(self._parts, states, strict=True)]

    def _chances(self, state: list[Any]) -> Doubles:
        total = np.zeros(len(self._keys))
        for at, part in enumerate(self._parts):
            total[self._places[at]] += self.weights[at] * part._chances(state[at])
        return total

    def to_stored(self) -> StoredModel:
        parts = (part.to_stored() for part in self._parts)
        return StoredModel(KIND, {"weights": self.weights}, {}).holding("parts", parts)

    @functools.cached_property
    def _places(self) -> list[Longs]:
        rows = self._rows | {UNKNOWN_WORD: UNKNOWN}
        return [np.array([rows[word] for word in part._keys]) for part in self._parts]


def revive(stored: StoredModel) -> Mixture:
    weights, parts = stored.items("weights", int, float), stored.held("parts")
    stored.check(len(weights) == len(parts) and all(0 <= each <= 1 for each in weights), "weights")
    stored.check(abs(sum(weights) - 1) < 1e-6, "weights")
    return Mixture(list(map(LanguageModel.revive, parts)), weights)


def _each_chance(parts: Sequence[LanguageModel], passage: Passage, is_running: bool) -> Judged:
    """A row of probabilities for each model, and whether any knows each token."""
    logs, knows = map(np.array, zip(*(x._judge(passage, is_running) for x in parts), strict=True))
    known = np.logical_or.reduce(knows)
    return np.maximum(np.where(knows | ~known, 10**logs, 0), _LEAST), known
