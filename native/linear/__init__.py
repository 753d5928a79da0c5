"""The kernels that the linear models share. Each solver's own are in a module of their own."""

import numpy as np

from chares.native._kernels import lib
from chares.native.arrays import Doubles, Floats, Hashes, Ints, Longs, Rows, pointer
from chares.native.dispatch import kernels

WIDTHS = (1, 4, 8, 16)


def shuffle(order: Ints, seed: int, shard: int, step: int) -> None:
    lib.shuffle(pointer(order), len(order), seed, shard, step)


def squared_norms(rows: Rows) -> Floats:
    norms = np.empty(len(rows), np.float32)
    kernels().linear.squared_norms(pointer(norms), rows.as_c())
    return norms


def column_moments(table: Floats) -> Doubles:
    """Returns each column's sum and sum of squares. The width must be one of `WIDTHS`."""
    moments = np.empty((2, table.shape[1]))
    kernels().linear.column_moments(pointer(moments), pointer(table), *table.shape)
    return moments


def extrapolate(table: Floats, previous: Floats, momentum: Floats) -> None:
    """Adds `momentum` times their last move to the first columns, and updates `previous`."""
    if table.shape != previous.shape:
        raise ValueError(f"tables of the shapes {table.shape} and {previous.shape} do not match")
    if len(momentum) == 1:  # A table of any width then belongs to one output.
        table, previous = table.reshape(-1, 1), previous.reshape(-1, 1)
    factors = np.zeros(table.shape[1], np.float32)
    factors[: len(momentum)] = momentum
    kernels().linear.extrapolate(*map(pointer, (table, previous, factors)), *table.shape)


def copy_columns(columns: Floats, table: Floats, chosen: list[int], *, back: bool = False) -> None:
    """Copies the table's chosen columns to the rows of `columns`, or with `back` the other way."""
    if columns.shape[:2] != (len(chosen), len(table)) or max(chosen) >= table.shape[1]:
        raise ValueError(f"{columns.shape} is not the shape of {chosen} of a {table.shape} table")
    lib.copy_columns(pointer(columns), pointer(table), *table.shape, chosen, len(chosen), back)


def scores(rows: Rows, weights: Floats, intercepts: Floats) -> Floats:
    """Returns `rows @ weights + intercepts`. Every id in `rows` must be a row of `weights`."""
    out = np.tile(intercepts, (len(rows), 1))
    kernels().linear.add_scores(pointer(out), rows.as_c(), pointer(weights), weights.shape[1])
    return out


def sparse_scores(rows: Rows, weights: Rows, intercepts: Floats) -> Floats:
    """Does as `scores` does, for sparse weights whose ids are all less than `len(intercepts)`."""
    out = np.tile(intercepts, (len(rows), 1))
    lib.add_sparse_scores(pointer(out), rows.as_c(), weights.as_c(), len(intercepts))
    return out


def exact_scores(rows: Rows, values: Doubles, weights: Doubles) -> Doubles:
    """Returns `rows @ weights` with these values, rounded as in LIBLINEAR. Unknown ids are 0."""
    out = np.zeros((len(rows), weights.shape[1]))
    tables = pointer(values), pointer(weights)
    lib.add_exact_scores(pointer(out), rows.as_c(), *tables, *weights.shape)
    return out


def scatter_columns(columns: Rows, ends: Longs, rows: Rows, first: int, column_of: Ints) -> None:
    """Transposes rows, numbered from `first`, into columns that are filled as far as `ends`."""
    values = pointer(columns.values)
    outputs = pointer(columns.ids), values, pointer(ends)
    lib.scatter_columns(*outputs, rows.as_c(), first, pointer(column_of))


def hash_rows(rows: Rows, labels: Doubles) -> Hashes:
    if len(labels) != len(rows):
        raise ValueError(f"there are {len(rows)} rows, and {len(labels)} labels")
    hashes = np.empty(len(rows), np.uint64)
    lib.hash_rows(pointer(hashes), rows.as_c(), pointer(labels))
    return hashes
