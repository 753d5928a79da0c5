"""Each solver's kernels, on every instruction set, against NumPy."""

import numpy as np
import pytest
from scipy.special import expit, xlogy

from chares.native import linear
from chares.native.arrays import Rows
from chares.native.linear import newton
from chares.native.linear.descent import Dual, Examples, Lasso, shrinking_bounds

pytestmark = pytest.mark.usefixtures("isa")

BIAS = 0.5
BY_CLASS = [(loss, n) for loss in ("squared_hinge", "logistic") for n in (1, 3, 8, 11)]
SMOOTH = [*BY_CLASS, ("squared_tube", 1)]
SEPARATE = [*SMOOTH, ("tube", 1), ("hinge", 1), ("hinge", 11)]


class Case:
    """Examples for the kernels, and the same as tables with a column for each output."""

    def __init__(self, rows, count, features, loss, classes):
        random, self.loss, self.is_tube = np.random.default_rng(1), loss, "tube" in loss
        joint = loss == "joint_hinge"
        self.labels = random.integers(0, classes + 2 * (not joint), count, dtype=np.int32)
        self.targets = random.normal(size=(count, 1)).astype(np.float32)
        self.margin, each = 0.3 if self.is_tube else 1, random.uniform(0.5, 2, count).astype("f4")
        positive = np.linspace(0.05, 0.1, 1 if joint else classes)
        is_own = (self.labels[:, None] == np.arange(1, classes + 1)) | self.is_tube | joint
        self.signs, self.costs = 2 * is_own - 1, np.where(is_own, positive, 0.04) * each[:, None]
        self.examples = Examples(
            rows,
            **{"targets": self.targets} if self.is_tube else {"labels": self.labels},
            costs=each,
            classes=range(classes) if joint or self.is_tube else range(1, classes + 1),
            features=features,
            loss=loss,
            margin=self.margin,
            bias=BIAS,
            positive=positive,
            negative=[0.04] * len(positive),
        )

    def table(self, rows, scale=0):
        table = np.zeros((rows, self.examples.width), np.float32)
        shape = rows, self.signs.shape[1]
        table[:, : shape[1]] = np.random.default_rng(rows).normal(0, scale, shape)
        return table

    def expand(self, scores):
        """The loss, slope and curvature of each example."""
        margins, miss = self.signs * scores, scores - self.targets
        if self.loss == "logistic":
            chance = expit(-margins)
            found = np.logaddexp(0, -margins), -self.signs * chance, chance * (1 - chance)
        else:
            excess = (
                miss - miss.clip(-0.3, 0.3)
                if self.is_tube
                else self.signs * (margins - 1).clip(max=0)
            )
            found = abs(excess) ** (1 + ("squared" in self.loss)), 2 * excess, 2 * (excess != 0)
        return self.costs * np.array(found)

    def bounds(self, i):
        high = self.costs[i] * (1e4 if "squared" in self.loss else 1)
        return -high * self.is_tube, high

    def worth(self, alpha, i=slice(None)):
        cost = self.costs[i]
        if self.loss == "logistic":
            rest = (cost - alpha).clip(0)
            return -xlogy(alpha, alpha / cost) - xlogy(rest, rest / cost)
        quadratic = ("squared" in self.loss) * alpha**2 / (4 * cost)
        return (alpha * self.targets[i] - 0.3 * abs(alpha) if self.is_tube else alpha) - quadratic

    def best(self, i, alpha, margins, curvature):
        """Bisects on the slope of the dual objective in this row's variable."""
        (low, high), cost = self.bounds(i), self.costs[i]
        for _ in range(40):
            a = (low + high) / 2
            if self.loss == "logistic":
                slope = np.log(cost - a) - np.log(a)
            else:
                slope = self.targets[i] - 0.3 * np.sign(a) if self.is_tube else 1
                slope = slope - ("squared" in self.loss) * a / (2 * cost)
            rises = slope > margins + curvature * (a - alpha)
            low, high = np.where(rises, a, low), np.where(rises, high, a)
        return a


def with_bias(dense):
    return np.hstack([dense, np.full((len(dense), 1), BIAS)])


@pytest.mark.parametrize(("loss", "classes"), SEPARATE)
@pytest.mark.parametrize(
    ("ones", "coupling", "keep"), [(True, 1, 1), (False, 3, 1), (False, 1, 0.25)]
)
def test_dual_passes(random_rows, loss, classes, ones, coupling, keep):
    dense, rows = random_rows(classes, ones, (20, 150))
    dense, case = with_bias(dense), Case(rows, 20, 150, loss, classes)
    weights, alpha, order = case.table(151), case.table(20), np.arange(20, dtype=np.int32)
    true_weights, true_alpha = np.zeros((151, classes)), np.zeros((20, classes))
    previous = alpha.copy()
    dual = Dual(case.examples, linear.squared_norms(rows) + np.float32(BIAS**2), alpha, previous)
    for step in range(2):
        linear.shuffle(order, 0, 0, step)
        previous[...] = alpha
        jolt = np.random.default_rng(2).normal(0, 0.002 * step, true_alpha.shape)  # as by momentum
        for duals, primals in [(alpha, weights), (true_alpha, true_weights)]:
            duals[:, :classes] += jolt
            primals[:, :classes] += dense.T @ (jolt * case.signs)
        for i in order:
            row, signs = dense[i], case.signs[i]
            back = true_alpha[i].clip(*case.bounds(i)) - true_alpha[i]
            true_alpha[i] += back
            true_weights += coupling / keep * np.outer(row, back * signs)
            margins = signs * (row @ true_weights)
            change = case.best(i, true_alpha[i], margins, coupling * row @ row) - true_alpha[i]
            true_alpha[i] += keep * change
            true_weights += coupling * np.outer(row, change * signs)
        dual.begin(*shrinking_bounds(classes), coupling, keep)
        assert len(dual.visit(weights, order, descend=True)) == 20
    np.testing.assert_allclose(weights[:, :classes], true_weights, atol=3e-5)
    np.testing.assert_allclose(alpha[:, :classes], true_alpha, atol=3e-5)
    assert not weights[:, classes:].any()
    worth = case.worth(true_alpha).sum(axis=0)
    np.testing.assert_allclose(dual.stats.take().gain, worth, atol=1e-3)

    frozen, scores = weights.copy(), dense @ true_weights
    dual.visit(weights, order, descend=False)
    found, paid = dual.stats.take(), case.expand(scores)[0].sum(axis=0)
    assert (weights == frozen).all()
    np.testing.assert_allclose(found.loss, paid, atol=1e-3)
    owed = (true_alpha * case.signs * scores).sum(axis=0)
    np.testing.assert_allclose(found.gap, paid + owed - worth, atol=1e-3)


def test_a_row_rests_only_when_every_class_is_done_with_it():
    rows = Rows(np.arange(4), np.arange(3, dtype=np.int32), None)
    case = Case(rows, 3, 3, "squared_hinge", 2)
    case.labels[:] = 1
    weights, alpha, previous = case.table(4), case.table(3), case.table(3)
    weights[:3, :2] = [[5, -5], [5, -1.5], [0, -5]]
    dual = Dual(case.examples, np.ones(3, np.float32), alpha, previous)
    dual.begin(np.ones(2, np.float32), -np.ones(2, np.float32))
    assert dual.visit(weights, np.arange(3, dtype=np.int32), descend=False).tolist() == [1, 2]
    previous[0, 1] = 0.5
    assert len(dual.visit(weights, np.arange(3, dtype=np.int32), descend=False)) == 3


@pytest.mark.parametrize("classes", [2, 7, 16, 37])
def test_the_joint_hinge_closes_its_gap(random_rows, classes):
    dense, rows = random_rows(classes, shape=(30, 150))
    dense, case = with_bias(dense), Case(rows, 30, 150, "joint_hinge", classes)
    weights, alpha, order = case.table(151), case.table(30), np.arange(30, dtype=np.int32)
    dual = Dual(case.examples, linear.squared_norms(rows) + np.float32(BIAS**2), alpha, alpha)
    dual.begin(*shrinking_bounds(1))
    for _ in range(100):
        dual.visit(weights, order, descend=True)
    is_own, scores = case.labels[:, None] == np.arange(classes), dense @ weights[:, :classes]
    np.testing.assert_allclose(weights, dense.T @ alpha, atol=1e-5)
    np.testing.assert_allclose(alpha.sum(axis=1), 0, atol=1e-6)
    assert (alpha[:, :classes] <= is_own * case.costs + 1e-6).all()
    paid = case.costs[:, 0] @ ((scores + ~is_own).max(axis=1) - scores[is_own])
    worth = alpha[:, :classes][is_own].sum()
    assert paid + (weights**2).sum() == pytest.approx(worth, rel=1e-3)
    assert dual.stats.take().gain == pytest.approx(worth, rel=1e-4)


@pytest.mark.parametrize(("loss", "classes"), SMOOTH)
@pytest.mark.parametrize("ones", [True, False])
def test_newtons_sums(random_rows, loss, classes, ones):
    dense, rows = random_rows(classes, ones, (140, 150))
    dense, case = with_bias(dense), Case(rows, 140, 150, loss, classes)
    weights, curvatures = case.table(151, 2), case.table(140)
    losses, slopes, bends = case.expand(dense @ weights[:, :classes])
    sums, tables = np.zeros((2, weights.shape[1])), np.zeros((3, *weights.shape), np.float32)
    order = np.arange(140, dtype=np.int32)
    curved = newton.evaluate(sums[0], tables[:2], curvatures, order, case.examples, weights)
    assert curved.tolist() == np.flatnonzero(bends.any(axis=1)).tolist() or loss == "logistic"
    newton.multiply(sums[1], tables[2], curved, case.examples, curvatures, weights)
    product = dense.T @ (bends * (dense @ weights[:, :classes]))
    expected = [dense.T @ slopes, dense.T**2 @ bends, product]
    np.testing.assert_allclose(tables[..., :classes], expected, rtol=1e-4, atol=1e-4)
    expected = [losses.sum(axis=0), (product * weights[:, :classes]).sum(axis=0)]
    np.testing.assert_allclose(sums[:, :classes], expected, rtol=1e-4)


@pytest.mark.parametrize("width", linear.WIDTHS)
@pytest.mark.parametrize("penalised", [2099, 2100])
def test_conjugate_gradients_tables(width, penalised):
    tables = np.random.default_rng(0).uniform(0.1, 1, (7, 2100, width)).astype(np.float32)
    trial, gradient, diagonal, product = tables[[0, 4, 5, 6]].astype(float)
    ridge, steps = (np.arange(2100) < penalised)[:, None], np.linspace(0.1, 0.5, width)
    kernel = newton.Conjugate(tables[:4], penalised)
    residual, scales = -gradient - ridge * trial, 1 / (0.99 + 0.01 * (ridge + diagonal))
    direction = residual * scales
    squares = [ridge * trial**2, residual**2, residual * direction, ridge * direction**2]
    np.testing.assert_allclose(kernel.begin(*tables[4:6]), np.sum(squares, axis=1), rtol=1e-5)
    trial, residual = trial + steps * direction, residual - steps * (product + ridge * direction)
    np.testing.assert_allclose(
        kernel.move(tables[6], steps), (residual**2 * scales).sum(0), rtol=1e-5
    )
    direction = residual * scales + steps * direction
    np.testing.assert_allclose(kernel.turn(steps), (ridge * direction**2).sum(0), rtol=1e-5)
    np.testing.assert_allclose(tables[:4], [trial, residual, direction, scales], atol=1e-5)


@pytest.mark.parametrize(("loss", "classes"), BY_CLASS)
@pytest.mark.parametrize("ones", [True, False])
def test_a_lasso_pass(random_rows, loss, classes, ones):
    columns, rows = random_rows(classes, ones, (30, 150))
    case = Case(rows, 150, 29, loss, classes)
    weights, margins, order = case.table(30), case.table(150, 0.3), np.arange(1, 30, dtype=np.int32)
    kernel = Lasso(case.examples, 150, weights, np.full(30, 0.2, np.float32))
    losses, slopes, bends = case.expand(margins[:, :classes])
    np.testing.assert_allclose(kernel.fit_quadratic(margins), losses.sum(axis=0), rtol=1e-5)
    excess = abs(columns[order] @ slopes) - 0.2
    active = kernel.visit(order.copy(), np.zeros(classes, np.float32), descend=False)
    assert active.tolist() == order[(excess > 0).any(axis=1)].tolist()
    np.testing.assert_allclose(kernel.stats.take().gap, excess.clip(0).sum(axis=0), rtol=1e-4)

    expected = np.zeros((30, classes))
    for j in [*active, *active]:
        curvature = columns[j] ** 2 @ bends + 1e-12
        aim = expected[j] - columns[j] @ slopes / curvature
        step = np.sign(aim) * (abs(aim) - 0.2 / curvature).clip(0) - expected[j]
        expected[j] += step
        slopes += bends * np.outer(columns[j], step)
    kernel.visit(np.tile(active, 2), np.zeros(classes, np.float32), descend=True)
    np.testing.assert_allclose(weights[:, :classes], expected, atol=1e-4)
    moves = case.table(150)
    kernel.add_columns(moves, active, weights[active])
    np.testing.assert_allclose(moves, columns.T @ weights, atol=1e-4)
