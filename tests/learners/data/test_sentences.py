"""Column files as people save them, and the forms that a sentence takes in Python."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

from chares import InputError
from chares.learners import read
from chares.learners.data import conll
from chares.learners.data.conll import SplitLines, TokenisedLines
from chares.learners.data.sentences import Sentences

CLEAN = "-DOCSTART- -X- O\n\nEl D O\ncafé N B-X\n\n# S O\n- P O\n\n-DOCSTART- -X- O\n\n北京 N B-X\n"
DOCUMENTS = [[["El/O", "café/B-X"], ["#/O", "-/O"]], [["北京/B-X"]]]
CONLLU = """\
# newdoc id = a
# text = a b c d e f g
1-2\tdel\t_\t_\t_\t_\t_\t_\t_\t_
1\tde\tde\tADP\t_\t_\t0\troot\t_\t_
2\tNew York\t_\tPROPN\t_\t_\t1\tdep\t_\t_
2.1\tgone\t_\tVERB\t_\t_\t_\t_\t_\t_

# sent_id = 2
1\t#\t#\tSYM\t_\t_\t0\troot\t_\t_
"""


@pytest.fixture(params=[1, 1 << 20], ids=["tiny pieces", "one piece"])
def pieces(request, cut_every, tmp_path):
    cut_every(request.param)
    return lambda reader: reader.split(tmp_path / "spool")


@pytest.fixture
def documents(pieces):
    def of(reader, names="form tag"):
        return [
            [["/".join(str(x[name]) for name in names.split()) for x in line] for line in document]
            for piece in pieces(reader)
            for document in reader.sentences(piece).tokens
        ]

    return of


@pytest.fixture
def printed(pieces):
    """What prediction prints, if every tag is T."""

    def of(reader):
        found = [(piece, reader.sentences(piece)) for piece in pieces(reader)]
        return b"".join(conll.with_column(x, y.cut(["T"] * y.size)) for x, y in found).decode()

    return of


FORMS = {
    "clean": lambda data: data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "several blank lines": lambda data: b"\n" + data.replace(b"\n\n", b"\n \n\t\n\n") + b"\n \n",
    "no blank line by a marker": lambda data: data.replace(b"\n-DOCSTART- -X- O\n", b"-DOCSTART-"),
    "tabs": lambda data: data.replace(b" ", b"\t"),
    "aligned": lambda data: data.replace(b" ", b"   "),
    "pasted": lambda data: data.replace(b" O", b"\tO").replace(b" B", b"\tB"),
    "trailing spaces": lambda data: data.replace(b"\n", b" \n"),
    "trailing tabs": lambda data: data.replace(b"\n", b"\t\n"),
    "tabs, and trailing ones": lambda data: data.replace(b" ", b"\t").replace(b"\n", b"\t\n"),
    "tabs on one line": lambda data: data.replace(b"El D O", b"El\tD\t\tO"),
    "comments": lambda data: data.replace(b"El", b"# the first one\n# id=1\nEl"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_column_file_reads_like_a_clean_one(form, write, documents):
    path = write(FORMS[form](CLEAN.encode()))
    assert documents(read.conll(path, "form _ tag")) == DOCUMENTS


@pytest.mark.parametrize("form", sorted({*FORMS} - {"comments"}))
def test_every_printed_line_has_as_many_cells(form, write, printed):
    lines = printed(read.conll(write(FORMS[form](CLEAN.encode())), "form _ tag")).split("\n")
    cells = [line.split() for line in lines if line.strip()]
    assert {len(each) for each in cells} == {4}
    assert [each[-1] for each in cells] == list("OTTTTOT")
    assert not any("\t\tT" in line or " \tT" in line or "\r" in line for line in lines)


def test_without_markers_each_sentence_is_a_document(write, documents):
    reader = read.conll(write("a X\nb Y\n\nc X\n\n\n"), "form tag")
    assert documents(reader) == [[["a/X", "b/Y"]], [["c/X"]]]


@pytest.mark.parametrize("columns", [None, "form upos"])
@pytest.mark.parametrize("end", ["_\n", "_\t\n"])
def test_conllu_keeps_only_words(columns, end, write, documents):
    assert documents(read.conll(write(CONLLU.replace("_\n", end)), columns), "form upos") == [
        [["de/ADP", "New York/PROPN"], ["#/SYM"]]
    ]


def test_conllu_is_printed_with_eleven_columns(write, printed):
    lines = printed(read.conll(write(CONLLU))).splitlines()
    assert [line.split("\t")[10] for line in lines if line[:1].isdigit()] == list("_TT_T")
    assert [line.rsplit("\t", 1)[0] for line in lines] == CONLLU.splitlines()


def test_ten_columns_that_start_with_a_number_need_not_be_conllu(write, documents):
    path = write("".join(f"{word}{' x' * 9}\n" for word in ["1996", "2-0", "#", "win", "it"]))
    reader = read.conll(path, "form" + " _" * 9)
    assert documents(reader, "form") == [[["1996", "2-0", "#", "win", "it"]]]


def test_the_last_of_litbanks_columns_may_be_empty(write, documents, printed):
    filler = "\t_" * 8
    text = f"#begin document (a); part 0\na\t0\t0\tIn{filler}\t\na\t0\t1\tRome{filler}\t(0)\n\n"
    reader = read.conll(write(f"{text}#end document\n" * 2), "_ _ _ form" + " _" * 8 + " tag")
    assert documents(reader) == [[["In/None", "Rome/(0)"]]] * 2
    assert {line.count("\t") for line in printed(reader).splitlines()} == {0, 13}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a D X\n\nb N Y\n\nc X\n", r"line 5: expected 3 columns \(form, pos, tag\), found 2"),
        ("a D X\n\nb N Y Z\n", "line 3: expected 3 columns .* found 4"),
        ("a\tD\tX\nb\tN\tY\nNew York\tX\n", "line 3: expected 3 columns .* found 2"),
        ("title\na D X\nb N Y\n", "line 1: expected 3 columns .* found 1"),
    ],
)
def test_a_line_of_another_width_is_named(text, message, write, documents):
    with pytest.raises(InputError, match=f"bad.txt, {message}"):
        documents(read.conll(write(text, "bad.txt"), "form pos tag"))


def test_other_files_need_their_columns_named(write, documents):
    with pytest.raises(InputError, match=r"is not CoNLL-U.*name its 2"):
        documents(read.conll(write("a X\n")))
    with pytest.raises(InputError, match="two columns are named form"):
        read.conll("any", "form _ _ form")


@pytest.mark.parametrize("text", ["a X D\nb Y N\n", "a D\nb N\n", "a\tD\nb\tN\n"])
def test_for_prediction_the_labels_column_may_be_missing(text, write, documents):
    reader = read.conll("train", "form tag pos").unlabelled(str(write(text)), "tag")
    assert documents(reader, "form pos") == [[["a/D", "b/N"]]]


def test_a_conllu_tagger_takes_only_words_from_another_file(write, documents):
    reader = read.conll("train").unlabelled(str(write("a DET\nb NOUN\n")), "upos")
    assert documents(reader, "form") == [[["a", "b"]]]
    with pytest.raises(InputError, match="no column 'lemma'"):
        documents(reader, "lemma")


def test_the_files_of_a_glob_are_printed_apart(write, printed):
    write("a X", "1.txt")
    write("b Y\n", "2.txt")
    assert printed(read.conll("*.txt", "form tag")) == "a X T\n\nb Y T\n"


@pytest.mark.parametrize(
    ("name", "columns", "counts"),
    [
        ("conll2003/eng.testa.gz", "form _ _ _", (216, 3250, 51_362)),
        ("ud-english-ewt/en_ewt-ud-dev.conllu.gz", None, (318, 2001, 25_147)),
    ],
)
def test_real_files_have_their_published_sizes(name, columns, counts, real_data, tmp_path):
    reader = read.conll(real_data(f"conll/{name}"), columns)
    parts = list(map(reader.sentences, reader.split(tmp_path)))
    sizes = [(len(each.documents) - 1, len(each), each.size) for each in parts]
    assert tuple(np.sum(sizes, axis=0)) == counts


def words_of(sentence, names=("form", "tag")):
    return Sentences.of([[], sentence], names, "sentence {}".format).cells("form")


SENTENCES = {
    "words": ["a", "b"],
    "an array": np.array(["a", "b"]),
    "tuples": [("a", "X"), ("b", "Y")],
    "tuples with no tag": (("a",), ("b",)),
    "dicts": [{"form": "a"}, {"Form": "b"}],
    "objects": [SimpleNamespace(form="a"), SimpleNamespace(form="b")],
    "columns": {"form": ["a", "b"], "id": 7},
    "columns and other lists": {"form": np.array(["a", "b"]), "spans": []},
    "a frame": pd.DataFrame({"form": ["a", "b"]}),
}


@pytest.mark.parametrize("form", SENTENCES)
def test_a_sentence_takes_many_forms(form):
    assert [(x, type(x)) for x in words_of(SENTENCES[form])] == [("a", str), ("b", str)]


@pytest.mark.parametrize(
    ("sentence", "message"),
    [
        ("a b", ": a sentence is a list"),
        ({"a", "b"}, ": a sentence is a list"),
        (None, ": a sentence is a list"),
        ({"form": "a b"}, ": .* found no list"),
        ({"form": ["a"], "tag": []}, ": .* found 1 in form, 0 in tag"),
        (["a", 2], ", token 1: cannot read form"),
        ([{"word": "a"}], ", token 0: cannot read form"),
        ([("a", "X"), ("Y",)], r", token 1: expected \(form, tag\)"),
        ((["a", "b", "c"], ["X", "Y", "Z"]), r", token 0: expected \(form, tag\)"),
    ],
)
def test_what_is_no_sentence_is_named(sentence, message):
    with pytest.raises(InputError, match=f"^sentence 1{message}"):
        words_of(sentence)


def test_a_word_is_not_taken_for_conllus_id():
    assert words_of([(1, "a")], conll.CONLLU) == ["a"]
    with pytest.raises(InputError, match=r"expected \(id, form, "):
        words_of([("Dogs", "NOUN")], conll.CONLLU)


def test_bare_words_are_only_one_column():
    sentences = Sentences.of([["a"]], ("form", "pos"), str)
    assert sentences.cells("form") == ["a"]
    with pytest.raises(InputError, match="features read form and pos"):
        sentences.cells("pos")


@given(st.lists(st.sampled_from([b"a", b"bc", b"\0", b" ", b"\t", b"\x0b", b"\n", b"\r"])))
def test_both_ways_of_splitting_lines_give_the_same_columns(parts):
    lines = (text := b"".join(parts)).splitlines()
    listed = SplitLines(lines, None)
    spaced = TokenisedLines(text, listed.sizes.nonzero()[0], len(lines))
    assert spaced.sizes.tolist() == listed.sizes.tolist()
    for position in range(3):
        [chosen] = (listed.sizes > position).nonzero()
        ours, theirs = spaced.column(chosen, position), listed.column(chosen, position)
        assert (ours.codes.tolist(), ours.values) == (theirs.codes.tolist(), theirs.values)


@pytest.mark.parametrize(
    "start",
    ["form pos tag\n", "Word POS Tag\n\n", "A small corpus of two languages\n\nTOKEN POS NER\n"],
)
def test_a_header_and_its_titles_are_no_tokens(start, write, documents, printed, capsys):
    reader = read.conll(write(start + CLEAN), "form pos tag")
    assert documents(reader) == DOCUMENTS
    assert "for a header" in capsys.readouterr().err
    assert printed(reader).startswith(start.rstrip() + " predicted\n")


def test_a_header_that_joined_files_repeat_is_counted(write, documents, capsys):
    assert documents(read.conll(write("word tag\na X\n" * 2), "form tag")) == [[["a/X"]]] * 2
    assert "skipped 1 repeated header" in capsys.readouterr().err


def test_a_header_says_where_the_columns_are(write, documents):
    reader = read.conll(write("tag\tlemma\tword\nO\tel\tEl\n"), "form tag")
    assert documents(reader) == [[["El/O"]]]


def test_words_that_name_columns_are_tokens_anywhere_else(write, documents):
    assert documents(read.conll(write("a X\nword tag\n"), "form tag")) == [[["a/X", "word/tag"]]]
    assert documents(read.conll(write("word NN\n"), "form tag")) == [[["word/NN"]]]


@pytest.mark.parametrize("start", ["A treebank\n\n", "\t".join(conll.CONLLU).upper() + "\n"])
def test_titles_and_a_header_above_conllu_are_no_tokens(start, write, documents):
    clean = documents(read.conll(write(CONLLU)), "form upos")
    assert documents(read.conll(write(start + CONLLU)), "form upos") == clean


@pytest.mark.parametrize(
    "text",
    [
        "# global.columns = ID UPOS FORM X:Y\n# a note\n1-2\t_\tdel\t*\n1\tNUM\t1.5\t*\n",
        "# global.columns = FORM UPOS\n1.5\tNUM\n",
    ],
)
def test_conllu_plus_has_the_columns_that_it_declares(text, write, documents):
    assert documents(read.conll(write(text)), "form upos") == [[["1.5/NUM"]]]


def test_metadata_is_a_comment_even_with_as_many_cells_as_a_token(write, documents):
    assert documents(read.conll(write("# id = 1\na b c X\n"), "form _ _ tag")) == [[["a/X"]]]
