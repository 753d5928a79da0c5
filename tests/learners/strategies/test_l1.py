"""The two solvers of the L1 penalty: descent over columns, and OWL-QN over rows."""

from pathlib import Path

import numpy as np
import pytest

from chares.learners import SVM, Chain, LogisticRegression, Sum, column, learn, multilabel, read
from chares.learners.classifier.fitting import FitGroup
from chares.learners.linear import base, dense_lasso
from chares.learners.linear.model import LinearModel

from .matrices import noisy_classes


def loss_gradient(learner, table, x, y, costs):
    """Returns the loss's gradient by each weight, and then by the intercept."""
    signs = np.where(y[:, None] == np.unique(y)[-table.shape[1] :], 1, -1)
    x = np.c_[x, np.ones(len(x))]
    margins = signs * (x @ table)
    if isinstance(learner, SVM):
        slopes = -2 * np.maximum(1 - margins, 0)
    else:
        slopes = -np.exp(-np.logaddexp(0, margins))
    return learner.C * x.T @ (costs[:, None] * signs * slopes)


@pytest.mark.parametrize("seed", range(16))
def test_rows_reach_the_optimum_with_exact_zeros(fit, seed, monkeypatch):
    random = np.random.default_rng(seed)
    x, y = noisy_classes(int(random.choice([2, 3, 7])), 120, 30)
    x *= 10 ** random.uniform(-1, 1, 30).astype(np.float32)
    costs, bias = random.integers(3, size=len(y)), float(random.choice([0, 1, 3]))
    settings = {"bias": bias, "penalise_bias": not bias or seed % 4 < 2, "tolerance": 1e-4}
    learner = [SVM, LogisticRegression][seed % 2](random.uniform(0.05, 1), penalty="l1", **settings)
    found = fit(learner, x, y, costs=costs, parallel=Sum(), shards=1 + seed % 3)
    assert found.converged
    exact = fit(learner, x, y, costs=costs, parallel=Chain())
    monkeypatch.setattr(dense_lasso, "most_dense_weights", lambda _: 0)
    for by_columns in exact, fit(learner, x, y, costs=costs, parallel=Chain()):
        assert found.objective == pytest.approx(by_columns.objective, rel=1e-4)

    weights, gradient = found.table[:-1], loss_gradient(learner, found.table, x, y, costs)[:-1]
    is_zero = weights == 0
    assert 0 < is_zero.mean() < 1
    assert is_zero[abs(gradient) < 0.9].all()
    assert (abs(gradient[is_zero]) < 1.1).all()
    np.testing.assert_allclose(gradient[~is_zero], -np.sign(weights[~is_zero]), atol=0.1)


@pytest.mark.parametrize("scale", [1e-5, 1e6])
def test_rows_take_features_of_any_scale(fit, scale):
    x, y = noisy_classes(2)
    plain, scaled = (
        fit(SVM(1 / each, penalty="l1", bias=0, tolerance=1e-4), x * each, y, parallel=Sum())
        for each in (1, scale)
    )
    np.testing.assert_allclose(scaled.table * scale, plain.table, atol=1e-3)


def test_rows_stop_at_once_if_every_weight_is_best_at_0(fit):
    found = fit(SVM(1e-4, penalty="l1"), *noisy_classes(3), parallel=Sum(), epochs=1)
    assert found.converged
    assert not found.table.any()


def test_rows_stop_at_the_limit_of_single_precision(fit):
    learner = LogisticRegression(penalty="l1", tolerance=1e-12)
    assert fit(learner, *noisy_classes(3), parallel=Sum(), epochs=500).converged


def test_both_solvers_learn_several_labels_an_example():
    x, y = noisy_classes(3)
    data = [
        {"labels": [f"class {label}", *["high"] * int(row[0] > 0)], "x": f"{row.argmax()}"}
        for row, label in zip(x, y, strict=True)
    ]
    learner = LogisticRegression(penalty="l1", tolerance=1e-4)
    given = {"using": column("x"), "data": data, "learner": learner, "shards": 2}
    rows, columns = (
        learn(multilabel(column("labels")), **given, parallel=each).train().training
        for each in (Sum(), Chain())
    )
    assert rows.objective == pytest.approx(columns.objective, rel=1e-4)


def test_rows_by_default_give_the_same_bits_on_any_ranks(build, clusters, monkeypatch):
    monkeypatch.setattr(base, "_ROWS_IN_CACHE", 1)
    monkeypatch.setenv("CHARES_START", "fresh")
    part, models = learn(data=read.libsvm(clusters(2)), learner=SVM(penalty="l1")), set()
    for ranks in (1, 3):
        report = build(part, ranks=ranks)
        assert (report.training.strategy, report.training.shards) == ("Sum", 2)
        models.add(LinearModel.load(Path(report.model)).weights.tobytes())
    assert len(models) == 1


def test_a_run_that_stopped_over_columns_goes_on_over_them(build, clusters, monkeypatch):
    """An earlier release had no other solver, where rows are now the default."""
    monkeypatch.setattr("chares.learners.strategies.fit._STEP_WORK", 1)
    monkeypatch.setenv("CHARES_CHECKPOINT_EVERY", "0")
    learner = LogisticRegression(penalty="l1", tolerance=1e-4)
    part = learn(data=read.libsvm(clusters(2)), learner=learner, calibrate=False)
    progress = FitGroup.progress

    def dying(self):
        if any(each.passes > 2 for each in self.statuses):
            raise InterruptedError
        return progress(self)

    with monkeypatch.context() as patch:
        patch.setattr(FitGroup, "progress", dying)
        with pytest.raises(InterruptedError):
            build(part)
    for path in Path().rglob("columns-*"):
        path.unlink()
    monkeypatch.setattr(base, "_ROWS_IN_CACHE", 1)
    training = build(part).training
    assert (training.strategy, training.converged) == ("Chain", True)


@pytest.mark.parametrize("parallel", [Chain(), Sum()], ids=repr)
@pytest.mark.parametrize("seed", range(20))
def test_rounding_in_the_loss_does_not_refuse_the_last_steps(fit, parallel, seed):
    """Equal examples round alike, so the error in their loss is larger than those steps' gain."""
    random = np.random.default_rng(seed)
    a, b = random.integers(4, size=72), random.integers(3, size=72)
    x = np.float32(np.c_[np.eye(4)[a], np.eye(3)[b]])
    y = np.int64((a < 2) + np.int64(b == 0) + 1.3 * random.random(72)) % 3
    learner = SVM(penalty="l1", tolerance=2e-4)
    assert fit(learner, x, y, parallel=parallel, shards=2, epochs=400).converged
