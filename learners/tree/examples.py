"""Finds the training examples that reach a node, which are those that have any of its labels."""

from typing import NamedTuple

import numpy as np

from chares.learners.data.shards import Shard
from chares.native import tree
from chares.native.arrays import Floats, Ints, Longs, offsets_of, pick_runs

# A node copies its rows, to number its own features, if it has so few non-zeros for each feature
# of the data, and in all. A larger one reads the shards, and has a weight for every feature.
_NONZEROS_A_FEATURE, _MOST_COPIED = 16, 1 << 24
_SIZE_QUANTILES = 0.001, 0.25
_LABEL_ALLOWANCE, _LEAST_LABELS = 1.25, 1e-3  # The usual labels are this much of the mean.


class Reached(NamedTuple):
    """Holds a node's examples. Each pair says that one of them has one of the node's labels."""

    examples: tree.Examples
    weights: Floats
    pair_offsets: Longs  # The pairs of each label start here.
    pair_rows: Ints


class TrainingSet:
    """Indexes the shards' examples by label, in an order that the shard count cannot change."""

    def __init__(self, shards: list[tuple[Shard, Ints]], features: int, classes: int) -> None:
        total, self._shards = shards[0][0].total, shards
        self._rows, self._weights = np.zeros(total, tree.UNIT_ROW), np.zeros(total, np.float32)
        self._numbers, labels = np.full(features, -1, np.int32), np.zeros(total, np.int32)
        for shard, rows in shards:
            assert shard.labels is not None
            own = shard.of_units(np.arange(total))
            self._rows[own], labels[own] = tree.unit_rows(shard.rows), shard.labels
            self._weights[own[rows]] = 1 if shard.costs is None else shard.costs[rows]
        examples = np.flatnonzero(self._weights > 0).astype(np.int32)
        labels = labels[examples]
        if (sets := shards[0][0].label_sets) is not None:
            found = sets.take(labels)
            examples, labels = np.repeat(examples, np.diff(found.offsets)), found.ids
        self._offsets = offsets_of(np.bincount(labels, minlength=classes))
        self._examples = np.sort(labels.astype(np.int64) << 32 | examples).astype(np.int32)

    def reaching(self, labels: Ints, is_root: bool = False, most_each: int = 0) -> Reached:
        """Every example reaches a root. Otherwise `most_each` may limit each label's examples."""
        offsets, positions = self._pairs(labels, most_each)
        members = self._examples[positions]
        if is_root or 8 * len(members) > len(self._rows):  # A table is then quicker than a sort.
            is_member = self._weights > 0 if is_root else np.zeros(len(self._rows), bool)
            is_member[members] = True
            chosen, rows = np.flatnonzero(is_member), is_member.cumsum(dtype=np.int32)[members] - 1
        else:
            chosen, rows = np.unique(members, return_inverse=True)
        own = self._rows[chosen]
        compacts = own["size"].sum() <= min(_NONZEROS_A_FEATURE * len(self._numbers), _MOST_COPIED)
        examples = tree.Examples(own, self._numbers, compacts)
        return Reached(examples, self._weights[chosen], offsets, rows.astype(np.int32))

    def profile(self) -> Floats:
        """Returns the `RowProfile` of native/tree/api.h."""
        kept = self._weights > 0
        if not kept.any():
            return np.ones(3, np.float32)
        weights = np.cumsum(np.bincount(self._rows["size"][kept], self._weights[kept]))
        sizes = weights.searchsorted(weights[-1] * np.array(_SIZE_QUANTILES)).clip(1)
        labels = self._weights[self._examples].sum(dtype=np.float64) / weights[-1]
        return np.array([*sizes, max(_LABEL_ALLOWANCE * labels, _LEAST_LABELS)], np.float32)

    def _pairs(self, labels: Ints, most_each: int) -> tuple[Longs, Longs]:
        if not most_each:
            return pick_runs(self._offsets, labels)
        starts = self._offsets[labels]
        sizes = self._offsets[labels + 1] - starts
        kept = np.minimum(sizes, most_each)
        offsets, owners = offsets_of(kept), np.repeat(np.arange(len(labels)), kept)
        turns = np.arange(offsets[-1]) - offsets[owners]
        return offsets, starts[owners] + turns * sizes[owners] // kept[owners]
