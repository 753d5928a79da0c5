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
