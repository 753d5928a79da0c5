"""Taggers, as a spec declares them."""

import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from chares import InputError
from chares.learners import (
    SVM,
    Average,
    AveragedPerceptron,
    InfeasibleError,
    LogisticRegression,
    NaiveBayes,
    beam,
    column,
    constraint,
    discrete,
    history,
    learn,
    read,
    span_f1,
    valid_bio,
    window,
)
from chares.learners.data import model_file
from chares.learners.data.blocks import Labels
from chares.learners.metrics.tag_schemes import SCHEMES, Spans
from chares.native.arrays import offsets_of

COLUMNS = "form pos chunk"


@pytest.fixture
def tagger(sentences):
    def declare(label="pos", lines=None, **changes):
        arguments = {
            "using": [column("form"), history(1)],
            "data": read.sentences(lines or sentences(60), COLUMNS),
            "learner": AveragedPerceptron(),
        }
        return learn(column(label), **arguments | changes)

    return declare


def trained(part):
    part.train()
    return part


@pytest.mark.parametrize("decode", [None, "greedy", "viterbi", beam(3)], ids=str)
@pytest.mark.parametrize(
    "learner", [AveragedPerceptron(), SVM(), LogisticRegression(9)], ids=range(3)
)
def test_history_settles_what_a_word_alone_cannot(tagger, sentences, learner, decode):
    test = read.sentences(sentences(30, seed=1), COLUMNS)
    using = [column("form"), history(1), history(1) & history(2)]
    assert tagger(using=using, learner=learner, decode=decode, test=test).train().test.accuracy == 1


def test_without_history_an_ambiguous_word_has_one_tag(tagger):
    tags = trained(tagger(using=column("form")))(["the", "saw", "saw"])
    assert tags[1] == tags[2]


def test_viterbi_revises_a_tag_that_greedy_search_is_held_to(tagger):
    lines = [[("x", "A", "O"), ("p", "P", "O")]] * 6 + [[("x", "B", "O"), ("q", "Q", "O")]] * 3
    assert trained(tagger(lines=lines, decode="viterbi"))(["x", "q"]) == ["B", "Q"]
    greedy = trained(tagger(lines=lines, decode="greedy"))
    assert greedy(["x", "q"])[0] == greedy(["x", "p"])[0]


@pytest.mark.parametrize(
    ("learner", "using", "width"),
    [
        (AveragedPerceptron(), history(1), 3),
        (NaiveBayes(), history(1), 3),
        (SVM(), history(1), 1),
        (SVM(), [], 3),
    ],
    ids=range(4),
)
def test_the_default_search_is_greedy_where_scores_do_not_add_up(tagger, learner, using, width):
    lines = [[("x", "A", "O"), ("y", "B", "O"), ("z", "C", "O")]] * 4
    rule = constraint(neighbours=True)(lambda before, tag: (before, tag) != ("A", "A"))
    part = tagger(lines=lines, using=[column("form"), using], learner=learner, subject_to=rule)
    assert trained(part).trained().model.decoder.beam == width


def rewritten(lines, scheme):
    starts = offsets_of(list(map(len, lines)))
    chunks = Labels.of([token[2] for line in lines for token in line])
    tags = iter(Spans.of(chunks, starts).written(scheme).listed())
    return [[(*token[:2], next(tags)) for token in line] for line in lines]


@pytest.mark.parametrize(
    ("scheme", "expected"),
    {
        "IOB2": "B-X I-X I-X B-X O B-X B-Y I-Y",
        "IOB1": "I-X I-X I-X B-X O I-X I-Y I-Y",
        "IOE2": "I-X I-X E-X E-X O E-X I-Y E-Y",
        "IOE1": "I-X I-X E-X I-X O I-X I-Y I-Y",
        "BIOES": "B-X I-X E-X S-X O S-X B-Y E-Y",
        "BILOU": "B-X I-X L-X U-X O U-X B-Y L-Y",
        "BMES": "B-X M-X E-X S-X O S-X B-Y E-Y",
    }.items(),
)
def test_each_scheme_writes_and_reads_the_same_spans(scheme, expected):
    starts, tags = offsets_of([8]), Labels.of(expected.split())
    assert Spans.of(tags, starts).listed() == {(0, 2, "X"), (3, 3, "X"), (5, 5, "X"), (6, 7, "Y")}
    assert Spans.of(tags, starts).written(scheme).listed() == expected.split()


def test_every_scheme_learns_the_same_and_is_written_back(tagger, sentences):
    found = set()
    for scheme in SCHEMES:
        train, test = (rewritten(sentences(30, seed), scheme) for seed in (0, 1))
        chunk = tagger("chunk", train, test=read.sentences(test, COLUMNS), subject_to=valid_bio)
        report = chunk.train()
        found.add((report.training.objective, report.test.spans.f1))
        assert chunk.predict(test) == [[token[2] for token in line] for line in test]
        assert set(chunk.labels) >= {token[2] for line in train for token in line}
    assert len(found) == 1


@pytest.mark.parametrize("decode", ["greedy", beam(2), "viterbi"], ids=str)
def test_no_words_can_make_an_invalid_sequence(tagger, sentences, decode):
    lines = rewritten(sentences(40), "BIOES")
    chunk = trained(tagger("chunk", lines, subject_to=valid_bio, decode=decode))
    words = ["the", "old", "dog", ".", "new"]
    texts = [list(x) for size in range(5) for x in itertools.product(words, repeat=size)]
    whole = re.compile(r"(O |S-\w+ |B-(\w+) (I-\2 )*E-\2 )*")
    assert all(whole.fullmatch("".join(f"{x} " for x in tags)) for tags in chunk.predict(texts))


def test_a_constraint_on_neighbours_overrules_the_scores(tagger):
    @constraint(neighbours=True)
    def no_last_article(before, tag):
        return not (before == "DT" and tag is None)

    assert trained(tagger())(["the"]) == ["DT"]
    assert trained(tagger(subject_to=no_last_article))(["the"]) != ["DT"]


def test_a_sentence_that_no_tags_fit_is_reported(tagger):
    pairs = constraint(
        lambda *tags: tags in [(None, "A"), ("A", "B"), ("B", None)], neighbours=True
    )
    pos = trained(tagger(lines=[[("a", "A", "O"), ("b", "B", "O")]] * 3, subject_to=pairs))
    assert pos(["b", "a"]) == ["A", "B"]
    with pytest.raises(InfeasibleError, match=r"sentence 1, token 0: no tags"):
        pos.predict([["a", "b"], ["a"]])


def test_shards_of_sentences_learn_too(tagger, sentences):
    test = read.sentences(sentences(30, seed=1), COLUMNS)
    report = tagger(parallel=Average(), shards=3, test=test, cv=3).train()
    assert (report.test.accuracy, report.cv.mean) == (1, 1)


def test_scores_and_heaviest_features_go_by_name(tagger):
    pos = trained(tagger(using=[window(column("form"), 0, 1), history(1)]))
    assert [max(each, key=each.get) for each in pos.scores(["a", "red", "cat"])] == [
        "DT",
        "JJ",
        "NN",
    ]
    heaviest = {label: dict(features) for label, features in pos.heaviest(4).items()}
    assert "history(1) = NN" in heaviest["VB"]
    assert "form[+1] = <end>" in heaviest["."]


def test_a_saved_tagger_serves_many_threads(tagger, sentences, tmp_path):
    using = [column("form"), discrete(str.upper, of="form"), history(2)]
    expected = (pos := trained(tagger(using=using))).predict(texts := sentences(50, seed=2))
    pos.save(tmp_path / "pos")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(tagger(using=using).load(tmp_path / "pos"), texts)) == expected


@pytest.mark.parametrize("name", ["ids", "cells", "allowed", "key_offsets"])
def test_a_well_signed_tagger_with_unsound_arrays_is_refused(tagger, tmp_path, name):
    stored = model_file.read(Path(tagger().train().model))
    array = stored.arrays[name]
    stored.arrays[name] = array[1:] if name == "allowed" else array + 10**6
    stored.save(tmp_path / "pos")
    with pytest.raises(InputError, match=f"{name} is missing from it, or does not fit"):
        tagger().load(tmp_path / "pos")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda declare: declare(using=window(column("pos"), -1, -1)), "pos is the label"),
        (lambda declare: declare(using=discrete(lambda x: x.pos)).train(), "pos is the label"),
        (lambda declare: declare(using=column("lemma")).train(), "no column 'lemma'"),
        (lambda declare: declare(using=window(history(1), -1, 0)), "history has no window"),
        (lambda declare: declare(using=history(5)), "from 1 to 4"),
        (lambda declare: declare(decode="beam"), "decode= is"),
        (lambda declare: declare(subject_to=valid_bio).train(), "valid_bio needs tags such as"),
        (lambda declare: declare(learner=SVM(penalty="l1")), "history cannot be learned"),
        (lambda declare: declare(data=[{"pos": 1}]), r"history\(1\) needs sentences"),
        (lambda declare: trained(declare())("the dog"), "a sentence is a list of words"),
    ],
)
def test_mistakes_say_what_to_change(tagger, mistake, message):
    with pytest.raises(InputError, match=message):
        mistake(tagger)


@pytest.mark.parametrize("odd", ["0", "U"])
def test_an_odd_tag_is_named_where_it_leaves_no_spans_to_score(sentences, odd, capsys):
    data = read.sentences(sentences(9), "form pos chunk")
    test = read.sentences([*sentences(3), [(".", ".", odd)]], "form pos chunk")
    tagger = {"using": column("form"), "data": data, "test": test, "learner": AveragedPerceptron()}
    assert learn(column("chunk"), **tagger).train().test.spans is None
    assert f"has the tag '{odd}' among tags such as B-NP" in capsys.readouterr().err
    with pytest.raises(InputError, match=f"has the tag '{odd}'"):
        learn(column("chunk"), metric=span_f1, **tagger).train()
