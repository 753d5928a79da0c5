"""Every learner honours the weights of examples and of classes."""

import dataclasses

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.utils.class_weight import compute_sample_weight

from chares import InputError
from chares.learners import (
    SVM,
    Average,
    AveragedPerceptron,
    Chain,
    CrammerSinger,
    Downpour,
    LinearSGD,
    LogisticRegression,
    NaiveBayes,
    OneClassSVM,
    Winnow,
)

from .matrices import ONLINE, noisy_classes

COSTS = np.random.default_rng(0).integers(4, size=90)


def answers(table, x):
    scores = x @ table[:-1] + table[-1]
    return scores.argmax(axis=1) if table.shape[1] > 1 else scores[:, 0] > 0


@pytest.mark.parametrize(
    "learner",
    [
        SVM(tolerance=1e-4),
        SVM(loss="hinge", tolerance=1e-4),
        SVM(penalty="l1", tolerance=1e-4),
        LogisticRegression(solver="dual", tolerance=1e-4),
        LogisticRegression(tolerance=1e-4),
        CrammerSinger(tolerance=1e-4),
        OneClassSVM(0.3),
    ],
    ids=repr,
)
@pytest.mark.parametrize("shards", [1, 2])
def test_an_exact_solver_takes_a_weight_as_so_many_copies(fit, learner, shards):
    x, y = noisy_classes(3)
    weighted = fit(learner, x + 1, y, costs=COSTS, shards=shards)
    copied = fit(learner, np.repeat(x + 1, COSTS, axis=0), np.repeat(y, COSTS))
    assert weighted.converged
    assert weighted.objective == pytest.approx(copied.objective, rel=3e-4)


@pytest.mark.parametrize(("parallel", "shards"), [(Chain(), 1), (Average(), 3)])
def test_naive_bayes_counts_weights_as_scikit_learn_does(fit, parallel, shards):
    x, y = noisy_classes(3)
    x = abs(x[:, :-1])
    table = fit(NaiveBayes(), x, y, costs=COSTS / 2, parallel=parallel, shards=shards).table
    expected = MultinomialNB().fit(x, y, sample_weight=COSTS / 2).predict_log_proba(x)
    scores = x @ table[:-1] + table[-1]
    assert scores - scores[:, :1] == pytest.approx(expected - expected[:, :1], abs=1e-4)


@pytest.mark.parametrize("learner", ONLINE, ids=repr)
def test_only_the_ratios_of_weights_matter_to_an_online_learner(fit, learner):
    x, y = noisy_classes(3)
    assert np.array_equal(fit(learner, x, y, costs=[300] * 90).table, fit(learner, x, y).table)


@pytest.mark.parametrize("learner", ONLINE, ids=repr)
def test_an_online_learner_ignores_an_example_of_no_weight(fit, learner):
    x, y = noisy_classes(3)
    fitted = fit(learner, x, y, costs=COSTS)
    other = fit(
        learner, x * np.float32(np.sign(COSTS - 0.5))[:, None], y * (COSTS > 0), costs=COSTS
    )
    assert np.array_equal(fitted.table, other.table)
    assert fitted.objective == other.objective


@pytest.mark.parametrize(
    ("parallel", "shards"), [(Chain(), 1), (Average(), 3), (Downpour(), 2)], ids=repr
)
def test_gradient_descent_finds_the_weighted_mean(fit, parallel, shards):
    y = np.float32(np.random.default_rng(0).random(600) < 0.5)
    x, costs = np.zeros((600, 1), np.float32), 1 + 8 * y
    fitted = fit(LinearSGD(rate=0.5), x, y, costs=costs, parallel=parallel, shards=shards)
    mean = np.average(y, weights=costs)
    assert fitted.table[-1, 0] == pytest.approx(mean, abs=0.02)
    assert fitted.objective == pytest.approx(mean * (1 - mean), rel=0.2)


def test_a_shard_may_have_no_weight_at_all(fit):
    x, y = noisy_classes(2)
    table = fit(LinearSGD(), x, y, costs=np.arange(90) % 2, parallel=Average(), shards=2).table
    assert (answers(table, x) == y).mean() > 0.7


def skewed(classes):
    """Returns examples of which about nine in ten have the first label, and balanced ones."""
    x, y = noisy_classes(classes, examples=6000)
    x, kept = np.maximum(x, 0), (y == 0) | (np.arange(6000) % (10 * classes - 10) == 0)
    return (x[kept], y[kept]), (x[~kept | (y == 0)], y[~kept | (y == 0)])


@pytest.mark.parametrize(
    "learner",
    [SVM(), SVM(penalty="l1"), LogisticRegression(), CrammerSinger(), NaiveBayes(), *ONLINE[1:]],
    ids=repr,
)
@pytest.mark.parametrize("classes", [2, 4])
def test_balancing_gives_every_class_the_same_weight_and_helps_the_rare(fit, learner, classes):
    (x, y), (test_x, test_y) = skewed(classes)
    balanced = fit(dataclasses.replace(learner, class_weights="balanced"), x, y)
    weighted = fit(learner, x, y, costs=compute_sample_weight("balanced", y))
    assert balanced.objective == pytest.approx(weighted.objective, rel=5e-3)
    before, after = (answers(each.table, test_x) for each in (fit(learner, x, y), balanced))
    assert balanced_accuracy_score(test_y, after) > balanced_accuracy_score(test_y, before) + 0.05


def test_balancing_leaves_out_a_label_with_no_examples(fit):
    x, y = noisy_classes(2)
    costs, options = compute_sample_weight("balanced", y), {"classes": 3, "start": np.ones((9, 3))}
    balanced = fit(SVM(class_weights="balanced"), x, y, **options)
    assert np.array_equal(balanced.table, fit(SVM(), x, y, costs=costs, **options).table)


def test_an_online_learner_takes_a_dict_of_class_weights(fit):
    x, y = noisy_classes(3)
    by_class = fit(LinearSGD(class_weights={"1": 3}), x, y, costs=COSTS)
    assert np.array_equal(by_class.table, fit(LinearSGD(), x, y, costs=COSTS * 3 ** (y == 1)).table)


def test_class_weights_are_checked(fit):
    for kind in (SVM, Winnow):
        with pytest.raises(InputError, match="""or "balanced", not 'auto'"""):
            kind(class_weights="auto")
    x, y = noisy_classes(3)
    with pytest.raises(InputError, match="needs one class for each example"):
        fit(LinearSGD(class_weights="balanced"), x, y + 0.5)


def test_an_online_learner_shows_class_weights_only_if_it_has_them():
    assert repr(AveragedPerceptron()) == "AveragedPerceptron(margin=None, dropout=0.0)"
    assert repr(NaiveBayes(class_weights={1: 2})) == (
        "NaiveBayes(smoothing=1.0, class_weights={1: 2.0})"
    )
