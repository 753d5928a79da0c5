"""`chares predict --output --keep` writes the answers as a table, beside the input's columns."""

import csv
import datetime
import decimal
import io
import json
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, strategies as st

from chares import InputError
from chares.learners.commands import predict, train
from chares.learners.data import source
from chares.learners.data.table_writers import DelimitedWriter, not_a_formula

SPEC = """
    from chares.learners import *
    words = discrete(lambda row: row.text.split())
    model = learn({}, using=words, data={}, learner={})
"""
NEW = 'id,Text,-note\n007,y,=1+1\n-3.5,x,"two\nlines, ""here"""\n3,y y,\n'


@pytest.fixture
def trained(write):
    def of(label="None", data='read.table("train.csv")', learner="LogisticRegression()"):
        write("label,text,n\n" + "=a,x,-1\nb,y,1\n" * 5, "train.csv")
        write(SPEC.format(label, data, learner), "spec.py")
        write(NEW, "new.csv")
        train.main(["spec.py"])
        return sys.modules["spec"].model

    return of


def run(flags):
    predict.main(["spec.py", *flags.split()])


def cells(text, delimiter=","):
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))


@pytest.mark.parametrize(("output", "delimiter"), [("", ","), ("a.csv", ","), ("a.TSV", "\t")])
def test_kept_cells_stand_beside_the_answers(trained, capsys, output, delimiter):
    model = trained()
    capsys.readouterr()
    run("new.csv --keep id,-note" + (f" --output {output}" if output else ""))
    printed = capsys.readouterr().out
    assert bool(printed) != bool(output)
    rows = cells(printed or Path(output).read_text(), delimiter)
    assert [row[:3] for row in rows] == [
        ["id", "'-note", "prediction"],
        ["007", "'=1+1", "b"],
        ["-3.5", 'two\nlines, "here"', "'=a"],
        ["3", "", "b"],
    ]
    expected = [max(model.probabilities({"text": x}).values()) for x in ("y", "x", "y y")]
    assert rows[0][3:] == ["probability"]
    assert [float(row[3]) for row in rows[1:]] == pytest.approx(expected)


@pytest.mark.parametrize(
    "text", ["=A1", "+A1", "-1+2", "@x", " =1", "\tx", "\r=1", "\uff1d1", "-e1"]
)
def test_a_formula_stays_text(text):
    assert not_a_formula(text) == f"'{text}"


@given(st.floats(allow_nan=False, allow_infinity=False).map(str) | st.sampled_from(["-1,5", "a=b"]))
def test_a_number_and_other_text_stay_as_they_are(text):
    assert not_a_formula(text) == text


@given(st.lists(st.text('a ,;"\n\r\t', max_size=4), max_size=5), st.sampled_from(",\t"))
def test_any_text_is_one_row(texts, delimiter):
    written = DelimitedWriter(delimiter).encode({"text": texts}).decode()
    assert cells(written, delimiter) == [[not_a_formula(text)] for text in texts]


def test_parquet_keeps_types_and_text(trained, monkeypatch):
    trained()
    monkeypatch.setattr(source, "_SMALLEST_PIECE", 1)
    columns = {
        "text": ["=y y", "x", "y"],
        "small": pa.array([None, 2, 3], pa.int8()),
        "price": [decimal.Decimal("-1.50")] * 3,
        "day": [datetime.date(2026, 1, 5)] * 3,
        "when": pa.array([1, 2, 3], pa.timestamp("ns", "UTC")),
        "kind": pa.array(["p", "q", "p"]).dictionary_encode(),
    }
    pq.write_table(pa.table(columns), "new.parquet")
    run(f"new.parquet --output a.parquet --keep {','.join(columns)}")
    found, given_table = pq.read_table("a.parquet"), pq.read_table("new.parquet")
    assert found.select(list(columns)).schema.types == given_table.schema.types
    assert found.select(list(columns)).to_pylist() == given_table.to_pylist()
    assert found["prediction"].to_pylist() == ["b", "=a", "b"]
    run("new.parquet --output a.csv.gz --keep Small,price,day")
    first = pd.read_csv("a.csv.gz", dtype=str, na_filter=False).iloc[0].tolist()
    assert first[:4] == ["", "-1.50", "2026-01-05", "b"]


def test_a_json_field_may_be_missing_or_change_its_type(trained, write, monkeypatch):
    write('{"label": 1, "text": "x"}\n{"label": 2, "text": "y"}\n', "train.jsonl")
    trained(data='read.jsonl("train.jsonl")')
    monkeypatch.setattr(source, "_SMALLEST_PIECE", 1)
    rows = [{"text": "x", "z": 1}, {"text": "y", "n": 1}, {"text": "x", "n": 0.5, "z": "a"}]
    write("\n".join(map(json.dumps, rows)), "new.jsonl")
    run("new.jsonl --output a.parquet --keep n")
    found = pq.read_table("a.parquet").to_pydict()
    assert (found["n"], found["prediction"]) == ([None, 1, 0.5], [1, 2, 1])
    with pytest.raises(InputError, match="no one Parquet type holds"):
        run("new.jsonl --output b.parquet --keep z")
    with pytest.raises(InputError, match=r"no line of new\.jsonl has 'm'"):
        run("new.jsonl --output b.parquet --keep m")
    assert not Path("b.parquet").exists()


def test_a_regression_gives_numbers(trained):
    model = trained('real(column("n"))', learner="SVR()")
    run("new.csv --output a.csv")
    header, *rows = cells(Path("a.csv").read_text())
    assert header == ["prediction"]
    assert float(rows[1][0]) == pytest.approx(model({"text": "x"}))
    assert float(rows[1][0]) < 0


def test_several_labels_are_a_list(trained, write):
    write("__label__a __label__b x\n__label__b y\n__label__c z\n" * 20, "train.txt")
    model = trained('multilabel(column("label"))', 'read.fasttext("train.txt")', "LinearSGD()")
    write("x\n\ny\n", "new.txt")
    run("new.txt --output a.parquet --keep text"), run("new.txt --output a.csv")
    first, _, last = pq.read_table("a.parquet").to_pylist()
    assert (first["prediction"], last["prediction"]) == (["a", "b"], ["b"])
    assert first["probability"] == pytest.approx([*model.probabilities(first).values()][:2])
    assert cells(Path("a.csv").read_text())[1][0] == '["a", "b"]'


def test_a_sheet_is_named_and_its_blank_rows_are_answered(trained):
    trained()
    with pd.ExcelWriter("new.xlsx") as book:
        pd.DataFrame({"other": [1]}).to_excel(book, sheet_name="A", index=False)
        table = pd.DataFrame({"id": [1, None, 3], "text": ["x", None, "y"]})
        table.to_excel(book, sheet_name="B", index=False)
    run("new.xlsx --sheet B --keep id --output a.csv")
    rows = [row[:2] for row in cells(Path("a.csv").read_text())]
    assert (rows[1], rows[2][0], rows[3:]) == (["1", "'=a"], "", [["3", "b"]])


def test_a_refusal_leaves_every_file_as_it_was(trained, write):
    trained()
    write("old", "old.csv"), write("", "empty.csv"), write(NEW + "4\n", "bad.csv")
    Path("link.csv").symlink_to("new.csv")
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    for flags, message in {
        "new.csv --output link.csv": "is also an input",
        "new.csv --output train.csv": "is also an input",
        "new.csv --output a.xlsx": "end the output's name with",
        "new.csv --output no/a.csv": "there is no folder no",
        "new.csv --output old.csv --keep nope": "line 2: .*no field 'nope', only 'id'",
        "new.csv --output old.csv --keep Prediction": "two columns 'prediction'",
        "new.csv --output old.csv --json": "pick one",
        "empty.csv --output old.csv": "has no examples",
        "bad.csv --output old.csv": "line 6: expected 3 columns",
    }.items():
        with pytest.raises(InputError, match=message):
            run(flags)
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


def test_real_ranks_write_what_one_does(write, messages, shell):
    small_pieces = "    from chares.learners.data import source; source._SMALLEST_PIECE = 1\n"
    write(SPEC.format(None, 'read.parquet("t.parquet")', "SVM()") + small_pieces, "spec.py")
    table = pd.read_csv(io.StringIO(messages(300)), sep="\t", names=["label", "text"])
    table.reset_index().to_parquet("t.parquet", row_group_size=120)
    shell("chares train spec.py")
    one = shell("chares -n 1 predict spec.py t.parquet --keep index").stdout
    shell("chares -n 3 predict spec.py t.parquet --keep index --output a.parquet")
    three = pd.read_parquet("a.parquet")
    assert three["index"].tolist() == list(range(300))
    assert three["prediction"].tolist() == [row[1] for row in cells(one)[1:]]
