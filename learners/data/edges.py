"""Reads a graph as a list of its edges: two names on a line, and perhaps a weight."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path

from chares import InputError
from chares.learners import console
from chares.learners.data.cells import CellSource, Sheet, names_in, number_in
from chares.learners.data.layout import MOST_TITLE_ROWS
from chares.learners.data.source import piece_size

_HEADERS = [
    *(("source", "target"), ("src", "dst"), ("from", "to")),
    *(("node1", "node2"), ("id1", "id2"), ("fromnodeid", "tonodeid")),
]
_MATRIX = b"%%MatrixMarket"  # whose first row is its size


@dataclass(frozen=True)
class EdgePiece:
    sheet: Sheet
    columns: tuple[int, ...]  # of the source, the target and, if there is one, the weight

    def edges(self) -> Iterator[tuple[str, str, float]]:
        pick, width, weighted = itemgetter(*self.columns), max(self.columns), len(self.columns) > 2
        for line, row in self.sheet.rows():
            if len(row) <= width or not all((cells := pick(row))[:2]):
                raise self.sheet.misfit(line, row, "two nodes" + " and a weight" * weighted)
            weight = number_in(cells[2]) if weighted else 1.0
            if weight is None or not 0 <= weight < math.inf:
                raise InputError(
                    f"{self.sheet.span.place(line)}: a weight is a finite number of at least 0, "
                    f"not {cells[2][:40]!r}; write it like 1234.5"
                )
            yield cells[0], cells[1], weight


@dataclass(frozen=True)
class Edges(CellSource):
    weighted: bool = False
    directed: bool = False

    def split(self, spool: Path) -> list[EdgePiece]:
        spans, pieces = self.spans(spool), list[EdgePiece]()
        for span in spans:
            is_matrix = span.read(len(_MATRIX)) == _MATRIX
            sheet = (dataclasses.replace(self, header=True) if is_matrix else self).sheet(span)
            sheet = dataclasses.replace(sheet, header=None) if is_matrix else sheet
            columns = self._columns(sheet)
            pieces += (
                EdgePiece(dataclasses.replace(sheet, span=part), columns)
                for part in sheet.span.cut(piece_size(spans))
            )
        return pieces

    def _header_among(self, rows: list[list[str]]) -> int | None:
        if _ends_in(rows[0]) or _is_unlike(rows[0], rows[1:]):
            return 0
        # Lower down, `from to` may be an edge between two words.
        top = enumerate(rows[:MOST_TITLE_ROWS])
        return next(
            (at for at, row in top if _ends_in(row) and _is_unlike(row, rows[at + 1 :])), None
        )

    def _columns(self, sheet: Sheet) -> tuple[int, ...]:
        header, rows = sheet.header or [], sheet.sample()
        ends, names = _ends_in(header), names_in(header)
        if not ends or any(len(row) > len(header) for row in rows):
            ends = [sheet.first_column(), sheet.first_column() + 1]
        third = names.index("weight") if "weight" in names else max(ends) + 1
        if not self.weighted and any({*row[third:]} - {"", "{}"} for row in rows):
            console.warn(
                f"{sheet.span.name}: only two columns are read, as the graph is not weighted"
            )
        return (*ends, third)[: 2 + self.weighted]


def _ends_in(header: list[str]) -> list[int] | None:
    names = names_in(header)
    return next(([*map(names.index, pair)] for pair in _HEADERS if {*pair} <= {*names}), None)


def _is_unlike(first: list[str], rest: list[list[str]]) -> bool:
    """Whether a row of words stands above numbered nodes, or above weights."""
    if len(first) > 2 and not first[0]:
        first, rest = first[1:], [row[1:] for row in rest]
    is_wordy = len(first) > 1 and all(cell[:1].isalpha() for cell in first[:2])
    is_numbered = len(rest) > 2 and all(cell.isdecimal() for row in rest for cell in row[:2])
    has_weight = [len(row) > 2 and number_in(row[2]) is not None for row in (first, *rest)]
    names_weights = len(first) > 2 and has_weight == [False] + [True] * max(len(rest), 1)
    return is_wordy and (is_numbered or names_weights)
