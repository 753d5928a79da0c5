"""Reads delimited text or a workbook's sheet, in which each row is an example."""

import contextlib
import dataclasses
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from chares import InputError
from chares.learners import console
from chares.learners.console import count
from chares.learners.data import fasttext, file_types, layout as layouts
from chares.learners.data.decimals import Notation
from chares.learners.data.layout import FileLayout, Options, split_rows
from chares.learners.data.row import DecimalRow, FillerRow, Row
from chares.learners.data.source import Source, TextSource, open_binary, packed_runs, piece_size
from chares.learners.data.span import Span, lines_in, reading_many
from chares.learners.data.workbook import SheetSpan, exported_sheet

_FILE_STRIDE = 1 << 32  # A position is a line, plus this much for each earlier file of its piece.


@dataclass(frozen=True)
class TablePiece:
    span: Span
    layout: FileLayout
    notations: list[Notation] | None = None  # Each column has one if there may be decimal commas.
    keeps_blank: bool = False  # If so, blank lines and repeated headers yield examples too.
    followers: Sequence["TablePiece"] = ()  # These are small files that are read along with it.


@dataclass(frozen=True)
class Table(TextSource, Source[TablePiece]):
    given: Options = field(default_factory=Options)
    decimal: str | None = field(default=None, kw_only=True)
    sheet: str | int | None = field(default=None, kw_only=True, repr=False)

    def definition(self) -> str:
        return repr(self) if self.sheet is None else f"{self!r}, sheet {self.sheet!r}"

    def span_of(self, name: str, path: Path, spool: Path) -> Span:
        with open_binary(path) as file:
            is_workbook = file_types.is_workbook(file.read(file_types.HEAD_BYTES))
        if is_workbook:
            return exported_sheet(name, path, self.sheet, spool)
        return super().span_of(name, path, spool)

    @reading_many()
    def split(self, spool: Path) -> list[TablePiece]:
        spans = self.spans(spool)
        size, pieces = piece_size(spans), []
        for span in spans:
            if isinstance(span, SheetSpan):  # The options that describe a text file do not apply.
                given = dataclasses.replace(self.given, delimiter=",", quoted=True)
                pieces += dataclasses.replace(self, decimal=None).split_file(span, given, size)
            else:
                pieces += self.split_with_declaration(span, size)
        runs = packed_runs(((piece, piece.span.size) for piece in pieces), size)
        return [dataclasses.replace(first, followers=tuple(rest)) for first, *rest in runs]

    def split_with_declaration(self, span: Span, size: int) -> list[TablePiece]:
        """Cuts a file into pieces, taking its delimiter from a first line such as `sep=;`."""
        body, declared = layouts.declared_delimiter(span)
        given = dataclasses.replace(self.given, delimiter=self.given.delimiter or declared)
        return self.split_file(body, given, size)

    def examples(self, piece: TablePiece) -> Iterator[tuple[int, Row]]:
        files = enumerate([piece, *piece.followers])
        return itertools.chain.from_iterable(self._rows(x, at * _FILE_STRIDE) for at, x in files)

    def _rows(self, piece: TablePiece, base: int) -> Iterator[tuple[int, Row]]:
        layout, names = piece.layout, piece.layout.names
        notations = dict(zip(names, piece.notations or (), strict=False))
        first_name = layout.header[0] if layout.header else ""
        for line, cells in layout.rows(piece.span):
            # The first cell mostly shows that a row is neither blank nor the header.
            if (cells and cells[0].strip() and cells[0] != first_name) or not layout.skips(cells):
                if len(cells) != len(names) and not layout.fits(cells):
                    raise self._row_error(piece, line, cells)
                fields = zip(names, cells)  # noqa: B905, as `strict=` takes longer than the rest.
                yield base + line, DecimalRow(fields, notations) if notations else Row(fields)
            elif piece.keeps_blank:
                padded = cells + [""] * len(names)
                yield base + line, FillerRow(zip(names, padded, strict=False))

    def place(self, piece: TablePiece, position: int) -> str:
        at, line = divmod(position, _FILE_STRIDE)
        return [piece, *piece.followers][at].span.place(line)

    def split_file(self, span: Span, given: Options, size: int) -> list[TablePiece]:
        check_not_fasttext(span, given)
        if not (layout := layouts.find_layout(span, given)):
            return []
        note_titles(span, layout)
        notations = layout.notations(span, self.decimal)
        layout, parts = split_rows(span, layout, given.quoted, size)
        note_repeated_headers(layout, parts)
        if layout.header:
            parts = without_totals(layout, parts, notations or [])
        return [TablePiece(part, layout, notations) for part in parts]

    def _row_error(self, piece: TablePiece, line: int, cells: list[str]) -> InputError:
        names = piece.layout.names
        return InputError(
            f"{self.place(piece, line)}: expected {count(len(names), 'column')} "
            f"({', '.join(names)}), found {len(cells)}; correct the line or the header, or check "
            f"columns= and delimiter= (now {piece.layout.delimiter!r})"
        )


def check_not_fasttext(span: Span, given: Options) -> None:
    """Refuses fastText's lines, unless they are also a table with a column of labels alone."""
    if fasttext.PREFIX.encode() not in span.read(layouts.SAMPLE_BYTES):
        return
    if not fasttext.has_label_lines(text := layouts.sample_text(span)):
        return
    if (given.columns or given.header) and (layout := layouts.find_layout(span, given)):
        cells = (cell for row in layout.sample(text) for cell in row.cells)
        if not any(map(fasttext.is_text_with_labels, cells)):
            return
    raise InputError(
        f"{span.name} is not a table, but has fastText's {fasttext.PREFIX} lines; use read.fasttext"
    )


def note_titles(span: Span, layout: FileLayout) -> None:
    console.note_skipped(span.name, [*map(repr, layout.titles)], "title row", "title rows")


def note_repeated_headers(layout: FileLayout, parts: list[Span]) -> None:
    """Counts the copies of the header that the readers of these pieces will skip."""
    if not layout.header or not parts:
        return
    gap = b"[ \t]+" if layout.delimiter == " " else re.escape(layout.delimiter.encode()) + b" *"
    names = [name.encode() for name in layout.header]
    header = gap.join(b'"?%s"?' % re.escape(name) for name in names)
    pattern = re.compile(b"(?:\xef\xbb\xbf)?%s(?=%s|$)" % (header, gap))
    copies = 0
    for part in parts:
        if max(names, key=len) in (data := part.read()):
            copies += sum(map(bool, map(pattern.match, lines_in(data))))
    if copies:
        console.note(f"{parts[0].name}: skipped {count(copies, 'repeated header')}")


_TOTAL = re.compile(
    rb'[\r\n]([\t,; ]*"?(grand )?(totals?|sum):?"?[\t,;][^\r\n]*)[\s,;]*\Z', re.IGNORECASE
)
_LONGEST_ROW = 1 << 12


def without_totals(layout: FileLayout, parts: list[Span], notations: list[Notation]) -> list[Span]:
    """Leaves out a last row that starts with `Total` or `Sum`, if it holds a column's sum."""
    if not parts:
        return parts
    start = max(parts[0].start, parts[-1].stop - _LONGEST_ROW)
    if not (found := _TOTAL.search(dataclasses.replace(parts[-1], start=start).read())):
        return parts
    stop = start + found.start(1)
    above = [dataclasses.replace(x, stop=min(x.stop, stop)) for x in parts if x.start < stop]
    last = dataclasses.replace(parts[-1], start=stop)
    try:
        totals = dict(_numbers(next(layout.rows(last))[1], notations))
        sums, rows = dict.fromkeys(totals, 0.0), 0
        for _, cells in (row for part in above for row in layout.rows(part)):
            rows += bool(cells)
            for column, number in _numbers(cells, notations):
                sums[column] = sums.get(column, 0) + number
    except InputError:  # The reader of that piece raises it again.
        return parts
    has_sum = any(x and math.isclose(x, sums[at], rel_tol=1e-4) for at, x in totals.items())
    if rows < 2 or not has_sum:
        return parts
    console.note(f"{last.place(0)}: skipped a row of totals")
    return above


def _numbers(cells: list[str], notations: list[Notation]) -> Iterator[tuple[int, float]]:
    for column, cell in enumerate(cells):
        with contextlib.suppress(ValueError):
            found = notations[column].number(cell.strip()) if column < len(notations) else None
            yield column, float(cell) if found is None else found
