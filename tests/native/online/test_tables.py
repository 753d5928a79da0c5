"""Sparse tables of weights and their means, beside dense NumPy."""

import functools

import numpy as np
import pytest

from chares.native.online import OnlineUpdater, UpdateRule
from chares.native.online.table import WeightTable

assert_close = functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("per_row", [100, 15_000])
def test_a_table_outgrows_its_room(isa, counting, per_row):
    (updater, order), table = counting(30_000, per_row), WeightTable.blank(30_000, 3, True)
    updater.update(table, UpdateRule("count"), order, 0)
    owners = np.arange(30_000) // per_row
    expected = np.column_stack([1 - owners % 2, owners % 2, np.ones(30_000)])
    assert (table.dense(3)[:-1] == expected).all()
    assert_close(table.mean().dense(3)[:-1], expected * (1 - owners / len(order))[:, None])
    assert (len(table.weights), table.clock) == (30_002, len(order))


def sparse_weights(random, columns):
    weights = random.normal(size=(41, columns)) * (random.random((41, 1)) < 0.4)
    return weights.astype(np.float32)


@pytest.mark.parametrize("columns", [1, 5, 17])
def test_tables_do_arithmetic_as_arrays_do(columns):
    random = np.random.default_rng(columns)
    a, b, c = (sparse_weights(random, columns) for _ in range(3))
    first, second = WeightTable.of(a), WeightTable.of(b)
    assert len(first.weights) == a.any(axis=1).sum() + 1
    total = first + second
    copy = total.copy()
    total -= WeightTable.of(c)
    total += total
    total /= 4
    total.scale(3)
    total += WeightTable.blank(40, columns, False)
    for table, expected in [(first, a), (second, b), (copy, a + b), (total, (a + b - c) * 1.5)]:
        assert_close(table.dense(columns), expected)
        assert_close(table.mean().dense(columns), expected)


def test_the_mean_counts_scaling_from_when_it_was_done(counting):
    (updater, order), table = counting(1, 1), WeightTable.blank(1, 3, True)
    for factor in [0.5, 2, 1]:
        updater.update(table, UpdateRule("count"), order, 0)
        table.scale(factor)
    assert_close(table.mean().dense(3)[:, 0], (1 + 1.5 + 4) / 3)


def test_teaching_goes_on_from_whatever_was_done_to_the_table(isa, random_rows, averaged):
    random, (dense, rows) = np.random.default_rng(0), random_rows(0, shape=(60, 40))
    labels = np.int32(np.arange(60) % 2)
    lessons = [OnlineUpdater(rows, labels, 2) for _ in range(2)]
    examples = np.c_[dense, np.ones(60)]
    table = WeightTable.blank(40, 3, True)
    weights = np.zeros((41, 3))
    sums = np.zeros((41, 3))
    clock = 0
    snapshots, turns = [], ["add", "subtract", "divide", "scale", "copy", "restart", "swap"]
    for row, turn in enumerate(turns * 8):
        lessons[0].update(table, UpdateRule("count"), np.int32([row]), 0)
        change = np.outer(examples[row], [1 - row % 2, row % 2, 1])
        weights, sums, clock = weights + change, sums + clock * change, clock + 1
        snapshots.append((table.copy(), weights, sums, clock))
        match turn:
            case "add":
                more = sparse_weights(random, 3)
                table += averaged(more)
                weights = weights + more
            case "subtract":
                other, *parts = snapshots[row // 2]
                table -= other
                weights, sums, clock = weights - parts[0], sums - parts[1], clock - parts[2]
            case "divide":
                table /= 2
                weights, sums, clock = weights / 2, sums / 2, clock / 2
            case "scale":
                table.scale(0.75)
                weights, sums = weights * 0.75, sums - weights * clock / 4
            case "copy":
                table = table.copy()
            case "restart":
                table = WeightTable(table.slots.copy(), table.weights, np.zeros_like(table.weights))
                sums, clock = 0 * sums, 0
            case "swap":
                lessons.reverse()
    for table, weights, sums, clock in snapshots:
        assert_close(table.dense(3), weights)
        assert_close(table.sums[table.slots, :3], sums)
        assert table.clock == clock
