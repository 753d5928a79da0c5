"""The metrics of probabilities: log loss, and the area under the ROC curve (ROC AUC)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from chares import saved_as
from chares.learners.data.blocks import Label, Labels
from chares.learners.data.label_sets import members
from chares.learners.metrics.classification import Scores
from chares.native.arrays import Doubles

_LEAST = float(np.finfo(np.float64).eps)  # Probabilities are clipped here, as in scikit-learn.


@saved_as("chares:ProbabilityScore")
@dataclass(frozen=True)
class ProbabilityScore:
    """Holds the summed log loss of some examples, and what ROC AUC needs of them."""

    loss: float
    labels: list[Label]  # The tables have a column for each of these, and a row for each example.
    probabilities: Doubles
    is_true: NDArray[np.bool_]

    @staticmethod
    def of(
        truth: Labels,
        labels: list[Label],
        probabilities: NDArray[np.floating],
        *,
        multiple: bool,
        ranks: bool,
    ) -> "ProbabilityScore":
        """Keeps the second label's column if there are two classes, and else all if it `ranks`."""
        given = np.asarray(probabilities, np.float64)
        columns = {label: at for at, label in enumerate(labels)}
        sets = [members(each) if multiple else [each] for each in truth.values]
        by_value = np.zeros((len(sets), len(labels)), bool)
        for row, each in zip(by_value, sets, strict=True):
            row[[columns[label] for label in each if label in columns]] = True
        is_true = by_value[truth.codes]
        unseen = np.array(list(map(len, sets)), np.int64) - by_value.sum(axis=1)
        of_truth = np.where(is_true, given, 1 - given) if multiple else given[is_true]
        logs = np.log(of_truth.clip(_LEAST, 1)).sum() + np.log(_LEAST) * unseen[truth.codes].sum()
        loss = float(0 - logs) / (max(len(labels), 1) if multiple else 1)
        is_binary = len(labels) == 2 and not multiple
        kept = slice(1, 2) if is_binary else slice(None if ranks else 0)
        return ProbabilityScore(loss, labels[kept], given[:, kept].copy(), is_true[:, kept].copy())


def macro_auc(parts: Sequence[ProbabilityScore], scores: Scores, multiple: bool) -> float | None:
    """Averages one-vs-rest over the labels that some examples have and others lack, if any."""
    labels = parts[0].labels
    if not labels or any(part.labels != labels for part in parts):
        return None
    areas = []
    for column in range(len(labels)):
        probabilities = np.concatenate([part.probabilities[:, column] for part in parts])
        is_true = np.concatenate([part.is_true[:, column] for part in parts])
        if is_true.any() and not is_true.all():
            areas.append(_auc(probabilities[is_true], probabilities[~is_true]))
    if multiple or len(labels) > 1:  # All the examples tie for a label that the model never saw.
        varied = {each.label for each in scores.labels if 0 < each.examples < scores.examples}
        areas += [0.5] * len(varied.difference(labels))
    return sum(areas) / len(areas) if areas else None


def _auc(positives: Doubles, negatives: Doubles) -> float:
    """Returns the share of the pairs in which the positive is higher. A tie counts as a half."""
    positives, negatives = np.sort(positives), np.sort(negatives)
    below, not_above = negatives.searchsorted(positives), negatives.searchsorted(positives, "right")
    return int(below.sum() + not_above.sum()) / (2 * len(positives) * len(negatives))
