import numpy as np
import pytest

from chares.native import linear
from chares.native.arrays import Rows, offsets_of
from chares.native.dispatch import instruction_set

pytestmark = pytest.mark.usefixtures("isa")


@pytest.mark.parametrize("columns", [1, 3, 20])
@pytest.mark.parametrize("ones", [True, False])
def test_scores_and_norms_match_numpy(random_rows, columns, ones):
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


@pytest.mark.parametrize("width", linear.WIDTHS[1:])
def test_chosen_columns_are_copied_out_and_back(width):
    table, chosen = np.random.default_rng(0).normal(size=(300, width)).astype("f4"), [0, width - 1]
    columns, expected = np.empty((2, 300), np.float32), table.copy()
    linear.copy_columns(columns, table, chosen)
    assert (columns == expected[:, chosen].T).all()
    expected[:, chosen] *= 2
    linear.copy_columns(2 * columns, table, chosen, back=True)
    assert (table == expected).all()
    with pytest.raises(ValueError, match="is not the shape"):
        linear.copy_columns(columns[:1], table, chosen)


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


@pytest.mark.parametrize("ones", [True, False])
def test_scattering_two_blocks_transposes_the_chosen_columns(random_rows, ones):
    dense, rows = random_rows(0, ones)
    column_of = np.where(np.arange(70) % 2, np.arange(70) // 2, -1).astype(np.int32)
    expected = dense[:, 1::2].T
    offsets = offsets_of((expected != 0).sum(axis=1))
    columns = Rows(offsets, np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32))
    ends = offsets[:-1].copy()
    for first, stop in [(0, 90), (90, 150)]:
        linear.scatter_columns(columns, ends, rows.take(np.arange(first, stop)), first, column_of)
    assert (columns.ids == expected.nonzero()[1]).all()
    assert (columns.values == expected[expected != 0]).all()
