"""A block holds the extracted examples of one piece of input, with a lexicon of its own."""

import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from chares import saved_as
from chares.learners.data.store import Array, map_arrays, write_arrays
from chares.learners.fingerprints.digests import file_digest
from chares.native.arrays import Doubles, Floats, Ints, Longs, Rows
from chares.native.lexicon import Keys
from chares.native.linear import squared_norms

Label = str | int | float | bool
# This says how the examples' labels are read, and is None if they are not.
Labelling = Literal["classes", "numbers", "sets"] | None


def sorted_labels(labels: Iterable[Label]) -> list[Label]:
    """Returns the distinct labels in order, with the numbers before the strings."""
    distinct = dict.fromkeys(labels)
    numbers = sorted([each for each in distinct if not isinstance(each, str)])
    return [*numbers, *sorted([each for each in distinct if isinstance(each, str)])]


@dataclass(frozen=True)
class Labels:
    """Row `i` has the label `values[codes[i]]`. A block's values are in order of appearance."""

    values: list[Label]
    codes: Ints

    @staticmethod
    def of(labels: Sequence[Label]) -> "Labels":
        numbers = {label: code for code, label in enumerate(dict.fromkeys(labels))}
        return Labels(list(numbers), np.array([numbers[label] for label in labels], np.int32))

    @staticmethod
    def joined(parts: Sequence["Labels"]) -> "Labels":
        values = Labels.of([value for part in parts for value in part.values])
        numbers = values.numbers()
        return Labels(values.values, np.concatenate([part.recoded(numbers) for part in parts]))

    def listed(self) -> list[Label]:
        values = np.fromiter(self.values, object, len(self.values))
        found: list[Label] = values[self.codes].tolist()
        return found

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
    keys: Keys  # The keys are sorted, and the ids in `rows` index them.
    rows: Rows
    labels: Labels | None
    targets: Doubles | None = None  # Regression has these in place of labels.
    groups: Longs | None = None  # Rows that share a group, other than -1, share a fold.
    costs: Floats | None = None  # These are the rows' sample weights.
    starts: Longs | None = None  # If the rows are tokens, the sentences start at these rows.
    votes: Longs | None = None  # For each tagging scheme, this counts the tags that fit it.

    @property
    def units(self) -> int:
        """Counts the examples or sentences. Each goes whole to one shard and one fold."""
        return len(self.rows) if self.starts is None else len(self.starts) - 1


@saved_as("chares:Magnitudes")
@dataclass(frozen=True)
class Magnitudes:
    largest: float = 0.0  # This is the largest absolute value.
    longest: float = 0.0  # This is the largest squared norm of a row.
    total: float = 0.0  # This is the sum of the rows' squared norms.
    targets: float = 0.0  # This is the sum of the regression targets.
    squared_targets: float = 0.0

    def __add__(self, other: "Magnitudes") -> "Magnitudes":
        largest, longest = max(self.largest, other.largest), max(self.longest, other.longest)
        sums = map(operator.add, astuple(self)[2:], astuple(other)[2:])
        return Magnitudes(largest, longest, *sums)


@dataclass(frozen=True)
class BlockSummary:
    """Holds what the driver needs to know about a block, so that it need not open the file."""

    rows: int
    keys: int
    label_counts: dict[Label, int]
    magnitudes: Magnitudes
    units: int
    votes: list[int]
    checksum: str


def write_block(path: Path, block: Block) -> None:
    arrays: dict[str, Array | None] = {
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
    write_arrays(path, arrays, block.labels.values if block.labels else None)


def open_block(path: Path) -> Block:
    arrays, labels = map_arrays(path)
    return Block(
        Keys(arrays["key_offsets"], arrays["key_bytes"]),
        Rows(arrays["offsets"], arrays["ids"], arrays.get("values")),
        None if labels is None else Labels(labels, arrays["labels"]),
        *map(arrays.get, ("targets", "groups", "costs", "starts", "votes")),
    )


def counted_keys(path: Path) -> tuple[Keys, Longs]:
    """Returns a block's keys, and the number of rows in which each occurs."""
    arrays, _ = map_arrays(path)
    return Keys(arrays["key_offsets"], arrays["key_bytes"]), arrays["key_counts"]


def summarise(path: Path) -> BlockSummary:
    block = open_block(path)
    rows, counts = block.rows, {}
    if block.labels is not None:
        counts = dict(
            zip(block.labels.values, np.bincount(block.labels.codes).tolist(), strict=True)
        )
    votes = [] if block.votes is None else block.votes.tolist()
    shape = len(rows), len(block.keys)
    return BlockSummary(*shape, counts, magnitudes_of(block), block.units, votes, file_digest(path))


def magnitudes_of(block: Block) -> Magnitudes:
    return magnitudes_of_rows(block.rows, block.targets)


def magnitudes_of_rows(rows: Rows, targets: Doubles | None) -> Magnitudes:
    largest = min(len(rows.ids), 1) if rows.values is None else np.abs(rows.values).max(initial=0)
    norms = np.minimum(squared_norms(rows), np.finfo(np.float32).max)
    targets = np.zeros(0) if targets is None else targets
    sizes = largest, norms.max(initial=0), norms.sum(dtype=float), targets.sum(), (targets**2).sum()
    return Magnitudes(*map(float, sizes))


_WHOLE_NUMBER = re.compile(r"(?:\+|(-))?(0|[1-9][0-9]*)(?:\.0+)?")


def spelling(label: Label) -> str:
    """Returns the text that all the spellings of a label share.

    A DataFrame's 1 is a file's "1", "+1" or "1.0". Other labels that are equal as numbers may be
    codes or versions, so "01" is not "1", and "1.10" is not "1.1".
    """
    whole = _WHOLE_NUMBER.fullmatch(text := str(label))
    if whole is None:
        return text
    sign, digits = whole.groups("")
    return digits if digits == "0" else sign + digits


def merged_spellings(labels: Iterable[Label]) -> dict[Label, Label]:
    """Maps each label to the shortest spelling of it among the labels."""
    labels = list(labels)
    shortest: dict[str, Label] = {}
    for label in sorted(labels, key=lambda x: (len(str(x)), isinstance(x, str), str(x))):
        shortest.setdefault(spelling(label), label)
    return {label: shortest[spelling(label)] for label in labels}
