"""Reads Parquet files. Rank 0 reads only their footers, and any rank reads a piece's row groups."""

import contextlib
import dataclasses
import functools
import glob
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chares import InputError, refresh
from chares.learners.data.arrow import import_pyarrow, python_values
from chares.learners.data.layout import Options
from chares.learners.data.row import LazyRow, Row, Value, plain_name
from chares.learners.data.source import (
    GlobMatches,
    Source,
    TextSource,
    expand_glob,
    packed_runs,
    piece_bytes,
)
from chares.learners.data.workbook import cell_text
from chares.learners.fingerprints.digests import file_stamp

# A column of repeated values takes few bytes in the file, so a row counts for at least this many.
_LEAST_ROW_BYTES = 64
_BUFFER_BYTES = 1 << 20
_MOST_CURSORS = 2


@dataclass(frozen=True)
class RowRange:
    """The rows from `start` to `stop` of one row group."""

    name: str
    path: str
    group: int
    start: int
    stop: int
    rows_before: int  # The file has this many rows before the group.
    columns: dict[str, str]  # It maps the name of each field to that of its column.


ParquetPiece = list[RowRange]


@dataclass(frozen=True)
class Parquet(TextSource, Source[ParquetPiece]):
    given: Options = field(default_factory=Options)
    selects: bool = False  # If so, it reads no columns but the given ones.
    as_text: bool = False  # If so, cells are strings, for features that were written for CSV.

    def size(self) -> int:
        return 2 * super().size()  # Its pages are compressed.

    def split(self, spool: Path) -> list[ParquetPiece]:
        groups = [each for file in self.binaries(spool).items() for each in self._groups(*file)]
        limit, ranges = piece_bytes(sum(size for _, size in groups)), []
        for group, size in groups:
            step = max(1, group.stop * limit // size)
            for start in range(0, group.stop, step):
                stop = min(start + step, group.stop)
                part = dataclasses.replace(group, start=start, stop=stop)
                ranges.append((part, size * (stop - start) // group.stop))
        return packed_runs(ranges, limit)

    def examples(self, piece: ParquetPiece) -> Iterator[tuple[int, Row]]:
        first = 0
        for rows in piece:
            table = read_rows(rows, list(rows.columns.values()))
            values = functools.cache(functools.partial(self._values, table, rows.columns))
            names = tuple(rows.columns)
            for at in range(len(table)):
                yield first + at, LazyRow(names, values, at)
            first += len(table)

    def place(self, piece: ParquetPiece, position: int) -> str:
        for rows in piece:
            if position < rows.stop - rows.start:
                break
            position -= rows.stop - rows.start
        return f"{rows.name}, row {rows.rows_before + rows.start + position + 1}"

    def arrow_columns(self, piece: ParquetPiece, names: Sequence[str]) -> list[Any]:
        """Returns those fields of a piece as Arrow arrays, which keep the columns' exact types."""
        pa, tables = import_pyarrow(self), []
        for rows in piece:
            known = _by_any_spelling(rows.columns)
            columns = [known.get(name, known.get(plain_name(name))) for name in names]
            if None in columns:
                raise _no_column(rows.name, names[columns.index(None)], list(rows.columns))
            chosen = list(map(str, columns))
            tables.append(read_rows(rows, chosen).select(chosen).rename_columns(names))
        try:
            return list(pa.concat_tables(tables, promote_options="permissive").columns)
        except pa.ArrowException as error:
            raise InputError(f"{self}: a column's type differs between files ({error})") from None

    def _values(self, table: Any, columns: dict[str, str], name: str) -> list[Value]:
        values = python_values(table.column(columns[name]))
        return list(map(cell_text, values)) if self.as_text else values

    def _matches(self) -> GlobMatches:
        """Takes a folder for the Parquet files in it, which is how Spark and Dask write a table."""
        for path in [each for each in self.candidates() if self.exists(each)][:1]:
            if path.is_dir() and (found := expand_glob("*.parquet", path).files):
                return GlobMatches({os.path.join(self.path, x): y for x, y in found.items()}, [])
        return super()._matches()

    def _groups(self, name: str, path: Path) -> Iterator[tuple[RowRange, int]]:
        """Yields each row group that has rows, and about how many bytes it unpacks to."""
        with _reporting_errors(name), _opened(name, str(path)) as file:
            columns, footer = self._columns(name, file.schema_arrow.names), file.metadata
        before = 0
        for at in range(footer.num_row_groups):
            if count := (group := footer.row_group(at)).num_rows:
                size = max(group.total_byte_size, _LEAST_ROW_BYTES * count)
                yield RowRange(name, str(path), at, 0, count, before, columns), size
            before += count

    def _columns(self, name: str, found: list[str]) -> dict[str, str]:
        if repeated := [each for each, copies in Counter(found).items() if copies > 1]:
            raise InputError(f"{name}: two columns are named {repeated[0]!r}; rename or drop one")
        given, needed = self.given.columns or (), self.given.needed()
        every = {each: each for each in found}
        known = _by_any_spelling(every)
        named = {x: y for x in given if (y := known.get(x, known.get(plain_name(x))))}
        if not (missing := [each for each in needed if each not in named]):
            return named if self.selects else every
        for names in (given, needed):
            if self.given.header and len(names) == len(found):
                return dict(zip(names, found, strict=True))
        raise _no_column(name, missing[0], found)


def _by_any_spelling(columns: dict[str, str]) -> dict[str, str]:
    return {plain_name(name): column for name, column in columns.items()} | columns


def _no_column(file: str, name: str, found: list[str]) -> InputError:
    return InputError(f"{file} has no column {name!r}, only {', '.join(map(repr, found[:20]))}")


def has_parquet_files(folder: Path) -> bool:
    return bool(glob.glob("*.parquet", root_dir=folder))


class _Cursor:
    """Reads a row group in batches. A group can be decoded only from its start, so a rank keeps its
    place for the next piece that it is given, which is nearly always further on."""

    def __init__(self, file: Any, rows: RowRange, columns: Sequence[str]) -> None:
        self.size, self.start = file.metadata.row_group(rows.group).num_rows, 0
        self._held: list[Any] = []  # These batches follow each other, from the row `start`.
        self._batches = file.iter_batches(
            rows.stop - rows.start, [rows.group], columns, use_threads=False
        )

    def read(self, start: int, stop: int) -> Any:
        import pyarrow as pa

        while self.start + sum(map(len, self._held)) < stop:
            self._held.append(next(self._batches))
            while self._held and self.start + len(self._held[0]) <= start:
                self.start += len(self._held.pop(0))
        return pa.Table.from_batches(self._held).slice(start - self.start, stop - start)


_cursors: dict[object, _Cursor] = {}


def read_rows(rows: RowRange, columns: Sequence[str]) -> Any:
    """Returns those columns of the rows, as an Arrow table."""
    with _reporting_errors(rows.name):
        key = rows.path, file_stamp(refresh(rows.path)), rows.group, tuple(columns)
        cursor = _cursors.pop(key, None)
        if cursor is None or cursor.start > rows.start:
            cursor = _Cursor(_opened(rows.name, rows.path), rows, columns)
        table = cursor.read(rows.start, rows.stop)
    if rows.stop < cursor.size:
        _cursors[key] = cursor
        for oldest in list(_cursors)[:-_MOST_CURSORS]:
            del _cursors[oldest]
    return table


def _opened(name: str, path: str) -> Any:
    pa = import_pyarrow(name)
    # With a buffer, it reads pages as they are needed, and not a whole column of the row group.
    return pa.parquet.ParquetFile(pa.OSFile(path), buffer_size=_BUFFER_BYTES, pre_buffer=False)


@contextlib.contextmanager
def _reporting_errors(name: str) -> Iterator[None]:
    pa = import_pyarrow(name)
    try:
        yield
    except (pa.ArrowException, OSError, StopIteration, UnicodeDecodeError) as error:
        raise InputError(
            f"{name} is not a Parquet file, or is cut off or damaged ({str(error).strip()}); "
            "copy it again, or for text use read.table"
        ) from None
