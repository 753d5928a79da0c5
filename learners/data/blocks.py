"""A block: the extracted examples of one piece of input, numbered by a lexicon of its own."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.learners.data.store import map_arrays, write_arrays
from chares.native.arrays import Ints, Longs, Rows
from chares.native.lexicon import Keys

Label = str | int | float | bool


def sorted_labels(labels: Iterable[Label]) -> list[Label]:
    return sorted(dict.fromkeys(labels), key=lambda label: (isinstance(label, str), label))


@dataclass(frozen=True)
class Labels:
    """Row `i` has the label `values[codes[i]]`."""

    values: list[Label]
    codes: Ints

    def recoded(self, numbers: Mapping[Label, int]) -> Ints:
        return np.array([numbers[value] for value in self.values], np.int32)[self.codes]


@dataclass(frozen=True)
class Block:
    keys: Keys  # sorted; the ids in `rows` are places in it
    rows: Rows
    labels: Labels | None
    groups: Longs | None = None  # rows that share a group, other than -1, share a fold


@dataclass(frozen=True)
class Summary:
    """What the driver needs to know of a block, without opening it."""

    rows: int
    keys: int
    nonzeros: int
    label_counts: list[tuple[Label, int]]


def write_block(path: Path, block: Block) -> None:
    assert block.labels is not None
    arrays: dict[str, NDArray[Any] | None] = {
        "key_offsets": block.keys.offsets,
        "key_bytes": block.keys.data,
        "key_counts": np.bincount(block.rows.ids, minlength=len(block.keys)),
        "offsets": block.rows.offsets,
        "ids": block.rows.ids,
        "values": block.rows.values,
        "labels": block.labels.codes,
        "groups": block.groups,
    }
    write_arrays(path, arrays, block.labels.values)


def open_block(path: Path) -> Block:
    arrays, labels = map_arrays(path)
    return Block(
        Keys(arrays["key_offsets"], arrays["key_bytes"]),
        Rows(arrays["offsets"], arrays["ids"], arrays.get("values")),
        Labels(labels, arrays["labels"]),
        arrays.get("groups"),
    )


def counted_keys(path: Path) -> tuple[Keys, Longs]:
    """A block's keys, and the number of its rows that have each."""
    arrays, _ = map_arrays(path)
    return Keys(arrays["key_offsets"], arrays["key_bytes"]), arrays["key_counts"]


def summarise(block: Block) -> Summary:
    assert block.labels is not None
    counts = np.bincount(block.labels.codes).tolist()
    label_counts = list(zip(block.labels.values, counts, strict=True))
    return Summary(len(block.rows), len(block.keys), len(block.rows.ids), label_counts)
