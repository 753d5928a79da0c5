"""A workbook's sheet reads as its CSV export would."""

import datetime
import sys
from pathlib import Path

import openpyxl
import pytest

from chares import InputError
from chares.learners import read

from ...formats import spool

HEADER, BODY = ["label", "text"], [["ham", 'a "b", c'], ["spam", "two\nlines"], ["ham", "d;e\tf"]]
ROWS = [dict(zip(HEADER, row, strict=True)) for row in BODY]


def saved(*sheets, name="book.xlsx", hidden=()):
    (book := openpyxl.Workbook()).remove(book.active)
    for at, rows in enumerate(sheets):
        sheet = book.create_sheet(f"Sheet {at}")
        sheet.sheet_state = "hidden" if at in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(name)
    return name


@pytest.mark.parametrize("columns", [None, "label text"])
@pytest.mark.parametrize(
    "rows",
    [
        [HEADER, *BODY],
        [["Messages"], [], HEADER, BODY[0], [], *BODY[1:], [None, ""]],
        [[], [], *([None, None, *row] for row in [HEADER, *BODY])],
    ],
    ids=["clean", "a title and blank rows", "a margin"],
)
def test_sheets_as_people_lay_them_out(fields, cut_every, rows, columns):
    cut_every(1)
    assert fields(read.table(saved(rows), columns)) == ROWS


def test_cells_are_the_text_that_a_spreadsheet_shows(fields):
    shown = {
        "3": 3.0,
        "-0.3": -(0.1 + 0.2),
        "123456789012345": 123456789012345,
        "TRUE": True,
        "007": "007",
        "2026-01-05": datetime.date(2026, 1, 5),
        "2026-01-05 13:30:00": datetime.datetime(2026, 1, 5, 13, 30),
        "13:30:00": datetime.time(13, 30),
        "26:00:05": datetime.timedelta(hours=26, seconds=5),
        "#N/A": "#N/A",
        "": None,
    }
    found = fields(read.table(saved([["n", "x"], *enumerate(shown.values())])))
    assert [row["x"] for row in found] == list(shown)


def test_a_row_of_totals_is_skipped(fields):
    rows = [["name", "price"], ["a", 1.5], ["b", 2], ["Total", 3.5]]
    assert [row["price"] for row in fields(read.table(saved(rows)))] == ["1.5", "2"]


def test_a_place_is_the_row_of_the_sheet(places, cut_every):
    cut_every(1)
    found = places(read.table(saved([[], HEADER, *BODY])))
    assert found == [f"book.xlsx, row {number}" for number in (3, 4, 5)]


def test_a_sheet_is_chosen_by_name_or_position(fields, capsys):
    path = saved([HEADER, BODY[0]], [["Cover"]], [HEADER, BODY[1]], [HEADER, BODY[2]], hidden=[0])
    assert fields(read.table(path)) == [ROWS[1]]
    assert "read the sheet 'Sheet 2'; sheet= chooses another" in capsys.readouterr().err
    sources = [read.table(path, sheet=each) for each in (0, "sheet 3")]
    assert list(map(fields, sources)) == [[ROWS[0]], [ROWS[2]]]
    assert len({x.fingerprint(spool()) for x in sources}) == 2
    assert len({x.definition() for x in sources}) == 2
    with pytest.raises(InputError, match="has no sheet 'Data', only 'Sheet 0', 'Sheet 1'"):
        fields(read.table(path, sheet="Data"))


def test_a_workbook_is_known_by_its_contents(write, pipe, fields):
    data = Path(saved([HEADER, *BODY])).read_bytes()
    for path in write(data, "export.csv"), pipe(data):
        assert fields(read.table(path, delimiter=";", encoding="cp1252")) == ROWS


def test_what_cannot_be_read_is_named(write, fields, monkeypatch):
    with pytest.raises(InputError, match="has no visible sheet with any cells"):
        fields(read.table(saved([])))
    cut_off = write(Path(saved([HEADER])).read_bytes()[:-200])
    with pytest.raises(InputError, match="is not a workbook that can be read"):
        fields(read.table(cut_off))
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(InputError, match=r"pip install 'chares\[excel\]'"):
        fields(read.table("book.xlsx"))
