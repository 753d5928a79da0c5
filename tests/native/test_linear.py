import numpy as np
import pytest

from chares.native import linear
from chares.native.arrays import Rows, offsets_of
from chares.native.dispatch import instruction_set, instruction_sets


@pytest.fixture(params=["baseline", "avx2", "avx512"], autouse=True)
def isa(request, monkeypatch):
    if request.param not in instruction_sets():
        pytest.skip(f"this processor lacks {request.param}")
    monkeypatch.setenv("CHARES_ISA", request.param)
    return request.param


def random_rows(seed, ones=False, shape=(150, 70)):
    """Rows of every length from 0 to full, so that each loop's tail runs."""
    random = np.random.default_rng(seed)
    present = random.random(shape) < np.linspace(0, 1, shape[0])[:, None]
    dense = (present * (1 if ones else random.normal(size=shape))).astype(np.float32)
    ids = np.nonzero(present)[1].astype(np.int32)
    return dense, Rows(offsets_of(present.sum(axis=1)), ids, None if ones else dense[present])


def reference_pass(weights, alpha, dense, signs, order, cost, squared, coupling, keep):
    diagonal, upper = (0.5 / cost, np.inf) if squared else (0, cost)
    for i in order:
        back = np.clip(alpha[i], 0, upper) - alpha[i]
        alpha[i] += back
        weights += coupling / keep * np.outer(dense[i], back * signs[i])
        gradient = signs[i] * (dense[i] @ weights) - 1 + diagonal * alpha[i]
        curvature = coupling * dense[i] @ dense[i] + diagonal
        step = np.clip(alpha[i] - gradient / curvature, 0, upper) - alpha[i]
        alpha[i] += keep * step
        weights += coupling * np.outer(dense[i], step * signs[i])


@pytest.mark.parametrize(("width", "classes"), [(1, 1), (4, 3), (8, 8), (16, 11)])
@pytest.mark.parametrize("squared", [True, False])
@pytest.mark.parametrize(
    ("ones", "coupling", "keep"), [(False, 1, 1), (True, 1, 1), (False, 3, 1), (False, 1, 0.25)]
)
def test_dual_passes_match_numpy(width, classes, squared, ones, coupling, keep):
    dense, rows = random_rows(width, ones)
    dense = np.hstack([dense, np.full((len(dense), 1), 0.5)])
    labels = np.random.default_rng(1).integers(0, classes + 2, len(rows), dtype=np.int32)
    signs = np.where(labels[:, None] == np.arange(1, classes + 1), 1.0, -1.0)
    weights, alpha = np.zeros((71, width), np.float32), np.zeros((len(rows), width), np.float32)
    norms = linear.squared_norms(rows) + np.float32(0.25)
    settings = {"features": 70, "bias": 0.5, "cost": 0.05, "squared": squared}
    dual = linear.Dual(rows, labels, norms, alpha, alpha, classes=range(1, classes + 1), **settings)
    true_weights, true_alpha = np.zeros((71, classes)), np.zeros((len(rows), classes))
    never = np.full(classes, np.inf, np.float32)
    order = np.arange(len(rows), dtype=np.int32)
    for step in range(3):
        linear.shuffle(order, 0, 0, step)
        if step == 1:  # out of bounds, as momentum can leave it
            jolt = np.random.default_rng(2).normal(0, 0.002, true_alpha.shape)
            for duals, primals in [(alpha, weights), (true_alpha, true_weights)]:
                duals[:, :classes] += jolt
                primals[:, :classes] += dense.T @ (jolt * signs)
        reference_pass(true_weights, true_alpha, dense, signs, order, 0.05, squared, coupling, keep)
        dual.begin(never, -never, coupling, keep)
        assert len(dual.visit(weights, order, descend=True)) == len(rows)
    np.testing.assert_allclose(weights[:, :classes], true_weights, atol=2e-5)
    np.testing.assert_allclose(alpha[:, :classes], true_alpha, atol=2e-5)
    assert not weights[:, classes:].any()

    dual.begin(never, -never)
    frozen = weights.copy()
    dual.visit(weights, order, descend=False)
    assert (weights == frozen).all()
    loss = 0.05 * (np.maximum(0, 1 - signs * (dense @ true_weights)) ** (1 + squared)).sum(axis=0)
    np.testing.assert_allclose(dual.tally().loss, loss, rtol=1e-4)
    if coupling == keep == 1:
        penalty = (true_weights**2).sum(axis=0) / 2
        bound = true_alpha.sum(axis=0) - penalty - squared * (true_alpha**2).sum(axis=0) / 0.2
        np.testing.assert_allclose(dual.tally().gap, penalty + loss - bound, atol=1e-3)


def test_a_row_rests_only_when_every_class_is_done_with_it():
    rows = Rows(np.arange(4), np.arange(3, dtype=np.int32), None)
    weights = np.zeros((4, 4), np.float32)
    weights[:3, :2] = [[5, -5], [5, -1.5], [0, -5]]
    settings = {"features": 3, "bias": 0, "cost": 1, "squared": True}
    alpha, norms = np.zeros((3, 4), np.float32), np.ones(3, np.float32)
    previous = alpha.copy()
    dual = linear.Dual(
        rows, np.zeros(3, np.int32), norms, alpha, previous, classes=range(2), **settings
    )
    dual.begin(np.ones(2, np.float32), -np.ones(2, np.float32))
    assert dual.visit(weights, np.arange(3, dtype=np.int32), descend=False).tolist() == [1, 2]
    previous[0, 1] = 0.5
    assert len(dual.visit(weights, np.arange(3, dtype=np.int32), descend=False)) == 3


@pytest.mark.parametrize("columns", [1, 3, 20])
@pytest.mark.parametrize("ones", [True, False])
def test_scores_and_norms_match_numpy(columns, ones):
    dense, rows = random_rows(columns, ones)
    weights = np.random.default_rng(0).normal(size=(71, columns)).astype(np.float32)
    scores = linear.scores(rows, weights[:70], weights[70])
    np.testing.assert_allclose(scores, dense @ weights[:70] + weights[70], atol=2e-5)
    np.testing.assert_allclose(linear.squared_norms(rows), (dense**2).sum(axis=1), rtol=1e-6)


@pytest.mark.parametrize("width", linear.WIDTHS)
def test_column_sweeps_match_numpy(width):
    table, previous = np.random.default_rng(0).normal(size=(2, 37, width)).astype(np.float32)
    exact, momentum = table.astype(float), np.linspace(0.1, 0.9, width, dtype=np.float32)
    np.testing.assert_allclose(linear.column_moments(table), [exact.sum(0), (exact**2).sum(0)])
    expected = exact + momentum * (exact - previous)
    linear.extrapolate(table, previous, momentum)
    np.testing.assert_allclose(table, expected, atol=1e-6)
    assert (previous == exact).all()


def test_a_shuffle_is_a_permutation_that_depends_on_each_key():
    orders = []
    for keys in [(0, 0, 0), (0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)]:
        order = np.arange(50, dtype=np.int32)
        linear.shuffle(order, *keys)
        assert sorted(order) == list(range(50))
        orders.append(tuple(order))
    assert orders[0] == orders[1]
    assert len(set(orders)) == 4


def test_the_instruction_set_can_be_chosen(isa, monkeypatch):
    assert instruction_set() == isa
    monkeypatch.setenv("CHARES_ISA", "mmx")
    with pytest.raises(ValueError, match="this processor runs"):
        instruction_set()
