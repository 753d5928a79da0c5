"""Reads a pandas or polars DataFrame, or an Arrow table, without importing those libraries."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import chares
from chares.learners.data.arrow import python_values
from chares.learners.data.row import Row, Value, plain_name
from chares.learners.data.source import Source
from chares.learners.data.table import Table
from chares.learners.fingerprints.digests import digest

_PIECE_ROWS = 4096


class _Pandas:
    """Gives each library's table one interface. The other libraries' classes derive from it."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame

    def names(self) -> list[Any]:
        return list(self.frame.columns)

    def renamed(self, names: tuple[str, ...]) -> Any:
        return self.frame.set_axis(names, axis=1)

    def size(self) -> int:
        return int(self.frame.memory_usage(deep=True).sum())

    def index(self, position: int) -> object:
        return self.frame.index[position]

    def columns(self, start: int) -> list[list[Value]]:
        """Returns a piece's columns as lists of Python values, with None for every missing one."""
        rows = self.frame.iloc[start : start + _PIECE_ROWS]
        return [x.astype(object).where(x.notna(), None).tolist() for _, x in rows.items()]


class _Polars(_Pandas):
    def renamed(self, names: tuple[str, ...]) -> Any:
        return self.frame.rename(dict(zip(self.names(), names, strict=True)))

    def size(self) -> int:
        return int(self.frame.estimated_size())

    def index(self, position: int) -> object:
        return position

    def columns(self, start: int) -> list[list[Value]]:
        columns = self.frame.slice(start, _PIECE_ROWS).get_columns()
        return [(x.fill_nan(None) if x.dtype.is_float() else x).to_list() for x in columns]


class _Arrow(_Pandas):
    def names(self) -> list[Any]:
        return list(self.frame.column_names)

    def renamed(self, names: tuple[str, ...]) -> Any:
        return self.frame.rename_columns(list(names))

    def size(self) -> int:
        return int(self.frame.nbytes)

    def index(self, position: int) -> object:
        return position

    def columns(self, start: int) -> list[list[Value]]:
        return list(map(python_values, self.frame.slice(start, _PIECE_ROWS).columns))


def _library_of(value: object) -> type[_Pandas] | None:
    kind = type(value)
    if hasattr(kind, "collect_schema") and not hasattr(kind, "iter_rows"):
        raise TypeError("a polars LazyFrame has no rows yet; pass its .collect()")
    if not hasattr(value, "columns"):
        return None
    if hasattr(value, "iloc"):
        return _Pandas
    if hasattr(kind, "iter_rows") and hasattr(kind, "get_columns"):
        return _Polars
    return _Arrow if hasattr(kind, "column_names") and hasattr(kind, "slice") else None


def is_frame(value: object) -> bool:
    return _library_of(value) is not None


def rows_of(frame: Any) -> Iterator[Row]:
    table = _wrapped(frame)
    for start in range(0, len(frame), _PIECE_ROWS):
        yield from _rows(table, start)


def _wrapped(frame: Any) -> _Pandas:
    return (_library_of(frame) or _Pandas)(frame)


def _rows(table: _Pandas, start: int) -> Iterator[Row]:
    names = table.names()
    if repeated := [name for name, copies in Counter(names).items() if copies > 1]:
        raise chares.InputError(
            f"two columns of the DataFrame are named {repeated[0]!r}; rename or drop one"
        )
    for cells in zip(*table.columns(start), strict=True):
        yield Row(zip(names, cells, strict=True))


@dataclass(frozen=True)
class FramePiece:
    start: int
    digest: str


class Frame(Source[FramePiece]):
    """Reads a DataFrame. Every rank has it from the spec, so a piece only says which rows."""

    def __init__(self, frame: Any, columns: tuple[str, ...] | None) -> None:
        table = _wrapped(frame)
        known = {plain_name(str(name)) for name in table.names()}
        if columns and not known >= {plain_name(name) for name in columns}:
            if len(columns) != len(table.names()):
                raise chares.InputError(
                    f"columns= names {list(columns)}, but the DataFrame has {table.names()}"
                )
            table = _wrapped(table.renamed(columns))
        self._table = table

    def __str__(self) -> str:
        return "the DataFrame"

    def definition(self) -> str:
        return self.fingerprint(Path())

    def size(self) -> int:
        return self._table.size()

    def fingerprint(self, spool: Path) -> str:
        return digest([self._table.names(), self.split(spool)])

    def split(self, spool: Path) -> list[FramePiece]:
        return [self._piece(start) for start in range(0, len(self._table.frame), _PIECE_ROWS)]

    def examples(self, piece: FramePiece) -> Iterator[tuple[int, Row]]:
        if chares.rank() != 0 and self._piece(piece.start) != piece:
            raise chares.InputError(
                "the DataFrame differs from rank to rank, as each rank builds its own; "
                "give any shuffling or sampling in the spec a fixed random_state"
            )
        return enumerate(_rows(self._table, piece.start), piece.start)

    def place(self, piece: FramePiece, position: int) -> str:
        return f"the DataFrame, row {self._table.index(position)}"

    def at(self, path: str) -> Table:
        return Table(path)

    def _piece(self, start: int) -> FramePiece:
        return FramePiece(start, digest(self._table.columns(start)))
