"""A shard holds its share of every block's examples, with final ids, in one memory-mapped file.

If a shard were a run of blocks, it would inherit the input's order, and data sorted by class would
give each shard a different problem. So examples, or whole sentences, are dealt out like cards. For
a learner that works by columns, the features are dealt, and every shard has all the labels.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from chares.learners.data.blocks import Block, Label, counted_keys, open_block
from chares.learners.data.folds import shard_members
from chares.learners.data.store import Array, map_arrays, write_arrays
from chares.learners.data.weighting import Weighting
from chares.native.arrays import Floats, Ints, LaneMasks, Longs, Rows, offsets_of, pick_runs
from chares.native.features import renumbered
from chares.native.linear import scatter_columns
from chares.native.online.decoder import Decoder

Scalar = TypeVar("Scalar", bound=np.generic)
# This pairs a block's file with the file of its keys' ids in the lexicon.
Numbered = tuple[Path, Path]


@dataclass(frozen=True)
class Shard:
    number: int
    shards: int
    total: int  # It counts the examples in all the shards.
    # If so, row r is the feature r × shards + number, and the last feature is the bias.
    by_columns: bool
    rows: Rows
    labels: Ints | None  # They are positions in the sorted labels.
    targets: Floats | None
    costs: Floats | None
    starts: Longs | None  # If the rows are tokens, the sentences start at these rows.
    label_sets: Rows | None = None  # In a multi-label task, it has the classes of each label.

    @property
    def examples(self) -> int:
        return self.total if self.by_columns else len(self.rows)

    def of_units(self, of_all: NDArray[Scalar]) -> NDArray[Scalar]:
        """Picks this shard's entries from an array with one for each example or sentence."""
        share = (0, 1) if self.by_columns else (self.number, self.shards)
        return of_all[shard_members(0, len(of_all), *share)]

    def of_rows(self, of_all: NDArray[Scalar]) -> NDArray[Scalar]:
        own = self.of_units(of_all)
        return own if self.starts is None else np.repeat(own, np.diff(self.starts))

    def lane_masks(self, classes: range) -> LaneMasks:
        """Says which of up to 16 consecutive classes each example has."""
        assert self.labels is not None
        sets = self.label_sets
        lanes = (self.labels if sets is None else sets.ids) - classes.start
        found = np.flatnonzero((lanes >= 0) & (lanes < len(classes)))
        owners = found if sets is None else sets.offsets.searchsorted(found, "right") - 1
        masks = np.zeros(len(self.labels if sets is None else sets), np.uint16)
        np.bitwise_or.at(masks, owners, np.left_shift(1, lanes[found]).astype(np.uint16))
        return masks if sets is None else masks[self.labels]

    def given_tags(self, decoder: Decoder) -> "Shard":
        """Returns a shard in which each token is an example that knows the true earlier tags."""
        assert self.starts is not None
        assert self.labels is not None
        return dataclasses.replace(self, rows=decoder.given(self.rows, self.starts, self.labels))


def write_rows(
    path: Path,
    number: int,
    shards: int,
    blocks: Sequence[Numbered],
    labels: Sequence[Label],
    weighting: Weighting | None = None,
) -> None:
    """Writes one shard of examples, with only one block in memory at a time."""
    (total, has_values), notes, sizes = _count_examples(blocks), _ExampleArrays(labels), []

    def shares(weighting: Weighting | None) -> Iterator[tuple[Block, Longs, Rows]]:
        start = 0
        for _, block, ids in open_blocks(blocks):
            chosen = shard_members(start, start + block.units, number, shards) - start
            start += block.units
            rows, own = block.rows, rows_in(block.starts, chosen)[1]
            if weighting:
                if shards > 1:  # Only this shard's rows are worth weighting.
                    rows, own = renumbered(rows, None, own), np.arange(len(own))
                rows = weighting.of_block(dataclasses.replace(block, rows=rows), ids)
            yield block, chosen, renumbered(rows, ids, own)

    def ids() -> Iterator[Ints]:
        for block, chosen, rows in shares(None):
            sizes.append(np.diff(rows.offsets))
            notes.add(block, chosen)
            yield rows.ids

    def values() -> Iterator[Floats]:
        for _, _, rows in shares(weighting):
            yield np.ones(len(rows.ids), np.float32) if rows.values is None else rows.values

    def offsets() -> Iterator[Longs]:
        yield offsets_of(np.concatenate(sizes))

    # The generators run in this order, so the lists are full by the time that they are read.
    has_values |= weighting is not None
    arrays = {"ids": ids(), "values": values() if has_values else None, "offsets": offsets()}
    write_arrays(path, {**arrays, **notes.arrays}, [number, shards, total, False])


def write_columns(
    path: Path,
    number: int,
    shards: int,
    blocks: Sequence[Numbered],
    labels: Sequence[Label],
    features: int,
    weighting: Weighting | None = None,
) -> None:
    """Writes one shard of features, with only that shard and one block in memory at a time."""
    total, has_values = _count_examples(blocks)

    def columns_of(ids: Ints) -> Ints:
        return np.where((ids >= 0) & (ids % shards == number), ids // shards, -1)

    sizes = np.zeros(len(range(number, features + 1, shards)), np.int64)
    for block_path, ids_path in blocks:
        own = columns_of(map_arrays(ids_path)[0]["ids"])
        sizes[own[own >= 0]] += counted_keys(block_path)[1][own >= 0]
    ones = total if features % shards == number else 0
    sizes[-1:] += ones

    offsets, notes = offsets_of(sizes), _ExampleArrays(labels)
    values = np.ones(offsets[-1], np.float32) if has_values or weighting else None
    columns, ends = Rows(offsets, np.empty(offsets[-1], np.int32), values), offsets[:-1].copy()
    columns.ids[offsets[-1] - ones :] = np.arange(ones)
    for start, block, ids in open_blocks(blocks):
        rows = weighting.of_block(block, ids) if weighting else block.rows
        scatter_columns(columns, ends, rows, start, columns_of(ids))
        notes.add(block, np.arange(block.units))
    arrays = {"ids": columns.ids, "values": values, "offsets": offsets}
    write_arrays(path, {**arrays, **notes.arrays}, [number, shards, total, True])


def open_shard(path: Path) -> Shard:
    arrays, (number, shards, total, by_columns) = map_arrays(path)
    rows = Rows(arrays["offsets"], arrays["ids"], arrays.get("values"))
    labels, targets, costs, lengths = map(arrays.get, _ExampleArrays.NAMES)
    starts = None if lengths is None else offsets_of(lengths)
    return Shard(number, shards, total, by_columns, rows, labels, targets, costs, starts)


def write_label_sets(path: Path, sets: Rows) -> None:
    write_arrays(path, {"offsets": sets.offsets, "ids": sets.ids})


def open_label_sets(path: Path) -> Rows:
    arrays, _ = map_arrays(path)
    return Rows(arrays["offsets"], arrays["ids"], None)


def open_folds(path: Path) -> NDArray[np.int16]:
    return map_arrays(path)[0]["folds"]


def rows_in(starts: Longs | None, units: Longs) -> tuple[Longs | None, Longs]:
    """Selects examples or sentences. Returns their starts once concatenated, and their rows."""
    return (None, units) if starts is None else pick_runs(starts, units)


class _ExampleArrays:
    """Collects the arrays that a shard holds beside its features, such as the labels."""

    NAMES = "labels", "targets", "costs", "lengths"

    def __init__(self, labels: Sequence[Label]) -> None:
        self._codes = {label: code for code, label in enumerate(labels)}
        self.arrays: dict[str, list[Array]] = {name: [] for name in self.NAMES}

    def add(self, block: Block, units: Longs) -> None:
        starts, chosen = rows_in(block.starts, units)
        if starts is not None:
            self.arrays["lengths"].append(np.diff(starts))
        if block.labels is not None:
            self.arrays["labels"].append(block.labels.recoded(self._codes)[chosen])
        if block.targets is not None:
            self.arrays["targets"].append(block.targets[chosen].astype(np.float32))
        if block.costs is not None:
            self.arrays["costs"].append(block.costs[chosen])


def _count_examples(blocks: Sequence[Numbered]) -> tuple[int, bool]:
    """Returns the number of examples, and whether any feature's value is not 1."""
    total, has_values = 0, False
    for block_path, _ in blocks:
        block = open_block(block_path)
        total += len(block.rows)
        has_values |= block.rows.values is not None
    return total, has_values


def open_blocks(blocks: Sequence[Numbered]) -> Iterator[tuple[int, Block, Ints]]:
    """Yields the number of each block's first example, the block, and its keys' ids."""
    start = 0
    for block_path, ids_path in blocks:
        block = open_block(block_path)
        yield start, block, map_arrays(ids_path)[0]["ids"]
        start += len(block.rows)
