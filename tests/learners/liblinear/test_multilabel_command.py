"""`chares linear` on files with several labels a line."""

import gzip
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import make_multilabel_classification
from sklearn.metrics import f1_score

from chares.learners import SVM, learn, load, read
from chares.learners.estimators import LinearClassifier

X, Y = make_multilabel_classification(90, n_classes=7, n_labels=3, random_state=0)
X = X / 10
FEATURES = [" ".join(f"{at}:{x}" for at, x in enumerate(row) if x) for row in X]
TEXT = "".join(
    f"{','.join(map(str, np.flatnonzero(y)))} {x}\n" for x, y in zip(FEATURES, Y, strict=True)
)


def figures(printed):
    return {name: float(x) / 100 for name, x in re.findall(r"(.+) = (.+)%", printed)}


@pytest.mark.parametrize(("solver", "loss"), [(1, "squared_hinge"), (0, "logistic")])
def test_the_labels_and_scores_are_those_of_each_label_alone(
    linear, write, monkeypatch, solver, loss
):
    monkeypatch.setattr("chares.learners.commands.linear_multilabel._SCORES_AT_ONCE", 200)
    write(TEXT, "data")
    linear(f"train -s {solver} -e 1e-5 data model")
    assert sorted(os.listdir()) == ["data", "model"]
    printed = linear("predict data model out").out
    alone = LinearClassifier(loss=loss, fit_intercept=False, tol=1e-6)
    scores = np.array([alone.fit(X, y).decision_function(X) for y in Y.T]).T
    expected = [",".join(map(str, np.flatnonzero(row > 0))) for row in scores]
    assert Path("out").read_text().splitlines() == expected
    hits = np.take_along_axis(Y, np.argsort(-scores), 1)
    wanted = {f"Precision at {k}": hits[:, :k].mean() for k in (1, 3, 5)}
    wanted["Micro F1"] = f1_score(Y, scores > 0, average="micro")
    assert figures(printed) == pytest.approx(wanted, abs=1e-5)
    assert load("model")(dict(enumerate(X[0]))) == np.flatnonzero(scores[0] > 0).tolist()
    if solver:
        assert "needs logistic" in linear("predict -b 1 data model out", status=2).err
        return
    linear("predict -b 1 data model out")
    header, *lines = Path("out").read_text().splitlines()
    assert header == "labels 0 1 2 3 4 5 6"
    chances = np.array([line.split(" ")[1:] for line in lines], float)
    np.testing.assert_allclose(chances, 1 / (1 + np.exp(-scores)), atol=1e-3)


@pytest.mark.parametrize(
    ("contents", "flags"),
    [
        (b"3 3 2\n0 1:1\n1 2:1\n 3:1\n", ""),
        (gzip.compress(b"0 1:1\n1 2:1\n0,1 3:1\n"), ""),
        (b"\xef\xbb\xbf0,1 3:1\r\n0 1:1\r\n1 2:1\r\n", ""),
        (b"0 1:1\n1 2:1\n", "--multilabel"),
    ],
    ids=["counts", "packed", "windows", "flag"],
)
def test_such_a_file_is_noticed_or_named(linear, write, contents, flags):
    write(contents, "data"), write("1:1\n1:1 2:1\n\n2:1\n", "test")
    linear(f"train {flags} data model")
    assert "no labels" in linear("predict test model out").err
    assert Path("out").read_text().splitlines()[::3] == ["0", "1"]


def test_cross_validation_and_the_search_go_by_micro_f1(linear, write):
    write(TEXT, "data")
    found = figures(linear("train -s 2 -c 256 -v 3 data").out.replace("Cross Validation ", ""))
    assert list(found) == ["Micro F1", "Precision at 1", "Precision at 3", "Precision at 5"]
    first = json.loads(linear("train --json -C -c 256 -v 3 data").out)["trials"][0]
    assert first == {"C": 256, "micro_f1": pytest.approx(found["Micro F1"], abs=1e-5)}


def test_what_does_not_fit_is_refused(linear, write):
    write("0 1:1\n1 2:1\n" * 10_000 + "0,1 1:1\n", "late"), write("0 1:1\n1 2:1\n", "plain")
    assert "line 20001: it has several labels" in linear("train late", status=2).err
    assert "needs a classifier" in linear("train -s 11 --multilabel late", status=2).err
    write("2 2 2\n1:1\n2:1\n", "bare")
    assert "no example in bare has a label" in linear("train bare", status=2).err
    linear("train plain model")
    assert "train it with --multilabel" in linear("predict late model out", status=2).err
    part = learn(data=read.libsvm("plain"), learner=SVM(), calibrate=False)
    part.train(), part.save("ours")
    assert "apply it with chares predict" in linear("predict plain ours out", status=2).err


def test_a_table_of_numbers_is_not_taken_for_lists_of_labels(linear, write):
    write("1,0.5,0.3\n0,0.2,0.1\n", "table")
    assert "line 1: it looks like CSV" in linear("train table", status=2).err


def test_a_blank_line_gets_an_answer_and_no_score(linear, write):
    write("0,1 1:1\n2 2:1\n", "data"), write("0,1 1:1\n\n2 2:1\n 3:1\n2 2:1\n", "test")
    linear("train data model")
    assert figures(linear("predict test model out").out)["Precision at 1"] == 3 / 4
    assert Path("out").read_text() == "0,1\n\n2\n\n2\n"


@pytest.mark.parametrize("labels", ["0.5", "1,0.5", "0.5,1"])
def test_a_fractional_label_is_refused(linear, write, labels):
    write("0,1 1:1\n2.0 2:1\n", "data"), write(f"0,1 1:1\n\n{labels} 2:1\n1.5 1:1\n", "bad")
    linear("train data model")
    for command in "train bad other", "predict bad model out":
        assert "bad, line 3: a label is a whole number, not 0.5" in linear(command, status=2).err


def test_a_file_that_was_cut_short_is_refused(linear, write):
    whole = f"90 20 7\n{TEXT}"
    write(whole, "data"), write("".join(whole.splitlines(keepends=True)[:61]), "cut")
    linear("train data model")
    for command in "train cut other", "predict cut model out":
        assert "cut, line 61: the file ends after 60 of the 90" in linear(command, status=2).err


FROM_0, FROM_1 = "0,1 0:1 1:1\n2 2:1\n", "0,1 1:1 2:1\n2 3:1\n"


@pytest.mark.parametrize(
    ("data", "test", "message"),
    [
        (FROM_1, f"2 2:1\n\n{FROM_0}", "test, line 3: the index 0 shows .* add 1"),
        (FROM_0, FROM_1, "test, line 2: the index 3 is one past .* subtract 1"),
        (FROM_0, "2 9 3\n0 1:1\n2 9:1\n", "test, line 3: the index 9 is one past"),
        (FROM_0, "0 1:1\n2 2:1\n", None),
        (FROM_0, "0 3:1\n2 0:1\n", None),
        (FROM_0, "0 3:1\n2 7:1\n", None),
        (FROM_0, "2 9 3\n0 1:1\n2 3:1\n", None),
        (FROM_1, "0 1:1\n2 4:1\n", None),
    ],
)
def test_indices_that_start_elsewhere_are_told_from_new_features(
    linear, write, data, test, message
):
    write(data, "data"), write(test, "test")
    linear("train data model")
    printed = linear("predict test model out", status=2 if message else 0)
    assert Path("out").exists() == (message is None)
    assert message is None or re.search(message, printed.err)
