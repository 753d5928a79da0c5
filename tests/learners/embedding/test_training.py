import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import chares
from chares.learners import (
    CBOW,
    SVM,
    Chain,
    Hogwild,
    Node2Vec,
    SkipGram,
    Vectors,
    discrete,
    embed,
    learn,
    read,
)
from chares.learners.data.edges import Edges
from chares.learners.embedding.corpus import EncodeWords, TokenFiles
from chares.learners.embedding.graph import ReadEdges, Walk
from chares.learners.embedding.pipeline import EmbeddingLoop
from chares.learners.embedding.problem import Word2VecProblem, keep_probabilities
from chares.learners.engine.counting import CountWords
from chares.learners.strategies.hogwild import HogwildWorker

SMALL, SAME = SkipGram(20, sample=0), Hogwild(deterministic=True)


@pytest.mark.parametrize(
    "learner", [SMALL, SkipGram(20, sample=0, kernel="pairs"), CBOW(20, sample=0)], ids=repr
)
def test_words_of_a_topic_come_together(write, topics, purity, learner):
    words = learn(data=read.text(write(topics())), learner=learner, epochs=3)
    report = words.train()
    assert (report.tokens, report.vectors, report.warnings) == (18_000, 60, [])
    assert 6 * math.log(2) > report.curve[0].loss > report.curve[-1].loss > 1
    assert purity(words.vectors) == 1
    assert (np.diff(words.vectors.counts) <= 0).all()
    assert words("a0").shape == (20,)


def test_the_first_loss_is_that_of_knowing_nothing(write, topics):
    report = learn(data=read.text(write(topics(99))), learner=SkipGram(rate=1e-9), epochs=1).train()
    assert [each.loss for each in report.curve] == [pytest.approx(6 * math.log(2), rel=1e-4)]
    assert "next to nothing" in report.warnings[0]


def test_subsampling_and_the_rate_follow_word2vec():
    kept = keep_probabilities(np.array([90_000, 9_900, 100, 0]), 1e-3)
    assert kept == pytest.approx([(30 + 1) / 900, (99**0.5 + 1) / 99, 1, 1])
    problem = Word2VecProblem(SkipGram(), TokenFiles("", [0, 10**10], 0), 9, 2, 0)
    assert problem.chunks * problem.chunk_tokens >= 10**10
    rates = [problem.rate_at(epoch * problem.chunks) for epoch in range(3)]
    assert rates == pytest.approx([0.025, 0.0125, 0.0000025])


def test_tokens_are_read_past_2_to_the_32(tmp_path):
    with (tmp_path / "tokens-0").open("wb") as file:
        file.seek(4 * (2**32 + 3))
        file.write(np.array([7, 8], np.int32).tobytes())
    (tmp_path / "tokens-2").write_bytes(np.array([9, -1], np.int32).tobytes())
    corpus = TokenFiles(".", [0, 2**32 + 5, 2**32 + 5, 2**32 + 7], 1)
    assert corpus.read_into(tmp_path, 2**32 + 3, np.empty(99, np.int32)).tolist() == [7, 8, 9, -1]


def test_hosts_learn_together_and_end_with_one_table(build, write, topics, purity, monkeypatch):
    tables, accept = {}, HogwildWorker.merge_changes

    def noting(trainer, total):
        accept(trainer, total)
        tables[chares.host()] = trainer._shared.array.copy()

    monkeypatch.setattr(HogwildWorker, "merge_changes", noting)
    report = build(learn(data=read.text(write(topics())), learner=SMALL, epochs=3), ranks=9)
    assert report.replicas == len(tables) == 3
    assert (tables["host0"] == tables["host1"]).all()
    assert (tables["host0"] == tables["host2"]).all()
    assert purity(Vectors.load(report.model)) == 1


@pytest.mark.parametrize("is_graph", [False, True])
@pytest.mark.parametrize("parallel", [SAME, Hogwild()], ids=repr)
def test_a_job_that_keeps_dying_ends_as_one_that_never_did(
    build, write, topics, monkeypatch, parallel, is_graph
):
    monkeypatch.setattr("chares.learners.data.source._SMALLEST_PIECE", 4000)
    monkeypatch.setattr("chares.learners.embedding.preparation._WALKED_TOKENS", 900)
    monkeypatch.setattr("chares.learners.strategies.hogwild._LONGEST_STEP", 8)
    monkeypatch.setattr("chares.learners.strategies.hogwild._STEP_CHUNKS", 16)
    monkeypatch.setenv("CHARES_CHECKPOINT_EVERY", "0")
    edges = "".join(" ".join(line.split()[:2]) + "\n" for line in topics(500).splitlines())
    path = write(edges if is_graph else topics(500))
    data, learner = (
        (read.edges(path), Node2Vec(8, walks=2)) if is_graph else (read.text(path), SMALL)
    )
    words = learn(data=data, learner=learner, epochs=2, parallel=parallel)
    expected = words.train()
    bits, done = Path(expected.model).read_bytes(), []

    def die_after(owner, name):
        method = getattr(owner, name)

        def dying(*args):
            result = method(*args)
            done.append(name)
            if len(done) % 3 == 0:
                raise InterruptedError
            return result

        monkeypatch.setattr(owner, name, dying)

    for task in CountWords, EncodeWords, ReadEdges, Walk:
        die_after(task, "run")
    die_after(EmbeddingLoop, "progress")
    monkeypatch.setenv("CHARES_START", "fresh")
    for attempt in range(99):
        try:
            ranks = [2, 5, 1, 3][attempt % 4] if parallel.deterministic else 1
            report = build(words, ranks=ranks, seed=attempt)
            break
        except InterruptedError:
            monkeypatch.delenv("CHARES_START", raising=False)
    assert 4 <= attempt < 98
    assert Path(report.model).read_bytes() == bits
    assert [each.loss for each in report.curve] == pytest.approx(
        [each.loss for each in expected.curve], rel=1e-12
    )


def test_divergence_stops_the_run_early_with_advice(write, topics, capsys):
    words = learn(data=read.text(write(topics())), learner=SkipGram(sample=0, rate=9), epochs=99)
    with pytest.raises(chares.InputError, match="diverged in epoch 1; lower the rate from 9"):
        words.train()


@pytest.mark.parametrize("parallel", [SAME, Hogwild()], ids=repr)
def test_a_few_very_common_words_do_not_make_the_defaults_diverge(write, parallel):
    star = read.edges(write("".join(f"hub {number}\n" for number in range(40))))
    runs = read.text(write(("a " * 30 + "b " * 30 + "c d\n") * 50))
    for data, learner in (star, Node2Vec(sample=0)), (runs, SMALL):
        assert learn(data=data, learner=learner, parallel=parallel).train().curve[-1].loss < 3


def test_training_goes_on_with_new_text_and_new_words(write, topics, purity, tmp_path):
    first = learn(data=read.text(write(topics())), learner=SMALL, name="first")
    more = learn(
        data=read.text(write(topics(letters="de") + "a0 rare\n")), learner=SMALL, start=first
    )
    more.train()
    old, new = first.vectors, more.vectors
    assert set(new) == set(old) | {f"e{number}" for number in range(15)}
    assert (new["b3"] == old["b3"]).all()
    assert (new["d3"] != old["d3"]).all()
    assert new.counts[new.words.index("a0")] == old.counts[old.words.index("a0")] + 1
    assert purity(new) > 0.95

    first.save(tmp_path / "saved")
    same = {"data": first.recipe.data, "epochs": 1, "start": Vectors.load(tmp_path / "saved")}
    again = learn(learner=SkipGram(20, sample=0, rate=1e-6), **same).train()
    assert again.curve[0].loss == pytest.approx(first.train().curve[-1].loss, abs=0.05)
    with pytest.raises(chares.InputError, match=r"dimension 7, but .* have 20"):
        learn(learner=SkipGram(7), **same).train()


def test_max_vocab_keeps_the_commonest_across_partitions(write, monkeypatch):
    monkeypatch.setattr("chares.learners.data.lexicon._PARTITION_KEYS", 16)
    text = " ".join(f"w{n % 37} " * (n % 37 % 9 + 1) for n in range(74))
    words = learn(data=read.text(write(text)), learner=SkipGram(4, max_vocab=5, sample=0))
    words.train()
    assert words.vectors.words == ["w17", "w26", "w35", "w8", "w16"]
    assert words.vectors.counts.tolist() == [18, 18, 18, 18, 16]


def test_vectors_let_a_classifier_know_words_that_it_never_saw(write, topics, tmp_path):
    vectors = learn(data=read.text(write(topics())), learner=SMALL)
    words = discrete(lambda message: message.text.split())
    rows = "".join(f"{letter}\t{letter}{n} nothing\n" for letter in "abcd" for n in range(5))
    table = read.table(write(rows, "rows.tsv"), "label text")
    topic = learn(using=embed(words, vectors), data=table, learner=SVM())
    topic.train()
    unseen = [{"text": f"{letter}9 {letter}12"} for letter in "abcd"]
    assert topic.predict(unseen) == list("abcd")

    topic.save(tmp_path / "topic")
    untrained = learn(data=read.text("gone"), learner=SMALL)
    served = learn(using=embed(words, untrained), data=table, learner=SVM()).load(
        tmp_path / "topic"
    )
    assert served.scores(unseen[0]) == topic.scores(unseen[0])


def test_the_karate_club_splits(real_data):
    club = learn(
        data=read.edges(real_data("graphs/karate.edges")),
        learner=Node2Vec(),
        test=read.node_labels(real_data("graphs/karate.labels")),
    )
    assert club.train().test[0].figures["micro_f1"] > 0.9
    assert 34 in club.vectors


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: SkipGram(0), "dimension takes a whole number from 1"),
        (lambda: SkipGram(window=None), "window takes a whole number"),
        (lambda: SkipGram(rate=math.nan), "rate is a number"),
        (lambda: SkipGram(batch=6), "multiple of 4"),
        (lambda: SkipGram(kernel="bags"), "'batches' or 'pairs'"),
        (lambda: Node2Vec(q=0), "q is a number"),
        (lambda: learn(data=read.edges("x"), learner=SMALL), r"such as read\.text"),
        (lambda: learn(data=read.text("x"), learner=SVM()), r"such as read\.table"),
        (lambda: learn(data=read.text("x"), learner=SMALL, cv=3), "takes no cv="),
        (lambda: learn(data=read.text("x"), learner=SMALL, shards=2), "deterministic=True"),
        (lambda: learn(data=read.text("x"), learner=SMALL, parallel=Chain()), "Hogwild"),
    ],
)
def test_a_bad_declaration_is_refused(declare, message):
    with pytest.raises((TypeError, chares.InputError), match=message):
        declare()


@pytest.mark.parametrize(("comments", "is_kept"), [(None, True), ("#", False)])
def test_a_graph_that_an_earlier_reader_cached_is_read_again(write, monkeypatch, comments, is_kept):
    lines = "".join(f"n{at} #tag{at % 5}\n#tag{at % 7} m{at}\n" for at in range(30))
    nodes = learn(data=read.edges(write(lines)), learner=Node2Vec(4, walks=2, length=5))
    with monkeypatch.context() as earlier:
        split = Edges.split
        earlier.setattr("chares.learners.embedding.preparation.READERS", {})
        earlier.setattr(Edges, "split", lambda x, y: split(replace(x, comments=comments), y))
        before = nodes.train()
    after = nodes.train()
    assert (after.vectors, after == before) == (67, is_kept)
