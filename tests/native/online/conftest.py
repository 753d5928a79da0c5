import numpy as np
import pytest

from chares.native.arrays import Rows, offsets_of
from chares.native.online import OnlineUpdater, UpdateRule
from chares.native.online.table import WeightTable


@pytest.fixture
def averaged():
    def make(weights):
        table = WeightTable.of(weights.astype(np.float32))
        table.sums = np.zeros_like(table.weights)
        return table

    return make


@pytest.fixture
def counting():
    """An updater in which each non-zero has a feature of its own, and the order of its rows."""

    def make(size, per_row=100):
        rows = Rows(np.append(np.arange(0, size, per_row), size), np.int32(np.arange(size)), None)
        order = np.int32(np.arange(len(rows)))
        return OnlineUpdater(rows, order % 2, 2), order

    return make


@pytest.fixture
def kept_by(counting):
    """Which of so many non-zeros dropout keeps."""

    def find(key, dropout, size):
        (updater, order), table = counting(size), WeightTable.blank(size, 3, False)
        updater.update(table, UpdateRule("count", dropout=dropout), order, key)
        return table.dense(3)[:-1, 2] > 0

    return find


@pytest.fixture
def only():
    def thin(rows, kept):
        values = None if rows.values is None else rows.values[kept]
        return Rows(offsets_of(kept)[rows.offsets], rows.ids[kept], values)

    return thin
