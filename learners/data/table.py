"""Reads delimited text: a row an example."""

import dataclasses
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from chares import InputError
from chares.learners import console
from chares.learners.console import count
from chares.learners.data.decimals import Notation
from chares.learners.data.layout import Layout, Options, declared_delimiter, find_layout
from chares.learners.data.quoting import split_rows
from chares.learners.data.row import DecimalRow, FillerRow, Row
from chares.learners.data.source import Source, TextSource, piece_size
from chares.learners.data.span import Span
from chares.learners.data.totals import without_totals


@dataclass(frozen=True)
class TablePiece:
    span: Span
    layout: Layout
    notations: list[Notation] | None = None  # for each column, if there may be decimal commas
    keeps_blank: bool = False  # and repeated headers


@dataclass(frozen=True)
class Table(TextSource, Source):
    given: Options = field(default_factory=Options)
    decimal: str | None = field(default=None, kw_only=True)

    def split(self, spool: Path) -> list[TablePiece]:
        spans = self.spans(spool)
        size, pieces = piece_size(spans), []
        for span in spans:
            pieces += self.split_with_declaration(span, size)
        return pieces

    def split_with_declaration(self, span: Span, size: int) -> list[TablePiece]:
        """Obeys a first line such as `sep=;`, which is then no row."""
        body, declared = declared_delimiter(span)
        given = dataclasses.replace(self.given, delimiter=self.given.delimiter or declared)
        return self.split_file(body, given, size)

    def examples(self, piece: TablePiece) -> Iterator[tuple[int, Row]]:
        layout, names = piece.layout, piece.layout.names
        notations = dict(zip(names, piece.notations or (), strict=False))
        first_name = layout.header[0] if layout.header else ""
        for line, cells in layout.rows(piece.span):
            # The first cell mostly shows that a row is neither blank nor the header.
            if (cells and cells[0].strip() and cells[0] != first_name) or not layout.skips(cells):
                if len(cells) != len(names) and not layout.fits(cells):
                    raise self._misfit(piece, line, cells)
                fields = dict(zip(names, cells, strict=False))
                yield line, DecimalRow(fields, notations) if notations else Row(fields)
            elif piece.keeps_blank:
                yield line, FillerRow(dict(zip(names, cells + [""] * len(names), strict=False)))

    def place(self, piece: TablePiece, position: int) -> str:
        return piece.span.place(position)

    def split_file(self, span: Span, given: Options, size: int) -> list[TablePiece]:
        if not (layout := find_layout(span, given)):
            return []
        note_titles(span, layout)
        notations = layout.notations(span, self.decimal)
        layout, parts = split_rows(span, layout, given.quoted, size)
        note_repeated_headers(layout, parts)
        if layout.header:
            parts = without_totals(layout, parts, notations or [])
        return [TablePiece(part, layout, notations) for part in parts]

    def _misfit(self, piece: TablePiece, line: int, cells: list[str]) -> InputError:
        names = piece.layout.names
        return InputError(
            f"{self.place(piece, line)}: expected {count(len(names), 'column')} "
            f"({', '.join(names)}), found {len(cells)}; correct the line or the header, or check "
            f"columns= and delimiter= (now {piece.layout.delimiter!r})"
        )


def note_titles(span: Span, layout: Layout) -> None:
    console.note_skipped(span.name, [*map(repr, layout.titles)], "title row", "title rows")


def note_repeated_headers(layout: Layout, parts: list[Span]) -> None:
    """Counts the copies of the header that the readers of these pieces will skip."""
    if not layout.header or not parts:
        return
    gap = b"[ \t]+" if layout.delimiter == " " else re.escape(layout.delimiter.encode()) + b" *"
    names = [name.encode() for name in layout.header]
    header = gap.join(b'"?%s"?' % re.escape(name) for name in names)
    pattern = re.compile(b"\n(?:\xef\xbb\xbf)?%s(?=%s|[\r\n])" % (header, gap))
    copies = 0
    for part in parts:
        if max(names, key=len) in (data := part.read()):
            copies += len(pattern.findall(b"\n%s\n" % data.replace(b"\r", b"\n")))
    if copies:
        console.note(f"{parts[0].name}: skipped {count(copies, 'repeated header')}")
