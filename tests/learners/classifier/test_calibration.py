"""Probabilities and thresholds, on data whose true probabilities are known."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics

from chares import InputError
from chares.learners import (
    SVM,
    SVR,
    CrammerSinger,
    LinearSGD,
    LogisticRegression,
    NaiveBayes,
    PassiveAggressive,
    Perceptron,
    column,
    constraint,
    folds,
    grid,
    learn,
    log_loss,
    macro_f1,
    multilabel,
    real,
    roc_auc,
    scaled,
    tokens,
)

pytestmark = pytest.mark.usefixtures("no_syncing")

X = real(column("x"))


def drawn(count, offsets=(0, 0), seed=0, multiple=False):
    """Returns rows, and each label's true probability for them."""
    draw, classes = np.random.default_rng(seed), len(offsets)
    x = draw.normal(size=(count, classes))
    logits = 1.5 * x + offsets
    chances = expit(logits) if multiple else softmax(logits, axis=1)
    if multiple:
        labels = [np.flatnonzero(each).tolist() for each in draw.random(x.shape) < chances]
    else:
        labels = (logits + draw.gumbel(size=x.shape)).argmax(axis=1).tolist()
    return [{"x": a, "label": b} for a, b in zip(x.tolist(), labels, strict=True)], chances


def trained(rows, learner=None, using=X, **more):
    part = learn(using=using, data=rows, learner=learner or SVM(), **more)
    return part, part.train()


def chances_of(part, rows):
    return np.array([list(each.values()) for each in part.predict_probabilities(rows)])


@pytest.mark.parametrize(
    ("offsets", "learner", "has_dev"),
    [
        ((0, 0), SVM(), False),
        ((0, 0), LogisticRegression(1e-3), True),
        ((0, 0, 0, 0), SVM(), False),
        ((0, -4), SVM(class_weights="balanced"), False),
        ((0, 0, -3), SVM(class_weights="balanced"), True),
    ],
    ids=str,
)
def test_probabilities_are_near_the_true_ones(offsets, learner, has_dev):
    dev = drawn(1500, offsets, 1)[0] if has_dev else None
    part, _ = trained(drawn(1500, offsets)[0], learner, dev=dev)
    rows, truth = drawn(300, offsets, 2)
    found = chances_of(part, rows)
    np.testing.assert_allclose(found.sum(axis=1), 1)
    assert np.abs(found - truth).mean() < 0.03


def test_each_of_several_labels_has_its_own_probability():
    offsets = 1, 0, -3
    rows, label = drawn(1500, offsets, multiple=True)[0], multilabel(column("label"))
    part, _ = trained(rows, LinearSGD(loss="hinge", rate=0.1), label=label)
    rows, truth = drawn(300, offsets, 2, multiple=True)
    assert np.abs(chances_of(part, rows) - truth).mean() < 0.04


@pytest.mark.parametrize(
    ("labels", "learner"),
    [
        ("ab", SVM()),
        ("ab", LogisticRegression()),
        ("abc", NaiveBayes()),
        ("aab", SVM(penalty="l1", C=9)),
        ("aaaaaaab", SVM(class_weights="balanced")),
        ("aabbccd", CrammerSinger()),
        ("ab" * 20, Perceptron()),
    ],
    ids=str,
)
@pytest.mark.parametrize("using", [column("text"), "text"], ids=["plain", "fitted"])
def test_tiny_or_separable_data_gives_doubt_and_the_right_answers(labels, learner, using):
    rows = [{"label": each, "text": each} for each in labels]
    part, _ = trained(rows, learner, using)
    found = chances_of(part, rows)
    assert ((found > 0) & (found < 1)).all()
    assert part.predict(rows) == [*labels]
    assert len(labels) < 40 or (found.max(axis=1) > 0.9).all()


def test_copies_within_a_group_do_not_make_it_sure():
    """The labels are random, so the odds for a new group are even."""
    draw = np.random.default_rng(0)
    rows = [{"label": at % 2, "who": at, "x": draw.normal(size=99).tolist()} for at in range(90)]
    by_group = folds(2, groups="who")
    leaking, grouped = (trained(rows[:60] * 5, cv=each)[0] for each in (None, by_group))
    assert chances_of(leaking, rows[60:]).max(axis=1).mean() > 0.85
    assert chances_of(grouped, rows[60:]).max(axis=1).mean() < 0.65


def test_development_labels_that_the_model_lacks_are_passed_over():
    rows, strangers = drawn(200)[0], [{"x": [9, 0], "label": 7}] * 50
    known, mixed, none = (trained(rows, dev=x)[0] for x in (rows, rows + strangers, strangers))
    assert mixed.probabilities(rows[0]) == known.probabilities(rows[0])
    assert sum(none.probabilities(rows[0]).values()) == pytest.approx(1)


def test_calibration_changes_no_score_and_no_answer_of_plain_features():
    rows = drawn(400, (0, -2))[0]
    ours, plain = (trained(rows, SVM(1e-3), calibrate=each)[0] for each in (True, False))
    assert ours.predict(rows) == plain.predict(rows)
    assert ours.scores(rows[0]) == plain.scores(rows[0])


def test_a_model_of_fitted_features_answers_with_its_likeliest_label_and_explains_that():
    rows = drawn(600, (0, -2))[0]
    part, _ = trained(rows, SVM(1e-3, bias=0), scaled(X))
    answers = part.predict(rows)
    assert answers == chances_of(part, rows).argmax(axis=1).tolist()
    moved = [x for x, y in zip(rows, answers, strict=True) if part.scores(x)[y] < 0]
    assert part.explain(moved[0]) == part.explain(moved[0], label=part(moved[0]))


def test_a_label_too_rare_to_calibrate_is_still_given(texts):
    rare = [{"label": "rare", "text": "kiwi quince"}] * 3
    part, _ = trained(texts(600) + rare, SVM(0.5), "text", dev=texts(1000, seed=1))
    assert part.predict(["kiwi quince", "ripe plum"]) == ["rare", "fruit"]


@pytest.mark.parametrize("classes", [2, 3])
def test_the_reported_log_loss_and_auc_are_those_of_its_probabilities(classes):
    rows, test = (drawn(300, [0] * classes, seed)[0] for seed in (0, 1))
    part, report = trained(rows, test=test, metric=roc_auc, cv=3)
    truth, found = [each["label"] for each in test], chances_of(part, test)
    area = metrics.roc_auc_score(truth, found[:, 1] if classes == 2 else found, multi_class="ovr")
    assert report.test.log_loss == pytest.approx(metrics.log_loss(truth, found), abs=1e-5)
    assert report.test.roc_auc == pytest.approx(area, abs=1e-4)
    assert report.cv.mean == pytest.approx(area, abs=0.05)


@pytest.mark.parametrize("metric", [log_loss, roc_auc], ids=str)
@pytest.mark.parametrize("by", ["cv", "dev"])
def test_a_grid_goes_the_way_that_a_metric_of_probabilities_does(metric, by):
    rows, truth = drawn(400)
    learner = SVM(grid(1e-5, 1, 1e-6), penalty="l1")  # The small costs leave no weights.
    options = {"cv": 3} if by == "cv" else {"dev": rows}
    part, report = trained(rows, learner, metric=metric, **options)
    assert report.search.best == "SVM(C=1, penalty='l1')"
    assert np.abs(chances_of(part, rows) - truth).mean() < 0.05
    if metric is log_loss:
        best = metrics.log_loss([each["label"] for each in rows], truth)
        assert min(report.search.scores.values()) == pytest.approx(best, abs=0.03)


def test_turning_calibration_off_reaches_the_model_and_its_scores():
    rows = drawn(100)[0]
    for calibrate in (True, False, True):
        part, report = trained(rows, test=rows, calibrate=calibrate)
        assert (report.test.log_loss is not None) == calibrate
    assert sum(part.probabilities(rows[0]).values()) == pytest.approx(1)


@pytest.mark.parametrize("offsets", [(0, -4), (0, -3, -4)], ids=str)
def test_tuned_thresholds_raise_the_metric_and_hold_in_every_kind_of_call(offsets):
    rows, dev = (drawn(600, offsets, seed)[0] for seed in (0, 1))
    settings = {"learner": SVM(1e-3), "dev": dev, "metric": macro_f1}
    _, plain = trained(rows, **settings)
    part, tuned = trained(rows, tune_thresholds=True, **settings)
    answers, truth = part.predict(dev), [each["label"] for each in dev]
    assert tuned.dev.macro_f1 > plain.dev.macro_f1 + 0.1
    assert tuned.dev.macro_f1 == pytest.approx(metrics.f1_score(truth, answers, average="macro"))
    assert list(map(part, dev)) == answers


def test_a_constraint_keeps_the_thresholds_and_may_ask_about_a_bare_text(texts):
    rows = [row for at, row in enumerate(texts(600)) if row["label"] == "fruit" or at % 8 == 0]
    dev = texts(60, seed=1)
    settings = {"using": tokens("text"), "data": rows, "dev": dev, "tune_thresholds": True}
    free = learn(learner=SVM(1e-3), name="free", **settings)
    agree = constraint(lambda row: bound(row) == free(row.text))
    bound = learn(learner=SVM(1e-3), name="bound", subject_to=agree, **settings)
    bound.train(), free.train()
    assert "tools" in free.predict(dev)
    assert bound.predict(dev) == free.predict(dev)


def test_each_of_several_labels_gets_the_threshold_of_its_best_f1():
    rows, dev = (drawn(300, (0, -3), seed, multiple=True)[0] for seed in (0, 1))
    label = multilabel(column("label"))
    settings = {"label": label, "dev": dev, "tune_thresholds": True, "metric": macro_f1}
    part, report = trained(rows, PassiveAggressive(), **settings)
    scores = [part.scores(each) for each in dev]
    for each in report.dev.labels:
        truth = [each.label in row["label"] for row in dev]
        precision, recall, _ = metrics.precision_recall_curve(
            truth, [x[each.label] for x in scores]
        )
        assert each.f1 == pytest.approx(
            np.max(2 * precision * recall / (precision + recall + 1e-12))
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tune_thresholds": True, "dev": [], "learner": SVR()}, "a classifier of examples"),
        ({"tune_thresholds": True, "dev": [{}], "metric": log_loss}, "does not change"),
        ({"metric": log_loss, "calibrate": False}, "unless it is calibrated"),
        ({"metric": roc_auc, "dev": [{}], "learner": Perceptron()}, "when it stops early"),
        ({"calibrate": "yes"}, "True or False"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    with pytest.raises((InputError, TypeError), match=message):
        learn(using=X, data=drawn(4)[0], **{"learner": SVM()} | options)
