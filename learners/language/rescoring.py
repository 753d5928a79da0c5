"""Chooses from n-best lists by the recogniser's score and a language model's together."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from chares import InputError
from chares.learners.console import Shown, count
from chares.learners.language.nbest import Lists
from chares.learners.language.passage import Passage
from chares.native.arrays import Doubles, Longs, offsets_of

# The grid. The model's weight is relative to the ratio of the two scores' spreads, and the other
# two are in the model's own units.
_MODEL, _BONUS, _UNKNOWN = (
    np.geomspace(0.02, 20, 28),
    np.arange(-2, 5.1, 0.5),
    np.arange(-2, -15, -2),
)
_RESAMPLES, _CONFIDENCE = 2000, 0.95

Validator = Callable[[Passage, bool], Any]


@dataclass(frozen=True)
class Weights:
    """A hypothesis gets its recogniser's score + model × (the log10 probability of its known words
    + bonus × its words + unknown × its unknown words)."""

    model: float
    bonus: float
    unknown: float


@dataclass(frozen=True)
class Errors:
    """Word error rates."""

    words: int
    first: float
    rescored: float
    oracle: float
    interval: list[float]  # for first - rescored, at 95%, by resampling the utterances


@dataclass(frozen=True)
class Rescoring(Shown):
    name: str
    weights: Weights
    errors: Errors | None  # None without references
    choices: dict[str, str]  # by the utterance's id

    def __repr__(self) -> str:
        return f"<{self}>"

    def __str__(self) -> str:
        if (rates := self.errors) is None:
            return f"{self.name}: chose from {count(len(self.choices), 'list')}"
        gain, low, high = (100 * x for x in (rates.first - rates.rescored, *rates.interval))
        return (
            f"{self.name}: word error rate {rates.rescored:.2%} (first-best {rates.first:.2%}, "
            f"oracle {rates.oracle:.2%}); gain {gain:.2f}, with 95% from {low:.2f} to {high:.2f}"
        )


def tune(judge: Validator, dev: Sequence[Lists]) -> Weights:
    """The best point of a grid, by the mean errors around it: one point's own are noisy."""
    from scipy.ndimage import uniform_filter

    if not dev or any(each.references is None for each in dev):
        raise InputError("the weights of rescoring are tuned on n-best lists with their references")
    sizes = [len(texts) for each in dev for texts in each.texts.values()]
    errors = np.concatenate([_errors(each) for each in dev])
    figures, starts = np.hstack([_figures(judge, each) for each in dev]), offsets_of(sizes)[:-1]
    means = np.repeat(np.add.reduceat(figures[:2], starts, axis=1) / sizes, sizes, axis=1)
    recogniser, model = (figures[:2] - means).std(axis=1)
    axes = _MODEL * (recogniser or 1) / (model or 1), _BONUS, _UNKNOWN
    points = [Weights(*map(float, point)) for point in itertools.product(*axes)]
    totals = np.array([errors[_choose(figures, sizes, each)].sum() for each in points], float)
    best = uniform_filter(totals.reshape(list(map(len, axes))), 3, mode="nearest").argmin()
    return points[best] if totals[best] <= errors[starts].sum() else Weights(0.0, 0.0, 0.0)


def rescore(judge: Validator, lists: Lists, weights: Weights) -> Rescoring:
    sizes = list(map(len, lists.texts.values()))
    chosen, starts = _choose(_figures(judge, lists), sizes, weights), offsets_of(sizes)[:-1]
    texts = list(itertools.chain(*lists.texts.values()))
    choices = {name: texts[at] for name, at in zip(lists.texts, chosen, strict=True)}
    if lists.references is None:
        return Rescoring(lists.name, weights, None, choices)

    errors, words = _errors(lists), np.array([len(each.split()) for each in lists.references])
    random, gains = np.random.default_rng(0), errors[starts] - errors[chosen]
    draws = (random.integers(len(words), size=len(words)) for _ in range(_RESAMPLES))
    resampled = [gains[each].sum() / max(words[each].sum(), 1) for each in draws]
    interval = np.quantile(resampled, [(1 - _CONFIDENCE) / 2, (1 + _CONFIDENCE) / 2]).tolist()
    counts = errors[starts], errors[chosen], np.minimum.reduceat(errors, starts)
    first, rescored, oracle = (float(each.sum() / max(words.sum(), 1)) for each in counts)
    rates = Errors(int(words.sum()), first, rescored, oracle, interval)
    return Rescoring(lists.name, weights, rates, choices)


def _figures(judge: Validator, lists: Lists) -> Doubles:
    """Rows of the recogniser's scores, the model's, the words and the unknown words."""
    (logs, known), ends = judge(lists.passage, False), lists.passage.ends
    model, unknown = np.add.reduceat([logs * known, ~known], ends[:-1], axis=1)
    return np.array([lists.scores, model, np.diff(ends) - 1, unknown])


def _choose(figures: Doubles, sizes: Sequence[int], weights: Weights) -> Longs:
    """The best of each list, or of equals the earliest."""
    totals = figures[0] + weights.model * ([1, weights.bonus, weights.unknown] @ figures[1:])
    starts = offsets_of(sizes)[:-1]
    winners = np.flatnonzero(totals == np.repeat(np.maximum.reduceat(totals, starts), sizes))
    return winners[winners.searchsorted(starts)]


def _errors(lists: Lists) -> Longs:
    from rapidfuzz.distance.Levenshtein import distance

    pairs = zip(lists.texts.values(), map(str.split, lists.references or ()), strict=True)
    return np.array([distance(text.split(), said) for texts, said in pairs for text in texts])
