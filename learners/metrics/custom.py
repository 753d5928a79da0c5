"""Wraps a user's metric or one of scikit-learn's, with what it takes and which way is better."""

import functools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from types import EllipsisType
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from chares import InputError
from chares.learners.data.blocks import Label
from chares.learners.data.row import Value
from chares.learners.fingerprints.definition import definition_for_caching

Needs = Literal["answers", "scores", "probabilities"]
MetricFunction = Callable[..., Value]

# These functions of sklearn.metrics must not be given predicted labels.
_RANKINGS = "roc_auc_score", "average_precision_score"
_OF_SETS = (
    *("coverage_error", "dcg_score", "ndcg_score"),
    *("label_ranking_average_precision_score", "label_ranking_loss"),
)
_NEEDS: dict[str, Needs] = {
    **dict.fromkeys([*_RANKINGS, *_OF_SETS, "hinge_loss", "top_k_accuracy_score"], "scores"),
    **dict.fromkeys(["roc_curve", "precision_recall_curve", "det_curve"], "scores"),
    **dict.fromkeys(["log_loss", "d2_log_loss_score"], "probabilities"),
    **dict.fromkeys(["brier_score_loss", "d2_brier_score"], "probabilities"),
}
# scikit-learn ends the name of every metric that is to be minimised with one of these.
_LOSSES = "_error", "_loss", "_deviance"


@dataclass(frozen=True)
class CustomMetric:
    function: MetricFunction
    needs: Needs = "answers"
    lower_is_better: bool | None = None  # If it is None, nobody has said, and higher is assumed.
    states_needs: bool = False
    chooses: bool = False  # If so, it picks a grid's winner or the pass at which to stop.

    @property
    def name(self) -> str:
        name = getattr(_unwrapped(self.function), "__name__", "")
        return name if name.isidentifier() else "metric"

    def __call__(self, truth: Value, predicted: Value) -> Value:
        return self.function(truth, predicted)

    def _score(self, truth: Value, predicted: Value, **settings: object) -> Value:
        """Calls the function. What scikit-learn's refuses is the spec's fault, and not a bug."""
        try:
            return self.function(truth, predicted, **settings)
        except ValueError as error:
            if not _sklearn_name(self.function):
                raise
            raise InputError(
                f"metric={self.name} does not suit these labels: {str(error).rstrip('.')}; give it "
                f"its settings with functools.partial({self.name}, …)"
            ) from None

    def of_answers(self, truth: list[Value], predicted: list[Value]) -> Value:
        """Scores predicted answers. It refuses a loss that would be maximised by mistake."""
        value = self._score(truth, predicted)
        if self.chooses and self.lower_is_better is None and self._may_be_called_again:
            with suppress(ArithmeticError, TypeError), np.errstate(all="ignore"):
                if (perfect := self.function(truth, list(truth))) < value:
                    raise InputError(
                        f"the metric {self.name} gives {perfect:.4g} for perfect answers and "
                        f"{value:.4g} for a model's, and higher is taken to be better; write "
                        f"custom_metric({self.name}, lower_is_better=True)"
                    )
        return value

    def of_scores(
        self, truth: list[Value], scores: NDArray[np.floating], labels: list[Label], multiple: bool
    ) -> Value:
        """Scores a table with a column for each label, of decision scores or probabilities."""
        is_binary = len(labels) == 2 and not multiple
        keywords = getattr(self.function, "keywords", {})
        given = scores
        if is_binary:
            positive = 0 if keywords.get("pos_label", labels[1]) == labels[0] else 1
            given = scores[:, positive]
            if self.needs != "probabilities":
                given = (given - scores[:, 1 - positive]) / 2
        name = _sklearn_name(self.function)
        if name is None or keywords.keys() & {"labels", "pos_label"}:
            return self._score(truth, given)
        if is_binary and name not in _OF_SETS:
            known = {} if name in _RANKINGS or "brier" in name else {"labels": [0, 1]}
            return self._score([int(each == labels[1]) for each in truth], given, **known)
        return self._of_many_labels(name, truth, scores, labels, multiple)

    def check_what_it_is_given(self) -> None:
        """Refuses a wrapper of a scikit-learn metric that needs scores and does not say so."""
        if self.states_needs or _sklearn_name(self.function):
            return
        definition = definition_for_caching(self.function)
        if "sklearn" not in definition.libraries:
            return
        if called := (definition.names | definition.calls) & _NEEDS.keys():
            name = min(called)
            raise InputError(
                f"the metric {self.name} calls {name}, which needs {_NEEDS[name]} and would be "
                f"given labels; pass {name} itself, or wrap the function in "
                f'custom_metric(…, needs="{_NEEDS[name]}")'
            )

    @functools.cached_property
    def _may_be_called_again(self) -> bool:
        """Says whether extra calls are harmless, as they are not if the metric logs or counts."""
        definition = definition_for_caching(self.function)
        is_wrapper = "sklearn" in definition.libraries and not definition.keeps_state
        return definition.is_pure or is_wrapper

    def _of_many_labels(
        self,
        name: str,
        truth: list[Value],
        scores: NDArray[np.floating],
        labels: list[Label],
        multiple: bool,
    ) -> Value:
        """Puts the true labels in the form that this function of scikit-learn's takes."""
        sets = truth if multiple else [[each] for each in truth]
        columns = {label: at for at, label in enumerate(labels)}
        for label in (label for each in sets for label in each):
            columns.setdefault(label, len(columns))
        # A label that the model has never seen is last in every ranking.
        least = 0 if self.needs == "probabilities" else scores.min() - 1
        scores = np.pad(scores, [(0, 0), (0, len(columns) - len(labels))], constant_values=least)
        indicators = np.zeros(scores.shape, int)
        for row, each in zip(indicators, sets, strict=True):
            row[[columns[label] for label in each]] = 1
        if name in _RANKINGS and "multi_class" not in getattr(self.function, "keywords", {}):
            varies = np.ptp(indicators, axis=0) > 0  # A ranking needs examples on both sides.
            return self._score(indicators[:, varies], scores[:, varies])
        if multiple or name in _OF_SETS:
            return self._score(indicators, scores)
        return self._score(indicators.argmax(axis=1), scores, labels=range(len(columns)))


def custom_metric(
    function: MetricFunction | EllipsisType = ...,
    *,
    needs: Needs | None = None,
    lower_is_better: bool | None = None,
) -> MetricFunction:
    """Declares a metric for `metric=`, and can be a decorator. scikit-learn's need no declaring.

    The function is given the true answers and, as `needs` says, the predicted "answers", "scores"
    or "probabilities".
    """
    if isinstance(function, EllipsisType):
        return functools.partial(custom_metric, needs=needs, lower_is_better=lower_is_better)
    if not callable(function):
        raise TypeError(f"a metric is a function of (truth, predicted), not {function!r}")
    if type(function).__module__.startswith("sklearn.metrics"):
        raise TypeError(
            f"metric= takes a function of sklearn.metrics, such as roc_auc_score, not {function!r}"
        )
    if needs not in (None, *get_args(Needs)):
        raise InputError(f'needs= is "answers", "scores" or "probabilities", not {needs!r}')
    name = _sklearn_name(function) or ""
    usual = _NEEDS.get(name, "answers")
    if "multi_class" in getattr(function, "keywords", {}) and name in _RANKINGS:
        usual = "probabilities"
    if lower_is_better is None and name:
        lower_is_better = name.endswith(_LOSSES)
    return CustomMetric(function, needs or usual, lower_is_better, states_needs=needs is not None)


def _unwrapped(function: MetricFunction) -> MetricFunction:
    return function.func if isinstance(function, functools.partial) else function


def _sklearn_name(function: MetricFunction) -> str | None:
    inner = _unwrapped(function)
    is_sklearns = str(getattr(inner, "__module__", "")).startswith("sklearn.metrics")
    return getattr(inner, "__name__", None) if is_sklearns else None
