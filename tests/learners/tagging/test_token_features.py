"""What each kind of feature gives a token."""

import itertools
import random
from collections import Counter

import pytest

from chares import InputError
from chares.learners import (
    AveragedPerceptron,
    Vectors,
    column,
    discrete,
    embed,
    gazetteer,
    learn,
    ngrams,
    offset,
    read,
    real,
    window,
)
from chares.learners.data.sentences import Sentences
from chares.learners.tagging.extractor import TokenExtractor
from chares.native.tagging import AFTER, BEFORE

FORM = column("form")


def found(features, *lines, as_document=False):
    """Returns, for each token, a dict from each feature's name and values to its amount."""
    sentences = Sentences.of([x.split() for x in lines], (), "sentence {}".format, as_document)
    expand = TokenExtractor(features, column("tag")).expander(sentences)
    keys, rows = expand(0, len(sentences)).named()
    names = [key[8:].decode().replace("\0", "=").replace("\x1f", " ") for key in keys]
    amounts = [1] * len(rows.ids) if rows.values is None else rows.values.tolist()
    pairs = [(names[each], amount) for each, amount in zip(rows.ids, amounts, strict=True)]
    return [dict(pairs[a:b]) for a, b in itertools.pairwise(rows.offsets)]


@pytest.mark.parametrize("seed", range(5))
def test_windows_and_conjunctions_stay_inside_their_sentence(seed):
    draw = random.Random(seed)
    lines = [draw.choices("abc", k=draw.randrange(1, 5)) for _ in range(4)]
    first, size = draw.randrange(-3, 1), draw.randrange(1, 4)
    expected = []
    for line in lines:
        for at in range(len(line)):
            near = [BEFORE] * 3 + line + [AFTER] * 4
            near = near[3 + at + first :][: size + 1]
            expected.append(sorted(near + [f"{a} {b}" for a, b in itertools.pairwise(near)]))
    around = window(FORM, first, first + size)
    tokens = found([around, ngrams(around, 2)], *map(" ".join, lines))
    assert [sorted(name.partition("=")[2] for name in each) for each in tokens] == expected


def test_a_feature_that_is_listed_twice_counts_once():
    features = [column("form"), window(FORM, 0, 0), FORM & offset(FORM, 1), offset(FORM, 1) & FORM]
    assert found(features, "a b")[0] == {"form=a": 1, "form & form[+1]=a b": 1}


def test_a_feature_of_one_column_runs_once_for_each_value(monkeypatch):
    # The checks of the cache and of the model call it as well.
    monkeypatch.setattr("chares.learners.classifier.outputs.draw_sample", lambda *arguments: [])
    without_probes = "chares.learners.classifier.serving.probes_field"
    monkeypatch.setattr(without_probes, lambda *arguments: {})
    monkeypatch.setattr("chares.learners.classifier.serving._check_probes", lambda *arguments: None)
    calls = Counter()

    @discrete(of="form")
    def counted(form):
        calls.update([form])
        return form

    lines = [[(f"w{at % 50}", "AB"[at % 2]) for at in range(at, at + 9)] for at in range(5000)]
    data = read.sentences(lines, "form tag")  # It is read in several pieces.
    learn(
        column("tag"), using=window(counted, -2, 2), data=data, learner=AveragedPerceptron()
    ).train()
    assert (len(calls), set(calls.values())) == (50, {1})


def test_values_may_be_several_missing_or_real():
    letters = discrete(lambda form: None if form == "x" else list(form), of="form")
    counts = real(lambda form: [(letter, 0.5) for letter in form], of="form")
    letters.name, counts.name = "has", "count"
    assert found([letters, counts], "aab x") == [
        {"has=a": 1, "has=b": 1, "count=a": 1, "count=b": 0.5},
        {"count=x": 0.5},
    ]


def test_a_feature_can_see_the_token_its_sentence_and_its_document():
    @discrete
    def place(token):
        return f"{token.position}/{len(token.sentence)}/{len(token.document)}/{token.form}"

    @discrete(over="sentence")
    def last(tokens):
        return [tokens[-1].form] * len(tokens)

    @discrete(of="form", over="document")
    def times(document):
        words = [word for sentence in document for word in sentence]
        yield from map(words.count, words)

    features = [place, last, times]
    assert list(found(features, "a b", "a")[2]) == ["place=0/1/1/a", "last=a", "times=1"]
    together = found(features, "a b", "a", as_document=True)
    assert list(together[0]) == ["place=0/2/2/a", "last=b", "times=2"]


def test_vectors_are_looked_up_for_each_word():
    vectors = Vectors(["a"], [[3, 4]])
    [known, unknown] = found([embed(FORM, vectors)], "a z")
    assert (list(known.values()), unknown) == (pytest.approx([0.6, 0.8]), {})


def test_a_gazetteer_marks_every_phrase_that_covers_a_token(write):
    cities = write("\ufeffNew York\r\n\r\nnew  york city\r\nYork".encode())
    lists = gazetteer({"city": cities, "team": [("York", "City")]}, ignore_case=True)
    marks = [
        {x.partition("=")[2] for x in each} for each in found([lists], "in NEW York City", "new")
    ]
    assert marks == [
        set(),
        {"B-city"},
        {"E-city", "I-city", "S-city", "B-team"},
        {"E-city", "E-team"},
        set(),
    ]
    assert found([gazetteer({"city": cities})], "york") == [{}]


def test_a_model_keeps_its_gazetteer(write, tmp_path):
    cities = write("Rome\nOslo\nLima\n")
    lines = [[("Rome", "city"), ("cat", "no")], [("dog", "no"), ("Oslo", "city")]]
    settings = {"data": read.sentences(lines, "form tag"), "learner": AveragedPerceptron()}
    kind = learn(column("tag"), using=gazetteer({"city": cities}), **settings)
    kind.train()
    kind.save(tmp_path / "kind")
    cities.unlink()
    assert kind.load(tmp_path / "kind")(["Lima", "owl"]) == ["city", "no"]


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        (discrete(lambda x: 1 / (x != "d"), of="form"), "sentence 1, token 1: .* ZeroDivision"),
        (discrete(lambda x: 1 / (x.form != "d")), "sentence 1, token 1: .* ZeroDivision"),
        (real(lambda x: x if x == "d" else 1, of="form"), "sentence 1, token 1: .* not a number"),
        (discrete(lambda x: x[1:], over="sentence"), "gave 1 results for a sentence of 2"),
        (embed(window(FORM, 0, 1), Vectors("a", [[1]])), "put that on the outside"),
    ],
)
def test_a_faulty_feature_is_named_with_its_token(feature, message):
    with pytest.raises(InputError, match=message):
        found([feature], "a b", "c d")
