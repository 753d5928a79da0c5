"""Finds the header of an edge list, and the columns of its nodes and its weights."""

import re

from chares.learners.data import layout as layouts
from chares.learners.data.cells import Sheet, heads_numbers, is_numeral, names_in
from chares.learners.data.layout import Sampled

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


def named_ends(header: list[str]) -> list[int] | None:
    """The columns of the source and the target, if the header names them."""
    names = names_in(header)
    stems = [_AFFIXES.sub("", name) for name in names]
    return _find_pair(names, _USUAL_PAIRS) or _find_pair(stems, _OTHER_PAIRS)


def has_usual_names(header: list[str]) -> bool:
    return _find_pair(names_in(header), _USUAL_PAIRS) is not None


def is_header(rows: list[Sampled], at: int) -> bool:
    names, *below = (row.names for row in rows[at:])
    if not (ends := named_ends(names)):
        return heads_numbers(rows, at, 2) or (
            _heads_weights(names, below) and layouts.are_titles(rows, at)
        )
    if is_unlike(rows, at) or (has_usual_names(names) and not at):
        return True
    # Otherwise `from to` may be an edge between two words, and the rows above it more edges.
    nodes = {cell for cells in below if cells != names for cell in cells}
    has_number = any(is_numeral(cell) or cell.startswith("{") for cell in names)
    if has_number or not nodes or any(names[each] in nodes for each in ends):
        return False
    above = {cell for row in rows[:at] for cell in row.names}
    is_technical = has_usual_names(names) and "from" not in names_in(names)
    return layouts.are_titles(rows, at) or (is_technical and not above & {*nodes, *names})


def is_unlike(rows: list[Sampled], at: int) -> bool:
    """Whether a row of words stands above numbered nodes, or above weights."""
    names, *below = (row.names for row in rows[at:])
    return heads_numbers(rows[at:], 0, 2) or _heads_weights(names, below)


def columns_of(sheet: Sheet, rows: list[list[str]]) -> tuple[int, int, int]:
    """The columns of the source, the target and the weight, which the rows may lack."""
    header, first = sheet.layout.names, sheet.first_column()
    if _has_row_names(sheet, rows):
        header, first = ["", *header], 1
    source, target = named_ends(header) or (first, first + 1)
    others = [(at, x) for at, x in enumerate(names_in(header)) if at not in (source, target)]
    named = (at for each in _WEIGHTS for at, name in others if re.fullmatch(each, name))
    return source, target, next(named, max(source, target) + 1)


def _find_pair(names: list[str], pairs: list[tuple[str, str]]) -> list[int] | None:
    return next(([*map(names.index, pair)] for pair in pairs if {*pair} <= {*names}), None)


def _heads_weights(names: list[str], below: list[list[str]]) -> bool:
    if len(names) > 2 and not names[0]:  # the index of pandas
        names, below = names[1:], [cells[1:] for cells in below]
    if len(names) < 3 or not all(cell[:1].isalpha() for cell in names[:3]):
        return False
    return bool(below) and all(len(cells) > 2 and is_numeral(cells[2]) for cells in below)


def _has_row_names(sheet: Sheet, rows: list[list[str]]) -> bool:
    """R's write.table starts each row with its number in quotes, and gives that column no name."""
    width = len(sheet.layout.names) + 1
    is_counted = all(len(x) == width and x[0] == str(at) for at, x in enumerate(rows, 1))
    return width > 2 and bool(rows) and is_counted and sheet.parts[0].read(1) == b'"'
