import random

import pytest

import chares
from chares.learners import KneserNey, learn, read
from chares.learners.language.rescoring import Weights

NONE = Weights(0, 0, 0)


@pytest.fixture
def lists(write, grammar):
    """The truth, a short hypothesis and one with a wrong word, with noisy scores in some unit."""

    def make(seed, unit=1):
        draw, hypotheses, said = random.Random(seed), [], []
        for at, line in enumerate(grammar(120, seed).upper().splitlines()):
            texts = [line, line.rsplit(" ", 1)[0], line.replace(" A", " X")]
            ranked = sorted(((unit * draw.random(), text) for text in texts), reverse=True)
            hypotheses += (f"u{at}\t{n}\t{x}\t{y}\n" for n, (x, y) in enumerate(ranked, 1))
            said.append(f"u{at} {line}\n")
        draw.shuffle(hypotheses)
        return read.nbest(write("".join(hypotheses)), write("".join(said)), words=str.lower)

    return make


@pytest.mark.parametrize("unit", [1e-3, 1, 1e4])
def test_tuned_weights_mend_the_errors_at_any_scale(write, grammar, lists, unit):
    dev, test = lists(1, unit), lists(2, unit)
    declared = learn(data=read.text(write(grammar())), dev=dev, test=test, learner=KneserNey(4))
    [result] = declared.train().rescoring
    low, high = result.errors.interval
    assert (result.errors.words, result.errors.rescored, result.errors.oracle) == (480, 0, 0)
    assert 0.1 < low < result.errors.first < high < 0.22
    assert result.choices["u0"] == grammar(1, 2).upper().strip()
    assert declared.model.rescore(test, dev=dev) == result


def test_errors_are_edits_over_the_references_words(trained, write):
    hypotheses = "x 2 -2 a b c\r\n\r\nx 1 -1 b c d e\r\ny\t1\t0\t\r\n".encode("utf-8-sig")
    lists = read.nbest(write(hypotheses), write("y p q\nunused r\nx a b c\n"))
    errors = trained("a\n").rescore(lists, weights=NONE).errors
    assert (errors.words, errors.first, errors.rescored, errors.oracle) == (5, 1, 1, 0.4)
    assert errors.interval == [0, 0]


def test_lists_with_no_references_are_only_chosen_from(trained, write):
    lists = read.nbest(write("x 1 -1 b a\nx 2 -1.1 a b\n"))
    result = trained("a b\n").rescore(lists, weights=Weights(1, 0, -5))
    assert (result.choices, result.errors) == ({"x": "a b"}, None)


@pytest.mark.parametrize(
    ("hypotheses", "said", "message"),
    [
        ("x 1 0 a\nx a b c\n", "x a\n", "line 2: expected an utterance's id, a rank, a score"),
        ("x 1 nan a\n", "x a\n", "line 1: the score nan is not a finite number"),
        ("x 1 0 a\nx 1 0 b\n", "x a\n", "line 2: x has the rank 1 twice"),
        ("x 1 0 a\n", "y a\n", "has no line for x"),
        ("x 1 0 a\n", "x a\nx b\n", "line 2: x has a reference already"),
        ("\n", "x a\n", "has no hypotheses"),
        ("x 1 0\n", "x a\n", "line 1: words= raised IndexError"),
    ],
)
def test_a_bad_list_is_refused_before_training(write, hypotheses, said, message):
    lists = read.nbest(write(hypotheses), write(said), words=lambda text: text[0])
    with pytest.raises(chares.InputError, match=message):
        learn(data=read.text(write("")), dev=lists, learner=KneserNey()).train()


MOSES = """\
0 ||| a b  ||| LM0= -1 ||| -2
0 ||| a |0-0| ||| LM0= -2 ||| -3 ||| 0-0
1 |||  ||| 0 ||| -1
"""


@pytest.mark.parametrize(
    ("hypotheses", "said"),
    [
        (MOSES, "1 c\n0 a b\n"),
        (MOSES, "a b\nc\n\n"),
        ("Score ID Rank words\n-3 0 2 a\n-2 0 1 a b\n-1 1 1\n", "0 a b\n1 c\n"),
        ('Lists\n\ntext,note,score,rank,id\na,x,-3,2,0\n"a b",y,-2,1,0\n,,-1,1,1', "0 a b\n1 c\n"),
    ],
)
def test_lists_as_moses_writes_them_or_under_a_header(write, tmp_path, hypotheses, said):
    found = read.nbest(write(hypotheses), write(said)).load(tmp_path)
    assert (found.texts, found.scores) == ({"0": ["a b", "a"], "1": [""]}, [-2, -3, -1])
    assert found.references == ["a b", "c"]


def test_references_that_do_not_pair_up_with_the_lists_are_counted_or_refused(
    write, tmp_path, capsys
):
    read.nbest(write(MOSES), write("0 a\n1 b\n2 c\n")).load(tmp_path)
    assert "skipped 1 line with no list (2)" in capsys.readouterr().err
    with pytest.raises(chares.InputError, match="has no line for 0"):
        read.nbest(write(MOSES), write("a\nb\nc\n")).load(tmp_path)
    with pytest.raises(chares.InputError, match=r"line 4: expected Moses's `id \|\|\| words"):
        read.nbest(write(MOSES + "1 ||| a\n")).load(tmp_path)
