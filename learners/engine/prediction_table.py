"""Writes predictions as a table, beside the input's columns that `--keep` names."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from chares import InputError
from chares.learners.data.jsonl import JsonLines
from chares.learners.data.parquet import Parquet
from chares.learners.data.row import NoFieldError, Value, plain_name
from chares.learners.data.store import writing
from chares.learners.data.table_writers import writer_for
from chares.learners.engine.applying import Export, RowPrediction


@dataclass(frozen=True)
class EncodedRows:
    data: bytes
    found: list[str]  # These are the kept columns that some of the rows have.


class PredictionTable(Export[list[Any], EncodedRows | None]):
    def __init__(self, prediction: RowPrediction, keep: Sequence[str], path: Path | None) -> None:
        self._prediction, self._keep, self._path = prediction, keep, path
        self._names, self._writer = [*keep, *prediction.column_names()], writer_for(path)
        self.inputs, self.effort = prediction.inputs, prediction.effort
        for name, copies in Counter(map(plain_name, self._names)).items():
            if copies > 1:
                raise InputError(f"the output would have two columns {name!r}; check --keep")

    def pieces(self, spool: Path) -> Sequence[list[Any]]:
        return self._prediction.pieces(spool)

    def apply(self, piece: list[Any]) -> EncodedRows | None:
        answers, found = self._prediction.columns(piece), set[str]()
        if not answers[0]:
            return None
        kept = self._kept(piece, found) if self._keep else []
        columns = dict(zip(self._names, [*kept, *answers], strict=True))
        return EncodedRows(self._writer.encode(columns), sorted(found))

    @contextlib.contextmanager
    def saving(self, output: TextIO, spool: Path) -> Iterator[Callable[[EncodedRows | None], None]]:
        unseen, is_empty = list(self._keep), True
        opened = writing(self._path) if self._path else contextlib.nullcontext(output.buffer)
        with opened as file, self._writer.saving(file, self._names, spool) as save:

            def take(rows: EncodedRows | None) -> None:
                nonlocal unseen, is_empty
                if rows:
                    save(rows.data)
                    unseen, is_empty = [x for x in unseen if x not in rows.found], False

            yield take
            if is_empty:
                raise InputError(f"{self.inputs[0]} has no examples")
            if unseen:
                raise InputError(f"no line of {self.inputs[0]} has {unseen[0]!r}; check --keep")

    def _kept(self, pieces: list[Any], found: set[str]) -> list[Any]:
        """Returns the kept columns, and adds to `found` the name of each that any row has."""
        source = self._prediction.source
        if isinstance(source, Parquet):
            found.update(self._keep)
            return source.arrow_columns([rows for piece in pieces for rows in piece], self._keep)
        columns: list[list[Value]] = [[] for _ in self._keep]
        for piece in pieces:
            for position, row in source.examples(piece):
                for name, cells in zip(self._keep, columns, strict=True):
                    try:
                        cells.append(row[name])
                        found.add(name)
                    except NoFieldError as error:
                        if not isinstance(source, JsonLines):  # There, a field may be optional.
                            where = source.place(piece, position)
                            raise InputError(f"{where}: {error}; check --keep") from None
                        cells.append(None)
        return columns
