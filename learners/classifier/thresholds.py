"""Tunes each label's threshold on the scores of examples that the model has not seen."""

import math

import numpy as np
from numpy.typing import NDArray

from chares.learners.classifier.settings import ClassifierSettings
from chares.learners.data.blocks import Label, Labels
from chares.learners.linear.scorer import Candidates
from chares.learners.metrics.classification import match_spellings
from chares.learners.metrics.ranking import are_right, true_labels
from chares.learners.metrics.scoring import macro_f1
from chares.native.arrays import Doubles, Floats, Longs, offsets_of

FEWEST_OF_A_LABEL = 5  # With fewer held-out examples, a label gets no threshold of its own.
_FEWEST_FOR_MICRO = 20  # Micro F1 gains little from a rare label's own threshold, and risks more.
ENOUGH_TO_TUNE = 20_000  # Without development data, folds are held out until they have so many.
_TRIES = 200  # About so many thresholds are tried, shared among the labels.


def tuned_thresholds(
    recipe: ClassifierSettings, truth: Labels, found: Candidates, labels: list[Label]
) -> list[float]:
    multiple = recipe.task == "multilabel"
    truth = match_spellings(truth, labels, multiple)
    if multiple:
        return _best_for_f1(truth, found, labels, recipe.measure is macro_f1)
    return _best_for_metric(recipe, truth, found.of_all_labels(len(labels)), labels)


def _best_for_f1(
    truth: Labels, found: Candidates, labels: list[Label], is_macro: bool
) -> list[float]:
    """Starts every label at the one threshold that gives the best micro F1, and then moves those
    that have enough examples. For micro F1, a label's answers are worth giving as long as their
    precision is over half of that F1 (Lipton, Elkan and Naryanaswamy, 2014)."""
    true, owners = true_labels(truth, labels, True), found.numbers()
    scores, is_right = found.scores.ravel(), are_right(true, owners).ravel()
    cuts, given, right = _outcomes(scores, is_right, 0)
    f1 = 2 * right / np.maximum(given + len(true.ids), 1)
    thresholds = np.full(len(labels), cuts[f1.argmax()])
    counts = np.bincount(true.ids[true.ids >= 0], minlength=len(labels))
    order = np.argsort(owners, axis=None, kind="stable")
    offsets = offsets_of(np.bincount(owners.ravel(), minlength=len(labels)))
    for label in np.flatnonzero(counts >= (FEWEST_OF_A_LABEL if is_macro else _FEWEST_FOR_MICRO)):
        own = order[offsets[label] : offsets[label + 1]]
        cuts, given, right = _outcomes(scores[own], is_right[own], thresholds[label])
        worth = right / (given + counts[label]) if is_macro else right - f1.max() / 2 * given
        thresholds[label] = cuts[worth.argmax()]
    return list(thresholds.tolist())


def _outcomes(
    scores: Floats, is_right: NDArray[np.bool_], usual: float
) -> tuple[Doubles, Longs, Longs]:
    """Returns the usual threshold and those that might be better. With each comes the number of
    scores above it, and how many of those are right."""
    cuts = np.append(usual, _cuts_below(scores, is_right))
    ordered, right = np.sort(scores), np.sort(scores[is_right])
    given, found = (len(x) - x.searchsorted(cuts, side="right") for x in (ordered, right))
    return cuts, given, found


def _best_for_metric(
    recipe: ClassifierSettings, truth: Labels, scores: Floats, labels: list[Label]
) -> list[float]:
    """Moves each label's threshold in turn. Of two labels, only the second needs one."""
    scoring, measure, thresholds = recipe.scoring, recipe.measure, np.zeros(len(labels))
    right = true_labels(truth, labels, False).ids

    def score(best: Labels) -> float:
        total = scoring.combine([scoring.partial_score(truth, best)])
        return measure.as_score(measure.read(total))

    for label in [1] if len(labels) == 2 else np.unique(right[right >= 0]).tolist():
        others = scores - thresholds
        others[:, label] = -np.inf
        margins, rivals = scores[:, label] - others.max(axis=1), others.argmax(axis=1)
        cuts = _cuts_below(margins, right == label)
        step = math.ceil(len(cuts) / max(_TRIES // (len(labels) - 1), 20)) or 1
        tried = sorted([0.0, *cuts[::step].tolist()], key=abs)  # A tie goes to the smaller move.
        values = [score(Labels(labels, np.where(margins > x, label, rivals))) for x in tried]
        thresholds[label] = tried[int(np.argmax(values))]
    return list(thresholds.tolist())


def _cuts_below(scores: NDArray[np.floating], is_right: NDArray[np.bool_]) -> Doubles:
    """Returns the points halfway from each right example's score down to a wrong one's.

    No other threshold can be the best, since it could be moved to put right more examples.
    """
    right, wrong = np.unique(scores[is_right]), np.unique(scores[~is_right])
    if not len(wrong):
        return right[:1] - np.ones(min(len(right), 1))
    below, firsts = np.unique(wrong.searchsorted(right), return_index=True)
    lower = np.where(below > 0, wrong[below - 1], right[firsts] - 1)
    return (right[firsts].astype(np.float64) + lower) / 2
