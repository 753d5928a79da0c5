"""Where the dual solver would be slow, Newton's method or an interior point takes its place."""

import numpy as np
import pytest
from scipy.optimize import minimize

from chares.learners import SVM, SVR, Chain, LogisticRegression, learn, read
from chares.learners.data.blocks import Labels, Magnitudes
from chares.learners.linear import in_memory
from chares.learners.strategies.sharded_problems import DataShape
from chares.native.arrays import Rows


def unscaled(seed, examples=60):
    random = np.random.default_rng(seed)
    x = random.normal(1, size=(examples, 3))
    targets = x @ [1, -1, 0.5] + random.normal(size=examples)
    return (x * 10 ** random.uniform(0.5, 3, 3)).astype(np.float32), targets


@pytest.mark.parametrize(
    ("examples", "features", "row", "length", "largest", "is_dual"),
    [
        (1797, 61, 33, 3800, 16, False),  # Digits of 8 by 8 pixels.
        (32_561, 123, 14, 14, 1, False),  # A census, in one-hot columns.
        (100, 30, 30, 1.7e6, 4254, False),  # A few rows of raw measurements.
        (100_000, 500, 10, 1e4, 100, False),  # One-hot columns beside an age.
        (11_314, 55_648, 150, 1, 1, True),  # Texts.
        (677_000, 47_000, 73, 1, 1, True),  # Many more texts.
        (60_000, 2000, 14, 14, 1, True),  # Words in a window.
        (2000, 500, 500, 500, 5, True),  # Dense, and easily separated.
    ],
)
def test_the_shape_of_the_data_decides(examples, features, row, length, largest, is_dual):
    sizes = Magnitudes(largest, length, length * examples)
    shape = DataShape(examples, features, examples * row, {0: 1, 1: examples - 1}, sizes)
    assert (SVM().first_solver(shape, 10_000).solver == "dual") == is_dual
    assert SVM().first_solver(shape, 5).solver == "dual"


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    "learner",
    [SVM(3, loss="hinge"), SVR(epsilon=0, loss="absolute"), SVR(epsilon=0.4, loss="absolute")],
    ids=repr,
)
def test_the_interior_point_reaches_the_optimum_of_a_quadratic_program(learner, seed):
    x, targets = unscaled(seed)
    costs = np.random.default_rng(seed).choice(np.float32([0, 0.5, 2]), len(x))
    rows = Rows(np.arange(61) * 3, np.tile(np.int32([0, 1, 2]), 60), x.ravel())
    is_classes = isinstance(learner, SVM)
    answers = Labels.of((targets > 0.5).tolist()) if is_classes else targets
    data = in_memory.Dataset.of(learner.task, rows, answers, costs)
    trained = in_memory.train(learner.changed(tolerance=1e-6), data)
    model = trained.model(data)
    assert (trained.strategy, trained.converged) == ("Sum", True)

    scales = np.append(abs(x).max(axis=0), 1)
    table, sign = np.c_[x, np.ones(60)] / scales, np.where(targets > 0.5, 1, -1)

    def errors(scaled):
        scores = table @ scaled
        if is_classes:
            return np.array([1 - sign * scores])
        return np.array([scores - targets, targets - scores]) - learner.epsilon

    def objective(scaled, losses):
        return np.square(scaled / scales).sum() / 2 + learner.C * costs @ losses

    best = minimize(
        lambda v: objective(v[:4], v[4:]),
        np.r_[np.zeros(4), np.full(60, 10)],
        method="SLSQP",
        bounds=[(None, None)] * 4 + [(0, None)] * 60,
        constraints={"type": "ineq", "fun": lambda v: (v[4:] - errors(v[:4])).ravel()},
        options={"maxiter": 1000},
    )
    ours = np.append(model.weights, model.intercepts) * scales
    reached = objective(ours, errors(ours).max(axis=0).clip(0))
    assert reached == pytest.approx(best.fun, rel=1e-4)
    assert reached == pytest.approx(trained.statuses[0].objective, rel=1e-5)


@pytest.mark.parametrize("learner", [SVM(), SVM(loss="hinge"), LogisticRegression(solver="dual")])
def test_a_spec_goes_straight_to_it_unless_it_names_a_strategy(write, learner):
    x, targets = unscaled(0, 200)
    lines = (
        f"{int(y.clip(-1, 2))} 1:{a} 2:{b} 3:{c}\n" for (a, b, c), y in zip(x, targets, strict=True)
    )
    given = {"data": read.libsvm(write("".join(lines))), "learner": learner, "calibrate": False}
    whole, split = (learn(**given, shards=shards).train().training for shards in (1, 3))
    for each in whole, split:
        assert (each.strategy, each.criterion, each.converged) == ("Sum", "duality gap", True)
        assert each.passes < 300
    assert split.objective == pytest.approx(whole.objective, rel=learner.tolerance)
    assert learn(**given, parallel=Chain(), epochs=301).train().training.strategy == "Chain"
