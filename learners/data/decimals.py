"""Parses numbers in files that may use decimal commas, as European spreadsheets do.

Most cells show their own decimal mark: `1,5` and `1.234,5` can be read in only one way. A cell such
as `1.234` or `1,234` is ambiguous, so it is read as the other cells suggest, or else refused.
"""

import itertools
import re
from dataclasses import dataclass

_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPING = "' \u00a0\u202f"


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{other}{_GROUPING}])\d{{3}}((?P=gap)\d{{3}})*"
    return re.compile(rf"[+-]?(({grouped}|\d+)([{mark}]\d+)?|[{mark}]\d+)([eE][+-]?\d+)?")


# For each decimal mark, these match a number and translate it to Python's notation.
_NUMBERS = {",": _pattern(",", "."), ".": _pattern(".", ",")}
_TO_PYTHON = {
    ",": str.maketrans(",", ".", "." + _GROUPING),
    ".": str.maketrans("", "", "," + _GROUPING),
}


class NotationError(ValueError):
    """A number is ambiguous or contradicts `decimal=`. The message completes "the cell is …"."""


@dataclass(frozen=True)
class Notation:
    """Describes how one column writes its numbers."""

    mark: str  # The decimal mark is "" if no cell shows it.
    is_declared: bool = False  # If the user gave the mark, the other one groups thousands.

    def number(self, cell: str) -> float | None:
        """Parses a cell. It returns None for one that fits no notation, which `float` may try."""
        marks = [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(cell)]
        if self.is_declared and marks:
            if self.mark not in marks:
                raise NotationError(f"{cell!r}, but decimal={self.mark!r}; correct one of them")
            marks = [self.mark]
        elif doubtful := _AMBIGUOUS.fullmatch(cell):
            if doubtful[1] != self.mark:
                raise NotationError(
                    f"{cell!r}, which may be {cell.replace(',', '.')} or "
                    f"{cell.replace(doubtful[1], '')}; name the file's decimal mark, with "
                    'decimal="," or decimal="."'
                )
            marks = [self.mark]
        return float(cell.translate(_TO_PYTHON[marks[0]])) if marks else None


def notations_of(rows: list[list[str]]) -> list[Notation]:
    """Detects each column's decimal mark. A column that shows none follows the other columns."""
    shown = [
        {mark for cell in set(column) if (mark := _mark_shown(cell.strip()))}
        for column in itertools.zip_longest(*rows, fillvalue="")
    ]
    everywhere = set().union(*shown)
    marks = [own or everywhere for own in shown]
    return [Notation(min(each) if len(each) == 1 else "") for each in marks]


def _mark_shown(cell: str) -> str | None:
    marks = [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(cell)]
    return marks[0] if len(marks) == 1 else None
