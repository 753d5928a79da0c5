"""Writes a table as CSV, TSV or Parquet. Any rank encodes some rows, and rank 0 saves them."""

import contextlib
import csv
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

from chares import InputError
from chares.learners.data.arrow import import_pyarrow, python_values
from chares.learners.data.file_types import is_named_as_parquet
from chares.learners.data.row import Value
from chares.learners.data.store import is_stream
from chares.learners.data.workbook import cell_text

# Each column is a list of Python values, or an Arrow array.
Columns = Mapping[str, Any]
Saving = contextlib.AbstractContextManager[Callable[[bytes], object]]

_DELIMITED_NAME = re.compile(r"\.([ct]sv)(\.(gz|bz2|xz|zst))?$", re.IGNORECASE)
# In East Asian settings, a spreadsheet also takes the full-width forms of these signs.
_FORMULA = re.compile(r"[\t\r]|\s*[-+=@\uff0d\uff0b\uff1d\uff20]")
_NUMBER = re.compile(r" *[-+]([.,]?\d[\d.,]*([eE][-+]?\d+)?%?)? *", re.ASCII)


class TableWriter(ABC):
    @abstractmethod
    def encode(self, columns: Columns) -> bytes:
        """Encodes some rows. It runs on any rank."""

    @abstractmethod
    def saving(self, file: IO[bytes], names: Sequence[str], spool: Path) -> Saving:
        """Yields a function that takes what `encode` has returned, in order."""


def writer_for(path: Path | None) -> TableWriter:
    """Chooses by the suffix. Standard output, and any other stream that has none, gets CSV."""
    if path and is_named_as_parquet(path.name):
        import_pyarrow(path)
        return ParquetWriter(path)
    if path and (found := _DELIMITED_NAME.search(path.name)):
        return DelimitedWriter("\t" if found[1].lower() == "tsv" else ",")
    if path and not is_stream(path):
        raise InputError(f"{path}: end the output's name with .csv, .tsv or .parquet")
    return DelimitedWriter(",")


def not_a_formula(text: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would calculate, but not a number."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


@dataclass(frozen=True)
class DelimitedWriter(TableWriter):
    delimiter: str

    def encode(self, columns: Columns) -> bytes:
        lists = (x if isinstance(x, list) else python_values(x) for x in columns.values())
        return self._lines(zip(*lists, strict=True))

    @contextlib.contextmanager
    def saving(
        self, file: IO[bytes], names: Sequence[str], spool: Path
    ) -> Iterator[Callable[[bytes], object]]:
        header = [self._lines([names])]  # It waits for the first rows, which may be an error.
        yield lambda rows: file.write(header.pop() + rows if header else rows)

    def _lines(self, rows: Iterable[Iterable[Value]]) -> bytes:
        # The csv module quotes only the line ends that it writes, so it must be left with CRLF.
        lines: list[str] = []
        writer = csv.writer(SimpleNamespace(write=lines.append), delimiter=self.delimiter)
        writer.writerows([not_a_formula(cell_text(cell)) for cell in row] for row in rows)
        return "".join(f"{line[:-2]}\n" for line in lines).encode(errors="backslashreplace")


@dataclass(frozen=True)
class ParquetWriter(TableWriter):
    path: Path

    def encode(self, columns: Columns) -> bytes:
        pa, arrays = import_pyarrow(self.path), {}
        for name, values in columns.items():
            with self._reporting_errors(f"the column {name!r}"):
                arrays[name] = pa.array(values) if isinstance(values, list) else values
        table, sink = pa.table(arrays), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write_table(table)
        return bytes(sink.getvalue())

    @contextlib.contextmanager
    def saving(
        self, file: IO[bytes], names: Sequence[str], spool: Path
    ) -> Iterator[Callable[[bytes], object]]:
        """Keeps the rows in the spool until the end. Only then are the columns' types known, as a
        field of JSON may be null in one piece, whole in the next, and fractional in the last."""
        pa, parts = import_pyarrow(self.path), list[tuple[int, Any]]()
        with (spool / "rows").open("w+b") as held:
            yield lambda rows: parts.append((held.write(rows), pa.ipc.open_stream(rows).schema))
            held.seek(0)
            with self._reporting_errors("a column"):
                schema = pa.unify_schemas([x for _, x in parts], promote_options="permissive")
                with pa.parquet.ParquetWriter(file, schema) as writer:
                    for size, _ in parts:
                        table = pa.ipc.open_stream(held.read(size)).read_all()
                        writer.write_table(table.cast(schema))

    @contextlib.contextmanager
    def _reporting_errors(self, what: str) -> Iterator[None]:
        try:
            yield
        except (import_pyarrow(self.path).ArrowException, OverflowError, UnicodeError) as error:
            raise InputError(
                f"{self.path}: {what} has values that no one Parquet type holds ({error}); "
                "leave it out, or write CSV"
            ) from None
