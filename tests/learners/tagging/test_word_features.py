"""The built-in features of words are what Python would give, on every path that computes them."""

import itertools
import random
import sys

import numpy as np
import pytest
from hypothesis import given, strategies as st

from chares import InputError
from chares.learners import (
    CRF,
    AveragedPerceptron,
    Vectors,
    column,
    embed,
    gazetteer,
    learn,
    load,
    read,
    valid_bio,
    window,
    word_case,
    word_lower,
    word_prefix,
    word_shape,
    word_suffix,
)
from chares.learners.data.sentences import Sentences

AWKWARD = "aZ9 -'.ΣσİßȺǅ\u0301\u02b0\xad日😀\ud800²"
WORDS = st.text(AWKWARD, max_size=6) | st.text(st.characters(min_codepoint=8), max_size=6)


def shape(word):
    def kind(x):
        if x.isalpha():
            return "X" if x.isupper() else "x" if x.islower() else "c"
        return "0" if x.isdigit() else x

    return "".join(each for each, _ in itertools.groupby(map(kind, word)))


@given(st.lists(WORDS, min_size=1), st.integers(1, 4))
def test_each_is_what_python_gives(words, size):
    assert word_lower().apply_to_all(words) == [word.lower() for word in words]
    assert word_prefix(size).apply_to_all(words) == [word[:size].lower() for word in words]
    assert word_suffix(size).apply_to_all(words) == [word[-size:].lower() for word in words]
    assert word_shape().apply_to_all(words) == list(map(shape, words))


def test_every_character_that_has_a_lower_case_gets_it():
    characters = [x for x in map(chr, range(1, sys.maxunicode + 1)) if x.lower() != x]
    assert word_lower().apply_to_all(characters) == list(map(str.lower, characters))


def test_the_case_of_a_word_and_cells_that_are_not_text():
    words = ["été", "U.S.", "Zoë", "3Com", "iPad", "McCoy", "1,5", "日本", 7, None]
    cases = ["lower", "upper", "title", "title", "mixed", "mixed", "digit", "other", "digit", None]
    assert list(map(word_case(), words)) == cases


@pytest.mark.parametrize("seed", range(20))
def test_a_gazetteer_marks_every_listed_run_of_words(seed):
    dice = random.Random(seed)
    lists = {
        name: [" ".join(dice.choices("abc", k=dice.randint(1, 4))) for _ in range(6)]
        for name in "xy"
    }
    lines = [dice.choices(["a", "B", "c", "a\tb", " c"], k=dice.randrange(7)) for _ in range(10)]
    expected = []
    for line in lines:
        found = [set() for _ in line]
        for first, last in itertools.combinations_with_replacement(range(len(line)), 2):
            phrase = " ".join(" ".join(line[first : last + 1]).lower().split())
            roles = "S" if first == last else f"B{'I' * (last - first - 1)}E"
            for name, (at, role) in itertools.product(lists, enumerate(roles, first)):
                found[at] |= {f"{role}-{name}"} if phrase in lists[name] else set()
        expected += found
    marked = gazetteer(lists, ignore_case=True).matches(Sentences.of(lines, (), str))
    assert list(map(set, marked.cells())) == expected


@pytest.fixture(params=[CRF(), AveragedPerceptron()], ids=["CRF", "perceptron"])
def ready(request, sentences, tmp_path):
    """A loaded tagger that has every kind of built-in feature, and writes IOB1."""
    words = ["the", "dog", "saw", "οδος", "zero"]
    vectors = Vectors(words, np.random.default_rng(0).normal(size=(5, 3)))
    listed = gazetteer({"pets": ["dog", "old cat", "STRASSE"], "verbs": ["saw"]}, ignore_case=True)
    using = [
        "form",
        window(listed, -1, 1),
        listed & word_case(),
        window(embed(word_lower(), vectors), 0, 1),
    ]
    lines = [[(x, y, z.replace("B-VP", "I-VP")) for x, y, z in each] for each in sentences(60)]
    data = read.sentences(lines, "form pos chunk")
    options = {"data": data, "learner": request.param, "subject_to": valid_bio}
    tagger = learn(
        column("chunk"), using=[using, column("pos") & word_suffix(1, of="pos")], **options
    )
    tagger.train()
    tagger.save(tmp_path / "ready.model")
    return load(tmp_path / "ready.model")


def test_the_kernels_give_what_the_general_path_does(ready):
    dice = random.Random(0)
    words = [
        "The",
        "OLD",
        "cat",
        "dog",
        "saw",
        "ΟΔΟΣ",
        "Straße",
        "old cat",
        "",
        "a\0b",
        "\x04",
        "x\x01",
        None,
        5,
    ]
    lines = [
        [(word, dice.choice(["DT", "NN", "VB"])) for word in dice.choices(words[:most], k=size)]
        for most, size in itertools.product([9, 9, 9, 10, 11, 12, 14], [0, 1, 2, 5, 9, 300])
    ]
    quick = [(ready(line), ready.predict([line]), ready.scores(line)) for line in lines]
    together, predictor = ready.predict(lines * 3), ready.trained()
    assert predictor.tagger.in_kernels.tag(lines[3]) == quick[3][0]
    predictor.tagger.in_kernels = predictor._word_tagger = None
    assert together == ready.predict(lines * 3)
    for line, (alone, listed, scores) in zip(lines, quick, strict=True):
        assert [alone] == listed == ready.predict([line])
        assert scores == [pytest.approx(each, rel=1e-4, abs=1e-4) for each in ready.scores(line)]


def test_a_call_runs_no_python_for_a_token(ready):
    def calls_in(work):
        events = []
        sys.setprofile(lambda frame, event, _: events.append(event))
        try:
            work()
        finally:
            sys.setprofile(None)
        return len(events)

    short, long = ([(f"w{at}", "NN") for at in range(size)] for size in (2, 200))
    for ask in ready, lambda line: ready.predict([line]):
        ask(short)
        assert calls_in(lambda ask=ask: ask(long)) < calls_in(lambda ask=ask: ask(short)) + 10


@pytest.mark.parametrize(
    "line", [["dog"], [("dog",)], [("dog", "NN"), ("dog", "NN", "O")], [("a", "b", "c", "d")]]
)
def test_tokens_without_the_right_columns_are_still_refused(ready, line):
    with pytest.raises(InputError, match=r"sentence 0|bare words"):
        ready(line)


def test_a_loaded_model_has_the_same_features_in_the_same_order(sentences, tmp_path):
    nouns, verbs = (
        gazetteer({"words": each}) for each in (["dog", "cat", "boat"], ["likes", "finds"])
    )
    data = read.sentences(sentences(40), "form pos chunk")
    vectors = Vectors(["dog", "the"], [[1, 2], [2, -1]])
    shared, equal = (embed(word_lower(), vectors) for _ in range(2))
    using = [window(nouns, 0, 1), verbs, "form", shared, window(shared, 1, 2), window(equal, -1, 0)]
    tagger = learn(column("pos"), using=using, data=data, learner=CRF())
    tagger.train()
    tagger.save(tmp_path / "two.model")
    line = ["a", "dog", "likes", "the", "cat", "."]
    assert load(tmp_path / "two.model").probabilities(line) == tagger.probabilities(line)
