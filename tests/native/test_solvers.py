"""Each solver's kernels, on every instruction set, against NumPy."""

import numpy as np
import pytest
from scipy.special import expit, xlogy

from chares.native import linear
from chares.native._kernels import ffi
from chares.native.arrays import Rows, pointer
from chares.native.dispatch import kernels
from chares.native.linear import interior, newton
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
    conjugate = ffi.new("Conjugate *", [*map(pointer, tables[:4]), 2100, penalised, width])

    def call(name, shape, *inputs):
        sums, inputs = np.empty(shape), [each.astype(np.float32) for each in inputs]
        getattr(kernels().linear, name)(pointer(sums), conjugate, *map(pointer, inputs))
        return sums

    residual, scales = -gradient - ridge * trial, 1 / (0.99 + 0.01 * (ridge + diagonal))
    direction = residual * scales
    squares = [ridge * trial**2, residual**2, residual * direction, ridge * direction**2]
    found = call("conjugate_begin", (4, width), *tables[4:6])
    np.testing.assert_allclose(found, np.sum(squares, axis=1), rtol=1e-5)
    trial, residual = trial + steps * direction, residual - steps * (product + ridge * direction)
    np.testing.assert_allclose(
        call("conjugate_move", width, tables[6], steps), (residual**2 * scales).sum(0), rtol=1e-5
    )
    direction = residual * scales + steps * direction
    np.testing.assert_allclose(
        call("conjugate_turn", width, steps), (ridge * direction**2).sum(0), rtol=1e-5
    )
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


@pytest.mark.parametrize("features", [8, 13, 16, 45])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_rows_that_have_every_feature(features, is_shuffled):
    dense = np.random.default_rng(0).normal(size=(30, features)).astype(np.float32)
    ids = np.arange(features, dtype=np.int32)
    ids[[2, 5]] = ids[[5, 2] if is_shuffled else [2, 5]]
    rows = Rows(np.arange(31) * features, np.tile(ids, 30), dense[:, ids].ravel())
    dense, case = with_bias(dense), Case(rows, 30, features, "squared_tube", 1)
    weights, curvatures = case.table(features + 1, 1), case.table(30)
    _, slopes, bends = case.expand(dense @ weights)
    sums, tables = np.zeros(1), np.zeros((3, *weights.shape), np.float32)
    order = np.arange(30, dtype=np.int32)
    curved = newton.evaluate(sums, tables[:2], curvatures, order, case.examples, weights)
    newton.multiply(sums, tables[2], curved, case.examples, curvatures, weights)
    expected = [dense.T @ slopes, dense.T**2 @ bends, dense.T @ (bends * (dense @ weights))]
    np.testing.assert_allclose(tables, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("classes", [1, 3, 11])
def test_a_row_keeps_a_share_of_its_last_curvature(random_rows, classes):
    dense, rows = random_rows(classes, False, (140, 150))
    case = Case(rows, 140, 150, "squared_hinge", classes)
    weights, curvatures = case.table(151, 2), abs(case.table(140, 0.02))
    memory = np.resize(np.float32([0.5, 0, 1]), weights.shape[1])
    recalled = (curvatures * memory)[:, :classes]
    bends = case.expand(with_bias(dense) @ weights[:, :classes])[2]
    expected = np.maximum(bends, recalled * (recalled > 0.2 * 0.04))
    found = np.zeros(len(memory)), np.zeros((2, *weights.shape), np.float32), curvatures
    curved = newton.evaluate(*found, np.arange(140, dtype=np.int32), case.examples, weights, memory)
    np.testing.assert_allclose(curvatures[:, :classes], expected, rtol=1e-5)
    assert curved.tolist() == np.flatnonzero(expected.any(axis=1)).tolist()


@pytest.mark.parametrize("at_once", [7, 1000])
def test_repeated_passes_are_those_made_one_by_one(random_rows, at_once):
    _, rows = random_rows(1, False, (40, 150))
    case, norms = Case(rows, 40, 150, "hinge", 1), linear.squared_norms(rows) + np.float32(BIAS**2)
    weights, alpha, order = case.table(151), case.table(40), np.arange(40, dtype=np.int32)
    dual, bounds, gain, visits = Dual(case.examples, norms, alpha, alpha), shrinking_bounds(1), 0, 0
    for number in range(5):
        linear.shuffle(order, 3, 4, number)
        dual.begin(*bounds)
        visits, order = visits + len(order), dual.visit(weights, order, descend=True)
        found = dual.stats.take()
        bounds, gain = shrinking_bounds(1, found), gain + found.gain[0]

    def repeated():
        dual = Dual(case.examples, norms, alpha := case.table(40), alpha)
        every = np.arange(40, dtype=np.int32)
        yield (yield from dual.repeat(again, every, (3, 4), 5, -np.inf, at_once))

    again = case.table(151)
    *pauses, result = repeated()
    assert (again == weights).all()
    assert result == (pytest.approx(gain, rel=1e-5), visits)
    assert bool(pauses) == (at_once < visits)


@pytest.mark.parametrize("ones", [True, False])
def test_the_sums_of_an_interior_point_step(random_rows, ones):
    dense, rows = random_rows(1, ones, (40, 37))
    x, examples, random = (
        with_bias(dense),
        Case(rows, 40, 37, "hinge", 1).examples,
        np.random.default_rng(0),
    )
    terms, (weights, change) = random.uniform(1, 2, (40, 12)), random.normal(size=(2, 38))
    t = dict(zip(interior.TERM_FIELDS, terms.T, strict=True))
    t["row"][:], t["low"][:], t["high"][:] = np.arange(40), -t["above"], t["below"]
    alpha = t["step"] / 4
    above, below = t["above"] + alpha, t["below"] - alpha
    slack, excess = t["slack"] + t["slack_step"] / 4, t["excess"] + t["excess_step"] / 4
    theta, errors = 1 / (slack / above + excess / below), t["target"] - x @ weights

    (sums := interior.InteriorSums.zeros(37, has_matrix=True)).add(terms, examples, weights, 0.25)
    loss = np.maximum(t["low"] * errors, t["high"] * errors).sum()
    expected = loss, alpha @ t["target"], above @ slack + below @ excess
    assert (sums.loss, sums.dual, sums.products) == pytest.approx(expected)
    np.testing.assert_allclose(sums.vectors, x.T @ np.c_[alpha, theta * errors], atol=1e-6)
    solved = interior.solve(interior.cholesky(sums.matrix), change)
    np.testing.assert_allclose(solved + x.T @ (theta * (x @ solved)), change, atol=1e-6)

    wanted, steps = np.zeros((2, 40)), []
    for barrier in 0, 0.3:  # The corrector makes up for the products of the predictor's steps.
        (sums := interior.InteriorSums.zeros(37, False)).add(terms, examples, change, barrier)
        step, by_slack, by_excess = (t[x].copy() for x in ("step", "slack_step", "excess_step"))
        reached = [
            above * (slack + by_slack) + slack * step,
            below * (excess + by_excess) - excess * step,
        ]
        np.testing.assert_allclose(reached, barrier - wanted, atol=1e-6)
        left = errors - x @ change - (excess + by_excess - slack - by_slack)
        np.testing.assert_allclose(left, 0, atol=1e-6)
        falls = -step / above, step / below, -by_slack / slack, -by_excess / excess
        assert sums.steepest == pytest.approx(np.max(falls))
        wanted = np.array([step * by_slack, -step * by_excess])
        steps.append((step, sums, wanted.sum()))
    (predicted, sums, products), (corrected, *_) = steps
    assert sums.products == pytest.approx(products)
    np.testing.assert_allclose(sums.vectors @ [0.3, 1], x.T @ (corrected - predicted), atol=1e-5)
