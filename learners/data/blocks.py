"""A block: the extracted examples of one piece of input, numbered by a lexicon of its own."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from chares import saved_as
from chares.learners.data.source import digest_of
from chares.learners.data.store import map_arrays, write_arrays
from chares.native.arrays import Doubles, Floats, Ints, Longs, Rows
from chares.native.lexicon import Keys
from chares.native.linear import squared_norms

Label = str | int | float | bool
# How the examples' labels are read, if at all.
Labelling = Literal["classes", "numbers"] | None


def sorted_labels(labels: Iterable[Label]) -> list[Label]:
    return sorted(dict.fromkeys(labels), key=lambda label: (isinstance(label, str), label))


@dataclass(frozen=True)
class Labels:
    """Row `i` has the label `values[codes[i]]`. In a block, the values are as first met."""

    values: list[Label]
    codes: Ints

    @staticmethod
    def of(labels: Sequence[Label]) -> "Labels":
        numbers = {label: code for code, label in enumerate(dict.fromkeys(labels))}
        return Labels(list(numbers), np.array([numbers[label] for label in labels], np.int32))

    def listed(self) -> list[Label]:
        return list(map(self.values.__getitem__, self.codes.tolist()))

    def numbers(self) -> dict[Label, int]:
        return {value: code for code, value in enumerate(self.values)}

    def renamed(self, names: Mapping[Label, Label]) -> "Labels":
        """Returns the labels under new names. Those that get the same name become one value."""
        merged = Labels.of([names[value] for value in self.values])
        return Labels(merged.values, merged.codes[self.codes])

    def recoded(self, numbers: Mapping[Label, int]) -> Ints:
        return np.array([numbers[value] for value in self.values], np.int32)[self.codes]


@dataclass(frozen=True)
class Block:
    keys: Keys  # sorted; the ids in `rows` are places in it
    rows: Rows
    labels: Labels | None
    targets: Doubles | None = None  # in place of the labels, where those are numbers
    groups: Longs | None = None  # rows that share a group, other than -1, share a fold
    costs: Floats | None = None  # how much each row counts
    starts: Longs | None = None  # of the sentences, if the rows are tokens
    votes: Longs | None = None  # for each scheme in which their spans may have been written

    @property
    def units(self) -> int:
        """The examples or sentences, each of which goes whole to one shard and one fold."""
        return len(self.rows) if self.starts is None else len(self.starts) - 1


@saved_as("chares:Magnitudes")
@dataclass(frozen=True)
class Magnitudes:
    largest: float = 0.0  # of the values' sizes
    longest: float = 0.0  # of the rows' squared lengths
    total: float = 0.0  # of those
    targets: float = 0.0  # their sum
    squared_targets: float = 0.0

    def __add__(self, other: "Magnitudes") -> "Magnitudes":
        largest, longest = max(self.largest, other.largest), max(self.longest, other.longest)
        return Magnitudes(
            largest, longest, *map(operator.add, astuple(self)[2:], astuple(other)[2:])
        )


@dataclass(frozen=True)
class Summary:
    """What the driver needs to know of a block, without opening it."""

    rows: int
    keys: int
    label_counts: list[tuple[Label, int]]
    magnitudes: Magnitudes
    units: int
    votes: list[int]
    checksum: str


def write_block(path: Path, block: Block) -> None:
    arrays: dict[str, NDArray[Any] | None] = {
        "key_offsets": block.keys.offsets,
        "key_bytes": block.keys.data,
        "key_counts": np.bincount(block.rows.ids, minlength=len(block.keys)),
        "offsets": block.rows.offsets,
        "ids": block.rows.ids,
        "values": block.rows.values,
        "labels": block.labels.codes if block.labels else None,
        "targets": block.targets,
        "groups": block.groups,
        "costs": block.costs,
        "starts": block.starts,
        "votes": block.votes,
    }
    write_arrays(path, arrays, block.labels and block.labels.values)


def open_block(path: Path) -> Block:
    arrays, labels = map_arrays(path)
    return Block(
        Keys(arrays["key_offsets"], arrays["key_bytes"]),
        Rows(arrays["offsets"], arrays["ids"], arrays.get("values")),
        None if labels is None else Labels(labels, arrays["labels"]),
        *map(arrays.get, ("targets", "groups", "costs", "starts", "votes")),
    )


def counted_keys(path: Path) -> tuple[Keys, Longs]:
    """A block's keys, and the number of its rows that have each."""
    arrays, _ = map_arrays(path)
    return Keys(arrays["key_offsets"], arrays["key_bytes"]), arrays["key_counts"]


def summarise(path: Path) -> Summary:
    block = open_block(path)
    rows, counts = block.rows, []
    if block.labels is not None:
        counts = [*zip(block.labels.values, np.bincount(block.labels.codes).tolist(), strict=True)]
    largest = bool(len(rows.ids)) if rows.values is None else np.abs(rows.values).max(initial=0)
    norms = np.minimum(squared_norms(rows), np.finfo(np.float32).max)
    targets = np.zeros(0) if block.targets is None else block.targets
    sizes = largest, norms.max(initial=0), norms.sum(dtype=float), targets.sum(), (targets**2).sum()
    magnitudes = Magnitudes(*map(float, sizes))
    votes = [] if block.votes is None else block.votes.tolist()
    return Summary(
        len(rows), len(block.keys), counts, magnitudes, block.units, votes, digest_of(path)
    )
