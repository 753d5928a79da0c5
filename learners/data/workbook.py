"""Exports a sheet of an Excel or OpenDocument workbook as CSV, which is then read as any table."""

import csv
import datetime
import io
import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from chares import InputError
from chares.learners import console
from chares.learners.data import file_types
from chares.learners.data.row import Value
from chares.learners.data.source import cached_path
from chares.learners.data.span import Span
from chares.learners.data.store import replacing

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook


@dataclass(frozen=True)
class SheetSpan(Span):
    """A range of bytes in a sheet's export. Messages count the sheet's rows, and not lines."""

    def describe_line(self, number: int) -> str:
        with open(self.path, encoding="utf-8", newline="") as file:
            rows = sum(1 for _ in csv.reader(itertools.islice(file, number)))
        return f"{self.name}, row {rows}"


def exported_sheet(name: str, path: Path, sheet: str | int | None, spool: Path) -> SheetSpan:
    if not (copy := cached_path(spool, path, f"sheet {sheet!r}")).exists():
        rows = _rows(_open_sheet(name, path, sheet))
        with replacing(copy) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
    return SheetSpan(name, str(copy), 0, copy.stat().st_size)


def cell_text(value: Value) -> str:
    """Returns a typed cell as the text that a CSV file would hold for it."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=cell_text)
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _open_sheet(name: str, path: Path, sheet: str | int | None) -> "CalamineSheet":
    import zipfile

    try:
        import python_calamine as calamine
    except ImportError:
        raise InputError(
            f"{name}: a workbook needs python-calamine; run pip install 'chares[excel]'"
        ) from None
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                unpacked = sum(each.file_size for each in archive.infolist())
            file_types.check_compression_ratio(name, path.stat().st_size, unpacked)
        # Given a path, it would go by the suffix, which a pipe's copy lacks.
        with calamine.CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes())) as book:
            return _chosen_sheet(name, book, sheet)
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{name} is not a workbook that can be read ({error}); save it as .xlsx with no "
            'password, or as "CSV UTF-8"'
        ) from None


def _chosen_sheet(name: str, book: "CalamineWorkbook", sheet: str | int | None) -> "CalamineSheet":
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    def load(title: str) -> "CalamineSheet":
        return book.get_sheet_by_name(title, load_merged_cells=False)

    titles = book.sheet_names
    if sheet is None:
        kind = SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible
        shown = [each.name for each in book.sheets_metadata if (each.typ, each.visible) == kind]
        # A sheet of one row is more likely a cover than a table.
        filled = (each for least in (2, 1) for each in map(load, shown) if each.height >= least)
        if found := next(filled, None):
            if len(shown) > 1:
                console.note(f"{name}: read the sheet {found.name!r}; sheet= chooses another")
            return found
        raise InputError(f"{name} has no visible sheet with any cells")
    for at, title in enumerate(titles):
        if sheet == at or (isinstance(sheet, str) and sheet.casefold() == title.casefold()):
            return load(title)
    raise InputError(
        f"{name} has no sheet {sheet!r}, only {', '.join(map(repr, titles))}; "
        "name one with sheet=, or to a command --sheet"
    )


def _rows(sheet: "CalamineSheet") -> Iterator[list[str]]:
    """Yields the rows from the sheet's first to the last that is filled, but no empty margin."""
    rows = sheet.to_python(skip_empty_area=True, preserve_errors=True)
    while rows and all(cell == "" for cell in rows[-1]):
        rows.pop()
    yield from itertools.repeat([], sheet.start[0] if sheet.start and rows else 0)
    for row in rows:
        yield [cell if isinstance(cell, str) else _shown(cell) for cell in row]


def _shown(cell: Value) -> str:
    """Returns a cell as a spreadsheet shows it when it has no format, but with ISO dates."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float) and not cell.is_integer():
        return f"{cell:.15g}"  # A spreadsheet hides the rounding in the digits after these.
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(round(abs(cell).total_seconds()), 60)
        return f"{'-' * (cell.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return cell_text(getattr(cell, "value", cell))  # An error's value is a text such as #N/A.
