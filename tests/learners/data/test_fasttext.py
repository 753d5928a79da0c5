"""fastText's lines, whose labels may stand anywhere."""

import pytest
from hypothesis import given, strategies as st

from chares import InputError
from chares.learners import SVM, LinearSGD, column, discrete, learn, multilabel, read

words = discrete(lambda row: row.text.split())
SEVERAL = "__label__a __label__b x y\n__label__a x\n__label__b y\n" * 10

tokens = st.sampled_from(["__label__a", "__label__é-1", "x", "x__label__y", "__label", "é"])


@given(st.lists(tokens, max_size=5), st.sampled_from([" ", "\t", "  ", "\u00a0"]))
def test_a_label_is_any_word_with_the_prefix(write, fields, line, gap):
    [row] = fields(read.fasttext(write(gap.join(["w", *line]).encode())).for_prediction())
    labels = [*dict.fromkeys(x[9:] for x in line if x.startswith("__label__"))]
    assert row["label"] == (labels[0] if len(labels) == 1 else labels or None)
    assert row["text"] == gap.join(["w", *(x for x in line if not x.startswith("__label__"))])


def test_several_labels_need_multilabel(write):
    data = read.fasttext(write(SEVERAL, "train.txt").name)
    with pytest.raises(InputError, match=r"train.txt, line 1: .*2 values.*use multilabel"):
        learn(column("label"), using=words, data=data, learner=SVM()).train()
    tags = learn(multilabel(column("label")), using=words, data=data, learner=LinearSGD())
    tags.train()
    assert tags.predict([{"text": "x y"}, {"text": "y"}]) == [["a", "b"], ["b"]]


def test_prediction_answers_every_line(write, applied):
    data = read.fasttext(write("__label__a x\n__label__b y\n" * 5))
    (kind := learn(using=words, data=data, learner=SVM())).train()
    answers = applied(kind, "prediction", write("y\n\n__label__b x\ny, too y\n\n")).splitlines()
    assert (len(answers), answers[0], *answers[2:4]) == (5, "b", "a", "b")


def test_a_label_needs_a_name(write, fields):
    with pytest.raises(InputError, match="line 2: __label__ has no name"):
        fields(read.fasttext(write("__label__a x\n__label__ b y\n")))


@pytest.mark.parametrize("columns", [None, "text", "label text"])
@pytest.mark.parametrize("text", ["__label__a x, y\n__label__b z, w\n", "x __label__a\n"])
def test_they_are_not_taken_for_a_table(write, fields, text, columns):
    with pytest.raises(InputError, match=r"fastText's __label__ lines; use read\.fasttext"):
        fields(read.table(write(text), columns))


@pytest.mark.parametrize(("header", "columns"), [("", "label text"), ("label\ttext\n", None)])
def test_a_table_may_have_a_column_of_such_labels(write, fields, header, columns):
    found = fields(read.table(write(header + "__label__a\tx y\n" * 3), columns))
    assert found == [{"label": "__label__a", "text": "x y"}] * 3


def test_the_cooking_questions_are_all_read(fields, real_data):
    rows = fields(read.fasttext(real_data("textcat/cooking/cooking.train.gz")))
    assert len(rows) == 12_404
    assert rows[0]["label"] == ["sauce", "cheese"]
