"""Files with a few cells on each line, as edge lists and word pairs have."""

import csv
import re
from collections.abc import Iterator

from chares import InputError
from chares.learners.data.source import Span

_CELL, _QUOTED = re.compile(r"[^ \t]+"), re.compile(r'"[^"]+"')
_ASIDE = re.compile(r'"[^"]*"| [{#].*')  # quoted text, NetworkX's dict of an edge, or a comment
_SAMPLE_BYTES = 1 << 18


def delimiter_of(span: Span) -> str:
    """That of the first row, decided once for a whole file. A space stands for any blanks."""
    for piece in span.cut(_SAMPLE_BYTES):
        for _, line in _lines(piece):
            plain = _ASIDE.sub("", line).strip()
            return next((each for each in "\t;," if each in plain), " ")
    return " "


def rows_of(span: Span, delimiter: str, comments: str = "#%") -> Iterator[tuple[int, list[str]]]:
    """Each line's number in the span, and its cells. Comments and blank lines are left out."""
    for number, line in _lines(span, comments):
        if delimiter == " " or delimiter not in line:
            cells = _CELL.findall(line)
        elif delimiter == "\t" or '"' not in line:
            cells = line.split(delimiter)
        else:
            try:
                [cells] = csv.reader(
                    [line], delimiter=delimiter, skipinitialspace=True, strict=True
                )
            except csv.Error:
                raise InputError(f"{span.place(number)}: a quote is out of place") from None
        if delimiter != " ":
            cells = [cell.strip(" \t") for cell in cells]
        if '"' in line and delimiter in " \t":  # as R writes them
            cells = [cell[1:-1] if _QUOTED.fullmatch(cell) else cell for cell in cells]
        if any(cells):
            yield number, cells


def number_in(cell: str) -> float | None:
    try:
        return float(cell)
    except ValueError:
        return None


def _lines(span: Span, comments: str = "#%") -> Iterator[tuple[int, str]]:
    for number, line in enumerate(map(bytes.decode, span.checked().splitlines())):
        if (start := line.lstrip(" \t")) and start[0] not in comments:
            yield number, line
