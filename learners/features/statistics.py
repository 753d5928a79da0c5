"""Fits the `Weighting` of a model's fitted features to the examples that it trains on."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from chares.learners.data.blocks import Block, Label
from chares.learners.data.shards import Numbered, open_blocks
from chares.learners.data.weighting import Weighting
from chares.learners.features.feature import Feature
from chares.learners.features.fitted import Fitted
from chares.learners.features.graph import key_prefixes
from chares.native.arrays import Doubles, Ints
from chares.native.features import count_by_class
from chares.native.lexicon import Keys

_COUNTS_AT_ONCE = 1 << 25


@dataclass(frozen=True)
class TrainingSet:
    """The examples that one model trains on. Only one block is in memory at a time."""

    blocks: Sequence[Numbered]
    features: int
    labels: Sequence[Label]  # There are none unless each example has one class.
    is_kept: NDArray[np.bool_] | None = None  # A fold leaves out the other examples.

    def read(self) -> Iterator[tuple[Block, Ints, NDArray[np.bool_]]]:
        """Yields each block, with its keys' ids and whether each of its examples counts."""
        for start, block, ids in open_blocks(self.blocks):
            is_kept = np.ones(len(block.rows), bool) if block.costs is None else block.costs > 0
            if self.is_kept is not None:
                is_kept &= self.is_kept[start : start + len(is_kept)]
            yield block, ids, is_kept

    @functools.cached_property
    def examples(self) -> int:
        return sum(int(is_kept.sum()) for _, _, is_kept in self.read())

    @functools.cached_property
    def counts(self) -> Ints:
        if len(self.labels) == 2:  # One pass then serves every kind of feature.
            total: Ints = np.add(*self._of_two_classes)
            return total
        return self._count(range(0)).ravel()

    def counts_by_class(self) -> Iterator[Ints]:
        if len(self.labels) == 2:
            yield from self._of_two_classes
            return
        step = max(_COUNTS_AT_ONCE // self.features, 1)
        for first in range(0, len(self.labels), step):
            yield from self._count(range(len(self.labels))[first : first + step])

    @functools.cached_property
    def _of_two_classes(self) -> Ints:
        return self._count(range(2))

    def _count(self, classes: range) -> Ints:
        """Returns a row of counts for each class or, given none, one for all the examples."""
        counts = np.zeros((len(classes) or 1, self.features), np.int32)
        columns = {
            x: at - classes.start if at in classes else -1 for at, x in enumerate(self.labels)
        }
        for block, ids, is_kept in self.read():
            own = block.labels.recoded(columns) if classes and block.labels else np.int32(0)
            count_by_class(counts, block.rows, ids, np.where(is_kept, own, np.int32(-1)))
        return counts


class _FeatureStatistics:
    def __init__(self, training: TrainingSet, prefix: bytes, ids: Ints, least: int) -> None:
        self._training, self._prefix, self._ids = training, prefix, ids
        self.examples, self.classes = training.examples, len(training.labels)
        counts = training.counts[ids]
        self._is_used = counts >= least  # A fold alone would have pruned the others.
        self.counts: Ints = counts * self._is_used

    def counts_by_class(self) -> Iterator[Ints]:
        return (each[self._ids] * self._is_used for each in self._training.counts_by_class())

    def sum_of(self, power: int, about: Doubles | None = None) -> Doubles:
        sums, centres = np.zeros(self._training.features), np.zeros(self._training.features)
        centres[self._ids] = 0 if about is None else about
        for block, ids, is_kept in self._training.read():
            keys, rows = block.keys.starting_with(self._prefix), block.rows
            is_own = (keys.start <= rows.ids) & (rows.ids < keys.stop) & (ids[rows.ids] >= 0)
            entries = np.flatnonzero(is_own & np.repeat(is_kept, np.diff(rows.offsets)))
            if rows.values is not None:
                own = ids[rows.ids[entries]]
                np.add.at(sums, own, (rows.values[entries] - centres[own]) ** power)
        return sums[self._ids]


def fit_weighting(
    features: Mapping[str, Feature], training: TrainingSet, lexicon: Keys, places: Ints, least: int
) -> Weighting:
    """Returns a weighting in the shards' order, where each key of the lexicon has its place.

    A key that fewer than `least` of the examples have gets the scale 0.
    """
    scales, shifts = np.ones(len(places), np.float32), np.zeros(len(places), np.float32)
    unit_length = {}
    for name, prefix in key_prefixes(features).items():
        if isinstance(feature := features[name], Fitted):
            keys = lexicon.starting_with(prefix)
            ids = places[keys.start : keys.stop]
            statistics = _FeatureStatistics(training, prefix, ids, least)
            own_scales, own_shifts = feature.fit(statistics)
            scales[ids] = own_scales * (statistics.counts > 0)
            if own_shifts is not None:
                shifts[ids] = own_shifts
            if feature.has_unit_length:
                unit_length[prefix.decode()] = 0.0
    return Weighting(scales, shifts if shifts.any() else None, unit_length)
