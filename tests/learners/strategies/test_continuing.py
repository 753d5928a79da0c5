"""Training continues from an earlier model's weights, under every strategy."""

import numpy as np
import pytest
from scipy.optimize import minimize

from chares.learners import (
    SVM,
    SVR,
    Average,
    Chain,
    CoCoA,
    CrammerSinger,
    Downpour,
    LinearSGD,
    LogisticRegression,
    NaiveBayes,
    OneClassSVM,
)
from chares.learners.data.targets import Scaling

from .matrices import ONLINE, noisy_classes

ROUTES = [(Chain(), 1), (Chain(), 3), (Average(), 3), (CoCoA(), 3)]


def earlier(columns):
    return np.random.default_rng(7).normal(size=(9, columns)).astype(np.float32)


def objective_of(learner, x, y, start, scaling=Scaling()):  # noqa: B008
    """Returns the stated objective, as a function of a flat table in the model's units."""
    signs = np.where(y[:, None] == np.arange(start.shape[1]) + (start.shape[1] == 1), 1, -1)

    def objective(flat):
        table = flat.reshape(start.shape).astype(float)
        scores, change = x @ table[:-1] + table[-1], (table - start) / scaling.scale
        change[-1] *= learner.penalise_bias / learner.bias
        if learner.task == "regression":
            losses = np.maximum(abs(scores[:, 0] - y) / scaling.scale - learner.epsilon, 0)
        elif learner.kernel_loss() == "logistic":
            losses = np.logaddexp(0, -signs * scores)
        else:
            losses = np.maximum(1 - signs * scores, 0)
        power = 2 if "squared" in learner.kernel_loss() else 1
        return (change**2).sum() / 2 + learner.C * (losses**power).sum()

    return objective


def check_optimum(fitted, objective, start):
    best = minimize(objective, start.ravel().astype(float), method="BFGS").fun
    reached = objective(fitted.table)
    assert fitted.converged
    assert reached == pytest.approx(best, rel=2e-4)
    assert fitted.objective == pytest.approx(reached, rel=2e-5)
    assert fitted.table[-2] == pytest.approx(start[-2], rel=1e-5)  # No example has this feature.
    return reached / best - 1


@pytest.mark.parametrize("kind", [SVM, LogisticRegression])
@pytest.mark.parametrize("classes", [2, 6])
def test_the_dual_solver_minimises_the_loss_plus_the_distance_from_the_start(fit, kind, classes):
    (x, y), start = noisy_classes(classes), earlier(1 if classes == 2 else classes)
    learner = kind(0.5, solver="dual", bias=2, tolerance=1e-4)
    for parallel, shards in ROUTES:
        fitted = fit(learner, x, y, start=start, parallel=parallel, shards=shards)
        assert check_optimum(fitted, objective_of(learner, x, y, start), start) <= fitted.gap + 1e-6


@pytest.mark.parametrize(
    ("learner", "options"),
    [
        (SVM(0.5, solver="primal", bias=2, tolerance=1e-3), {}),
        (LogisticRegression(penalise_bias=False, tolerance=1e-3), {"shards": 3}),
        (SVM(0.5, bias=2, tolerance=1e-4), {"falls_back_after": 2}),
    ],
)
@pytest.mark.parametrize("classes", [2, 6])
def test_so_does_newtons_method(fit, learner, options, classes):
    (x, y), start = noisy_classes(classes), earlier(1 if classes == 2 else classes)
    fitted = fit(learner, x, y, start=start, **options)
    check_optimum(fitted, objective_of(learner, x, y, start), start)


@pytest.mark.parametrize("solver", ["dual", "primal"])
def test_regression_starts_in_the_units_of_the_scaled_targets(fit, solver):
    (x, labels), scaling = noisy_classes(3), Scaling(500, 40)
    y, start = 500 + 40.0 * labels, 40 * earlier(1) + 450 * (np.arange(9) == 8)[:, None]
    learner = SVR(epsilon=0.1, solver=solver, bias=2, tolerance=1e-4)
    fitted = fit(learner, x, y, start=start, scaling=scaling)
    check_optimum(fitted, objective_of(learner, x, y, start, scaling), start)


@pytest.mark.parametrize("solver", ["dual", "primal"])
def test_a_label_may_have_no_examples(fit, solver):
    (x, y), start = noisy_classes(2), earlier(3)
    learner = SVM(solver=solver, tolerance=1e-4)
    fitted = fit(learner, x, y, start=start, classes=3)
    check_optimum(fitted, objective_of(learner, x, y, start), start)


def test_the_hinge_reaches_the_optimum_of_its_dual(fit):
    (x, y), start = noisy_classes(2), earlier(1)
    signed = np.c_[x, np.ones(len(x))] * (2 * y[:, None] - 1)

    def negated_dual(alpha):
        weights = start[:, 0] + alpha @ signed
        return (weights @ weights - (start**2).sum()) / 2 - alpha.sum(), signed @ weights - 1

    best = -minimize(negated_dual, np.zeros(len(x)), jac=True, bounds=[(0, 1)] * len(x)).fun
    learner = SVM(loss="hinge", tolerance=1e-4)
    fitted = fit(learner, x, y, start=start)
    assert objective_of(learner, x, y, start)(fitted.table) == pytest.approx(best, rel=2e-4)


@pytest.mark.parametrize("classes", [2, 3])
def test_crammer_and_singers_solver_reaches_its_optimum(fit, classes):
    (x, y), start = noisy_classes(classes, examples=30), earlier(1 if classes == 2 else classes)
    origin = (np.hstack([-start, start]) if classes == 2 else start).ravel()

    def spare(values):  # The variables are the weights, and then each example's loss.
        scores = np.c_[x, np.ones(30)] @ values[:-30].reshape(9, classes)
        lead = scores[np.arange(30), y, None] - scores
        return (values[-30:, None] + lead - (y[:, None] != np.arange(classes))).ravel()

    best = minimize(
        lambda values: ((values[:-30] - origin) ** 2).sum() / 2 + values[-30:].sum(),
        np.zeros(len(origin) + 30),
        constraints={"type": "ineq", "fun": spare},
    )
    fitted = fit(CrammerSinger(tolerance=1e-4), x, y, start=start)
    assert fitted.objective == pytest.approx(best.fun, rel=2e-4)
    expected = best.x[:-30].reshape(9, classes)[:, -start.shape[1] :]
    assert fitted.table == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("solver", ["dual", "primal"])
def test_a_model_that_has_no_loss_on_the_new_data_is_kept(fit, solver):
    (x, _), start = noisy_classes(2), 1000 * earlier(1)
    fitted = fit(SVM(solver=solver), x, np.int32(x @ start[:-1, 0] + start[-1] > 0), start=start)
    assert fitted.converged
    assert np.array_equal(fitted.table, start)


def test_newtons_method_converges_from_a_start_that_is_nearly_the_optimum(fit):
    x, labels = noisy_classes(3, examples=3000)
    learner = SVR(100, epsilon=0)
    start = fit(learner, x, labels + 0.0).table
    again = fit(learner, x, labels + 0.0, start=start)
    assert again.converged
    assert again.table == pytest.approx(start, abs=1e-3)


@pytest.mark.parametrize("learner", ONLINE, ids=repr)
@pytest.mark.parametrize(
    ("parallel", "shards"), [(Chain(), 1), (Chain(), 2), (Average(), 3), (Downpour(), 2)], ids=repr
)
def test_an_online_learner_learns_and_keeps_what_the_data_does_not_touch(
    fit, learner, parallel, shards
):
    (x, y), start = noisy_classes(3), earlier(3)
    table = fit(learner, x, y, start=start, parallel=parallel, shards=shards, epochs=5).table
    assert table[-2] == pytest.approx(start[-2], rel=1e-5)
    before, after = (((x @ each[:-1] + each[-1]).argmax(1) == y).mean() for each in (start, table))
    assert after > before + 0.15


def test_an_online_learner_spreads_one_column_over_two_classes(fit):
    (x, y), start = noisy_classes(2), earlier(1)
    table = fit(LinearSGD(rate=1e-9), x, y, start=start).table
    assert table == pytest.approx(np.hstack([-start, start]), abs=1e-5)


@pytest.mark.parametrize(
    ("learner", "parallel"),
    [(SVM(), CoCoA()), (SVM(), None), (LogisticRegression(), None), (ONLINE[-1], Average())],
)
def test_the_bits_survive_restarts(fit, learner, parallel):
    x, y = noisy_classes(3)
    options = {"start": earlier(3), "costs": np.arange(90) % 3, "epochs": 9, "parallel": parallel}
    options["shards"] = 3 if parallel else 1
    whole = fit(learner, x, y, **options)
    assert np.array_equal(fit(learner, x, y, dies_every=3, **options).table, whole.table)


def test_the_learners_that_cannot_continue_say_so():
    assert all(each.traits.can_start for each in [*ONLINE, SVM(), SVR(), CrammerSinger()])
    assert not any(x.traits.can_start for x in (SVM(penalty="l1"), OneClassSVM(), NaiveBayes()))
