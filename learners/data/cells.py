"""Reads files with a few cells on each line, such as edge lists and lists of word pairs.

Their layout is detected as a table's is. Unlike a table, they may be delimited by spaces, have no
header, have rows of different lengths, and hold comments.
"""

import contextlib
import dataclasses
import itertools
import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from chares import InputError
from chares.learners import console
from chares.learners.console import count
from chares.learners.data import layout as layouts, source
from chares.learners.data.decimals import Notation, NotationError
from chares.learners.data.layout import SAMPLE_BYTES, FileLayout, SampledRow, header_names
from chares.learners.data.span import Span
from chares.learners.data.table import note_repeated_headers, note_titles

_DELIMITERS = "\t;, |"  # The first of these that splits most of the rows is taken.
# It matches two names and then NetworkX's dict, a comment, or a number with a decimal comma.
_SPACED = re.compile(r"[^\s,;]+[ \t]+[^\s,;]+[ \t]+([{#].*|\d+,\d+ *)")
MARKS = "#%"  # These start comments, unless names in the file start with them, as hashtags do.
_NUMBER_START = re.compile(r"[+-]?[.,]?\d")


@dataclass(frozen=True)
class CellRows:
    """Some of a file's rows, with the layout that was detected for the whole file."""

    parts: list[Span]
    layout: FileLayout
    notations: list[Notation] | None = None
    splits_at_blanks: bool = False  # If so, a line that lacks the delimiter is split at blanks.

    def rows(self) -> Iterator[tuple[Span, int, list[str]]]:
        """Yields each row's piece, line number and cells. It skips comments and blank lines."""
        header, is_spaced = self.layout.header, self.layout.delimiter == " "
        for part in self.parts:
            for line, cells in self.layout.rows(part):
                if not is_spaced:
                    if len(cells) == 1 and self.splits_at_blanks:
                        cells = re.split("[ \t]+", cells[0].strip(" \t"))
                    cells = [cell.strip(" \t") for cell in cells]
                elif cells and not cells[-1]:
                    cells.pop()
                if any(cells) and not (header and cells[0] == header[0] and self._repeats(cells)):
                    yield part, line, cells

    def sample(self) -> list[list[str]]:
        """Returns the file's first rows, stopping at any that cannot be parsed."""
        found: list[list[str]] = []
        whole = [dataclasses.replace(first, stop=self.parts[-1].stop) for first in self.parts[:1]]
        start = [part for span in whole for part in itertools.islice(span.cut(SAMPLE_BYTES), 1)]
        with contextlib.suppress(InputError):  # The error is raised again when the rows are read.
            rows = dataclasses.replace(self, parts=start).rows()
            found += (cells for _, _, cells in itertools.islice(rows, layouts.SAMPLE_ROWS))
        return found

    def first_column(self) -> int:
        """Returns the first column of data, skipping the unnamed index that pandas writes."""
        return 1 if len(self.layout.names) > 2 and not self.layout.names[0] else 0

    def number(self, part: Span, line: int, column: int, cell: str) -> float | None:
        """Returns the number in a cell, or None if it holds none."""
        if self.notations:
            notation = self.notations[column] if column < len(self.notations) else Notation("")
            try:
                if (found := notation.number(cell)) is not None:
                    return found
            except NotationError as error:
                raise InputError(f"{part.place(line)}: found {error}") from None
        return number_in(cell)

    def row_error(self, part: Span, line: int, cells: list[str], wanted: str) -> InputError:
        delimiter = self.layout.delimiter
        return InputError(
            f"{part.place(line)}: expected {wanted}, found {delimiter.join(cells)[:60]!r}; correct "
            f"the line, put # before any title, or check header= and delimiter= (now {delimiter!r})"
        )

    def _repeats(self, cells: list[str]) -> bool:
        """Returns whether a row repeats the header, as in files that were joined with `cat`."""
        return header_names(cells) == self.layout.header


@dataclass(frozen=True)
class CellSource(source.TextSource):
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = field(default=None, kw_only=True)
    comments: str | None = field(default=None, kw_only=True)  # None means that marks are detected.

    def cell_rows(self, span: Span, size: int = SAMPLE_BYTES) -> CellRows:
        """Detects a file's layout, and logs what will be skipped."""
        span, declared = layouts.declared_delimiter(span)
        layout, named_marks = self._layout(span, self.delimiter or declared or _DELIMITERS)
        if layout.header is not None and not self.header:
            console.note(f"{span.name}: took {' '.join(layout.header)[:60]!r} for a header")
        note_titles(span, layout)
        if skipped := count_comments(span, layout):
            console.note(f"{span.name}: skipped {count(skipped, 'comment line')}")
        if named_marks:
            console.note(f"{span.name}: {' or '.join(named_marks)} starts names, not only comments")
        notations = layout.notations(span, self.decimal)
        layout, parts = layouts.split_rows(span, layout, None, size)
        note_repeated_headers(layout, parts)
        table = CellRows(parts, layout, notations)
        rows = [cells for cells in table.sample() if len(cells) > 1]
        has_spaces = any(" " in cell for cells in rows for cell in cells[:2])
        return dataclasses.replace(table, splits_at_blanks=not has_spaces)

    @abstractmethod
    def _names_columns(self, names: list[str]) -> bool:
        """Returns whether these are the names that a header of this kind of file has."""

    @abstractmethod
    def _is_header(self, rows: list[SampledRow], at: int) -> bool:
        """Returns whether the row `at` is the header, and the rows above it are titles."""

    def _layout(self, span: Span, delimiters: str) -> tuple[FileLayout, str]:
        """Returns the file's layout, and the marks that start names."""
        marks = self._marks()
        text, all_marked = layouts.sample_text(span), any_comment(marks)
        layout = self._best(text, delimiters, all_marked)
        if not layout and self.comments is None:
            layout = self._best(text, delimiters, spaced_comment(marks))
        layout = layout or FileLayout([], self.delimiter or " ", ragged=True)
        layout = dataclasses.replace(layout, marks=marks, comment=all_marked)
        widths = {len(row.names) for row in layout.sample(text)}
        named_marks = ""
        if self.comments is None:
            named_marks, pattern = detect_comments(span, layout, widths)
        if named_marks:
            layout = self._best(text, layout.delimiter, pattern) or layout
        elif layout.header is None and self.header is None:
            layout = self._named_by_comment(layout, text, widths)
        return layout, named_marks

    def _marks(self) -> str:
        return MARKS if self.comments is None else self.comments

    def _best(self, text: str, delimiters: str, comment: str) -> FileLayout | None:
        def candidates(way: FileLayout, rows: list[SampledRow]) -> Iterator[layouts.Candidate]:
            layout = self._with_header(way, rows)
            body = [row.cells for row in rows if row.end > layout.first_line]
            split = sum(_is_split(cells, way.delimiter) for cells in body)
            is_named, is_split = (self._names_columns(layout.names), 2 * split >= len(body) > 0)
            preference, evenness = -delimiters.index(way.delimiter), -len(set(map(len, body)))
            yield (is_split, is_named, preference, evenness), layout

        ways = (
            FileLayout([], delimiter, quoted, ragged=True, marks=self._marks(), comment=comment)
            for delimiter in delimiters
            for quoted in ((False, True) if delimiter in "\t " else (True,))
        )
        return layouts.best_layout(text, ways, candidates)

    def _with_header(self, way: FileLayout, rows: list[SampledRow]) -> FileLayout:
        if self.header is False:
            return way
        top = [row.names for row in rows[: layouts.MOST_TITLE_ROWS]]
        named_first = sorted(range(len(top)), key=lambda at: not self._names_columns(top[at]))
        at = next((at for at in named_first if self._is_header(rows, at)), None)
        if at is None and self.header:
            at = layouts.count_titles(rows)
        return way if at is None else way.under(rows, at)

    def _named_by_comment(self, layout: FileLayout, text: str, widths: set[int]) -> FileLayout:
        """Takes the column names from the last comment above the rows, as NumPy and SNAP write."""
        if not (above := re.match(r"(?:\s*[#%]+(.*)\n)+", text)):
            return layout
        rows = layout.sample(above[1].strip())
        names = rows[0].names if rows else []
        is_header = {len(names)} == widths and self._names_columns(names)
        return dataclasses.replace(layout, names=names) if is_header else layout


def plain_names(header: list[str]) -> list[str]:
    """Normalises a header's names, so that `Node 1`, `node_1` and `node1` are equal."""
    return [re.sub(r"[\W_]", "", cell.lower()) for cell in header]


def number_in(cell: str) -> float | None:
    try:
        return float(cell)
    except ValueError:
        return None


def is_numeral(cell: str) -> bool:
    """Returns whether a cell is meant as a number or a date, as `7,5` and `2026-01-05` are."""
    return bool(_NUMBER_START.match(cell))


def heads_numbers(rows: list[SampledRow], at: int, columns: int) -> bool:
    """Returns whether the row `at` is a header above rows that start with whole numbers."""
    cells = [row.names for row in rows]
    if len(cells[at]) > 2 and not cells[at][0]:  # The first column is pandas's unnamed index.
        cells = [each[1:] if place >= at else each for place, each in enumerate(cells)]
    below = cells[at + 1 :]
    if len(below) < 3 or not all(x.isdecimal() for each in below for x in each[:columns]):
        return False
    if any(each[0].isdecimal() for each in cells[: at + 1]):
        return False
    has_words = all(cell[:1].isalpha() for cell in cells[at][:columns])
    return (has_words and layouts.are_titles(rows, at)) or layouts.are_titles(rows, at + 1)


def _is_split(cells: list[str], delimiter: str) -> bool:
    """Returns whether the delimiter separates a row's names, and does not merely follow them."""
    is_aside = delimiter in ",;" and _SPACED.fullmatch(delimiter.join(cells))
    return len(header_names(cells)) > 1 and not is_aside


def any_comment(marks: str) -> str:
    """Returns a regular expression for every line that starts with one of the marks."""
    return rf"(?m)^[ \t]*[{re.escape(marks)}].*" if marks else ""


def spaced_comment(marks: str) -> str:
    """Returns a regular expression for the lines in which a space follows the mark."""
    return rf"(?m)^[ \t]*[{re.escape(marks)}]+(?: .*|$)"


def count_comments(span: Span, layout: FileLayout) -> int:
    return sum(len(re.findall(layout.comment, text)) for text in _marked_runs(span, layout.marks))


def detect_comments(span: Span, layout: FileLayout, widths: set[int]) -> tuple[str, str]:
    """Returns the marks that start names in this file, and a regular expression for its comments.
    `layout` treats every marked line as a comment, and `widths` are those of its first rows."""
    gap = r" \t" if layout.delimiter == " " else re.escape(layout.delimiter)
    named, patterns = "", []
    for mark in MARKS:
        if not (name := _marked_name(span, layout, widths, mark)):
            patterns.append(f"{mark}.*")
            continue
        named += mark
        patterns.append(rf"{mark}[^{gap}\n]*")  # A line of one cell is not a row.
        if name == mark and layout.delimiter == " ":
            patterns.append(rf"{mark}+(?:[ \t]+\S+){{{max(widths, default=2)},}}[ \t]*")
        else:
            spaces = f" {gap}" if layout.delimiter == " " else " "
            patterns.append(rf"{mark}+[{spaces}].*")
    return named, rf"(?m)^[ \t]*(?:{'|'.join(patterns)})$"


def _marked_name(span: Span, layout: FileLayout, widths: set[int], mark: str) -> str | None:
    """Returns a name that starts with the mark, or None if the file has no such names.

    A marked name in the second cell of a row settles the question. Otherwise the marked lines that
    have a row's number of cells decide. Such a line was commented out if its first name also occurs
    without the mark, and is an ordinary row if its second name occurs elsewhere.
    """
    is_spaced, body = layout.delimiter == " ", span.after(layout.first_line)
    marked = [
        cells
        for text in _marked_runs(body, mark)
        for cells in _rows(layout, re.findall(any_comment(mark), text))
        if len(cells) > 1 and (len(cells) in widths or len(widths) not in (1, 2))
    ]
    if not marked:
        return None
    tight = [x for x in marked if not re.match(f"{mark}+( |$)" if is_spaced else f"{mark}+ ", x[0])]
    if not widths:  # Every row is marked.
        return tight[0][0] if tight else None
    if not tight and not _has_lone_mark(span, mark):
        return None
    known, leading, is_numbered = set[str](), 0, True
    lines = (
        line for piece in body.cut(SAMPLE_BYTES) for line in layouts.text_of(piece).split("\n")
    )
    for cells in _rows(layout, lines):
        if not cells[0].startswith(tuple(MARKS)):
            if len(cells) > 1 and cells[1].startswith(mark):
                return cells[1]
            known.update(cells[:2])
            is_numbered &= cells[0].isdecimal()
        elif not known:
            leading += cells in tight[leading : leading + 1]
    if is_numbered:
        tight = [x for x in tight if not x[0][1:].isdecimal() and x[1] in known]
    disabled = sum(x[0][1:] in known for x in tight)
    linked = sum(x[0][1:] not in known and (x[1] in known or x[1][:1] == mark) for x in tight)
    is_name = linked > disabled or (not disabled and not is_spaced and len(tight) > leading)
    return tight[0][0] if is_name else None


def _rows(layout: FileLayout, lines: Iterable[str]) -> Iterator[list[str]]:
    """Yields the cells of each line, marked or not. Errors are left for the reader to report."""
    plain = dataclasses.replace(layout, marks="")
    for line in filter(str.strip, lines):
        yield header_names(next(plain.reader([plain.cleaned(line)], strict=False)))


def _has_lone_mark(span: Span, mark: str) -> bool:
    """Returns whether the mark by itself is the second word of some unmarked line."""
    pattern = re.compile(rf"(?m)^[ \t]*[^\s{MARKS}]\S*[ \t]+{mark}(?!\S)")
    return any(map(pattern.search, _marked_runs(span, mark)))


def _marked_runs(span: Span, marks: str) -> Iterator[str]:
    """Yields runs of lines that together hold every mark in the file."""
    for piece in span.cut(SAMPLE_BYTES):
        data = piece.read()
        if any(mark.encode() in data for mark in marks):
            yield layouts.up_to_last_mark(marks, layouts.text_of(piece))
