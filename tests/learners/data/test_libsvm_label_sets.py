import random

import pytest
from sklearn.datasets import load_svmlight_file

from chares import InputError
from chares.learners import read
from chares.learners.data.label_sets import as_set


def labels_in(source, spool):
    pieces = source.split(spool)
    rows = [row.label for piece in pieces for _, row in source.examples(piece)]
    sets = [x for piece in pieces for x in source.block(piece, "sets").labels.listed()]
    assert sets == list(map(as_set, rows))
    return rows


@pytest.mark.parametrize("counts", ["", "300 9 50\n", "\ufeff300\t9 50 \r\n"])
def test_the_labels_are_those_that_scikit_learn_reads(counts, write, tmp_path):
    draw = random.Random(0)
    sets = [draw.sample(range(-5, 45), draw.randrange(4)) for _ in range(300)]
    text = "".join(f"{','.join(map(str, each))} {draw.randrange(9)}:1\n" for each in sets)
    expected = load_svmlight_file(write(text), multilabel=True)[1]
    found = labels_in(read.libsvm(write(counts + text, "counted"), multilabel=True), tmp_path)
    assert [tuple(sorted(each)) for each in found] == expected


def test_large_labels_stay_exact_and_repeats_count_once(write, tmp_path):
    path = write(f"1, {2**53 + 1},2.5 1:1\n{2**60 + 1},1,1.0 # note\n")
    expected = [[1, 2**53 + 1, 2.5], [2**60 + 1, 1, 1]]
    assert labels_in(read.libsvm(path, multilabel=True), tmp_path) == expected


@pytest.mark.parametrize(
    ("labelling", "advice"), [("classes", "multilabel=True"), ("numbers", "decimal point")]
)
def test_several_labels_are_not_taken_for_one(labelling, advice, write, tmp_path):
    source = read.libsvm(write("3 2 2\n1 1:1\n\n1,2 2:1\n"))
    with pytest.raises(InputError, match=f"line 4: it has several labels.*{advice}"):
        source.block(source.split(tmp_path)[0], labelling)


@pytest.mark.parametrize("line", ["1, 1:1", ",1 1:1", "1,,2 1:1", "1,a 1:1", "1 1:1,2", "1 2 3"])
def test_a_stray_comma_or_count_is_refused(line, write, tmp_path):
    with pytest.raises(InputError, match="line 2"):
        labels_in(read.libsvm(write(f"1 1:1\n{line}\n"), multilabel=True), tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3 2 2\n1 1:1\n# note\n0 2:1", "line 4: the file ends after 2 of the 3 examples"),
        ("3 2 2\n", "line 1: the file ends after 0 of the 3 examples"),
        ("1 2 2\n1 1:1\n\n0 2:1\n", "line 4: this is example 2, and line 1 counts only 1"),
        ("2 2 2\n1 1:1\n0 2:1 3:1\n", "line 3: the index 3 is past the 2 features"),
        ("2 2 2\n1,3 1:1\n4 2:1\n", "line 2: the label 3 is past the 2 labels"),
    ],
)
@pytest.mark.parametrize("name", ["b.svm", "*.svm"])
def test_a_file_must_agree_with_its_counts(text, message, name, write, tmp_path):
    write("1 9 9\n9 9:1\n", "a.svm")
    source = read.libsvm(write(text, "b.svm").with_name(name), multilabel=True)
    with pytest.raises(InputError, match=f"b.svm, {message}"):
        labels_in(source, tmp_path)


@pytest.mark.parametrize("examples", [2, 3])
@pytest.mark.parametrize("end", ["", "\r", "\n\n\n# end\n"])
def test_a_blank_line_may_be_counted_or_not(examples, end, write, tmp_path):
    path = write(f"{examples} 2 2\r\n1 1:1\r\n \r\n0,2 2:1{end}")
    assert labels_in(read.libsvm(path, multilabel=True), tmp_path) == [[1], [0, 2]]
