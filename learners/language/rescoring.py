"""Chooses from n-best lists by the recogniser's score and a language model's together."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from chares import InputError
from chares.learners.console import Shown, count
from chares.learners.language.corpus import EncodedText, TokenScores
from chares.learners.language.nbest import NBestLists
from chares.native.arrays import Doubles, Longs, offsets_of

# These are the axes of the grid. The model's weight is relative to the ratio of the two scores'
# standard deviations, and the other two are in the model's own units.
_MODEL = np.geomspace(0.02, 20, 28)
_BONUS = np.arange(-2, 5.1, 0.5)
_UNKNOWN = np.arange(-2, -15, -2)
_RESAMPLES, _CONFIDENCE = 2000, 0.95

TokenScorer = Callable[[EncodedText, bool], TokenScores]


@dataclass(frozen=True)
class Weights:
    """A hypothesis gets its recogniser's score + model × (the log10 probability of its known words
    + bonus × its words + unknown × its unknown words)."""

    model: float
    bonus: float
    unknown: float


@dataclass(frozen=True)
class WordErrorRates:
    """Holds the word error rates of the first-best, the rescored and the best possible choices."""

    words: int
    first: float
    rescored: float
    oracle: float
    interval: list[float]  # This is a 95% bootstrap interval for first - rescored.


@dataclass(frozen=True)
class Rescoring(Shown):
    name: str
    weights: Weights
    errors: WordErrorRates | None  # There are none without references.
    choices: dict[str, str]  # The keys are the utterances' ids.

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


def rescore_all(
    scorer: TokenScorer, dev: list[NBestLists], test: list[NBestLists]
) -> list[Rescoring]:
    if not test:
        return []
    weights = tune(scorer, dev)
    return [rescore(scorer, each, weights) for each in test]


def tune(scorer: TokenScorer, dev: Sequence[NBestLists]) -> Weights:
    """Returns the grid's point with the fewest errors around it, since its own are noisy."""
    from scipy.ndimage import uniform_filter

    if not dev or any(each.references is None for each in dev):
        raise InputError("the weights of rescoring are tuned on n-best lists with their references")
    sizes = [len(texts) for each in dev for texts in each.texts.values()]
    errors = np.concatenate([_errors(each) for each in dev])
    features, starts = np.hstack([_features(scorer, each) for each in dev]), offsets_of(sizes)[:-1]
    means = np.repeat(np.add.reduceat(features[:2], starts, axis=1) / sizes, sizes, axis=1)
    recogniser, model = (features[:2] - means).std(axis=1)
    axes = _MODEL * (recogniser or 1) / (model or 1), _BONUS, _UNKNOWN
    points = [Weights(*map(float, point)) for point in itertools.product(*axes)]
    totals = np.array([errors[_choose(features, sizes, each)].sum() for each in points], float)
    best = uniform_filter(totals.reshape(list(map(len, axes))), 3, mode="nearest").argmin()
    return points[best] if totals[best] <= errors[starts].sum() else Weights(0.0, 0.0, 0.0)


def rescore(scorer: TokenScorer, lists: NBestLists, weights: Weights) -> Rescoring:
    sizes = list(map(len, lists.texts.values()))
    chosen, starts = _choose(_features(scorer, lists), sizes, weights), offsets_of(sizes)[:-1]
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
    rates = WordErrorRates(int(words.sum()), first, rescored, oracle, interval)
    return Rescoring(lists.name, weights, rates, choices)


def _features(scorer: TokenScorer, lists: NBestLists) -> Doubles:
    """Returns four rows: the recogniser's score, the model's, and the words and unknown words."""
    (logs, known), ends = scorer(lists.encoded, False), lists.encoded.ends
    model, unknown = np.add.reduceat([logs * known, ~known], ends[:-1], axis=1)
    return np.array([lists.scores, model, np.diff(ends) - 1, unknown])


def _choose(features: Doubles, sizes: Sequence[int], weights: Weights) -> Longs:
    """Returns the position of the best hypothesis of each list. Of equals, the earliest wins."""
    totals = features[0] + weights.model * ([1, weights.bonus, weights.unknown] @ features[1:])
    starts = offsets_of(sizes)[:-1]
    winners = np.flatnonzero(totals == np.repeat(np.maximum.reduceat(totals, starts), sizes))
    return winners[winners.searchsorted(starts)]


def _errors(lists: NBestLists) -> Longs:
    from rapidfuzz.distance.Levenshtein import distance

    pairs = zip(lists.texts.values(), map(str.split, lists.references or ()), strict=True)
    return np.array([distance(text.split(), truth) for texts, truth in pairs for text in texts])
