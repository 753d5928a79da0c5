"""Reads a graph as a list of its edges: two names on a line, and perhaps a weight."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from chares import InputError
from chares.learners import console
from chares.learners.data.cells import delimiter_of, number_in, rows_of
from chares.learners.data.source import Span, TextSource, piece_bytes

_HEADERS = {"source target", "src dst", "from to", "node1 node2", "id1 id2", "fromnodeid tonodeid"}
_SAMPLE_ROWS = 100


@dataclass(frozen=True)
class EdgePiece:
    span: Span
    delimiter: str
    skipped: int  # rows at its start
    weighted: bool

    def edges(self) -> Iterator[tuple[str, str, float]]:
        for line, cells in itertools.islice(rows_of(self.span, self.delimiter), self.skipped, None):
            if len(cells) < 2 + self.weighted or not (cells[0] and cells[1]):
                wanted = "two nodes and a weight" if self.weighted else "two nodes"
                found = self.delimiter.join(cells)[:60]
                raise InputError(f"{self.span.place(line)}: expected {wanted}, found {found!r}")
            weight = number_in(cells[2]) if self.weighted else 1.0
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
        spans, pieces = self.spans(spool), []
        size = piece_bytes(sum(span.stop for span in spans))
        for span in spans:
            delimiter, parts = self.delimiter or delimiter_of(span), span.cut(size)
            parts = list(itertools.dropwhile(lambda x: not any(rows_of(x, " ")), parts))
            for number, part in enumerate(parts):
                skipped = 0 if number else self._opening_rows(part, delimiter)
                pieces.append(EdgePiece(part, delimiter, skipped, self.weighted))
        return pieces

    def _opening_rows(self, span: Span, delimiter: str) -> int:
        first, *rest = (row for _, row in itertools.islice(rows_of(span, delimiter), _SAMPLE_ROWS))
        if span.read().startswith(b"%%MatrixMarket"):  # whose first row is its size
            return 1
        names = [re.sub(r"[\W_]", "", cell.lower()) for cell in first[:2]]
        is_header = self.header
        if is_header is None:
            is_numbered = len(rest) > 2 and all(cell.isdecimal() for x in rest for cell in x[:2])
            is_wordy = all(name[:1].isalpha() for name in names) and len(names) == 2
            has_weights = [len(row) > 2 and number_in(row[2]) is not None for row in (first, *rest)]
            names_weights = len(first) > 2 and has_weights == [False] + [True] * max(len(rest), 1)
            is_header = " ".join(names) in _HEADERS or (is_wordy and (is_numbered or names_weights))
            if is_header:
                console.note(f"{span.name}: took {' '.join(first)[:60]!r} for a header")
        if not self.weighted and any(any(row[2:3]) and row[2] != "{}" for row in rest or [first]):
            console.warn(f"{span.name}: only two columns are read, as the graph is not weighted")
        return int(is_header)
