"""Files with a few cells on each line, as edge lists and word pairs have."""

import csv
import dataclasses
import itertools
import re
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from chares import InputError
from chares.learners import console
from chares.learners.data.layout import declared_delimiter
from chares.learners.data.source import TextSource
from chares.learners.data.span import Span

_CELL, _QUOTED = re.compile(r"[^ \t]+"), re.compile(r'"[^"]+"')
# Quoted text, NetworkX's dict of an edge, a comment, or a third cell with a decimal comma.
_ASIDE = re.compile(r'"[^"]*"| [{#].*|^[^\s,;]+ +[^\s,;]+ +\d+,\d+ *$')
_SAMPLE_ROWS, _COMMENTS = 100, b"#%"


@dataclass(frozen=True)
class Sheet:
    """Rows, and how they are written, which is decided once for a whole file."""

    span: Span
    delimiter: str  # a space stands for any blanks
    header: list[str] | None = None  # which is above the span
    comments: bytes = _COMMENTS

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each line's number in the span, and its cells. Comments and blank lines are left out."""
        delimiter, header, comments = self.delimiter, self.header, self.comments
        for number, text in self.span.lines():
            if text.lstrip()[0] in comments:
                continue
            line = text.decode()
            if delimiter == " " or delimiter not in line:
                cells = _CELL.findall(line)
            elif delimiter == "\t" or '"' not in line:
                cells = line.split(delimiter)
            else:
                cells = self._unquoted(number, line)
            if delimiter != " ":
                cells = [cell.strip(" \t") for cell in cells]
            if '"' in line and delimiter in " \t":  # as R writes them
                cells = [cell[1:-1] if _QUOTED.fullmatch(cell) else cell for cell in cells]
            if any(cells) and cells != header:  # files joined with `cat` repeat it
                yield number, cells

    def sample(self) -> list[list[str]]:
        return [cells for _, cells in itertools.islice(self.rows(), _SAMPLE_ROWS)]

    def first_column(self) -> int:
        """pandas writes its index first, with no name."""
        return int(self.header is not None and len(self.header) > 2 and not self.header[0])

    def misfit(self, line: int, cells: list[str], wanted: str) -> InputError:
        return InputError(
            f"{self.span.place(line)}: expected {wanted}, found {self.delimiter.join(cells)[:60]!r}"
            f"; correct the line, put # before any title, or check header= and delimiter= (now "
            f"{self.delimiter!r})"
        )

    def _unquoted(self, number: int, line: str) -> list[str]:
        try:
            return next(
                csv.reader([line], delimiter=self.delimiter, skipinitialspace=True, strict=True)
            )
        except csv.Error:
            raise InputError(
                f"{self.span.place(number)}: a quote is out of place; put the cell in quotes, and "
                'write a quote inside it as ""'
            ) from None


@dataclass(frozen=True)
class CellSource(TextSource):
    header: bool | None = None
    delimiter: str | None = None

    def sheet(self, span: Span) -> Sheet:
        span, declared = declared_delimiter(span)
        sheet = Sheet(span, self.delimiter or declared or _delimiter_of(span))
        if self.header is False or not (sample := sheet.sample()):
            return sheet
        if (row := self._header_among(sample)) is None and not self.header:
            return sheet
        line, header = next(itertools.islice(sheet.rows(), row, None))
        if not self.header:
            console.note(f"{span.name}: took {' '.join(header)[:60]!r} for a header")
        return dataclasses.replace(sheet, span=span.after(line + 1), header=header)

    @abstractmethod
    def _header_among(self, rows: list[list[str]]) -> int | None:
        """Which of the first rows is one. Those above it are titles."""


def names_in(header: list[str]) -> list[str]:
    """What `Node 1`, `node_1` and `node1` have in common."""
    return [re.sub(r"[\W_]", "", cell.lower()) for cell in header]


def number_in(cell: str) -> float | None:
    try:
        return float(cell)
    except ValueError:
        return None


def _delimiter_of(span: Span) -> str:
    """That of the first row. A spreadsheet pads a title with tabs, but one may be a slip."""
    lines = (line.decode() for _, line in span.lines() if line.lstrip()[0] not in _COMMENTS)
    first = _ASIDE.sub("", next(lines, ""))
    plain = first if first.endswith("\t\t") else first.strip()
    return next((each for each in "\t;," if each in plain), " ")
