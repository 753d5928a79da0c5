"""Parquet files give their rows, with their types, however they are grouped and cut."""

import datetime
import random
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings, strategies as st

from chares import InputError
from chares.learners import SVM, column, discrete, learn, read
from chares.learners.data import parquet

from ...formats import spool


def saved(rows, name="t.parquet", **options):
    Path(name).parent.mkdir(exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows) if isinstance(rows, list) else rows, name, **options)
    return name


def numbered(count, first=0):
    return [{"n": at, "Full Text": f"word {at}"} for at in range(first, first + count)]


@settings(max_examples=25)
@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 900), st.integers(0, 9))
def test_any_groups_and_cuts_in_any_order(cut_every, count, group, size, seed):
    cut_every(size)
    source = read.parquet(saved(numbered(count), row_group_size=group))
    pieces = list(enumerate(source.split(spool())))
    random.Random(seed).shuffle(pieces)
    found = {
        number: [(source.place(piece, at), vars(row)) for at, row in source.examples(piece)]
        for number, piece in pieces
    }
    expected = [(f"t.parquet, row {x['n'] + 1}", x) for x in numbered(count)]
    assert [each for number in sorted(found) for each in found[number]] == expected


def test_a_huge_group_is_cut_and_decoded_once(cut_every, monkeypatch):
    cut_every(640)
    source, opened, open_file = read.parquet(saved(numbered(100))), [], parquet._opened
    pieces = source.split(spool())
    monkeypatch.setattr(parquet, "_opened", lambda *x: opened.append(x) or open_file(*x))
    assert [len([*source.examples(piece)]) for piece in pieces] == [10] * 10
    assert len(opened) == 1


def test_cells_keep_their_types_and_missing_ones_are_none(fields):
    moment = datetime.datetime(2026, 1, 5, 12)
    table = {
        "x": [0.5, float("nan")],
        "tags": [["a"], None],
        "kind": pa.array(["p", None]).dictionary_encode(),
        "when": pa.array([moment, None], pa.timestamp("ns")),
        "counts": pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int8())),
        "a.b": [{"c": True}, None],
    }
    first = {"x": 0.5, "tags": ["a"], "kind": "p", "when": moment, "counts": {"a": 1}}
    expected = [first | {"a.b": {"c": True}}, dict.fromkeys(table)]
    assert repr(fields(read.parquet(saved(pa.table(table))))) == repr(expected)


def test_only_the_columns_that_are_read_are_converted(monkeypatch):
    source, kinds, convert = read.parquet(saved(numbered(3))), [], parquet.python_values
    monkeypatch.setattr(parquet, "python_values", lambda x: kinds.append(x.type) or convert(x))
    [piece] = source.split(spool())
    assert [row.full_text for _, row in source.examples(piece)] == ["word 0", "word 1", "word 2"]
    assert kinds == [pa.string()]


def test_columns_are_chosen_checked_or_renamed(fields):
    path = saved(numbered(1))
    assert fields(read.parquet(path, "full_text")) == [{"full_text": "word 0"}]
    assert fields(read.table(path, "full_text")) == numbered(1)
    assert fields(read.table(path, "a b", header=True)) == [{"a": 0, "b": "word 0"}]
    with pytest.raises(InputError, match=r"^t\.parquet has no column 'a', only 'n', 'Full Text'"):
        fields(read.table(path, "a b"))


@pytest.mark.parametrize("path", ["parts/*.parquet", "parts"])
def test_many_files_are_read_in_order(write, fields, places, path):
    saved(numbered(2), "parts/0.parquet"), saved(numbered(1, 2), "parts/2.parquet")
    saved(pa.Table.from_pylist(numbered(1))[:0], "parts/1.parquet"), write("", "parts/_SUCCESS")
    assert fields(read.parquet(path)) == numbered(3)
    assert places(read.parquet(path))[1:] == ["parts/0.parquet, row 2", "parts/2.parquet, row 1"]


def test_a_pipe_is_read(pipe, fields):
    assert fields(read.parquet(pipe(Path(saved(numbered(2))).read_bytes()))) == numbered(2)


def test_a_faulty_file_is_named(write, fields):
    data = Path(saved(numbered(50))).read_bytes()
    for contents in (data[:-9], b"", b"label,text\n", data[:4] + bytes(99) + data[103:]):
        with pytest.raises(InputError, match=r"^bad is not a Parquet file, or is cut off"):
            fields(read.parquet(write(contents, "bad").name))
    with pytest.raises(InputError, match=r"a Parquet file; use read\.parquet"):
        fields(read.table(write(data)))
    with pytest.raises(InputError, match="two columns are named 'x'"):
        fields(read.parquet(saved(pa.table([[1], [2]], names=["x", "x"]))))


def test_the_missing_extra_is_named(fields, monkeypatch):
    source = read.parquet(saved(numbered(1)))
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match=r"pip install 'chares\[parquet\]'"):
        fields(source)


def test_three_ranks_learn_what_one_does_from_text(write, messages, build, cut_every):
    text, words = messages(120), discrete(lambda row: row.text.split())
    rows = [dict(zip(["label", "text"], x.split("\t"), strict=True)) for x in text.splitlines()]
    weights = []
    for data, ranks in (read.table(write(text), "label text"), 1), (read.parquet(saved(rows)), 3):
        part = learn(column("label"), using=words, data=data, learner=SVM(), name="m")
        weights.append(part.load(build(part, ranks=ranks).model).heaviest(500))
        cut_every(1000)
    assert weights[0] == weights[1]
