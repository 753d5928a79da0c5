"""However a file is cut into pieces, they hold the same examples: those that were written."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings, strategies as st

from chares.learners import read

from ...formats import FORMATS, Format, rows

words = st.text("ab1é\u00a0\u2028", max_size=3).map("x{}y".format)
cells = st.text('ab é",;\t\n', max_size=6).map("x{}".format)
gaps = st.sampled_from([" ", "\t", "  "])
small = st.integers(1, 9)


def some(items, least=1):
    return st.lists(items, min_size=least, max_size=6)


@st.composite
def tables(draw):
    texts, delimiter = draw(some(cells)), draw(st.sampled_from(",;\t"))
    # Between tabs, such a cell can look just like two rows whose quotes are text.
    assume(delimiter != "\t" or not any({"\t", "\n"} <= {*text} for text in texts))
    writer = csv.writer(file := io.StringIO(), delimiter=delimiter, lineterminator="\n")
    writer.writerows([("label", "text"), *(("ham", text) for text in texts)])
    return file.getvalue(), [{"label": "ham", "text": text} for text in texts]


@st.composite
def json_lines(draw):
    items = draw(some(st.fixed_dictionaries({"text": cells | words})))
    return "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in items), items


@st.composite
def columns(draw):
    sentences, gap = draw(some(some(st.tuples(words | st.just("#"), words)))), draw(gaps)
    ends = st.sampled_from(["\n", " \n\n", "-DOCSTART-\n", "\n-DOCSTART- O\n\n"])
    text = "".join("".join(f"{a}{gap}{b}\n" for a, b in each) + draw(ends) for each in sentences)
    return text, sentences


@st.composite
def treebanks(draw):
    sentences, text = draw(some(some(st.tuples(words | st.just("a b"), words)))), ""
    for sentence in sentences:
        text += draw(st.sampled_from(["", "# text = a\n", "# newdoc\n", "1-2" + "\t_" * 9 + "\n"]))
        text += "".join(f"1\t{a}\t_\t{b}" + "\t_" * 6 + "\n" for a, b in sentence) + "\n"
    return text, sentences


@st.composite
def json_sentences(draw):
    sentences = draw(some(some(st.tuples(words, words))))
    return "".join(json.dumps(each) + "\n" for each in sentences), sentences


@st.composite
def pairs(draw):
    items, text = draw(some(st.tuples(small, st.dictionaries(small, small, max_size=3)))), ""
    for label, features in items:
        text += draw(gaps).join([str(label), *(f"{at}:{x}" for at, x in features.items())])
        text += draw(st.sampled_from(["\n", " # 1:1\n", "\n\n", "\n# é\n"]))
    return text, [{"label": y, "features": x, "qid": None} for y, x in items]


@st.composite
def corpora(draw):
    text = draw(st.text("ab é\u00a0\t\r\n", max_size=60))
    lines = [line.split() for line in text.encode().splitlines() if line.split()]
    return text, [word for line in lines for word in [*line, None]]


@st.composite
def graphs(draw):
    edges, gap = draw(some(st.tuples(words, words, small))), draw(st.sampled_from(" \t,;"))
    lines = [("source", "target", "weight")] * draw(st.booleans()) + edges
    starts = st.sampled_from(["", "# a, b\n", "\n"])
    return "".join(f"{draw(starts)}{gap.join(map(str, line))}\n" for line in lines), edges


FILES = {
    "csv": tables(),
    "jsonl": json_lines(),
    "conll": columns(),
    "conllu": treebanks(),
    "sentences": json_sentences(),
    "libsvm": pairs(),
    "text": corpora(),
    "edges": graphs(),
}


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=30)
@given(data=st.data(), size=st.integers(1, 50), end=st.sampled_from(["\n", "\r\n", "\r"]))
def test_any_cut_of_a_text_file(name, cut_every, data, size, end):
    text, expected = data.draw(FILES[name])
    Path("file").write_bytes(text.replace("\n", end).encode())
    cut_every(size)
    assert FORMATS[name].values("file") == expected


@settings(max_examples=20)
@given(size=st.integers(1, 60))
def test_any_cut_of_folders_and_arrays(write, cut_every, size):
    texts, pixels = ["a" * at for at in range(9)], np.arange(54, dtype=np.uint8).reshape(9, 2, 3, 1)
    for at, text in enumerate(texts):
        write(text, f"all/{at // 4}/{at}")
    cut_every(size)
    assert [row["text"] for row in Format(read.folders, "", items=rows).values("all")] == texts
    images = read.images(pixels, range(9))
    parts = list(map(images.load, images.split(Path("spool"))))
    assert np.array_equal(np.concatenate([part.pixels for part in parts]), pixels)
    assert [label for part in parts for label in part.labels] == list(range(9))
