"""Detects a graph file's format and columns, and refuses the formats that are not edge lists."""

import dataclasses
import re
from dataclasses import dataclass
from pathlib import PurePath

from chares import InputError
from chares.learners.data import layout as layouts
from chares.learners.data.cells import CellRows, heads_numbers, is_numeral, number_in, plain_names
from chares.learners.data.layout import SAMPLE_ROWS, SampledRow, header_names, sample_text
from chares.learners.data.span import Span

_OTHER_FORMATS = {
    r"\*(vertices|network)\b": "a Pajek file",
    r"<\?xml|<graphml|<gexf": "a GraphML or GEXF file",
    r"(creator [^\n]*\s+)?(version [^\n]*\s+)?graph\s*\[": "a GML file",
    r"(strict\s+)?(di)?graph\s*(\"[^\n]*\"|\w+)?\s*\{\s": "a Graphviz DOT file",
    r"(c( [^\n]*)?\n\s*)*p (edges?|col|sp|max|min) \d+ \d+": "a DIMACS file",
    r"\[?\s*\{\s*\"": "JSON",
    r"%+matrixmarket matrix array": "a dense Matrix Market file",
}
_MATRIX_MARKET = re.compile(r"%+matrixmarket[ \t]+matrix[ \t]+coordinate[ \t]+\w+[ \t]+(\w+)", re.I)
_KONECT = re.compile(r"%[ \t]*(bip|sym)\b")
_NETWORKX_ADJACENCY = re.compile(r"#[^\n]*\n# GMT [^\n]*\n#")
_NUMBERS = re.compile(r"\d+([ ,]+\d+)+")


@dataclass(frozen=True)
class GraphFormat:
    """Holds what a file's name and first lines say about its format."""

    body: Span  # It leaves out Matrix Market's row of sizes.
    is_bipartite: bool = False
    is_symmetric: bool = False  # If so, an edge is listed once and runs both ways.
    is_adjacency: bool = False
    entries: int | None = None


def detect_format(span: Span) -> GraphFormat:
    text = sample_text(span)
    for pattern, name in _OTHER_FORMATS.items():
        if re.match(pattern, text.lstrip(), re.IGNORECASE):
            raise InputError(
                f"{span.name} is {name}, and not a list of edges; write the graph with two nodes "
                "on each line, as networkx.write_edgelist does"
            )
    if matrix := _MATRIX_MARKET.match(text):
        return _matrix_market(span, is_symmetric=matrix[1].lower() != "general")
    if konect := _KONECT.match(text):
        return GraphFormat(span, is_bipartite=konect[1] == "bip", is_symmetric=konect[1] == "sym")
    is_named = {".adjlist", ".adj"} & set(PurePath(span.name.lower()).suffixes)
    return GraphFormat(span, is_adjacency=bool(is_named or _NETWORKX_ADJACENCY.match(text)))


def check_entries(declared: GraphFormat, table: CellRows) -> None:
    if declared.entries is None:
        return
    if (found := sum(1 for _ in table.rows())) != declared.entries:
        raise InputError(
            f"{declared.body.name} promises {declared.entries:,} entries, but holds {found:,}; "
            "correct its row of sizes, or copy it again"
        )


def is_adjacency_list(table: CellRows, weighted: bool) -> bool:
    """Returns whether each line holds a node and its neighbours, and not an edge's attributes.

    In an adjacency list, no node starts two lines. If the rows have one length, they must list only
    nodes that start a line. Since `a b 1` is more often a weighted edge, rows of up to three cells
    must also list each other.
    """
    sample = [[cells[0], *neighbours_in(table, cells[1:])] for cells in table.sample()]
    widths = set(map(len, sample))
    if sample and all(cells[0].endswith(":") for cells in sample):
        return True
    if max(widths, default=0) < 3 or (weighted and len(widths) == 1):
        return False
    firsts, others, pairs = set[str](), set[str](), set[tuple[str, str]]()
    for _, _, (first, *rest) in table.rows():
        if first in firsts:
            return False
        firsts.add(first)
        rest = neighbours_in(table, rest)
        others.update(rest)
        if max(widths) == 3:
            pairs.update((first, each) for each in rest)
    if max(widths) == 3 and min(widths) > 1 and all(map(is_numeral, others)):
        return all((b, a) in pairs for a, b in pairs)
    if len(widths) > 2 and all(map(str.isdecimal, firsts | others)):
        return True
    return others <= firsts or (len(widths) > 1 and 4 * len(others & firsts) >= 3 * len(others))


def neighbours_in(table: CellRows, cells: list[str]) -> list[str]:
    """Returns the cells of an adjacency list's row that are not empty, up to any comment."""
    if "#" in cells and "#" in table.layout.marks:
        cells = cells[: cells.index("#")]
    return list(filter(None, cells))


def refuse_lookalikes(name: str, table: CellRows) -> None:
    """Raises if the first rows, which have no header, would give edges that are not the file's."""
    rows = [header_names(cells) for cells in table.sample()]
    pairs = [cells for cells in rows if len(cells) > 1]
    if 2 * sum(_opens_bracket(cell) for cells in pairs for cell in cells[:2]) >= len(pairs) > 0:
        raise InputError(
            f"{name} has tuples, lists or dicts where its nodes should be, such as "
            f"{table.layout.delimiter.join(pairs[0])[:40]!r}; write two names on each line with a "
            'tab between them, as networkx.write_edgelist does with delimiter="\\t"'
        )
    if _is_matrix(rows):
        raise InputError(
            f"{name} is an adjacency matrix, and not a list of edges; write the row, the column "
            "and the weight of each entry that is not 0, or pass adjacency=False if it is one"
        )
    if all(x[0].isdecimal() for x in pairs) and any(_NUMBERS.fullmatch(x[1]) for x in pairs):
        raise InputError(
            f"{name} is an adjacency list with two delimiters; put the same one between a node "
            "and each of its neighbours"
        )
    if len(pairs) > 3 and {len(cells) for cells in pairs} == {3}:
        first, middle, last = map(set, zip(*pairs, strict=True))
        if first & last and not middle & (first | last) and not all(map(is_numeral, last)):
            raise InputError(
                f"{name} seems to hold triples, with a relation between the nodes; add a header "
                "that names the columns, such as `source relation target`"
            )


def _matrix_market(span: Span, is_symmetric: bool) -> GraphFormat:
    rows = ((at, line.split()) for at, line in span.lines() if not line.lstrip().startswith(b"%"))
    at, sizes = next(rows, (0, []))
    if len(sizes) != 3 or not all(each.isdigit() and len(each) < 19 for each in sizes):
        raise InputError(
            f"{span.place(at)}: expected the numbers of rows, columns and entries, with which a "
            "Matrix Market file starts"
        )
    height, width, entries = map(int, sizes)
    found = GraphFormat(span.after(at + 1), is_symmetric=is_symmetric, entries=entries)
    return dataclasses.replace(found, is_bipartite=height != width and not is_symmetric)


def _opens_bracket(cell: str) -> bool:
    """Returns whether a cell starts NetworkX's dict, or opens a bracket that it does not close."""
    return cell.startswith("{") or (cell.startswith(("(", "[")) and not {*")]"} & {*cell})


def _is_matrix(rows: list[list[str]]) -> bool:
    """Returns whether the rows form a square matrix with zeros on its diagonal."""
    size = len(rows[0]) if rows else 0
    if size < 3 or len(rows) != min(size, SAMPLE_ROWS) or {*map(len, rows)} != {size}:
        return False
    return all(number_in(cells[at]) == 0 for at, cells in enumerate(rows))


# A first row with one of these pairs is always a header.
_USUAL_PAIRS = [
    *(("source", "target"), ("src", "dst"), ("from", "to")),
    *(("node1", "node2"), ("id1", "id2"), ("fromnodeid", "tonodeid")),
]
# These are a header unless the rows have such nodes. `source_id` and `node_from` count too.
_OTHER_PAIRS = [
    *((a, b) for a in ("source", "src") for b in ("target", "tgt", "dst", "dest", "destination")),
    *(("from", "to"), ("origin", "destination"), ("origin", "dest"), ("start", "end")),
    *(("head", "tail"), ("subject", "object"), ("parent", "child"), ("follower", "followee")),
    *(("sender", "receiver"), ("sender", "recipient"), ("citing", "cited")),
    *(("nodea", "nodeb"), ("vertex1", "vertex2"), ("user", "item")),
]
_AFFIXES = re.compile(r"^(node|vertex)(?=..)|(node|vertex)?(id|name)?$")
_WEIGHTS = "weight", r".*weights?", r"w|value|strength|count|score|rating|frequency"


def endpoint_columns(header: list[str]) -> list[int] | None:
    """Returns the columns of the source and the target, if the header names them."""
    names = plain_names(header)
    stems = [_AFFIXES.sub("", name) for name in names]
    return _find_pair(names, _USUAL_PAIRS) or _find_pair(stems, _OTHER_PAIRS)


def has_usual_names(header: list[str]) -> bool:
    return _find_pair(plain_names(header), _USUAL_PAIRS) is not None


def is_header(rows: list[SampledRow], at: int) -> bool:
    names, *below = (row.names for row in rows[at:])
    if not (ends := endpoint_columns(names)):
        heads_weights = _is_header_of_weights(names, below) and layouts.are_titles(rows, at)
        return heads_weights or heads_numbers(rows, at, 2)
    if differs_from_rows_below(rows, at) or (has_usual_names(names) and not at):
        return True
    # Otherwise `from to` may be an edge between two words, and the rows above it more edges.
    nodes = {cell for cells in below if cells != names for cell in cells}
    has_number = any(is_numeral(cell) or cell.startswith("{") for cell in names)
    if has_number or not nodes or any(names[each] in nodes for each in ends):
        return False
    above = {cell for row in rows[:at] for cell in row.names}
    is_jargon = has_usual_names(names) and "from" not in plain_names(names)
    return layouts.are_titles(rows, at) or (is_jargon and not above & {*nodes, *names})


def differs_from_rows_below(rows: list[SampledRow], at: int) -> bool:
    """Returns whether a row of words stands above numbered nodes, or above weights."""
    names, *below = (row.names for row in rows[at:])
    return heads_numbers(rows[at:], 0, 2) or _is_header_of_weights(names, below)


def columns_of(table: CellRows, rows: list[list[str]]) -> tuple[int, int, int]:
    """Returns the columns of the source, the target and the weight. The rows may lack the last."""
    header, first = table.layout.names, table.first_column()
    if _has_row_names(table, rows):
        header, first = ["", *header], 1
    source, target = endpoint_columns(header) or (first, first + 1)
    names = plain_names(header)
    others = [(at, name) for at, name in enumerate(names) if at not in (source, target)]
    named = (at for each in _WEIGHTS for at, name in others if re.fullmatch(each, name))
    return source, target, next(named, max(source, target) + 1)


def _find_pair(names: list[str], pairs: list[tuple[str, str]]) -> list[int] | None:
    return next(([*map(names.index, pair)] for pair in pairs if {*pair} <= {*names}), None)


def _is_header_of_weights(names: list[str], below: list[list[str]]) -> bool:
    if len(names) > 2 and not names[0]:  # The first column is pandas's unnamed index.
        names, below = names[1:], [cells[1:] for cells in below]
    if len(names) < 3 or not all(cell[:1].isalpha() for cell in names[:3]):
        return False
    return bool(below) and all(len(cells) > 2 and is_numeral(cells[2]) for cells in below)


def _has_row_names(table: CellRows, rows: list[list[str]]) -> bool:
    """Returns whether each row starts with its number in quotes, as R's write.table writes it."""
    width = len(table.layout.names) + 1
    is_counted = all(len(x) == width and x[0] == str(at) for at, x in enumerate(rows, 1))
    return width > 2 and bool(rows) and is_counted and table.parts[0].read(1) == b'"'
