"""The kernels that grow a label tree's nodes. api.h has the fields, and search.py the search."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.native._kernels import ffi, lib
from chares.native.arrays import (
    Doubles,
    Floats,
    Ints,
    LaneMasks,
    Rows,
    aligned_zeros,
    pointer,
)
from chares.native.dispatch import kernels
from chares.native.linear import squared_norms

WIDTH: int = lib.TREE_WIDTH
MOST_CHILDREN: int = lib.MOST_CHILDREN
# The histogram of held-out scores has a bin around each of these.
BIN_SCORES = (np.arange(lib.MARGIN_BINS) + 0.5) * 6 / lib.MARGIN_BINS - 3

UNIT_ROW = np.dtype([("ids", "u8"), ("values", "u8"), ("size", "i4"), ("scale", "f4")])
UnitRows = NDArray[np.void]  # They point into other arrays, which must be kept.

_CALL_WORK = 4_000_000  # One kernel call visits about this many non-zeros.
_SLOTS_A_FEATURE = 1.5
_DENSE_FROM = 1 / 3  # A feature that has a weight for this share of the children keeps a full row.


def unit_rows(rows: Rows) -> UnitRows:
    found, starts = np.zeros(len(rows), UNIT_ROW), 4 * rows.offsets[:-1]
    found["ids"], found["size"] = rows.ids.ctypes.data + starts, np.diff(rows.offsets)
    if rows.values is not None:
        found["values"] = rows.values.ctypes.data + starts
    norms = np.sqrt(squared_norms(rows))
    np.divide(1, norms, out=found["scale"], where=norms > 0)
    return found


class Examples:
    """Holds the rows that reach a node. The row `r` of its tables is for `features[r]`."""

    def __init__(self, rows: UnitRows, numbers: Ints, compacts: bool) -> None:
        """`numbers` is scratch with -1 for each feature. If it `compacts` the rows, it copies them,
        and its tables leave out the features that they lack."""
        self.rows, self.nonzeros = rows, int(rows["size"].sum())
        if not compacts:
            self.features = np.arange(len(numbers), dtype=np.int32)
            return
        self._copies = np.empty(self.nonzeros, np.int32), np.empty(self.nonzeros, np.float32)
        features = np.empty(min(self.nonzeros, len(numbers)) + 1, np.int32)
        outputs = map(pointer, (*self._copies, features, numbers))
        self.features = features[: lib.compact_rows(*outputs, _pointer(rows), len(rows))]

    def times(self, table: Floats) -> Floats:
        """Returns `rows @ table`."""
        products = np.empty((len(self.rows), WIDTH), np.float32)
        for part, rows in self._parts():
            kernels().tree.multiply_rows(pointer(products[part]), *rows, self.table(table))
        return products

    def add_to(self, table: Floats, factors: Floats) -> None:
        """Computes `table += rows.T @ factors`."""
        factors = factors.reshape(len(self.rows), WIDTH)
        for part, rows in self._parts():
            kernels().tree.add_rows(self.table(table), *rows, pointer(factors[part]))

    def new_table(self) -> Floats:
        """Returns zeros with a row for each feature, and one more for the bias."""
        return aligned_zeros((len(self.features) + 1, WIDTH))

    def table(self, table: Floats) -> Any:
        """Returns a table's address after checking its shape, which the kernels trust."""
        if table.shape != (len(self.features) + 1, WIDTH):
            raise ValueError(f"{len(self.features)} features do not fit a table of {table.shape}")
        return pointer(table)

    def _parts(self) -> Iterator[tuple[slice, tuple[Any, int]]]:
        size = max(_CALL_WORK * len(self.rows) // max(self.nonzeros, 1), 1)
        for part in (slice(start, start + size) for start in range(0, len(self.rows), size)):
            yield part, (_pointer(self.rows[part]), len(self.rows[part]))


@dataclass
class DescentState:
    """Holds all that a descent changes."""

    weights: Floats
    alpha: Floats
    order: Ints
    progress: Doubles

    @staticmethod
    def first(examples: Examples) -> "DescentState":
        count = len(examples.rows)
        order, progress = np.arange(count, dtype=np.int32), np.zeros(5)
        return DescentState(examples.new_table(), aligned_zeros((count, WIDTH)), order, progress)

    @property
    def passes(self) -> int:
        return int(self.progress[0])

    @property
    def is_done(self) -> bool:
        return bool(self.progress[-1] == 2)

    def take_weights(self, first_child: int, min_weight: float) -> tuple[Ints, Floats, Floats]:
        """Returns the kept weights' rows, those weights, and the bias's. It then starts afresh."""
        of_bias, rows = self.weights[-1].copy(), len(self.weights) - 1
        numbers, weights = np.empty(rows * WIDTH, np.int32), np.empty(rows * WIDTH, np.float32)
        tables = map(pointer, (numbers, weights, self.weights))
        count = kernels().tree.collect_weights(*tables, rows, first_child, min_weight)
        self.weights[-1] = self.alpha[:] = self.progress[:] = 0
        return numbers[:count].copy(), weights[:count].copy(), of_bias


class Descent:
    """Trains a node's children, 16 at a time. `settings` are the scalar fields in api.h."""

    def __init__(
        self,
        examples: Examples,
        costs: Floats,
        state: DescentState,
        histogram: Doubles,
        **settings: float,
    ) -> None:
        if not len(examples.rows) == len(costs) == len(state.alpha) == len(state.order):
            raise ValueError("the state of a descent is for other examples")
        self._held, self._kernel = (examples, costs, state, histogram), kernels().tree
        fields = {
            "rows": _pointer(examples.rows),
            "costs": pointer(costs),
            "order": pointer(state.order),
            "alpha": pointer(state.alpha),
            "weights": examples.table(state.weights),
            "histogram": pointer(histogram.reshape(2, len(BIN_SCORES))),
            "progress": ffi.from_buffer("DescentProgress[1]", state.progress),
            "count": len(costs),
            "features": len(examples.features),
        }
        self._c = ffi.new("SiblingDescent *", fields | settings)

    def advance(self, masks: LaneMasks, lanes: int) -> None:
        """Makes one short kernel call."""
        self._c.masks, self._c.lanes = pointer(masks.reshape(self._c.count)), lanes
        self._kernel.descend_siblings(self._c, _CALL_WORK)


def assign_balanced(similarities: Floats, clusters: int) -> Ints:
    """Shares items evenly among clusters. Those with the most to lose choose first."""
    count, two_best = len(similarities), np.partition(similarities[:, :clusters], -2)[:, -2:]
    order = np.argsort(two_best[:, 0] - two_best[:, 1], kind="stable")
    assignment, given = np.empty(count, np.int32), similarities.reshape(count, WIDTH)
    sizes = count, clusters, -(-count // clusters)
    lib.assign_balanced(pointer(assignment), pointer(given), pointer(order), *sizes)
    return assignment


def pack_node(features: Ints, rows: Ints, weights: Floats, children: int) -> tuple[Ints, Floats]:
    """Returns a node's hash table as [slots, 2], and its weights in the order of the slots."""
    sizes = np.bincount(rows, minlength=len(features)).astype(np.int32)
    sizes[sizes >= _DENSE_FROM * children] = children
    if (total := int(sizes.sum(dtype=np.int64))) >= 2**31:
        raise MemoryError(f"a node has {total:,} weights, and the limit is 2^31")
    slots = np.empty((int(_SLOTS_A_FEATURE * np.count_nonzero(sizes)) + 2, 2), np.int32)
    packed = np.zeros(total, np.float32)
    outputs = ffi.from_buffer("FeatureSlot[]", slots), pointer(packed), pointer(sizes)
    inputs = pointer(features), len(features), pointer(rows), pointer(weights), len(weights)
    lib.pack_node(*outputs, len(slots) - 1, *inputs, children)
    return slots, packed


def _pointer(rows: UnitRows) -> Any:
    return ffi.from_buffer("UnitRow[]", rows)
