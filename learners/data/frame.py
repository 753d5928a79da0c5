"""Reads a pandas DataFrame, without importing pandas."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import chares
from chares.learners.data.row import Row, Value, plain_name
from chares.learners.data.source import Source
from chares.learners.data.table import Table
from chares.learners.fingerprints.digests import digest

_PIECE_ROWS = 4096


def is_frame(value: object) -> bool:
    return hasattr(value, "iloc") and hasattr(value, "columns")


def rows_of(frame: Any) -> Iterator[Row]:
    names = list(frame.columns)
    if repeated := [name for name, copies in Counter(names).items() if copies > 1]:
        raise chares.InputError(
            f"two columns of the DataFrame are named {repeated[0]!r}; rename or drop one"
        )
    for cells in zip(*_columns(frame), strict=True):
        yield Row(dict(zip(names, cells, strict=True)))


@dataclass(frozen=True)
class FramePiece:
    start: int
    digest: str


class Frame(Source[FramePiece]):
    """Reads a DataFrame. Every rank has it from the spec, so a piece only says which rows."""

    def __init__(self, frame: Any, columns: tuple[str, ...] | None) -> None:
        known = {plain_name(str(name)) for name in frame.columns}
        if columns and not known >= {plain_name(name) for name in columns}:
            if len(columns) != len(frame.columns):
                raise chares.InputError(
                    f"columns= names {list(columns)}, but the DataFrame has {list(frame.columns)}"
                )
            frame = frame.set_axis(columns, axis=1)
        self._frame = frame

    def __str__(self) -> str:
        return "the DataFrame"

    def definition(self) -> str:
        return self.fingerprint(Path())

    def size(self) -> int:
        return int(self._frame.memory_usage(deep=True).sum())

    def fingerprint(self, spool: Path) -> str:
        return digest([list(self._frame.columns), self.split(spool)])

    def split(self, spool: Path) -> list[FramePiece]:
        return [self._piece(start) for start in range(0, len(self._frame), _PIECE_ROWS)]

    def examples(self, piece: FramePiece) -> Iterator[tuple[int, Row]]:
        if chares.rank() != 0 and self._piece(piece.start) != piece:
            raise chares.InputError(
                "the DataFrame differs from rank to rank, as each rank builds its own; "
                "give any shuffling or sampling in the spec a fixed random_state"
            )
        return enumerate(rows_of(self._rows(piece.start)), piece.start)

    def place(self, piece: FramePiece, position: int) -> str:
        return f"the DataFrame, row {self._frame.index[position]}"

    def at(self, path: str) -> Table:
        return Table(path)

    def _rows(self, start: int) -> Any:
        return self._frame.iloc[start : start + _PIECE_ROWS]

    def _piece(self, start: int) -> FramePiece:
        return FramePiece(start, digest(_columns(self._rows(start))))


def _columns(frame: Any) -> list[list[Value]]:
    """Returns the columns as lists of Python values, with None for every missing one."""
    return [cells.astype(object).where(cells.notna(), None).tolist() for _, cells in frame.items()]
