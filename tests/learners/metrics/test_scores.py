"""Against scikit-learn's metrics."""

import dataclasses
import functools
import json

import numpy as np
import pytest
from sklearn import metrics

from chares import InputError
from chares.learners import accuracy, macro_f1, mean_absolute_error, mean_squared_error, micro_f1
from chares.learners.data.blocks import Labels
from chares.learners.data.label_sets import as_set
from chares.learners.metrics.classification import match_spellings
from chares.learners.metrics.custom import custom_metric
from chares.learners.metrics.scoring import Scoring, supervised_scores_from_json


def figures_of(truth, predicted, custom=None):
    """In two parts, as ranks would score them."""
    scoring = Scoring(custom=custom and custom_metric(custom))
    halves = slice(len(truth) // 3), slice(len(truth) // 3, None)
    parts = [scoring.partial_score(Labels.of(truth[x]), Labels.of(predicted[x])) for x in halves]
    return scoring.combine(parts)


def table(scores):
    return np.array([[x.precision, x.recall, x.f1, x.examples] for x in scores.labels]).T


def test_labels_that_are_never_true_or_never_predicted_count_too():
    random = np.random.default_rng(0)
    truth, predicted = random.integers(0, 5, 80), random.integers(1, 6, 80)
    scores = figures_of(truth.tolist(), predicted.tolist())
    expected = metrics.precision_recall_fscore_support(truth, predicted, zero_division=0)
    assert table(scores) == pytest.approx(np.array(expected))
    cells = metrics.confusion_matrix(truth, predicted)
    assert scores.confusion == [[a, b, count] for (a, b), count in np.ndenumerate(cells) if count]
    assert accuracy(truth, predicted) == metrics.accuracy_score(truth, predicted)
    for metric, average in ((macro_f1, "macro"), (micro_f1, "micro")):
        expected = metrics.f1_score(truth, predicted, average=average)
        assert metric(truth, predicted) == pytest.approx(expected)
    assert supervised_scores_from_json(json.loads(json.dumps(dataclasses.asdict(scores)))) == scores


def test_sets_of_labels_may_be_empty_and_may_be_predicted_as_lists():
    truth, predicted = np.random.default_rng(0).random((2, 60, 4)) < 0.3
    sets = [set(np.flatnonzero(row)) for row in truth]
    lists = [np.flatnonzero(row).tolist() for row in predicted]
    assert accuracy(sets, lists) == metrics.accuracy_score(truth, predicted)
    for metric, average in ((macro_f1, "macro"), (micro_f1, "micro")):
        expected = metrics.f1_score(truth, predicted, average=average)
        assert metric(sets, lists) == metric(lists, sets) == pytest.approx(expected)


def test_errors_of_numbers():
    truth, predicted = np.random.default_rng(0).normal(size=(2, 30))
    for ours, theirs in (
        (mean_squared_error, metrics.mean_squared_error),
        (mean_absolute_error, metrics.mean_absolute_error),
    ):
        assert ours(truth, predicted) == pytest.approx(theirs(truth, predicted))


def test_the_confusion_table_has_a_row_for_each_true_label():
    scores = figures_of(["a", "a", "b\n", "a"], ["a", "c", "c", "a"])
    assert scores.confusion_table().splitlines() == [
        "true \\ predicted a c",
        "a                2 1",
        "b\\n              . 1",
    ]


def test_a_custom_metric_sees_all_the_answers_and_is_named():
    truth, predicted = list("aabbab"), list("abbbaa")
    custom = functools.partial(metrics.fbeta_score, beta=2, pos_label="a")
    scores = figures_of(truth, predicted, custom)
    assert scores.custom == {"fbeta_score": custom(truth, predicted)}
    assert figures_of(truth, predicted, lambda a, b: 1).custom == {"metric": 1}


@pytest.mark.parametrize("value", [None, float("nan"), "high", [0.5]], ids=repr)
def test_a_custom_metric_must_give_a_number(value):
    with pytest.raises(InputError, match="not a finite number"):
        figures_of(list("aba"), list("abb"), lambda a, b: value)


@pytest.mark.parametrize(
    ("truth", "predicted", "message"),
    [
        ([], [], "no answers"),
        ([[]], [[]], "no answers"),
        (["a"], ["a", "b"], "1 true answers, and 2"),
        ([{"ab"}], ["ab"], "must all be"),
        ([["a"]], [["a", "b"]], "give them as sets"),
    ],
)
def test_answers_that_do_not_pair_up_are_refused(truth, predicted, message):
    with pytest.raises(ValueError, match=message):
        accuracy(truth, predicted)


def test_the_members_of_a_set_are_spelt_as_the_model_has_them():
    truth = Labels.of([as_set(["10", "2.0", "new"])])
    assert match_spellings(truth, [2, 10], multiple=True).listed() == [as_set([2, 10, "new"])]
