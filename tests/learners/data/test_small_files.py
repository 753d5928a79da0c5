"""Small files are read together, and give what they would one by one."""

import pytest
from hypothesis import given, settings, strategies as st

from chares import InputError
from chares.learners import read
from chares.learners.data import conll

from ...formats import FORMATS, spool

NAMES = ["csv", "tsv", "jsonl", "fasttext", "libsvm", "conll", "conllu", "sentences"]
ends = st.sampled_from(["\n", "\r\n", "\r"])


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=12)
@given(
    forms=st.lists(st.tuples(ends, st.booleans()), min_size=4, max_size=4), size=st.integers(1, 999)
)
def test_a_glob_has_the_examples_and_places_of_its_files(
    name, write, cut_every, places, forms, size
):
    form, paths = FORMATS[name], [f"part {at}" for at in range(4)]
    for at, (end, is_ended) in enumerate(forms):
        text = form.head + [form.first, form.rest][at % 2]
        write((text if is_ended else text.rstrip()).replace("\n", end).encode(), paths[at])
    cut_every(size)
    assert form.values("part *") == [each for path in paths for each in form.values(path)]
    assert places(form.reader("part *")) == [x for path in paths for x in places(form.reader(path))]


@pytest.mark.parametrize("name", NAMES)
def test_many_files_are_one_piece_and_a_fault_names_its_own(name, write):
    form = FORMATS[name]
    for at in range(30):
        write(form.sample, f"part {at:02}")
    assert len(form.reader("part *").split(spool())) == 1
    write(form.sample + (b"__label__\n" if name == "fasttext" else b"?\n"), "part 17")
    with pytest.raises(InputError, match=f"^part 17, line {len(form.sample.splitlines()) + 1}: "):
        form.values("part *")


def test_each_table_keeps_its_own_layout(write, fields):
    write('label,text\na,"x, y"\n', "1"), write('text\tlabel\n"open\tb\n', "2")
    rows = [(row["label"], row["text"]) for row in fields(read.table("[12]"))]
    assert rows == [("a", "x, y"), ("b", '"open')]


def test_sentences_and_documents_end_with_their_files(write):
    write("-DOCSTART- O\n\na X\n\nb X", "1"), write("c X\n\nd X\n", "2")
    [piece] = (source := read.conll("[12]", "form tag")).split(spool())
    sentences = source.sentences(piece)
    assert (sentences.starts.tolist(), sentences.documents.tolist()) == ([*range(5)], [0, 2, 3, 4])
    tagged = conll.with_column(piece, [["P"], ["Q"], ["R"], ["S"]])
    assert tagged == b"-DOCSTART- O O\n\na X P\n\nb X Q\n\nc X R\n\nd X S\n"


def test_prediction_keeps_the_blank_lines_inside_each_file(write, fields):
    write("1 1:1\n\n2 1:1", "1"), write("\n3 1:1\n\n", "2")
    rows = fields(read.libsvm("[12]").for_prediction())
    assert [row["label"] for row in rows] == [1, None, 2, None, 3]
