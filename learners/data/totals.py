"""Finds the row of totals with which a spreadsheet may end a table."""

import contextlib
import dataclasses
import math
import re
from collections.abc import Iterator

from chares import InputError
from chares.learners import console
from chares.learners.data.decimals import Notation
from chares.learners.data.layout import Layout
from chares.learners.data.span import Span

_TOTAL = re.compile(
    rb'[\r\n]([\t,; ]*"?(grand )?(totals?|sum):?"?[\t,;][^\r\n]*)[\s,;]*\Z', re.IGNORECASE
)
_LONGEST_ROW = 1 << 12


def without_totals(layout: Layout, parts: list[Span], notations: list[Notation]) -> list[Span]:
    """Leaves out a last row that starts with `Total` or `Sum`, if it holds a column's sum."""
    if not parts:
        return parts
    start = max(parts[0].start, parts[-1].stop - _LONGEST_ROW)
    if not (found := _TOTAL.search(dataclasses.replace(parts[-1], start=start).read())):
        return parts
    stop = start + found.start(1)
    above = [dataclasses.replace(x, stop=min(x.stop, stop)) for x in parts if x.start < stop]
    last = dataclasses.replace(parts[-1], start=stop)
    try:
        totals = dict(_numbers(next(layout.rows(last))[1], notations))
        sums, rows = dict.fromkeys(totals, 0.0), 0
        for _, cells in (row for part in above for row in layout.rows(part)):
            rows += bool(cells)
            for column, number in _numbers(cells, notations):
                sums[column] = sums.get(column, 0) + number
    except InputError:  # which the reader of that piece raises again
        return parts
    if rows < 2 or not any(
        x and math.isclose(x, sums[at], rel_tol=1e-4) for at, x in totals.items()
    ):
        return parts
    console.note(f"{last.place(0)}: skipped a row of totals")
    return above


def _numbers(cells: list[str], notations: list[Notation]) -> Iterator[tuple[int, float]]:
    for column, cell in enumerate(cells):
        with contextlib.suppress(ValueError):
            found = notations[column].number(cell.strip()) if column < len(notations) else None
            yield column, float(cell) if found is None else found
