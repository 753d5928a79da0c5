"""`chares predict` gives one answer for each row, and the same one that Python gives."""

import csv
import io
import json
import sys

import pytest
from hypothesis import given, settings, strategies as st

from chares import InputError
from chares.learners.commands import predict, train

SPEC = """
    from chares.learners import *

    @real
    def seen(row):
        return {{"characters": len(row.text) / 50, "first": row.text.startswith("a")}}

    model = learn({label}, using=[seen], data={data}, learner=SVM())
"""
ROWS = [("no", "a"), ("yes", "b" * 40)] * 5


@pytest.fixture
def trained(write, capsys):
    """Trains a spec, and gives a function from the text of a file to the cells that were read.

    The scores are a function of the cell's length, so they show whether it was read whole.
    """

    def of(data='read.table("train.csv", "label text")', label="None", text=None):
        write(text or "".join(f"{a},{b}\n" for a, b in ROWS), "train.csv")
        write(SPEC.format(label=label, data=data), "spec.py")
        train.main(["spec.py"])
        model = sys.modules["spec"].model

        def check(contents, texts, name="new.txt", *flags):
            capsys.readouterr()
            predict.main(["spec.py", str(write(contents.encode(), name)), "--json", *flags])
            found = [json.loads(line)["scores"] for line in capsys.readouterr().out.splitlines()]
            expected = [model.scores({"text": text}).values() for text in texts]
            assert [[*x.values()] for x in found] == [[*x] for x in expected], contents

        return check

    return of


PLAIN = [
    ["see you, then"],
    ["one, two, three", "four"],
    ["hi, there", "ok, bye", "well, no"],
    ["no, thanks"],
    ["win 1,000 now"],
    ["a; b"],
    ["", "a", " ", "b", ""],
    [""],
    ["a", "text", "Text"],
    ["a", "ok, text", "b, c"],
    ["Text, or call", "ok, bye"],
    ['"Hi," she said', '"open', 'shut"', "  spaced"],
    ["a\tb", "c", "d"],
]


@pytest.mark.parametrize("label", ["None", 'discrete(of="label")(lambda cell: cell == "yes")'])
def test_a_plain_line_is_one_whole_example(trained, label):
    check = trained(label=label)
    for lines in PLAIN:
        check("".join(f"{line}\n" for line in lines), lines)


def test_every_row_of_a_table_is_answered(trained):
    check = trained()
    for contents, texts, name in [
        ('text\na\n""\ntext\n"b, c"\n\n', ["a", "", "text", "b, c"], "new.csv"),
        ("text\na, b\n\nc\n", ["a, b", "", "c"], "new.csv"),
        ('"a, b"\nc\n', ["a, b", "c"], "new.csv"),
        ('no,a\n\n,\nyes,"b, c"\n \n\n', ["a", "", "", "b, c"], "new.csv"),
        ("?,a\n?,bb\n", ["a", "bb"], "new.csv"),
        ("label,text\nno,a\nlabel,text\nno,bb\n", ["a", "text", "bb"], "new.csv"),
        ("no,a\nlabel,text\nno,bb\n", ["a", "text", "bb"], "new.csv"),
        ("A title\n\nid;text\n1;a, b\n", ["a, b"], "new.csv"),
        ('no,"a, b"\nyes,c\n', ["a, b", "c"], "piped"),
        ("no\ta, b\n", ["a, b"], "piped"),
        ("id,text\n1,a\n", ["a"], "piped"),
        ("no, a\nyes, b\nno, c\n", ["a", "b", "c"], "piped"),
    ]:
        check(contents, texts, name)


def test_flags_settle_what_the_rows_leave_open(trained):
    check, lines = trained(), "x,a\ny,b\nz,c\n"
    with pytest.raises(InputError, match=r"every line has 2 cells .* --columns text"):
        check(lines, [])
    check(lines, lines.split(), "new.txt", "--columns", "text")
    check(lines, ["a", "b", "c"], "new.txt", "--columns", "id text")
    check("text\na\n", ["text", "a"], "new.txt", "--no-header")
    check("message\na\n", ["a"], "new.txt", "--header")
    with pytest.raises(InputError, match="line 3: expected 2 columns"):
        check("no,a\nyes,b\nc\n", [], "new.csv")


def test_a_spec_whose_header_is_replaced_takes_plain_lines_too(trained):
    text = "v1,v2\n" + "".join(f"{a},{b}\n" for a, b in ROWS)
    check = trained('read.table("train.csv", "label text", header=True)', text=text)
    check("v1,v2\nno,a\n", ["a"], "new.csv")
    check("a, b\nc\n", ["a, b", "c"])


def test_a_spec_that_names_no_columns_takes_plain_lines_for_its_one_field(trained):
    text = "label,text\n" + "".join(f"{a},{b}\n" for a, b in ROWS)
    check = trained('read.table("train.csv")', text=text)
    check("a, b\n\nc\n", ["a, b", "", "c"])
    check("text\na, b\nb, c\n", ["a, b", "b, c"], "new.csv")
    check("Text,id\na,1\n", ["a"])
    with pytest.raises(InputError, match="has no field 'text', only 'id', 'body'"):
        check("id,body\n1,a\n2,b\n", [])


def test_any_column_that_csv_writes_is_answered_row_for_row(trained):
    check = trained()

    @settings(max_examples=25)
    @given(st.lists(st.text('a,;"\n', max_size=4) | st.just("text"), min_size=1, max_size=5))
    def run(texts):
        csv.writer(file := io.StringIO()).writerows([each] for each in ["text", *texts])
        check(file.getvalue(), texts, "new.csv")

    run()


@pytest.mark.parametrize(
    ("reader", "lines"),
    [
        ("read.libsvm('data')", ["1 1:1", "-1 2:1"]),
        (
            "read.jsonl('data'), using=real(column('x'))",
            ['{"label": 1, "x": 1}', '{"label": -1, "x": -1}'],
        ),
        (
            "read.table('data', 'label x y'), using=real(lambda row: float(row.x))",
            ["1\t1\t0", "-1\t-1\t0"],
        ),
    ],
)
def test_a_blank_line_between_rows_keeps_later_answers_in_step(write, capsys, reader, lines):
    write(f"from chares.learners import *\nm = learn(data={reader}, learner=SVM())", "spec.py")
    write("\n".join(lines * 5), "data")
    train.main(["spec.py"])
    capsys.readouterr()
    predict.main(["spec.py", str(write("\n{0}\n \n{1}\n{0}\n\n".format(*lines)))])
    printed = capsys.readouterr().out.splitlines()
    assert (len(printed), printed[1], *printed[3:]) == (5, "1", "-1", "1")


def test_a_line_that_declares_a_delimiter_is_an_example_only_among_plain_lines(trained):
    check = trained()
    check("sep=;\nfree; win\nok\n", ["sep=;", "free; win", "ok"])
    check("sep=;\nlabel;text\nno;ok\n", ["ok"])
    check("sep=;\ntext\nok\n", ["ok"])
