"""A shard: its share of every block's examples, with final ids, in one memory-mapped file.

A shard that was a run of blocks would inherit the input's order, and data sorted by class would
then give each shard a different problem. So examples are dealt out instead.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.learners.data.blocks import Block, Label, open_block
from chares.learners.data.store import map_arrays, write_arrays
from chares.learners.spec.folds import fold_of, shard_members
from chares.native.arrays import Floats, Ints, Longs, Rows, offsets_of


@dataclass(frozen=True)
class Shard:
    number: int
    shards: int
    total: int  # the examples in all shards
    rows: Rows
    labels: Ints  # places in the sorted labels
    groups: Longs | None

    def held_out(self, fold: int, folds: int) -> NDArray[np.bool_]:
        examples = shard_members(0, self.total, self.number, self.shards)
        held: NDArray[np.bool_] = fold_of(examples, self.groups, folds) == fold
        return held


def write_shard(
    path: Path,
    number: int,
    shards: int,
    blocks: Sequence[tuple[Path, Path]],
    labels: Sequence[Label],
) -> None:
    """Each block comes with the file of its keys' ids. Only one is in memory at a time."""
    codes = {label: code for code, label in enumerate(labels)}
    total, has_values, has_groups = 0, False, False
    for block_path, _ in blocks:
        block = open_block(block_path)
        total += len(block.rows)
        has_values |= block.rows.values is not None
        has_groups |= block.groups is not None

    def shares() -> Iterator[tuple[Block, Longs, Rows]]:
        start = 0
        for block_path, ids_path in blocks:
            block = open_block(block_path)
            chosen = shard_members(start, start + len(block.rows), number, shards) - start
            rows = block.rows if shards == 1 else block.rows.take(chosen)
            yield block, chosen, rows.renumber(map_arrays(ids_path)[0]["ids"])
            start += len(block.rows)

    sizes: list[Longs] = []
    row_labels: list[Ints] = []
    groups: list[Longs] = []

    def ids() -> Iterator[Ints]:
        for block, chosen, rows in shares():
            assert block.labels is not None
            sizes.append(np.diff(rows.offsets))
            row_labels.append(block.labels.recoded(codes)[chosen])
            if has_groups:
                groups.append(
                    np.full(len(chosen), -1) if block.groups is None else block.groups[chosen]
                )
            yield rows.ids

    def values() -> Iterator[Floats]:
        for _, _, rows in shares():
            yield np.ones(len(rows.ids), np.float32) if rows.values is None else rows.values

    def offsets() -> Iterator[Longs]:
        yield offsets_of(np.concatenate(sizes))

    # Written in this order, so the lists are full by the time that they are read.
    arrays: dict[str, Iterable[NDArray[Any]] | None] = {
        "ids": ids(),
        "values": values() if has_values else None,
        "offsets": offsets(),
        "labels": row_labels,
        "groups": groups,
    }
    write_arrays(path, arrays, [number, shards, total])


def open_shard(path: Path) -> Shard:
    arrays, (number, shards, total) = map_arrays(path)
    rows = Rows(arrays["offsets"], arrays["ids"], arrays.get("values"))
    return Shard(number, shards, total, rows, arrays["labels"], arrays.get("groups"))
