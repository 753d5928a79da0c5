"""Reads delimited text: a row an example."""

import csv
import dataclasses
import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from chares import InputError
from chares.learners.data import layout as layouts
from chares.learners.data.layout import LONGEST_QUOTED, Layout, Options
from chares.learners.data.row import Row
from chares.learners.data.source import Source, TextSource, piece_size
from chares.learners.data.span import Span


@dataclass(frozen=True)
class TablePiece:
    span: Span
    layout: Layout


@dataclass(frozen=True)
class Table(TextSource, Source):
    given: Options = field(default_factory=Options)

    def split(self, spool: Path) -> list[TablePiece]:
        spans = self.spans(spool)
        size, pieces = piece_size(spans), []
        for span, declared in map(layouts.declared_delimiter, spans):
            given = dataclasses.replace(self.given, delimiter=self.given.delimiter or declared)
            if found := layouts.find_layout(span, given):
                layout, parts = layouts.split_table(span, found, given.quoted, size)
                pieces += [TablePiece(part, layout) for part in parts]
        return pieces

    def examples(self, piece: TablePiece) -> Iterator[tuple[int, Row]]:
        layout, names = piece.layout, piece.layout.names
        reader = layout.reader(io.StringIO(piece.span.checked().decode(), newline=None))
        line = 0
        try:
            for cells in reader:
                if not layout.skips(cells):
                    if len(cells) != len(names) and not layout.fits(cells):
                        raise self._misfit(piece, line, cells)
                    yield line, Row(dict(zip(names, cells, strict=False)))
                line = reader.line_num
        except csv.Error as error:
            raise InputError(
                f"{self.place(piece, line)}: a quoted cell is not closed properly, or not within "
                f'{LONGEST_QUOTED >> 20} MiB ({error}); write a quote inside a cell as "", or '
                "pass quoted=False if quotes are just text"
            ) from None

    def place(self, piece: TablePiece, position: int) -> str:
        return piece.span.place(position)

    def with_columns(self, columns: tuple[str, ...]) -> Self:
        return dataclasses.replace(self, given=dataclasses.replace(self.given, columns=columns))

    def unlabelled(self, path: str, optional: tuple[str, ...]) -> Self:
        """For prediction, from a file that may or may not have the `optional` columns.

        With two widths allowed, a comma in a plain line of text would pass for a delimiter. So the
        delimiter goes by the file's name or, where that says nothing, the training file's.
        """
        named = {".csv", ".tsv"} & set(Path(path.lower()).suffixes)
        expected = layouts.delimiters_by_name(path if named else self.path)
        given = dataclasses.replace(self.given, optional=optional, expected=expected)
        return dataclasses.replace(self.at(path), given=given)

    def _misfit(self, piece: TablePiece, line: int, cells: list[str]) -> InputError:
        names = piece.layout.names
        expected = f"{len(names)} column{'s' * (len(names) != 1)} ({', '.join(names)})"
        return InputError(
            f"{self.place(piece, line)}: expected {expected}, found {len(cells)}; "
            "correct the line or the header, or check columns= and delimiter= (now "
            f"{piece.layout.delimiter!r})"
        )
