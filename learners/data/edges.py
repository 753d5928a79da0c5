"""Reads a graph from a list of its edges, or from an adjacency list."""

import dataclasses
import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from chares import InputError
from chares.learners import console
from chares.learners.data import graph_formats
from chares.learners.data.cells import CellRows, CellSource, is_numeral, number_in
from chares.learners.data.graph_formats import GraphFormat
from chares.learners.data.layout import SampledRow, header_names
from chares.learners.data.source import piece_size
from chares.learners.data.span import Span

LEFT, RIGHT = "left:", "right:"  # These prefix the names in a bipartite graph's two node sets.
_WEIGHT_IN_DICT = re.compile(r"""["']weight["']: *(?:np\.\w+\()?([^,})]*)""")

Edge = tuple[str, str, float]


@dataclass(frozen=True)
class EdgePiece:
    table: CellRows
    # These are the columns of the source, the target and any weight. An adjacency list has none.
    columns: tuple[int, ...] = ()
    free: int = 2  # This many cells may hold anything. Numbers may follow, up to `widest` cells.
    widest: int = 2
    is_bipartite: bool = False
    is_mirrored: bool = False  # If so, each edge is also yielded in reverse.

    def edges(self) -> Iterator[Edge]:
        """Yields the edges. A node with no neighbours gets an empty target and a weight of 0."""
        edges = self._listed() if self.columns else self._adjacent()
        if self.is_bipartite:
            edges = ((LEFT + a, RIGHT + b if b else "", weight) for a, b, weight in edges)
        if self.is_mirrored:
            edges = (x for a, b, w in edges for x in dict.fromkeys([(a, b, w), (b, a, w)]))
        return edges

    def _listed(self) -> Iterator[Edge]:
        source, target, *weights = self.columns
        last, checked = max(self.columns), max(self.free, max(self.columns) + 1)
        is_plain, widest = not self.table.notations, self.widest
        for part, line, row in self.table.rows():
            if len(row) <= last or not (row[source] and row[target]):
                wanted = "two nodes and a weight" if weights else "two nodes"
                raise self.table.row_error(part, line, row, wanted)
            weight: float | None = 1.0
            if weights:
                weight = number_in(row[weights[0]]) if is_plain else None
            if weight is None or not 0 <= weight < math.inf:
                weight = self._weight(part, line, row, weights[0])
            # The full check would take longer than all the rest, so cells that start with a digit
            # are let through, and so is NetworkX's dict.
            if (size := len(row)) > checked:
                is_numeric = size <= widest and "0" <= row[checked] < ":" and "0" <= row[-1] < ":"
                if not (is_numeric or row[checked].startswith("{")):
                    self._check_extra(part, line, row)
            yield row[source], row[target], weight

    def _adjacent(self) -> Iterator[Edge]:
        for part, line, row in self.table.rows():
            if not (node := row[0].removesuffix(":")):
                raise self.table.row_error(part, line, row, "a node and its neighbours")
            neighbours = graph_formats.neighbours_in(self.table, row[1:])
            yield from [(node, each, 1.0) for each in neighbours] or [(node, "", 0.0)]

    def _weight(self, part: Span, line: int, row: list[str], column: int) -> float:
        if (cell := row[column]).startswith("{"):  # It is NetworkX's dict, whose default is 1.
            found = _WEIGHT_IN_DICT.search(self.table.layout.delimiter.join(row[column:]))
            weight = number_in(cell := found[1] if found else "1")
        else:
            weight = self.table.number(part, line, column, cell)
        if weight is None or not 0 <= weight < math.inf:
            hint = ', or pass decimal=","' if "," in cell else ""
            raise InputError(
                f"{part.place(line)}: a weight is a finite number of at least 0, not "
                f"{cell[:40]!r}; write it like 1234.5{hint}"
            )
        return weight

    def _check_extra(self, part: Span, line: int, row: list[str]) -> None:
        cells = _without_attributes(row)
        if len(cells) > self.widest or not all(map(_is_number, cells[self.free :])):
            raise InputError(
                f"{part.place(line)}: {self.table.layout.delimiter.join(row)[:60]!r} has more "
                "cells than an edge; if names hold spaces, put tabs between the nodes or quotes "
                "around them. Pass adjacency=True for an adjacency list, or adjacency=False to "
                "read only the first two cells"
            )


@dataclass(frozen=True)
class Edges(CellSource):
    weighted: bool = False
    directed: bool = False
    adjacency: bool | None = field(default=None, kw_only=True)
    bipartite: bool | None = field(default=None, kw_only=True)

    def split(self, spool: Path) -> list[EdgePiece]:
        spans, pieces = self.spans(spool), list[EdgePiece]()
        for span in spans:
            declared = graph_formats.detect_format(span)
            whole = self._whole(declared, piece_size(spans))
            graph_formats.check_entries(declared, whole.table)
            row_sets = (dataclasses.replace(whole.table, parts=[x]) for x in whole.table.parts)
            pieces += (dataclasses.replace(whole, table=table) for table in row_sets)
        return pieces

    def _whole(self, declared: GraphFormat, size: int) -> EdgePiece:
        """Decides how a file is to be read, and returns all of it as one piece."""
        name, is_matrix = declared.body.name, declared.entries is not None
        reader = dataclasses.replace(self, header=False) if is_matrix else self
        table = reader.cell_rows(declared.body, size)
        is_bipartite = declared.is_bipartite if self.bipartite is None else self.bipartite
        if is_bipartite:
            console.note(f"{name} is bipartite, so its nodes are named {LEFT}… and {RIGHT}…")
        if is_matrix or not self._is_adjacency(declared, table):
            piece = self._as_edges(name, table, may_be_other=not is_matrix)
        elif self.weighted:
            raise InputError(
                f"{name} is an adjacency list, which has no weights; read it unweighted, or pass "
                "adjacency=False if its lines are edges"
            )
        else:
            console.note(f"{name}: read as an adjacency list")
            piece = EdgePiece(table)
        is_mirrored = declared.is_symmetric and self.directed
        return dataclasses.replace(piece, is_bipartite=is_bipartite, is_mirrored=is_mirrored)

    def _is_adjacency(self, declared: GraphFormat, table: CellRows) -> bool:
        if self.adjacency is not None:
            return self.adjacency
        rows, names = table.sample(), table.layout.names
        if declared.is_bipartite or declared.is_symmetric or graph_formats.endpoint_columns(names):
            return False
        if any(cell.startswith("{") for cells in rows for cell in cells[1:3]):
            return False
        if len(names) >= max(map(len, rows), default=0):
            return False
        return declared.is_adjacency or graph_formats.is_adjacency_list(table, self.weighted)

    def _as_edges(self, name: str, table: CellRows, may_be_other: bool) -> EdgePiece:
        rows, names = table.sample(), table.layout.names
        if may_be_other and self.adjacency is None and not graph_formats.endpoint_columns(names):
            graph_formats.refuse_lookalikes(name, table)
        *ends, weight = graph_formats.columns_of(table, rows)
        dicts = [" ".join(cells[weight:]) for cells in rows if "".join(cells[weight:])[:1] == "{"]
        if self.weighted and dicts and not any(map(_WEIGHT_IN_DICT.search, dicts)):
            raise InputError(
                f"{name}: the edges have no 'weight' among their attributes, such as "
                f"{dicts[0][:40]}; give it that name, or read the graph unweighted"
            )
        widths = {len(_without_attributes(cells)) for cells in rows}
        free, widest = max(len(names), max(ends) + 1), max([len(names), max(ends) + 1, *widths])
        if self.adjacency is False:
            free = widest = 1 << 62
        elif len(widths) > 3:  # The rows are walks, groups or neighbours, and not attributes.
            widest = free
        elif not names and table.layout.delimiter != " " and len(set(map(len, rows))) == 1:
            free = widest = max(widest, len(rows[0]))
        columns = (*ends, weight) if self.weighted else tuple(ends)
        piece = EdgePiece(table, columns, free, widest)
        self._note_columns(name, piece, rows, weight)
        return piece

    def _note_columns(
        self, name: str, piece: EdgePiece, rows: list[list[str]], weight: int
    ) -> None:
        names = piece.table.layout.names
        weights = ["".join(cells[weight : weight + 1]) for cells in rows]
        if not self.weighted and any(is_numeral(x) or x.startswith("{'weight'") for x in weights):
            are_whole = all(cell.isdecimal() for cells in rows for cell in cells if cell)
            may_be_lists = are_whole and len({cells[0] for cells in rows}) == len(rows)
            hint = "; if it is an adjacency list, pass adjacency=True" if may_be_lists else ""
            console.warn(f"{name}: only two columns are read, as the graph is not weighted{hint}")
        elif len(names) > max(*piece.columns, len(piece.columns)):
            read = ", ".join(names[at] or str(at + 1) for at in piece.columns)
            console.note(f"{name}: only the columns {read} are read")
        elif any(len(_without_attributes(x)) > max(piece.columns) + 1 for x in rows):
            console.note(f"{name}: only the first {max(piece.columns) + 1} columns are read")

    def _names_columns(self, names: list[str]) -> bool:
        return graph_formats.endpoint_columns(names) is not None

    def _is_header(self, rows: list[SampledRow], at: int) -> bool:
        return graph_formats.is_header(rows, at)


def _without_attributes(row: list[str]) -> list[str]:
    """Returns a row's cells up to NetworkX's dict or a comment, less any final empty ones."""
    extra = itertools.takewhile(lambda cell: not cell.startswith(("{", "#", "%")), row[2:])
    return header_names([*row[:2], *extra])


def _is_number(cell: str) -> bool:
    return not cell or is_numeral(cell) or number_in(cell) is not None
