"""What every kind of language model promises."""

import dataclasses
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, strategies as st

import chares
from chares.learners import (
    RNNLM,
    Interpolation,
    KneserNey,
    LanguageModel,
    Vectors,
    grid,
    learn,
    read,
)
from chares.learners.language.corpus import cut_runs

KINDS = {
    "rnn": RNNLM(20, 4),
    "history": RNNLM(20, 4, independent=False),
    "lstm": RNNLM(20, 4, cell="lstm", layers=2),
    "gru": RNNLM(16, 4, cell="gru", tied=True, independent=False),
    "ngram": KneserNey(4),
}


@pytest.fixture(params=[*KINDS, "mixture", "cache"])
def model(request, trained, grammar, write):
    if request.param == "cache":
        dev = read.text(write(grammar(60, seed=1) + "a0 b0 b0 b0\n"))
        mixed = learn(
            data=[trained(grammar(600))], dev=dev, learner=Interpolation(cache=40), name="c"
        )
        mixed.train()
        return mixed.model
    if request.param in KINDS:
        return trained(grammar(600), KINDS[request.param])
    other = trained(grammar(50) + "only here\n", name="other")
    return trained(grammar(600) + "rare\n", KINDS["rnn"]).interpolate(other, weight=0.7)


def test_a_score_is_the_product_of_next_words_that_sum_to_1(model):
    for sentence in ["open1 a0 b3 close1", "", "a0 never only rare", "a1 b1 " * 70]:
        words, total = sentence.split(), 0
        for at, word in enumerate([*words, "</s>"]):
            chances = model.next_word(words[:at])
            assert chances.sum() == pytest.approx(1, abs=1e-5)
            total += math.log10(chances[model.words.index(word if word in model else "<unk>")])
        assert model.score(sentence) == model.score(iter(words)) == pytest.approx(total, rel=1e-4)
        assert model.scores(["a0", sentence, "b0"])[1] == pytest.approx(total, rel=1e-4)


def test_a_word_or_a_line_at_a_time_gives_the_same_scores(model):
    state, total = model.start(), 0
    for word in ["open1", "never", "b3", "</s>"]:
        log, state = model.advance(state, word)
        total += log
    assert total == pytest.approx(model.score("open1 never b3"), rel=1e-4)
    expected = [[total, 4, 1], [model.score(""), 1, 0]]
    np.testing.assert_allclose(model.score_lines(b"open1 never b3\r\n\n"), expected, rtol=1e-4)


def test_unknown_words_are_left_out_and_counted(model):
    left_out, counted = (model.perplexity(["open0 new b0"], count_unknown=x) for x in (False, True))
    assert (left_out.tokens, left_out.unknown, counted.tokens) == (3, 1, 4)
    assert left_out.log10 == pytest.approx(model.score("open0 new b0", unknown=-7) + 7)
    assert counted.perplexity == pytest.approx(10 ** (-model.score("open0 new b0") / 4))
    assert "1 unknown word left out" in str(left_out)


def test_a_file_as_people_save_it_scores_as_its_sentences_do(model, write):
    saved = "<s> open0\ta1  b2 </s>\r\n\r\n \r\nopen1 a0 </s> close2".encode("utf-8-sig")
    sentences = ["open0 a1 b2", "open1 a0", "close2"]
    assert model.perplexity(read.text(write(saved))).log10 == model.perplexity(sentences).log10
    assert model.scores(read.text(write(saved))).tolist() == model.scores(sentences).tolist()


def test_samples_follow_the_probabilities(model):
    drawn = model.sample(400, start="open2", longest=1, seed=0)
    assert drawn == model.sample(400, start="open2", longest=1, seed=0)
    shares, chances = Counter(drawn), model.next_word("open2")
    for word in "a0", "a1", "a2", "a3", "b0":
        assert shares[f"open2 {word}"] / 400 == pytest.approx(
            chances[model.words.index(word)], abs=0.07
        )
    [coldest] = model.sample(start="open2 a0", temperature=0.01)
    assert len(coldest.split()) == 4


def test_a_saved_model_gives_the_same_scores(model, grammar):
    model.save("saved")
    again, lines = LanguageModel.load("saved"), grammar(20, seed=1).splitlines()
    assert (again.words, repr(again)) == (model.words, repr(model))
    assert again.perplexity(lines) == model.perplexity(lines)


def test_arrays_that_do_not_fit_are_refused(model, tmp_path):
    stored = model.to_stored()
    for name, array in stored.arrays.items():
        if len(array):
            dataclasses.replace(stored, arrays={**stored.arrays, name: array[1:]}).save(
                tmp_path / "x"
            )
            with pytest.raises(chares.InputError, match="damaged"):
                LanguageModel.load(tmp_path / "x")


@pytest.mark.parametrize("classes", [1, 2, 16])
@pytest.mark.parametrize("cell", ["sigmoid", "lstm"])
def test_an_rnn_that_never_met_an_unknown_word_ranks_it_low(trained, grammar, classes, cell):
    chances = trained(grammar(20), RNNLM(8, classes, cell=cell)).next_word("open0")
    assert (chances[1], chances.sum()) == pytest.approx((0.01 / 16, 1))


def test_a_model_of_no_weight_adds_no_known_words(trained):
    one, other = trained("a b\n", name="one"), trained("c\n", name="other")
    assert one.interpolate(other, weight=1).perplexity(["a c"]).log10 == pytest.approx(
        one.perplexity(["a c"]).log10
    )


def test_the_tuned_weight_is_the_best(trained, grammar):
    one, other = trained(grammar(90), name="one"), trained(grammar(90)[::-1], name="other")
    dev = grammar(30, seed=1).splitlines() + grammar(10, seed=2)[::-1].splitlines()
    tuned = one.interpolate(other, dev=dev)
    near = [one.interpolate(other, weight=tuned.weights[0] + step) for step in (-0.02, 0.02)]
    assert all(tuned.perplexity(dev).log10 > each.perplexity(dev).log10 for each in near)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda model: model.perplexity("a.txt"), r"expected read\.text"),
        (lambda model: model.perplexity([]), "has no sentences"),
        (lambda model: model.score(None), "a sentence is a string or a list of words"),
        (lambda model: model.sample(temperature=0), "temperature= is a number"),
        (lambda model: model.interpolate(model), "either dev="),
        (lambda model: model.interpolate(model, weight=0.5).save_arpa("x"), "only an n-gram"),
        (lambda model: Vectors("a", [[1]]).save("x") or model.load("x"), "not a language model"),
    ],
)
def test_a_slip_is_named(trained, use, message):
    with pytest.raises((TypeError, chares.InputError), match=message):
        use(trained("a b\n"))


@given(st.lists(st.integers(1, 30), min_size=1), st.integers(1, 9))
def test_runs_are_cut_only_where_they_must_be(lengths, longest):
    ends = np.cumsum([5, *lengths])
    cuts = cut_runs(ends, longest)
    assert set(ends) <= set(cuts)
    assert 0 < np.diff(cuts).min() <= np.diff(cuts).max() <= longest
    assert len(cuts) - 1 == sum(math.ceil(each / longest) for each in lengths)


def test_a_grid_cannot_mix_interpolation_with_a_learner_of_text():
    text = read.text("text.txt")
    with pytest.raises(chares.InputError, match="cannot share a grid"):
        learn(data=text, dev=text, learner=grid(KneserNey(), Interpolation()))
