"""Recognises the variants of an edge list, and the graph formats that are not one."""

import dataclasses
import re
from dataclasses import dataclass
from pathlib import PurePath

from chares import InputError
from chares.learners.data.cells import Sheet, is_numeral, number_in
from chares.learners.data.layout import SAMPLE_ROWS, header_names, start_of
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
class Declaration:
    """What a file's name and first lines say of it."""

    body: Span  # without Matrix Market's row of sizes
    is_bipartite: bool = False
    is_symmetric: bool = False  # an edge is listed one way, and runs both ways
    is_adjacency: bool = False
    entries: int | None = None


def declaration_of(span: Span) -> Declaration:
    text = start_of(span)
    for pattern, name in _OTHER_FORMATS.items():
        if re.match(pattern, text.lstrip(), re.IGNORECASE):
            raise InputError(
                f"{span.name} is {name}, and not a list of edges; write the graph with two nodes "
                "on each line, as networkx.write_edgelist does"
            )
    if matrix := _MATRIX_MARKET.match(text):
        return _matrix_market(span, is_symmetric=matrix[1].lower() != "general")
    if konect := _KONECT.match(text):
        return Declaration(span, is_bipartite=konect[1] == "bip", is_symmetric=konect[1] == "sym")
    is_named = {".adjlist", ".adj"} & set(PurePath(span.name.lower()).suffixes)
    return Declaration(span, is_adjacency=bool(is_named or _NETWORKX_ADJACENCY.match(text)))


def check_entries(declared: Declaration, sheet: Sheet) -> None:
    if declared.entries is None:
        return
    if (found := sum(1 for _ in sheet.rows())) != declared.entries:
        raise InputError(
            f"{declared.body.name} promises {declared.entries:,} entries, but holds {found:,}; "
            "correct its row of sizes, or copy it again"
        )


def is_adjacency_list(sheet: Sheet, weighted: bool) -> bool:
    """Whether each line holds a node and its neighbours, and not an edge and its attributes.

    No node then starts two lines. Rows of one length must also list only nodes that start a line.
    As `a b 1` is more often a weighted edge, rows of up to three cells must list each other too.
    """
    sample = [[cells[0], *neighbours_in(sheet, cells[1:])] for cells in sheet.sample()]
    widths = set(map(len, sample))
    if sample and all(cells[0].endswith(":") for cells in sample):
        return True
    if max(widths, default=0) < 3 or (weighted and len(widths) == 1):
        return False
    firsts, others, pairs = set[str](), set[str](), set[tuple[str, str]]()
    for _, _, (first, *rest) in sheet.rows():
        if first in firsts:
            return False
        firsts.add(first)
        rest = neighbours_in(sheet, rest)
        others.update(rest)
        if max(widths) == 3:
            pairs.update((first, each) for each in rest)
    if max(widths) == 3 and min(widths) > 1 and all(map(is_numeral, others)):
        return all((b, a) in pairs for a, b in pairs)
    if len(widths) > 2 and all(map(str.isdecimal, firsts | others)):
        return True
    return others <= firsts or (len(widths) > 1 and 4 * len(others & firsts) >= 3 * len(others))


def neighbours_in(sheet: Sheet, cells: list[str]) -> list[str]:
    """The cells of an adjacency list that are not empty, up to any comment."""
    if "#" in cells and "#" in sheet.layout.marks:
        cells = cells[: cells.index("#")]
    return list(filter(None, cells))


def refuse_lookalikes(name: str, sheet: Sheet) -> None:
    """Raises if the first rows, which have no header, would give edges that are not the file's."""
    rows = [header_names(cells) for cells in sheet.sample()]
    pairs = [cells for cells in rows if len(cells) > 1]
    if 2 * sum(_is_cut(cell) for cells in pairs for cell in cells[:2]) >= len(pairs) > 0:
        raise InputError(
            f"{name} has tuples, lists or dicts where its nodes should be, such as "
            f"{sheet.layout.delimiter.join(pairs[0])[:40]!r}; write two names on each line with a "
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


def _matrix_market(span: Span, is_symmetric: bool) -> Declaration:
    rows = ((at, line.split()) for at, line in span.lines() if not line.lstrip().startswith(b"%"))
    at, sizes = next(rows, (0, []))
    if len(sizes) != 3 or not all(each.isdigit() and len(each) < 19 for each in sizes):
        raise InputError(
            f"{span.place(at)}: expected the numbers of rows, columns and entries, with which a "
            "Matrix Market file starts"
        )
    height, width, entries = map(int, sizes)
    found = Declaration(span.after(at + 1), is_symmetric=is_symmetric, entries=entries)
    return dataclasses.replace(found, is_bipartite=height != width and not is_symmetric)


def _is_cut(cell: str) -> bool:
    """Whether it is the start of something in brackets, or NetworkX's dict."""
    return cell.startswith("{") or (cell.startswith(("(", "[")) and not {*")]"} & {*cell})


def _is_matrix(rows: list[list[str]]) -> bool:
    """Square, with nothing on its diagonal."""
    size = len(rows[0]) if rows else 0
    if size < 3 or len(rows) != min(size, SAMPLE_ROWS) or {*map(len, rows)} != {size}:
        return False
    return all(number_in(cells[at]) == 0 for at, cells in enumerate(rows))
