"""Sources whose features are numbered already, so that no Python runs for each example."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chares.learners.data.blocks import Block, Label, Labelling, Labels
from chares.learners.data.row import Row
from chares.learners.data.source import PieceT, Source
from chares.learners.data.store import map_arrays, write_arrays
from chares.learners.fingerprints.digests import file_digest
from chares.native.arrays import Doubles, Floats, Ints, Longs, Rows
from chares.native.lexicon import Keys

INDEX_DIGITS = 10
_POWERS = 10 ** np.arange(INDEX_DIGITS - 1, -1, -1)


# Keys start with the name of the default feature, `features.extraction.INDICES`.
_PREFIX = np.frombuffer(b"index\0", np.uint8)


class Indexed(Source[PieceT]):
    multilabel = False  # If so, the default label is a set.

    @abstractmethod
    def block(self, piece: PieceT, labelling: Labelling) -> Block:
        """Returns the block that extracting the default label and feature would give."""


def indexed_block(
    rows: Rows,
    labels: Doubles,
    labelling: Labelling,
    groups: Longs | None = None,
    costs: Floats | None = None,
) -> Block:
    indices, ids = _renumber(rows.ids)
    text = np.empty((len(indices), len(_PREFIX) + INDEX_DIGITS), np.uint8)
    text[:, : len(_PREFIX)], left = _PREFIX, indices.astype(np.uint32)
    for place in range(1, INDEX_DIGITS + 1):
        tens = left // 10
        text[:, -place], left = left - 10 * tens + ord("0"), tens
    keys = Keys(np.arange(len(indices) + 1) * text.shape[1], text.reshape(-1))
    classes = classes_of(labels) if labelling == "classes" else None
    targets = labels if labelling == "numbers" else None
    return Block(keys, Rows(rows.offsets, ids, rows.values), classes, targets, groups, costs)


def indices_of_keys(lexicon: Keys) -> Longs:
    """Returns the index that each key stands for, in a lexicon of `INDICES` alone."""
    digits = lexicon.data.reshape(len(lexicon), -1)[:, -INDEX_DIGITS:] - ord("0")
    indices: Longs = np.einsum("ij,j->i", digits, _POWERS)
    return indices


def has_index_keys(lexicon: Keys) -> bool:
    """Says whether a lexicon is of `INDICES` alone. Its keys are sorted, so the ends decide."""
    ends = (0, len(lexicon) - 1) if len(lexicon) else ()
    return all(lexicon.key(at).startswith(_PREFIX.tobytes()) for at in ends)


def as_written(label: float) -> Label:
    """Returns a whole number as an int, and any other label as it is."""
    return int(label) if label.is_integer() else label


def classes_of(labels: Doubles) -> Labels:
    """Returns numeric labels as classes, in the order first seen."""
    values, firsts, codes = np.unique(labels, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    met = [as_written(value) for value in values[order].tolist()]
    return Labels(met, np.argsort(order).astype(np.int32)[codes])


def _renumber(indices: Ints) -> tuple[Longs, Ints]:
    """Returns the distinct indices in order, and each entry's position among them."""
    most = int(indices.max(initial=0))
    if most > 32 * len(indices):  # A lookup table that large would cost more than a sort.
        distinct, places = np.unique(indices, return_inverse=True)
        return distinct.astype(np.int64), places.astype(np.int32)
    used, table = np.zeros(most + 1, bool), np.empty(most + 1, np.int32)
    used[indices] = True
    found = np.flatnonzero(used)
    table[found] = np.arange(len(found))
    return found, table[indices]


_PIECE_NONZEROS = 1 << 20


@dataclass(frozen=True)
class Matrix(Indexed[tuple[int, int]]):
    """A source for a program's sparse matrix, stored in a file. No feature function can read it."""

    path: str

    @staticmethod
    def store(path: Path, rows: Rows, labels: Doubles, costs: Floats | None) -> "Matrix":
        write_arrays(path, {**vars(rows), "labels": labels, "costs": costs})
        return Matrix(str(path))

    def __str__(self) -> str:
        return "the matrix"

    def size(self) -> int:
        return Path(self.path).stat().st_size

    def fingerprint(self, spool: Path) -> str:
        return file_digest(Path(self.path))

    def split(self, spool: Path) -> list[tuple[int, int]]:
        offsets = map_arrays(Path(self.path))[0]["offsets"]
        cuts = offsets.searchsorted(np.arange(0, offsets[-1], _PIECE_NONZEROS))
        return list(itertools.pairwise(sorted({0, *cuts.tolist(), len(offsets) - 1})))

    def block(self, piece: tuple[int, int], labelling: Labelling) -> Block:
        arrays, _ = map_arrays(Path(self.path))
        start, stop = piece
        offsets = arrays["offsets"][start : stop + 1]
        ids, values = (arrays[name][offsets[0] : offsets[-1]] for name in ("ids", "values"))
        rows = Rows(offsets - offsets[0], ids, None if (values == 1).all() else values)
        costs = arrays["costs"][start:stop] if "costs" in arrays else None
        return indexed_block(rows, arrays["labels"][start:stop], labelling, costs=costs)

    def examples(self, piece: tuple[int, int]) -> Iterator[tuple[int, Row]]:
        raise TypeError("a matrix has no fields for features to read")

    def place(self, piece: tuple[int, int], position: int) -> str:
        return f"row {piece[0] + position}"

    def at(self, path: str) -> "Matrix":
        return Matrix(path)
