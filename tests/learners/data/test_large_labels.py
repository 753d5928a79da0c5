"""Different integers are different classes, even where a float cannot tell them apart."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import sparse

from chares.learners import SVM, learn, read
from chares.learners.estimators import LinearClassifier


@given(st.integers(-(2**70), 2**70), st.sampled_from(["{}", "{}.0", " {:+}"]))
def test_a_libsvm_label_keeps_every_digit(write, first, form):
    labels = [first, first + 1, 3, first]
    rows = "".join(f"{form.format(each)}\t1:1 # note\r\n\n" for each in labels)
    source = read.libsvm(write(b"# title\n" + rows.encode()))
    (piece,) = source.split(Path("spool"))
    assert source.block(piece, "classes").labels.listed() == labels
    assert [example.label for _, example in source.examples(piece)] == labels


@pytest.mark.parametrize("first", [2**53, 2**63 - 1, 10**20])
def test_a_classifier_tells_large_labels_apart(write, first):
    data = read.libsvm(write(f"{first} 1:1\n{first + 1} 2:1\n"))
    part = learn(data=data, test=data, learner=SVM(), name="part")
    assert part.train().test.accuracy == 1
    assert part.predict([{1: 1}, {2: 1}]) == [first, first + 1]


@pytest.mark.parametrize("first", [2**53, 2**63])
def test_an_estimator_tells_large_labels_apart_and_answers_each_row(first):
    rows, labels = np.eye(4)[[0, 1, 2, 0, 1, 2]], [first, first + 1, first + 2] * 2
    fitted = LinearClassifier().fit(rows, labels)
    asked = np.vstack([rows, np.zeros(4)])
    answers = fitted.predict(asked).tolist()
    assert answers[:6] == labels
    assert answers == [fitted.predict(sparse.csr_array(row[None]))[0] for row in asked]
