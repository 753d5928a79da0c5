"""Using, storing and scoring vectors, beside gensim, SciPy and scikit-learn."""

import gzip
import itertools
import os

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.linear_model import LogisticRegression

import chares
from chares.learners import Vectors, read
from chares.learners.embedding.evaluation_sets import logistic_scores

WORDS = ["the", "7", "naïve", "字", "a\u00a0b", "The", *(f"w{number}" for number in range(30))]


@pytest.fixture
def vectors():
    return Vectors(WORDS, np.random.default_rng(0).normal(size=(len(WORDS), 5)))


@pytest.fixture
def peer(vectors):
    keyed = pytest.importorskip("gensim.models").KeyedVectors(5)
    keyed.add_vectors(WORDS, vectors.array)
    return keyed


def same(one, other):
    return one.words == other.words and np.array_equal(one.array, other.array)


def test_neighbours_and_analogies_are_gensims(vectors, peer):
    for ours, theirs in [
        (vectors.nearest(7), peer.most_similar("7")),
        (vectors.nearest(vectors["the"] * 3, 99), peer.similar_by_vector(peer["the"], 99)),
        (vectors.analogy("w1", "w2", "w3", 4), peer.most_similar(["w2", "w3"], ["w1"], 4)),
    ]:
        assert ours == [(word, pytest.approx(cosine, abs=1e-6)) for word, cosine in theirs]
    assert vectors.similarity("w1", "w2") == pytest.approx(peer.similarity("w1", "w2"))
    with pytest.raises(KeyError, match="'W1' has no vector; try 'w1'"):
        vectors["W1"]


@pytest.mark.parametrize("binary", [False, True])
def test_gensim_and_we_read_each_other(vectors, peer, binary):
    vectors.save_word2vec("ours", binary=binary)
    theirs = pytest.importorskip("gensim.models").KeyedVectors.load_word2vec_format(
        "ours", binary=binary
    )
    assert same(Vectors(theirs.index_to_key, theirs.vectors), vectors)
    peer.save_word2vec_format("theirs.gz", binary=binary)
    assert same(Vectors.load("theirs.gz"), vectors)


@given(
    arrays(
        "f4",
        st.tuples(st.just(3), st.integers(1, 4)),
        elements={"allow_nan": False, "allow_infinity": False},
    ),
    st.booleans(),
)
def test_any_numbers_come_back(array, binary):
    vectors = Vectors(["1", "b", "2.5"], array)
    vectors.save_word2vec("file", binary=binary)
    assert same(Vectors.load("file"), vectors)


@pytest.mark.parametrize(
    "saved",
    [
        b"3 2\nNew York 1 2\n1984 3 4\nx 5 6\n",
        b"3 2\rNew York 1 2\r1984 3 4\rx 5 6\r",
        b"New York 1 2\n1984 3.0 4e0\nx 5 6",
        b"\xef\xbb\xbf3 2\r\nNew York 1 2 \r\n1984\t3\t4\r\nx  5  6\r\n\r\n",
        gzip.compress(b"4 2\nNew York 1 2\n1984 3 4\nx 5 6\nx 0 0\n", mtime=0),
    ],
)
def test_text_as_saved_loads(write, saved):
    assert same(
        Vectors.load(write(saved)), Vectors(["New York", 1984, "x"], [[1, 2], [3, 4], [5, 6]])
    )


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (b"", "has no vectors"),
        (b"just words\n", "has no vectors"),
        (b"2 2\na 1 2\nb 1\n", "line 3: expected a word and 2 numbers"),
        (b"3 2\na 1 2\n", "does not hold the 3 vectors"),
        (b"1 2\na 1 nan\n", "'a' is not finite"),
        (b"2 2\na " + bytes(8) + b"b \0\0", "cut off"),
        (b"99999999999 300\na " + bytes(1200), "does not hold"),
        (b"1 1\n\xe9 " + bytes(4), "word 1 is not valid utf-8"),
    ],
)
def test_a_bad_file_is_explained(write, saved, message):
    with pytest.raises(chares.InputError, match=message):
        Vectors.load(write(saved))


def test_a_word_that_a_format_cannot_hold_is_refused(tmp_path):
    for word, binary in ("a b", True), ("a\nb", False), ("", False):
        with pytest.raises(chares.InputError, match="cannot hold"):
            Vectors([word], [[1]]).save_word2vec("file", binary=binary)
    assert not (tmp_path / "file").exists()


def test_a_model_can_be_mapped(vectors, write):
    vectors.save("model")
    assert os.stat("model").st_mode == write("any file").stat().st_mode
    mapped = Vectors.load("model", mmap=True)
    assert same(mapped, vectors)
    assert same(Vectors.load("model"), vectors)
    assert not mapped.array.flags.owndata
    assert mapped.nearest("the") == vectors.nearest("the")


def test_similarity_and_analogy_scores_are_gensims(vectors, peer, write):
    random, words = np.random.default_rng(1), ["THE", "unknown", *WORDS[6:]]
    pairs = [f"{a}\t{b}\t{random.integers(5)}\n" for a, b in itertools.combinations(words[:12], 2)]
    path = write("# comment\n" + "".join(pairs))
    score = vectors.evaluate(read.similarities(path))
    assert (score.used, score.items) == (55, 66)
    assert score.figures["spearman"] == pytest.approx(peer.evaluate_word_pairs(path)[1][0])
    as_csv = write("Word 1,Word 2,Human (mean)\n" + "".join(pairs).replace("\t", ","))
    assert vectors.evaluate(read.similarities(as_csv)).figures == score.figures

    lines = (" ".join(random.choice(words, 4, replace=False)) + "\n" for _ in range(900))
    path = write(": section\n" + "".join(lines))
    expected, _ = peer.evaluate_word_analogies(path, restrict_vocab=25)
    assert vectors.evaluate(read.analogies(path, top=25)).figures == {"accuracy": expected}
    assert expected > 0


def test_the_probe_is_a_logistic_regression(vectors):
    truth = np.random.default_rng(2).random((len(WORDS), 2)) < 0.4
    scores = logistic_scores(vectors.array, truth, vectors.array)
    for ours, column in zip(scores.T, truth.T, strict=True):
        peer = LogisticRegression(solver="liblinear", tol=1e-8).fit(vectors.array, column)
        np.testing.assert_allclose(ours, peer.decision_function(vectors.array), atol=5e-3)


@pytest.mark.parametrize(("signal", "low", "high"), [(3, 0.95, 1), (0, 0.15, 0.62)])
def test_labels_and_links_are_found_only_where_the_vectors_hold_them(write, signal, low, high):
    random, nodes = np.random.default_rng(0), np.arange(400)
    vectors = Vectors(nodes, signal * np.eye(20)[nodes % 20] + random.normal(size=(400, 20)) / 4)
    labels = write("".join(f"{n} of{n % 20} half{n % 2}\n" for n in [*nodes, 999]))
    score = vectors.evaluate(read.node_labels(labels))
    assert (score.used, score.items) == (400, 401)
    assert low < score.figures["micro_f1"] <= high
    held = write("".join(f"{n} {(n + 20) % 400}\n" for n in nodes))
    known = write("".join(f"{a} {b}\n" for a in nodes for b in range(a, 400, 20)))
    figures = vectors.evaluate(read.links(held, known=read.edges(known))).figures
    assert all(low < value <= high for value in figures.values())
    assert set(figures) == {"auc", "accuracy"}


def test_a_word_that_was_cut_inside_a_character_can_be_replaced(write):
    one = np.float32(1).tobytes()
    path = write(b"2 1\n" + "ёж ".encode() + one + "\nёж".encode()[:-1] + b" " + one)
    with pytest.raises(chares.InputError, match=r'word 2 is not valid utf-8; .* errors="replace"'):
        Vectors.load(path)
    assert Vectors.load(path, errors="replace").words == ["ёж", "ё\ufffd"]


def test_later_vectors_of_a_word_are_counted(write, capsys):
    assert Vectors.load(write("a 1 2\nb 3 4\na 5 6\n"))["a"].tolist() == [1, 2]
    assert "skipped 1 later vector of a word ('a')" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["2 1\na 0.1 0.2\nb 0.3 0.4\n", "a 0.1 0.2\nb 0.3\nc 0.5 0.6\n"])
def test_numbers_are_not_made_part_of_most_words(write, text):
    with pytest.raises(chares.InputError, match="the line of 'a', like most, has more than the 1"):
        Vectors.load(write(text))
