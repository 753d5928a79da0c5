"""A source for examples that a program holds as a sparse matrix. The ranks map it from a file."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chares.learners.data.blocks import Block, Labelling
from chares.learners.data.indexed import Indexed, indexed_block
from chares.learners.data.row import Row
from chares.learners.data.source import digest_of
from chares.learners.data.store import map_arrays, write_arrays
from chares.native.arrays import Doubles, Floats, Rows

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
        return digest_of(Path(self.path))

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
