"""Tables as spreadsheets and other programs save them."""

import pandas as pd
import pytest

from chares import InputError
from chares.learners import read

CLEAN = "ham\tsee you at café\nspam\twin, now; or never\nham\tok\n"
ROWS = [
    {"label": "ham", "text": "see you at café"},
    {"label": "spam", "text": "win, now; or never"},
    {"label": "ham", "text": "ok"},
]


@pytest.fixture(params=[1, 1 << 17], ids=["a piece a line", "one piece"])
def rows(request, cut_every, tmp_path):
    cut_every(request.param)

    def of(source, *fields):
        pieces = source.split(tmp_path / "spool")
        found = [row for piece in pieces for _, row in source.examples(piece)]
        return [{name: row[name] for name in fields or row} for row in found]

    return of


@pytest.mark.parametrize(
    "text",
    [
        'label,text\nham,see you at café\nspam,"win, now; or never"\nham,ok\n',
        'Label;TEXT\nham;see you at café\nspam;"win, now; or never"\nham;ok\n',
        'label, text\rham, see you at café\rspam, "win, now; or never"\rham, ok\r',
        'Title,,\nlabel,text,\nham,see you at café,\n,,\nspam,"win, now; or never",\nham,ok,\n',
        "My messages\n\nlabel\ttext\n" + CLEAN,
        ',text,label\n0,see you at café,ham\n1,"win, now; or never",spam\n2,ok,ham\n',
        '"label"\t"text"\n"ham"\t"see you at café"\n"spam"\t"win, now; or never"\n"ham"\t"ok"\n',
        "label\ttext\n" + CLEAN.replace("spam", "label\ttext\nspam"),
        "\ufefflabel\ttext\t\n" + CLEAN.replace("spam", "\ufefflabel\ttext\t\nspam"),
        "\ufeffsep=|\r\nlabel|text\r\nham|see you at café\r\nspam|win, now; or never\r\nham|ok\r\n",
        '"sep=;"\nlabel;text;;\nham;see you at café;;\nspam;"win, now; or never";;\nham;ok\n;;;\n',
        ',label,,text\n1,ham,,see you at café\n2,spam,x,"win, now; or never"\n3,ham,,ok\n',
    ],
)
@pytest.mark.parametrize("columns", [None, "label text"])
def test_tables_as_spreadsheets_save_them(rows, write, text, columns):
    assert rows(read.table(write(text.encode()), columns), "label", "text") == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("label,text,text\nham,a,b\n", "line 1: two columns are named 'text'; rename one"),
        ("sep=;\nlabel;text\nham;a\nham\n", "line 4: expected 2 columns"),
        ("Facts,Figures,,\nlabel,text,x,y\nham,a,1,2\nham,b,3,4\n", "line 2: .* or the header"),
    ],
)
def test_a_header_that_does_not_fit_is_named(rows, write, text, message):
    with pytest.raises(InputError, match=message):
        rows(read.table(write(text)))


@pytest.mark.parametrize(
    "titles", ["Date:,2026-01-05\n", "Sales,by region\n\n", "Sales\nFrom:,Ana,today\n"]
)
def test_short_rows_above_a_header_are_titles(rows, write, titles):
    path = write(titles + "label,text,x,y\nham,a,1,2\nham,b,3,4\nspam,c,5,6\n")
    assert [row["text"] for row in rows(read.table(path))] == ["a", "b", "c"]


def test_titles_and_repeated_headers_are_counted(rows, write, capsys):
    path = write("Sales\r\n\r\n" + "label,text\r\nham,a\r\n" * 3, "t.csv").name
    assert len(rows(read.table(path, "label text"))) == 3
    assert capsys.readouterr().err.splitlines() == [
        "t.csv: skipped 1 title row ('Sales')",
        "t.csv: skipped 2 repeated headers",
    ]


def test_rows_above_the_header_of_a_joined_file_are_not_titles(rows, write):
    assert rows(read.table(write(CLEAN + "label\ttext\n" + CLEAN), "label text")) == ROWS * 2


@pytest.mark.parametrize(
    ("last", "is_total"),
    [("Total;4,0\n;\n", True), ('"SUM";4', True), ("total;7\n", False), ("Total;a\n", False)],
)
def test_a_last_row_is_skipped_if_it_holds_the_totals(rows, write, capsys, last, is_total):
    assert len(rows(read.table(write("name;price\na;1,5\nb;2,5\n" + last)))) == 3 - is_total
    assert ("line 4: skipped a row of totals" in capsys.readouterr().err) == is_total


def test_a_mark_of_utf_8_is_not_read_as_another_encoding(rows, write):
    with pytest.raises(InputError, match="is marked as UTF-8, and is to be read as cp1252"):
        rows(read.table(write("\ufeff" + CLEAN), "label text", encoding="cp1252"))


@pytest.mark.parametrize(
    "reader", [read.table, read.edges, read.similarities, read.node_labels, read.links]
)
@pytest.mark.parametrize(
    "option", [{"header": 0}, {"delimiter": "\\t"}, {"encoding": "ansi?"}], ids=str
)
def test_a_bad_option_is_refused_at_once(reader, option):
    with pytest.raises(InputError, match=f"^any: .*{next(iter(option))}"):
        reader("any", **option)


def test_a_header_with_other_names_is_skipped_when_asked(rows, write):
    assert rows(read.table(write("v1\tv2\n" + CLEAN), "label text", header=True)) == ROWS


@pytest.mark.parametrize(
    "texts", [['"open', "plain", 'shut"'], ['"open', "plain"], ['"Hi" there', 'a "b" c']]
)
def test_stray_quotes_in_tab_separated_text_are_text(rows, write, texts):
    path = write("".join(f"ham\t{text}\n" for text in texts))
    assert [row["text"] for row in rows(read.table(path, "label text"))] == texts


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (CLEAN + "oops\n" + CLEAN, r"line 4: expected 2 columns \(label, text\), found 1"),
        ("oops\n" + CLEAN, "line 1: expected 2 columns"),
        (CLEAN + "a\tb\tc\n", "line 4: expected 2 columns.*found 3"),
        ('a,"two\nlines"\nb,c\nd\ne,f\n', "line 4: expected 2 columns"),
        ('a,b\nc,"never closed\ne,f\n', "line 2: a quoted cell is not closed"),
        ("a,b\nc,d\n\0", "line 3: found a zero byte"),
    ],
    ids=range(6),
)
def test_a_faulty_table_names_the_file_and_line(rows, write, contents, message):
    write(contents, "train.txt")
    with pytest.raises(InputError, match=f"^train.txt, {message}"):
        rows(read.table("train.txt", columns="label text"))


def test_a_frame_keeps_its_types_and_gives_none_for_what_is_missing(rows):
    frame = pd.DataFrame({"n": [1, 2], "Full Text": ["a", None], "x": [0.5, float("nan")]})
    found = rows(read.table(frame), "n", "full_text", "x")
    assert repr(found) == repr(
        [{"n": 1, "full_text": "a", "x": 0.5}, {"n": 2, "full_text": None, "x": None}]
    )


def test_a_frames_columns_of_one_name_are_not_merged(rows):
    with pytest.raises(InputError, match="two columns of the DataFrame are named 'x'"):
        rows(read.table(pd.DataFrame([[1, 2]], columns=["x", "x"])))


def test_the_sms_collection_has_all_its_rows(rows, real_data):
    assert len(rows(read.table(real_data("textcat/sms-spam/SMSSpamCollection"), "a b"))) == 5574
