"""Scores the answers on each piece of the data, and combines those partial scores."""

import dataclasses
import itertools
import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from chares import InputError, saved_as
from chares.learners.data.blocks import Label, Labels
from chares.learners.data.row import Value
from chares.learners.data.store import Json, from_json
from chares.learners.features.label_sets import as_set, members
from chares.learners.metrics import classification
from chares.learners.metrics.classification import Confusion, LabelCounts, Scores, SpanScores
from chares.learners.metrics.custom import CustomMetric
from chares.learners.metrics.regression import ErrorSums, RegressionScores, error_sums
from chares.learners.metrics.tag_schemes import are_span_tags
from chares.native.arrays import Longs, offsets_of

Answers = Labels | NDArray[np.floating]
AnyScores = Scores | RegressionScores
_SEVERAL = {list, tuple, set, frozenset}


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

    def __bool__(self) -> bool:
        return bool(self.counts)


@dataclass(frozen=True)
class Scoring:
    """Scores answers piece by piece, for multi-label data or with a user's metric if need be."""

    multiple: bool = False
    custom: CustomMetric | None = None

    def partial_score(
        self, truth: Answers, predicted: Answers, starts: Longs | None = None
    ) -> PartialScore:
        kept = [self._listed(each, starts) for each in (truth, predicted)] if self.custom else None
        if isinstance(truth, Labels) and isinstance(predicted, Labels):
            spans = None if starts is None else classification.count_spans(truth, predicted, starts)
            return PartialScore(classification.confusion(truth, predicted), spans, kept)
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
            result = Scores.of(confusions, self.multiple)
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

    def _listed(self, answers: Answers, starts: Longs | None) -> list[Value]:
        flat: list[Value] = answers.listed() if isinstance(answers, Labels) else answers.tolist()
        if starts is not None:
            return [flat[start:stop] for start, stop in itertools.pairwise(starts.tolist())]
        return list(map(members, flat)) if self.multiple else flat


@dataclass(frozen=True)
class Metric:
    """A built-in metric. Like a user's, it can be called on true and predicted answers."""

    name: str
    read: Callable[[Value], float]
    is_error: bool = False  # If so, it is for regression, and lower is better.
    is_share: bool = True
    lower_is_better: bool = False

    def __call__(self, truth: Sequence[Value], predicted: Sequence[Value]) -> float:
        """Scores labels, numbers, sets of labels, or a list of tags for each sentence."""
        sides, starts = [[_plain(each) for each in side] for side in (truth, predicted)], None
        if len(sides[0]) != len(sides[1]):
            raise ValueError(f"there are {len(sides[0])} true answers, and {len(sides[1])} others")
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
        return self.name.lower().replace(" ", "_")

    def as_score(self, value: float) -> float:
        """Turns one of this metric's values into a number for which higher is better."""
        return -value if self.is_error or self.lower_is_better else value


def _plain(answer: Value) -> Value:
    return answer.tolist() if isinstance(answer, np.generic | np.ndarray) else answer


def _span_f1(scores: Scores) -> float:
    if scores.spans is None:
        raise InputError("span_f1 needs sentences whose tags are like B-NP, I-NP and O")
    return scores.spans.f1


accuracy = Metric("accuracy", lambda scores: scores.accuracy)
macro_f1 = Metric("macro F1", lambda scores: scores.macro_f1)
micro_f1 = Metric("micro F1", lambda scores: scores.micro_f1)
span_f1 = Metric("span F1", _span_f1)
mean_squared_error = Metric("mean squared error", lambda x: x.mean_squared_error, True, False)
mean_absolute_error = Metric("mean absolute error", lambda x: x.mean_absolute_error, True, False)


def supervised_scores_from_json(fields: dict[str, Json]) -> AnyScores:
    return from_json(Scores, fields) if "accuracy" in fields else RegressionScores(**fields)
