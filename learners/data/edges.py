"""Reads a graph as a list of its edges: two names on a line, and perhaps a weight."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path

from chares import InputError
from chares.learners import console
from chares.learners.data.cells import delimiter_of, number_in, rows_of
from chares.learners.data.source import Span, TextSource, piece_bytes

_HEADERS = [
    *(("source", "target"), ("src", "dst"), ("from", "to")),
    *(("node1", "node2"), ("id1", "id2"), ("fromnodeid", "tonodeid")),
]
_SAMPLE_ROWS = 100


@dataclass(frozen=True)
class EdgePiece:
    span: Span
    delimiter: str
    skipped: int  # rows at its start
    columns: tuple[int, ...]  # of the source, the target and, if there is one, the weight

    def edges(self) -> Iterator[tuple[str, str, float]]:
        pick, width, weighted = itemgetter(*self.columns), max(self.columns), len(self.columns) > 2
        for line, row in itertools.islice(rows_of(self.span, self.delimiter), self.skipped, None):
            if len(row) <= width or not all((cells := pick(row))[:2]):
                wanted = "two nodes and a weight" if weighted else "two nodes"
                found = self.delimiter.join(row)[:60]
                raise InputError(f"{self.span.place(line)}: expected {wanted}, found {found!r}")
            weight = number_in(cells[2]) if weighted else 1.0
            if weight is None or not 0 <= weight < math.inf:
                raise InputError(
                    f"{self.span.place(line)}: a weight is a finite number of at least 0, "
                    f"not {cells[2][:40]!r}"
                )
            yield cells[0], cells[1], weight


@dataclass(frozen=True)
class Edges(TextSource):
    weighted: bool = False
    directed: bool = False
    header: bool | None = None
    delimiter: str | None = None

    def split(self, spool: Path) -> list[EdgePiece]:
        spans, pieces = self.spans(spool), list[EdgePiece]()
        size = piece_bytes(sum(span.stop for span in spans))
        for span in spans:
            delimiter, parts = self.delimiter or delimiter_of(span), span.cut(size)
            parts = list(itertools.dropwhile(lambda x: not any(rows_of(x, " ")), parts))
            skipped, columns = self._layout(parts[0], delimiter) if parts else (0, ())
            pieces += (
                EdgePiece(part, delimiter, 0 if number else skipped, columns)
                for number, part in enumerate(parts)
            )
        return pieces

    def _layout(self, span: Span, delimiter: str) -> tuple[int, tuple[int, ...]]:
        """The rows to skip, and the columns to read."""
        first, *rest = (row for _, row in itertools.islice(rows_of(span, delimiter), _SAMPLE_ROWS))
        names = [re.sub(r"[\W_]", "", cell.lower()) for cell in first]
        ends = next(([*map(names.index, pair)] for pair in _HEADERS if {*pair} <= {*names}), None)
        is_header = self.header
        if span.read().startswith(b"%%MatrixMarket"):  # whose first row is its size
            is_header = True
        elif is_header is None and (is_header := bool(ends) or _is_unlike(first, rest)):
            console.note(f"{span.name}: took {' '.join(first)[:60]!r} for a header")
        if not (is_header and ends) or any(len(row) > len(first) for row in rest):
            ends = [0, 1]
        third = names.index("weight") if is_header and "weight" in names else max(ends) + 1
        if not self.weighted and any(
            row[third:] not in ([], [""], ["{}"]) for row in [first, *rest]
        ):
            console.warn(f"{span.name}: only two columns are read, as the graph is not weighted")
        return 1 if is_header else 0, (*ends, third)[: 2 + self.weighted]


def _is_unlike(first: list[str], rest: list[list[str]]) -> bool:
    """Whether a row of words stands above numbered nodes, or above weights."""
    is_wordy = len(first) > 1 and all(cell[:1].isalpha() for cell in first[:2])
    is_numbered = len(rest) > 2 and all(cell.isdecimal() for row in rest for cell in row[:2])
    has_weight = [len(row) > 2 and number_in(row[2]) is not None for row in (first, *rest)]
    names_weights = len(first) > 2 and has_weight == [False] + [True] * max(len(rest), 1)
    return is_wordy and (is_numbered or names_weights)
