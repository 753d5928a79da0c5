"""Each label of a multi-label model is the model of that label against the rest."""

import numpy as np
import pytest

from chares.learners import (
    SVM,
    CrammerSinger,
    LogisticRegression,
    Sum,
    column,
    learn,
    macro_f1,
    multilabel,
    tokens,
)

pytestmark = pytest.mark.usefixtures("no_syncing")
TAGS, TIGHT = multilabel(column("label")), {"tolerance": 1e-5}


def trained(label, rows, learner, **options):
    part = learn(label, using=tokens("text"), data=rows, learner=learner, **options)
    return part, part.train()


@pytest.mark.parametrize("labels", [3, 18])
@pytest.mark.parametrize(
    ("learner", "options"),
    [
        (SVM(0.3, **TIGHT), {"shards": 2}),
        (SVM(0.3, solver="primal", class_weights="balanced", **TIGHT), {}),
        (SVM(0.3, loss="hinge", **TIGHT), {}),
        (LogisticRegression(**TIGHT), {}),
        (LogisticRegression(solver="dual", **TIGHT), {}),
        (LogisticRegression(penalty="l1", **TIGHT), {"shards": 2}),
        (LogisticRegression(penalty="l1", **TIGHT), {"parallel": Sum()}),
        (CrammerSinger(0.3, **TIGHT), {}),
    ],
    ids=lambda each: type(each).__name__,
)
def test_every_solver(tagged, labels, learner, options):
    rows = [*tagged(150, labels), {"label": [], "text": "word1"}]
    part, _ = trained(TAGS, rows, learner, calibrate=False, **options)
    binary = [row | {"label": "t2" in row["label"]} for row in rows]
    alone, _ = trained(column("label"), binary, learner, calibrate=False, **options)
    # Crammer and Singer's margin is the difference between two classes' scores.
    factor = 2 if isinstance(learner, CrammerSinger) else 1
    expected = [factor * alone.scores(row)[True] for row in rows[:20]]
    assert [part.scores(row)["t2"] for row in rows[:20]] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("labels", [["a"], ["a", "b"]])
def test_one_or_two_labels_are_not_taken_for_two_classes(labels):
    rows = [{"label": labels, "text": "x"}, {"label": [], "text": "y"}] * 5
    assert trained(TAGS, rows, SVM())[0].predict(["x", "y"]) == [labels, []]


def test_a_labels_weight_moves_only_its_own_scores(tagged):
    rows = tagged(200, 6)
    parts = [trained(TAGS, rows, SVM(0.1, class_weights=x, **TIGHT))[0] for x in (None, {"t1": 9})]
    plain, weighted = (np.array([[*x.scores(row).values()] for row in rows]) for x in parts)
    assert (weighted - plain)[:, 1].mean() > 0.1
    assert np.delete(weighted, 1, 1) == pytest.approx(np.delete(plain, 1, 1), abs=0.01)


@pytest.mark.parametrize(("metric", "name"), [(None, "micro_f1"), (macro_f1, "macro_f1")])
def test_thresholds_from_folds_raise_the_metric_and_ignore_the_test(tagged, metric, name):
    rows, test, settings = tagged(600, 12), tagged(600, 12, seed=1), {"metric": metric}
    plain = trained(TAGS, rows, SVM(0.01), test=test, **settings)[1]
    part, tuned = trained(TAGS, rows, SVM(0.01), test=test, tune_thresholds=True, **settings)
    assert getattr(tuned.test, name) > getattr(plain.test, name) + 0.05
    other = trained(TAGS, rows, SVM(0.01), tune_thresholds=True, name="other", **settings)[0]
    assert other.predict(test) == part.predict(test)
