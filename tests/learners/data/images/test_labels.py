"""Labels, from a file of their own or from a sequence."""

import numpy as np
import pytest

from chares import InputError
from chares.learners import read

from .samples import (
    idx,
    load,
    noise,
    npy,
    pixels,
    plain,
)


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        (b"1\n-2\n+3\n", [1, -2, 3]),
        (b'"1";\n2,,\n1E+01', [1, 2, 10]),
        (npy([1, 2, 30], np.savetxt), [1, 2, 30]),
        ("1\n big cat \né".encode(), ["1", "big cat", "é"]),
        (b'"a"\n"b, ""c"""\n"a"\n', ["a", 'b, "c"', "a"]),
        (b"1\n1.0\n+1", [1, 1, 1]),
        (b"1\n1.0\ncat", ["1", "1", "cat"]),
        (b"01\n1\n1.0", ["01", "1", "1"]),
        (b"1.1\n1.10\n2", ["1.1", "1.10", "2"]),
        (b"1\n1.00000000000000001\n2", ["1", "1.00000000000000001", "2"]),
        (b"9007199254740993.0\n9007199254740992\n1", [2**53 + 1, 2**53, 1]),
        (npy([2**53 + 1, 2**53, 1]), [2**53 + 1, 2**53, 1]),
        (npy(["7", "7.0", "07"]), ["7", "7", "07"]),
        (b"1.5\n2\n3", ["1.5", "2", "3"]),
        (npy(np.array(["a", "bé", "7"])), ["a", "bé", "7"]),
        (npy(np.array([b"a", b"b", b"c"])), ["a", "b", "c"]),
        (npy([[1.0], [2.0], [3.0]]), [1, 2, 3]),
        (npy(np.eye(4)[[3, 0, 1]]), [3, 0, 1]),
        (npy([True, False, True]), [1, 0, 1]),
    ],
    ids=lambda each: "" if isinstance(each, bytes) else str(each),
)
def test_labels_are_plain_values(write, contents, expected):
    assert repr(load(read.images(noise(3, 2, 2), write(contents))).labels) == repr(expected)


def test_labels_in_another_encoding_or_in_memory(write):
    source = read.images(noise(2, 2, 2), encoding="utf-16")
    assert load(source.with_labels(str(write("é\nb".encode("utf-16"))))).labels == ["é", "b"]
    assert load(source.with_labels(str(write(idx(np.uint8([4, 5])))))).labels == [4, 5]
    for labels in (range(2), iter([0, 1]), [np.int8(0), 1.0], [[1, 0], [0, 1]]):
        assert repr(load(read.images(noise(2, 2, 2), labels)).labels) == "[0, 1]"


BAD_LABELS = {
    "3 images, but y has 2 labels": b"1\n\n2\n",
    "'label' is a header": b"label\n1\n2\n3\n",
    "y, line 2: expected one label": b"cat\n1,dog\n2,cat\n",
    "y, line 1: expected one label": b"0.png cat\n1.png dog\n2.png cat\n",
    "y, label 1: .* like the others": b"1\nnan\n2\n",
    "label 1: .* found 0.5": npy([1, 0.5, 2]),
    "label 2: .* found nan": npy([1, 2, np.nan]),
    "row 1: .* one-hot": npy([[1, 0], [1, 1], [0, 1]]),
    "images come first": idx(noise(3, 2, 2)),
    "names that are not text": npy(["a", "b", "c"])[:-1] + b"n",
    "y is an image": plain(),
}


@pytest.mark.parametrize("message", BAD_LABELS)
def test_bad_labels_are_named(write, message):
    write(BAD_LABELS[message], "y")
    with pytest.raises(InputError, match=message):
        pixels(noise(3, 2, 2), "y")
