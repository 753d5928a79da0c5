"""On small or unscaled data, the L1 penalty is solved by exact proximal Newton steps."""

from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.datasets import dump_svmlight_file, load_breast_cancer, load_wine

from chares.learners import SVM, LogisticRegression, learn, read
from chares.learners.classifier.fitting import FitGroup
from chares.learners.data.blocks import Labels, Magnitudes
from chares.learners.estimators import LinearClassifier
from chares.learners.linear import dense_lasso, in_memory
from chares.learners.linear.model import LinearModel
from chares.learners.strategies.sharded_problems import DataShape
from chares.native.arrays import Rows, offsets_of


def losses(loss, margins):
    """Returns each example's loss, and its slope."""
    if loss == "logistic":
        return np.logaddexp(0, -margins), -expit(-margins)
    return np.maximum(1 - margins, 0) ** 2, -2 * np.maximum(1 - margins, 0)


def optimum(loss, signed, costs, penalties):
    """Splits each weight into two that are not negative, over columns of one length."""
    lengths = np.linalg.norm(signed, axis=0)
    table, prices = np.c_[signed / lengths, -signed / lengths], np.tile(penalties / lengths, 2)

    def objective(parts):
        values, slopes = losses(loss, table @ parts)
        return costs @ values + prices @ parts, table.T @ (costs * slopes) + prices

    options = {"maxiter": 10**5, "maxfun": 10**5, "ftol": 1e-15, "gtol": 1e-10}
    bounds = [(0, None)] * len(prices)
    return minimize(objective, 0 * prices, jac=True, bounds=bounds, options=options).fun


def trained_on(learner, x, y, costs=None):
    rows = Rows(offsets_of((x != 0).sum(axis=1)), np.int32(x.nonzero()[1]), x[x != 0])
    data = in_memory.Dataset.of(learner.task, rows, Labels.of(y.tolist()), costs)
    trained = in_memory.train(learner, data)
    return trained, trained.model(data)


@pytest.mark.parametrize("beside", [0, 1000], ids=["alone", "beside rare features"])
@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_the_default_reaches_the_optimum_on_raw_measurements(loss, beside):
    x, y = load_breast_cancer(return_X_y=True)
    x = np.c_[x, np.eye(len(x))[:, np.arange(beside) % len(x)] / 10]
    model = LinearClassifier(loss=loss, penalty="l1").fit(x, y)
    weights = np.append(model.coef_, model.intercept_)
    signed = (2 * y[:, None] - 1) * np.c_[x, np.ones(len(x))]
    reached = losses(loss, signed @ weights)[0].sum() + abs(weights).sum()
    best = optimum(loss, signed[:, np.r_[:30, -1]], np.ones(len(x)), np.ones(31))
    assert reached < 1.001 * best
    assert model.n_iter_ < 20


@pytest.mark.parametrize("seed", range(12))
def test_it_agrees_with_a_general_solver(isa, seed):
    random = np.random.default_rng(seed)
    examples, features = [(80, 6), (25, 40), (150, 21)][seed % 3]
    x = random.normal(1, size=(examples, features)) * (random.random((examples, features)) < 0.8)
    y = (x[:, :3] + random.normal(size=(examples, 3)) / 2).argmax(axis=1)
    x = np.float32(x * 10 ** random.uniform(-1, 2, features))
    x[:, -1] = x[:, 0]  # The Hessian is then singular.
    costs, bias = np.float32(random.integers(3, size=examples)), [0, 1, 3, 1][seed // 3]
    settings = {"bias": bias, "penalise_bias": seed < 9, "tolerance": 1e-6}
    learner = [SVM, LogisticRegression][seed % 2](0.7, penalty="l1", **settings)
    trained, model = trained_on(learner, x, y, costs)
    assert trained.converged
    assert (model.weights == 0).any()

    table, loss = np.c_[x, np.ones(examples)][:, : features + bool(bias)], learner.kernel_loss()
    penalties = np.append(np.ones(features), (seed < 9) / (bias or 1))[: table.shape[1]]
    for label, weights in enumerate(np.vstack([model.weights, model.intercepts]).T):
        signed, own = np.where(y == label, 1, -1)[:, None] * table, weights[: table.shape[1]]
        reached = 0.7 * costs @ losses(loss, signed @ own)[0] + penalties @ abs(own)
        assert reached == pytest.approx(optimum(loss, signed, 0.7 * costs, penalties), rel=1e-4)


@pytest.mark.parametrize(
    ("examples", "features", "row", "square", "largest", "most"),
    [
        (150, 4, 4, 1, 1, 5),  # A tiny table.
        (569, 30, 30, 5e4, 4254, 31),  # Raw measurements.
        (100, 2000, 2000, 5e4, 4254, 2001),  # Many of them, of a few examples.
        (5000, 3000, 40, 5e4, 4254, 100),  # One-hot columns beside them.
        (32_561, 123, 14, 1, 1, 0),  # A census, in one-hot columns.
        (11_314, 55_648, 150, 9, 700, 0),  # Counts of words.
        (100_000, 50, 50, 5e4, 4254, 0),  # Too much for one kernel call.
    ],
)
def test_the_shape_of_the_data_decides(examples, features, row, square, largest, most):
    sizes = Magnitudes(largest, square * row, square * row * examples)
    shape = DataShape(examples, features, examples * row, {0: 1, 1: examples - 1}, sizes)
    assert dense_lasso.most_dense_weights(shape) == most


def test_coordinate_descent_takes_over_if_the_weights_are_too_many(monkeypatch):
    x, y = load_wine(return_X_y=True)
    learner, found = SVM(penalty="l1", tolerance=1e-4), {}
    for most in 0, 2, 14:
        monkeypatch.setattr(dense_lasso, "most_dense_weights", lambda _, most=most: most)
        found[most], _ = trained_on(learner, np.float32(x / x.std(axis=0)), y)
    assert found[2].converged
    assert found[2].passes > 2 * found[14].passes
    assert found[2].statuses[0].objective == pytest.approx(found[0].statuses[0].objective, rel=0.01)


def test_large_counts_of_rare_words_go_straight_to_coordinate_descent(monkeypatch):
    random = np.random.default_rng(0)
    x = np.float32((random.random((700, 900)) < 0.01) * random.integers(1, 90, (700, 900)))
    y = x @ random.normal(size=900) > 0
    default, _ = trained_on(SVM(penalty="l1"), x, y)
    monkeypatch.setattr(dense_lasso, "most_dense_weights", lambda _: 0)
    assert default.statuses == trained_on(SVM(penalty="l1"), x, y)[0].statuses


@pytest.mark.parametrize("most", [14, 5])
def test_ranks_and_restarts_do_not_change_the_bits(build, build_by_restarts, monkeypatch, most):
    monkeypatch.setattr("chares.learners.strategies.fit._STEP_WORK", 1)
    monkeypatch.setattr(dense_lasso, "most_dense_weights", lambda _: most)
    dump_svmlight_file(*load_wine(return_X_y=True), "wine")
    given = {"learner": SVM(30, penalty="l1"), "calibrate": False, "epochs": 12}

    def bits(report):
        return LinearModel.load(Path(report.model)).weights.tobytes()

    expected = bits(build(learn(data=read.libsvm("wine"), **given), ranks=1))
    report, restarts = build_by_restarts(
        learn(data=read.libsvm("wine"), shards=1, **given), FitGroup
    )
    assert restarts > 3
    assert bits(report) == expected
