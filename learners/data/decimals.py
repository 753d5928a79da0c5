"""Numbers in the cells of a file that may use decimal commas, as spreadsheets do in Europe.

Most cells show their own decimal mark: `1,5` and `1.234,5` can be read in only one way. A cell such
as `1.234` or `1,234` cannot, so it is read by what the other cells show, or else refused.
"""

import itertools
import re
from dataclasses import dataclass

_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPING = "' \u00a0\u202f"


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{other}{_GROUPING}])\d{{3}}((?P=gap)\d{{3}})*"
    return re.compile(rf"[+-]?(({grouped}|\d+)([{mark}]\d+)?|[{mark}]\d+)([eE][+-]?\d+)?")


# By the decimal mark: what a number looks like, and how to make Python's notation of it.
_NUMBERS = {",": _pattern(",", "."), ".": _pattern(".", ",")}
_TO_PYTHON = {
    ",": str.maketrans(",", ".", "." + _GROUPING),
    ".": str.maketrans("", "", "," + _GROUPING),
}


class NotationError(ValueError):
    """Its message completes "the cell is …", and says what to do."""


@dataclass(frozen=True)
class Notation:
    """How one column writes its numbers."""

    mark: str  # the decimal mark, or "" if nothing shows it
    is_declared: bool = False  # by the user, so that the other mark surely groups thousands

    def number(self, cell: str) -> float | None:
        """Returns None if the cell has no digits to go by, and leaves it to `float`."""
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
    """Finds each column's decimal mark. One that shows none takes the rest's, if those agree."""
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
