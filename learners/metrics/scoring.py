"""Scores the answers on each piece of the data, and combines those partial scores."""

import dataclasses
import itertools
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import SupportsIndex

import numpy as np
from numpy.typing import NDArray

from chares import InputError, saved_as
from chares.learners.data.blocks import Label, Labels, sorted_labels
from chares.learners.data.label_sets import as_set, members
from chares.learners.data.row import Value
from chares.learners.data.store import Json, from_json
from chares.learners.metrics import classification
from chares.learners.metrics.classification import Confusion, LabelCounts, Scores, SpanScores
from chares.learners.metrics.custom import CustomMetric
from chares.learners.metrics.probabilities import ProbabilityScore, macro_auc
from chares.learners.metrics.ranking import RankingScore, means_at_k
from chares.learners.metrics.regression import ErrorSums, RegressionScores, error_sums
from chares.learners.metrics.tag_schemes import are_span_tags
from chares.learners.settings import whole_number
from chares.native.arrays import Longs, offsets_of

Answers = Labels | NDArray[np.floating]
AnyScores = Scores | RegressionScores
_SEVERAL = {list, tuple, set, frozenset}
_DEEPEST = 1000


@saved_as("chares:ClassScores")
@dataclass(frozen=True)
class ClassScores:
    labels: list[Label]
    scores: NDArray[np.floating]  # It has a row for each example and a column for each label.


@saved_as("chares:PartialScore")
@dataclass(frozen=True)
class PartialScore:
    counts: Confusion | ErrorSums
    spans: LabelCounts | None
    answers: list[list[Value]] | None  # A user's metric needs the true and the predicted ones.
    scored: ClassScores | None = None  # A user's metric may need scores or probabilities.
    probabilities: ProbabilityScore | None = None
    ranking: RankingScore | None = None

    def __bool__(self) -> bool:
        return bool(self.counts)


@dataclass(frozen=True)
class Scoring:
    """Scores answers piece by piece, for multi-label data or with a user's metric if need be."""

    multiple: bool = False
    custom: CustomMetric | None = None
    ranks: bool = False  # If so, it keeps every probability, for ROC AUC over many classes.
    depth: int = 0  # So many of each example's likeliest labels are scored.
    needs_all_labels: bool = False  # If so, even a label tree must give every label a score.

    def partial_score(
        self,
        truth: Answers,
        predicted: Answers,
        starts: Longs | None = None,
        probabilities: ClassScores | None = None,
    ) -> PartialScore:
        kept = [self._listed(each, starts) for each in (truth, predicted)] if self.custom else None
        if isinstance(truth, Labels) and isinstance(predicted, Labels):
            spans = None if starts is None else classification.count_spans(truth, predicted, starts)
            counts = classification.confusion(truth, predicted)
            if probabilities is None:
                return PartialScore(counts, spans, kept)
            given = probabilities.labels, probabilities.scores
            score = ProbabilityScore.of(truth, *given, multiple=self.multiple, ranks=self.ranks)
            return PartialScore(counts, spans, kept, probabilities=score)
        assert not isinstance(truth, Labels)
        assert not isinstance(predicted, Labels)
        return PartialScore(error_sums(truth, predicted), None, kept)

    def combine(self, parts: Sequence[PartialScore]) -> AnyScores:
        errors = [part.counts for part in parts if isinstance(part.counts, ErrorSums)]
        confusions = [part.counts for part in parts if isinstance(part.counts, dict)]
        result: AnyScores
        if errors:
            result = RegressionScores.of(errors)
        else:
            result = self._with_probabilities(Scores.of(confusions, self.multiple), parts)
            result = _with_ranking(result, parts)
            spans = [part.spans for part in parts if part.spans]
            if len(spans) == len(parts) and are_span_tags(each.label for each in result.labels):
                result = dataclasses.replace(result, spans=SpanScores.of(spans))
        if self.custom is None:
            return result
        truth = [each for part in parts if part.answers for each in part.answers[0]]
        predicted = [each for part in parts if part.answers for each in part.answers[1]]
        if scored := [part.scored for part in parts if part.scored]:
            scores = np.concatenate([each.scores for each in scored])
            value = self.custom.of_scores(truth, scores, scored[0].labels, self.multiple)
        else:
            value = self.custom.of_answers(truth, predicted)
        if not isinstance(value, numbers.Real) or not math.isfinite(value):
            raise InputError(
                f"the metric {self.custom.name} gave {value!r:.40}, not a finite number"
            )
        return dataclasses.replace(result, custom={self.custom.name: float(value)})

    def _with_probabilities(self, scores: Scores, parts: Sequence[PartialScore]) -> Scores:
        """Adds the metrics of probabilities, if all the examples have them."""
        found = [part.probabilities for part in parts if part and part.probabilities]
        if len(found) < sum(map(bool, parts)):
            return scores
        loss = math.fsum(each.loss for each in found) / scores.examples
        area = macro_auc(found, scores, self.multiple)
        return dataclasses.replace(scores, log_loss=loss, roc_auc=area)

    def _listed(self, answers: Answers, starts: Longs | None) -> list[Value]:
        flat: list[Value] = answers.listed() if isinstance(answers, Labels) else answers.tolist()
        if starts is not None:
            return [flat[start:stop] for start, stop in itertools.pairwise(starts.tolist())]
        return list(map(members, flat)) if self.multiple else flat


def _with_ranking(scores: Scores, parts: Sequence[PartialScore]) -> Scores:
    found = [part.ranking for part in parts if part and part.ranking]
    if len(found) < sum(map(bool, parts)):
        return scores
    precision, ndcg = means_at_k(found, scores.examples)
    return dataclasses.replace(scores, precision_at_k=precision, ndcg_at_k=ndcg)


@dataclass(frozen=True)
class Metric:
    """A built-in metric. Like a user's, it can be called on true and predicted answers."""

    name: str
    read: Callable[[Value], float]
    is_error: bool = False  # If so, it is for regression, and lower is better.
    is_share: bool = True
    lower_is_better: bool = False
    needs_probabilities: bool = False
    depth: int = 0  # It needs so many of each example's likeliest labels.

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        """This module's metrics are known by their identity, so they are pickled by their names."""
        names = (name for name, value in globals().items() if value is self)
        return next(names, None) or super().__reduce_ex__(protocol)

    def __call__(self, truth: Sequence[Value], predicted: Sequence[Value]) -> float:
        """Scores labels, numbers, sets of labels, or a list of tags for each sentence."""
        sides, starts = [[_plain(each) for each in side] for side in (truth, predicted)], None
        if len(sides[0]) != len(sides[1]):
            raise ValueError(f"there are {len(sides[0])} true answers, and {len(sides[1])} others")
        if self.needs_probabilities:
            return self.read(_score_probabilities(*sides))
        if self.depth:
            return self.read(_score_ranked(sides[0], sides[1], self.depth))
        kinds = {type(each) for side in sides for each in side}
        scoring = Scoring(multiple=bool(kinds & {set, frozenset}))
        if kinds & _SEVERAL and (self.is_error or kinds - _SEVERAL):
            raise ValueError("the answers must all be labels or numbers, or all hold labels")
        if scoring.multiple:
            sides = [[as_set(map(_plain, each)) for each in side] for side in sides]
        elif kinds & _SEVERAL:
            lengths, others = (list(map(len, side)) for side in sides)
            if lengths != others:
                raise ValueError(
                    "a sentence has more or fewer predicted tags than true ones; if these are "
                    "several labels of an example, give them as sets"
                )
            starts = offsets_of(lengths)
            sides = [[_plain(tag) for tags in side for tag in tags] for side in sides]
        if not sides[0]:
            raise ValueError("there are no answers to score")
        true, found = (np.array(x, float) if self.is_error else Labels.of(x) for x in sides)
        return self.read(scoring.combine([scoring.partial_score(true, found, starts)]))

    def __repr__(self) -> str:
        if self.depth:
            return f"{self.name.partition(' ')[0].lower()}_at({self.depth})"
        return self.name.lower().replace(" ", "_")

    def as_score(self, value: float) -> float:
        """Turns one of this metric's values into a number for which higher is better."""
        return -value if self.is_error or self.lower_is_better else value


def _plain(answer: Value) -> Value:
    return answer.tolist() if isinstance(answer, np.generic | np.ndarray) else answer


def _score_probabilities(truth: list[Value], predicted: list[Value]) -> AnyScores:
    """Scores a dict of probabilities for each example, or the second of two labels' probability."""
    if not truth:
        raise ValueError("there are no answers to score")
    multiple = type(truth[0]) in _SEVERAL
    true = Labels.of([as_set(map(_plain, each)) for each in truth] if multiple else truth)
    if all(isinstance(each, Mapping) for each in predicted):
        labels = sorted_labels(label for each in predicted for label in each)
        table = np.array([[each.get(label, 0) for label in labels] for each in predicted], float)
    elif len(true.values) == 2 and not multiple and all(type(x) in (int, float) for x in predicted):
        labels, table = sorted_labels(true.values), np.array([[1 - x, x] for x in predicted], float)
    else:
        raise ValueError(
            "give a dict from label to probability for each example or, if there are two true "
            "labels, the probability of the second"
        )
    if not ((table >= 0) & (table <= 1)).all():
        raise ValueError("a probability is between 0 and 1")
    scoring = Scoring(multiple, ranks=True)
    return scoring.combine([scoring.partial_score(true, true, None, ClassScores(labels, table))])


def _score_ranked(truth: list[Value], predicted: list[Value], depth: int) -> Scores:
    """Scores a list of labels for each example, the likeliest first."""
    if not truth or {type(each) for each in predicted} - {list, tuple}:
        raise ValueError("give each example's labels as a list, with the likeliest first")
    sets = [{*map(_plain, each)} if type(each) in _SEVERAL else {each} for each in truth]
    is_right = np.zeros((len(sets), depth), bool)
    for row, own, given in zip(is_right, sets, predicted, strict=True):
        found = [each in own for each in dict.fromkeys(map(_plain, given))][:depth]
        row[: len(found)] = found
    score = RankingScore.of(is_right, np.array(list(map(len, sets))), depth)
    precision, ndcg = means_at_k([score], len(sets))
    return Scores(len(sets), 0, 0, 0, [], [], precision_at_k=precision, ndcg_at_k=ndcg)


def precision_at(k: int) -> Metric:
    """Returns the metric of how many of an example's `k` likeliest labels are right, over `k`."""
    k = whole_number("precision_at", k, 1, _DEEPEST)
    return Metric(f"precision at {k}", lambda x: _at(x.precision_at_k, k), depth=k)


def ndcg_at(k: int) -> Metric:
    """Returns the metric of the normalised discounted cumulative gain of the `k` likeliest."""
    k = whole_number("ndcg_at", k, 1, _DEEPEST)
    return Metric(f"nDCG at {k}", lambda x: _at(x.ndcg_at_k, k), depth=k)


def _at(values: list[float], k: int) -> float:
    if len(values) < k:
        raise InputError(f"a metric at {k} needs ranked labels, and this model gives none")
    return values[k - 1]


def _log_loss(scores: Scores) -> float:
    if scores.log_loss is None:
        raise InputError("log_loss needs probabilities, and this model gives none")
    return scores.log_loss


def _roc_auc(scores: Scores) -> float:
    if scores.log_loss is None:
        raise InputError("roc_auc needs probabilities, and this model gives none")
    if scores.roc_auc is None:
        raise InputError(
            "roc_auc needs examples with a label and others without it, and those that were "
            "scored are all alike; score more examples, or use fewer folds"
        )
    return scores.roc_auc


def _span_f1(scores: Scores) -> float:
    if scores.spans is None:
        raise InputError("span_f1 needs sentences whose tags are like B-NP, I-NP and O")
    return scores.spans.f1


accuracy = Metric("accuracy", lambda scores: scores.accuracy)
macro_f1 = Metric("macro F1", lambda scores: scores.macro_f1)
micro_f1 = Metric("micro F1", lambda scores: scores.micro_f1)
span_f1 = Metric("span F1", _span_f1)
roc_auc = Metric("ROC AUC", _roc_auc, needs_probabilities=True)
log_loss = Metric(
    "log loss", _log_loss, is_share=False, lower_is_better=True, needs_probabilities=True
)
mean_squared_error = Metric("mean squared error", lambda x: x.mean_squared_error, True, False)
mean_absolute_error = Metric("mean absolute error", lambda x: x.mean_absolute_error, True, False)


def supervised_scores_from_json(fields: dict[str, Json]) -> AnyScores:
    return from_json(Scores, fields) if "accuracy" in fields else RegressionScores(**fields)
