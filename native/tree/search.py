"""Searches trained label trees for the likeliest labels. api.h has the layout of their arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from chares.native._kernels import ffi
from chares.native.arrays import Floats, Ints, Longs, Rows, pointer
from chares.native.dispatch import kernels

_ROWS_A_CALL = 128


@dataclass(frozen=True)
class Forest:
    trees: int
    slot_offsets: Longs
    weight_offsets: Longs
    child_offsets: Longs
    slots: Ints  # Its shape is [slots, 2].
    weights: Floats
    children: Ints
    intercepts: Floats
    links: Floats  # Its shape is [nodes, 4].
    base_scores: Floats
    profile: Floats  # It has the three numbers of a `RowProfile`.


class BeamSearch:
    """Any number of threads can use one."""

    def __init__(self, forest: Forest, labels: int, beam: int) -> None:
        offsets = forest.slot_offsets, forest.weight_offsets, forest.child_offsets
        others = forest.weights, forest.children, forest.intercepts, forest.links
        slots = ffi.from_buffer("FeatureSlot[]", forest.slots)
        self._arrays = [*map(pointer, offsets), slots, *map(pointer, others)]
        self._arrays.append(pointer(forest.base_scores))
        sizes = forest.trees, len(forest.links), labels
        self._c = ffi.new("Forest *", [*sizes, *self._arrays, forest.profile.tolist()])
        self._labels, self._beam, self._kernel = labels, beam, kernels().tree.search_forest

    def best(self, rows: Rows, count: int) -> tuple[Floats, Ints]:
        """Returns the log-odds and the numbers of each row's likeliest labels, the best first."""
        shape = len(rows), min(count, self._labels)
        log_odds, labels = np.empty(shape, np.float32), np.empty(shape, np.int32)
        for start in range(0, len(rows), _ROWS_A_CALL):
            some = Rows(rows.offsets[start : start + _ROWS_A_CALL + 1], rows.ids, rows.values)
            self._search(pointer(labels[start:]), pointer(log_odds[start:]), some.as_c(), shape[1])
        return log_odds, labels

    def best_of_one(self, row: Any, count: int) -> tuple[list[float], list[int]]:
        """Does the same, without NumPy, for a `Rows *` of one row."""
        count = min(count, self._labels)
        log_odds, labels = ffi.new("float[]", count), ffi.new("int32_t[]", count)
        self._search(labels, log_odds, row, count)
        return ffi.unpack(log_odds, count), ffi.unpack(labels, count)

    def _search(self, labels: Any, log_odds: Any, rows: Any, count: int) -> None:
        if not self._kernel(labels, log_odds, self._c, rows, self._beam, count):
            raise MemoryError
