"""Shortcuts past the csv module, which takes several nanoseconds for each character.

Each gives exactly what that module would, and leaves to it any row that is unusual.
"""

import functools
import re
from collections.abc import Iterable, Iterator

from chares.learners.data.span import Span, count_line_ends

_KEEP_SPACES = "\t\0"  # After any other delimiter, spaces at the start of a cell are skipped.
_LONG_CELL = 64  # The csv module is the quicker for cells that are shorter than this on average.
_SAMPLE = 1 << 13


def unquoted_rows(lines: Iterable[str], delimiter: str, width: int) -> Iterator[list[str]]:
    """Yields the cells of each line, which is expected to have `width` of them."""
    skips_spaces = delimiter not in _KEEP_SPACES
    for line in lines:
        # The last cell is often a long text, and `in` is many times as quick as `split`.
        cells = line.split(delimiter, width - 1) if line else []
        if cells and delimiter in cells[-1]:
            cells = line.split(delimiter)
        yield [cell.lstrip(" ") for cell in cells] if skips_spaces and " " in line else cells


def long_quoted_rows(span: Span, delimiter: str, width: int) -> list[tuple[int, list[str]]]:
    """Returns each row after the number of its first line, if the cells are long and every row is
    sound. Otherwise it returns none."""
    if count_line_ends(span.read(_SAMPLE)) * width * _LONG_CELL > _SAMPLE:
        return []
    match, data = _row_pattern(delimiter, width, True).match, span.read()
    rows, line, end = [], 0, 0
    while found := match(data, end):
        try:
            cells = list(map(_unquoted, found.groups()))
        except UnicodeDecodeError:
            return []
        rows.append((line, cells))
        line, end = line + 1, found.end()
        for cell in cells:
            if "\r" in cell or "\ufeff" in cell:
                return []
            line += cell.count("\n") if "\n" in cell else 0
    return rows if end == len(data) and b"\0" not in data else []


def count_rows(data: bytes, delimiter: str, width: int, quoted: bool) -> tuple[int, int]:
    """Returns how many whole rows of `width` cells the data starts with, and their bytes."""
    match, rows, end = _row_pattern(delimiter, width, quoted).match, 0, 0
    while found := match(data, end):
        rows, end = rows + 1, found.end()
    return rows, end


def _unquoted(cell: bytes) -> str:
    # Between the two quotes of an escaped one there is an empty part, which is left out.
    return (b'"'.join(cell.split(b'"')[1::2]) if cell[:1] == b'"' else cell).decode()


@functools.lru_cache(maxsize=16)
def _row_pattern(delimiter: str, width: int, quoted: bool) -> re.Pattern[bytes]:
    """Returns a regular expression for a row and its line end, with a group for each cell."""
    gap = re.escape(delimiter)
    cell = rf"[^{gap}\r\n]*+"
    cell = rf'("[^"]*+(?:""[^"]*+)*"|(?!"){cell})' if quoted else f"({cell})"
    cell = cell if delimiter in _KEEP_SPACES else f" *+{cell}"
    row = rf"(?![\r\n]|\xef\xbb\xbf){gap.join([cell] * width)}(?:\r?\n|\r(?=[^\n]))"
    return re.compile(row.encode())
