"""Files as people save them read like clean ones, and faults name their place."""

import bz2
import csv
import gzip
import io
import lzma
import os
import shutil
import threading

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chares import InputError
from chares.learners import read
from chares.learners.data import source as sources

CLEAN = "ham\tsee you at café\nspam\twin, now; or never\nham\tok\n"
ROWS = [
    {"label": "ham", "text": "see you at café"},
    {"label": "spam", "text": "win, now; or never"},
    {"label": "ham", "text": "ok"},
]


@pytest.fixture(params=[1, 1 << 17], ids=["a piece a line", "one piece"])
def rows(request, monkeypatch, tmp_path):
    monkeypatch.setattr(sources, "_SMALLEST_PIECE", request.param)

    def of(source, *fields):
        pieces = source.split(tmp_path / "spool")
        found = [row for piece in pieces for _, row in source.examples(piece)]
        return [{name: row[name] for name in fields or row} for row in found]

    return of


FORMS = {
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "cr": lambda data: data.replace(b"\n", b"\r"),
    "byte-order mark": lambda data: b"\xef\xbb\xbf" + data,
    "no final newline": lambda data: data.rstrip(),
    "blank last lines": lambda data: data + b"\n \n\n",
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_format_takes_the_common_forms(rows, write, form):
    table = write(FORMS[form](CLEAN.encode()), "my données [1]")
    assert rows(read.table(table, columns="label text")) == ROWS
    pairs = write(FORMS[form](b"+1 0:2\n-1.0 qid:4 7:.5\n"))
    assert rows(read.libsvm(pairs)) == [
        {"label": 1, "features": {0: 2}, "qid": None},
        {"label": -1, "features": {7: 0.5}, "qid": 4},
    ]


def test_a_glob_is_read_in_order_with_a_header_in_each_file(rows, write, tmp_path):
    first, *rest = CLEAN.splitlines(keepends=True)
    write("label\ttext\n" + "".join(rest), "part-2")
    write(b"", "part-3")
    write("label\ttext\n" + first, "part-1")
    assert rows(read.table(tmp_path / "part-*")) == ROWS


def test_a_pipe_is_read_once(rows, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=(tmp_path / "pipe").write_text, args=(CLEAN,), daemon=True)
    writer.start()
    source = read.table(tmp_path / "pipe", columns="label text")
    source.fingerprint(tmp_path / "spool")
    assert rows(source) == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_until_it_is_named(rows, write, encoding):
    path = write(("ham\tfine\n" + CLEAN).encode(encoding))
    with pytest.raises(InputError, match=rf"line {1 + (encoding == 'cp1252')}: byte 0x.*encoding="):
        rows(read.table(path, columns="label text"))
    assert rows(read.table(path, columns="label text", encoding=encoding))[1:] == ROWS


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
    ],
)
@pytest.mark.parametrize("columns", [None, "label text"])
def test_tables_as_spreadsheets_save_them(rows, write, text, columns):
    assert rows(read.table(write(text.encode()), columns), "label", "text") == ROWS


def test_a_header_with_other_names_is_skipped_when_asked(rows, write):
    assert rows(read.table(write("v1\tv2\n" + CLEAN), "label text", header=True)) == ROWS


@pytest.mark.parametrize(
    "texts", [['"open', "plain", 'shut"'], ['"open', "plain"], ['"Hi" there', 'a "b" c']]
)
def test_stray_quotes_in_tab_separated_text_are_text(rows, write, texts):
    path = write("".join(f"ham\t{text}\n" for text in texts))
    assert [row["text"] for row in rows(read.table(path, "label text"))] == texts


@given(
    st.lists(st.text('ab é",;\n', max_size=8).map("x{}".format), min_size=1, max_size=8),
    st.sampled_from(",;\t"),
)
def test_whatever_csv_writes_is_read_back(rows, write, texts, delimiter):
    file = io.StringIO()
    table = [("label", "text"), *(("ham", text) for text in texts)]
    csv.writer(file, delimiter=delimiter).writerows(table)
    assert [row["text"] for row in rows(read.table(write(file.getvalue().encode())))] == texts


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (CLEAN + "oops\n" + CLEAN, r"line 4: expected 2 columns \(label, text\), found 1"),
        ("oops\n" + CLEAN, "line 1: expected 2 columns"),
        (CLEAN + "a\tb\tc\n", "line 4: expected 2 columns.*found 3"),
        ('a,"two\nlines"\nb,c\nd\ne,f\n', "line 4: expected 2 columns"),
        ('a,b\nc,"never closed\ne,f\n', "line 2: a quoted cell is not closed"),
        (CLEAN.encode() * 9000 + b"ham\t\xff\n", "line 27001: byte 0xff"),
        (gzip.compress(CLEAN.encode() * 99, mtime=0)[:-20], r"line \d+: the file is cut off"),
    ],
    ids=range(7),
)
def test_a_faulty_table_names_the_file_and_line(rows, write, contents, message):
    write(contents, "train.txt")
    with pytest.raises(InputError, match=f"^train.txt, {message}"):
        rows(read.table("train.txt", columns="label text"))


def test_a_faulty_libsvm_line_is_counted_from_the_start_of_the_file(rows, write):
    write("# note\n1 1:1\n\n1 1:1\n1 2:nan\n", "train")
    with pytest.raises(InputError, match=r"^train, line 5: the value in '2:nan'"):
        rows(read.libsvm("train"))


@pytest.mark.parametrize("reader", [read.table, read.libsvm, read.folders])
def test_missing_data_is_named(rows, reader):
    with pytest.raises(InputError, match=r"^nowhere: no such"):
        rows(reader("nowhere"))


@pytest.mark.parametrize("packing", [None, "gztar", "zip"])
def test_folders_on_disk_and_in_archives(rows, write, tmp_path, packing):
    write(b"\xef\xbb\xbfone\r\ntwo", "all/train/a/deep/1")
    write(b"", "all/train/b c/2")
    for stray in ("train/README", "train/a/.DS_Store", "train/.git/x", "test/a/3"):
        write(b"\xff", f"all/{stray}")
    root = shutil.make_archive(tmp_path / "packed", packing, tmp_path / "all") if packing else "all"
    assert rows(read.folders(f"{root}/train")) == [
        {"label": "a", "text": "one\ntwo", "name": "a/deep/1"},
        {"label": "b c", "text": "", "name": "b c/2"},
    ]
    with pytest.raises(InputError, match="test/a/3, line 1: byte 0xff"):
        rows(read.folders(f"{root}/test"))


def test_a_cut_off_archive_is_refused(rows, write, tmp_path):
    for number in range(9):
        write(os.urandom(9000).hex(), f"all/a/{number}")
    whole = shutil.make_archive(tmp_path / "packed", "gztar", tmp_path / "all")
    os.truncate(whole, 40_000)
    with pytest.raises(InputError, match="nor a whole tar or zip archive"):
        rows(read.folders(whole))


def test_a_frame_keeps_its_types_and_gives_none_for_what_is_missing(rows):
    frame = pd.DataFrame({"n": [1, 2], "Full Text": ["a", None], "x": [0.5, float("nan")]})
    found = rows(read.table(frame), "n", "full_text", "x")
    assert repr(found) == repr(
        [{"n": 1, "full_text": "a", "x": 0.5}, {"n": 2, "full_text": None, "x": None}]
    )


def test_the_sms_collection_has_all_its_rows(rows, real_data):
    assert len(rows(read.table(real_data("textcat/sms-spam/SMSSpamCollection"), "a b"))) == 5574
