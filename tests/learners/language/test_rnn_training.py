import dataclasses
import itertools
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st

import chares
from chares.learners import (
    RNNLM,
    SVM,
    Hogwild,
    Interpolation,
    KneserNey,
    LanguageModel,
    SisSGD,
    column,
    learn,
    read,
    real,
)
from chares.learners.language.rnn_training import RnnLoop
from chares.learners.language.sigmoid_sgd import SigmoidSgd
from chares.learners.language.word_classes import frequency_classes
from chares.learners.strategies.chunked_problems import Loss
from chares.learners.strategies.sis_sgd import SisSchedule, SisTrainer, SisWorker

SMALL = RNNLM(48, 4, batch=8, recurrent_rate=0.2, decay=0)

BEST = 48 ** (1 / 5)  # the grammar has 48 sentences, of 5 tokens


@pytest.fixture
def declare(write, grammar):
    train, dev = read.text(write(grammar(4000))), read.text(write(grammar(300, seed=1)))
    return lambda learner=SMALL, **options: learn(data=train, dev=dev, learner=learner, **options)


@pytest.mark.parametrize(
    ("shards", "parallel"),
    [
        (1, None),
        (3, None),
        (3, SisSGD(synchronous=False)),
        (4, SisSGD(sample=64, overlap=2, step=1.2)),
        (3, SisSGD(sample=0.9)),
    ],
    ids=repr,
)
@pytest.mark.slow
def test_it_learns_an_agreement_at_a_distance(build, declare, shards, parallel):
    report = build(declare(shards=shards, parallel=parallel, epochs=12))
    assert (report.words, report.tokens, report.replicas, report.warnings) == (
        16,
        20_000,
        shards,
        [],
    )
    assert report.dev[0].perplexity == pytest.approx(BEST, rel=0.03)
    assert report.curve[-1].dev == pytest.approx(report.dev[0].perplexity, rel=2e-3)


def test_only_history_across_sentences_can_predict_their_first_words(trained):
    text = "".join(f"s{at % 4} x\n" for at in range(8000))
    lines = text.splitlines()[:400]
    apart, running = (
        trained(text, dataclasses.replace(SMALL, independent=x, shuffle=x), epochs=8)
        for x in (True, False)
    )
    assert apart.perplexity(lines).perplexity == pytest.approx(4 ** (1 / 3), rel=0.02)
    assert running.perplexity(lines).perplexity < 1.1


def test_the_corpus_is_the_same_however_it_is_cut(build, write, grammar, monkeypatch):
    text = "<s> a b </s>\n\n" * 99 + "c " * 700 + "\n" + grammar(200) + "lone <unk>"
    first = build(learn(data=read.text(write(text)), learner=RNNLM(4, min_count=2), name="whole"))
    monkeypatch.setattr("chares.learners.data.source._SMALLEST_PIECE", 7)
    second = build(learn(data=read.text(write(text)), learner=RNNLM(4, min_count=2), name="cut"))
    assert (first.tokens, first.words) == (297 + 701 + 1000 + 3, 19)
    assert Path(first.model).read_bytes() == Path(second.model).read_bytes()


def test_the_vocabulary_keeps_the_commonest_words(trained):
    model = trained("d c c b b b a a a a\n", KneserNey(max_vocab=4))
    assert model.words == ["</s>", "<unk>", "a", "b"]
    assert "<unk>" in model
    assert "<unk>" not in trained("a b\n", name="closed")


@given(st.lists(st.integers(0, 10**6), min_size=2), st.integers(1, 40), st.floats(0, 1))
def test_every_class_has_a_word(counts, classes, binning):
    starts = frequency_classes(RNNLM(1, classes, binning=binning), np.array([1, *counts]))
    assert (starts[0], starts[-1]) == (0, len(counts) + 1)
    assert len(starts) - 1 == min(classes, len(counts) + 1)
    assert (np.diff(starts) > 0).all()


@given(st.integers(1, 9), st.integers(1, 5), st.integers(1, 9))
def test_an_epochs_samples_cover_everything_equally_often(workers, rounds, overlap):
    rules = SisSchedule(workers, rounds, min(overlap, workers), 1, 0, False)
    pairs = itertools.product(range(rounds), range(workers))
    stretches = np.array([rules.sample(0, *each, 1).stretches for each in pairs]).reshape(-1, 2)
    points = (np.arange(997) + 0.37)[:, None] / 997
    assert (
        ((stretches[:, 0] <= points) & (points < stretches[:, 1])).sum(1) == rules.overlap
    ).all()


def test_the_master_follows_the_papers_equations(build, declare, monkeypatch):
    def train(trainer, table, changed, sample):
        first = sample.stretches[0][0] == 0
        table[0, 0] += 1 if first else 4
        changed[0] = 1
        yield
        return Loss((2 if first else 8) * math.log(2), 1), 0.0

    monkeypatch.setattr(SigmoidSgd, "initialise", lambda trainer, table: None)
    monkeypatch.setattr(SigmoidSgd, "train", train)
    parallel = SisSGD(sample=0.5, step=0.5, momentum=0.25)
    report = build(declare(parallel=parallel, shards=2, epochs=2))
    step = 0.5 * (0.25 * 1 + 0.75 * 4)  # as ln 2 : ln 8 = 1 : 3
    assert LanguageModel.load(report.model)._table[0, 0] == pytest.approx(step * 2.25, rel=0.01)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_workers_agree_and_send_only_changed_rows(build, write, monkeypatch, asynchronous):
    sizes, tables, follow = [], {}, SisWorker._update_master

    def noting(worker, total, *shares):
        follow(worker, total, *shares)
        sizes.append(len(total.changes.rows))
        tables[worker.index] = worker.master.table.tobytes()

    monkeypatch.setattr(SisWorker, "_update_master", noting)
    data = read.text(write("".join(f"w{at} x{at}\n" for at in range(300))))
    parallel = SisSGD(sample=5, synchronous=not asynchronous)
    build(learn(data=data, learner=RNNLM(4, 200), parallel=parallel, shards=3, epochs=1))
    assert len(set(tables.values())) == 1
    assert max(sizes) < 200 + 4 + 200  # of 1,408 rows


def test_halving_follows_the_toolkits_rule(build, declare, monkeypatch):
    entropies, scales, tables = iter([2.0, 1.5, 1.6, 1.2, 1.1, 1.15]), {}, []
    advance = SisTrainer.advance

    async def noting(trainer, first, end, scale):
        scales[first // trainer.chunks] = scale
        return await advance(trainer, first, end, scale)

    async def validate(trainer):
        tables.append(np.array((await trainer.tables())[0]))
        return Loss(next(entropies), 1)

    monkeypatch.setattr(SisTrainer, "advance", noting)
    monkeypatch.setattr(SisTrainer, "validate", validate)
    report = build(declare(RNNLM(8, 4, schedule="halving"), shards=2))
    assert list(scales.values()) == [1, 1, 1, 0.5, 0.25, 0.125]
    assert (LanguageModel.load(report.model)._table[-8:] == tables[4][-8:]).all()


@pytest.mark.parametrize("shards", [1, 2])
def test_divergence_stops_in_the_first_step(build, declare, monkeypatch, shards):
    monkeypatch.setattr(RnnLoop, "progress", None)
    with pytest.raises(chares.InputError, match="diverged in epoch 1; lower the rate from 100"):
        build(declare(RNNLM(rate=100), shards=shards))


@pytest.mark.parametrize(("rate", "step"), [(1e-9, 1), (0.1, 30)])
def test_a_model_that_ends_badly_is_warned_of(write, grammar, rate, step):
    learner, parallel = RNNLM(4, rate=rate), SisSGD(sample=1.0, step=step)
    data = read.text(write(grammar()))
    [warning] = learn(data=data, learner=learner, parallel=parallel, epochs=1).train().warnings
    assert "predicts worse than word counts" in warning


def test_a_mixture_and_a_classifier_build_on_language_models(write, grammar, capsys):
    train, dev = read.text(write(grammar(900))), read.text(write(grammar(99, seed=1)))
    rnn = learn(data=train, learner=SMALL)
    ngrams = learn(data=train, learner=KneserNey(4))
    both = learn(data=[rnn, ngrams], dev=dev, learner=Interpolation())

    @real
    def fluency(row):
        return both(row.text) / 10

    lines = [each.split() for each in grammar(20, seed=2).splitlines()]
    rows = [{"label": x > 0, "text": " ".join(each[::x])} for each in lines for x in (1, -1)]
    fluent = learn(column("label"), using=fluency, data=rows, test=rows, learner=SVM(C=99))
    assert fluent.train().test.accuracy == 1
    report = both.train()
    assert sum(report.weights) == pytest.approx(1)
    assert report.dev[0].perplexity <= 1.0001 * ngrams.model.perplexity(dev).perplexity
    assert capsys.readouterr().err.count("is up to date") == 3


TEXT = read.text("x")


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: RNNLM(0), "hidden takes a whole number from 1"),
        (lambda: RNNLM(schedule="cosine"), "'linear' or 'halving'"),
        (lambda: RNNLM(independent="no"), "independent is True or False"),
        (lambda: RNNLM(cell="LSTM"), "cell is 'sigmoid', 'lstm' or 'gru', not 'LSTM'"),
        (lambda: RNNLM(layers=2), "layers needs a gated cell"),
        (lambda: RNNLM(dropout=0.5), "dropout needs a gated cell"),
        (lambda: RNNLM(tied=True), "tied needs a gated cell"),
        (lambda: RNNLM(cell="gru", tied="no"), "tied is True or False"),
        (lambda: RNNLM(cell="gru", dropout=1), "dropout is a number from 0 to 0.9"),
        (lambda: RNNLM(cell="gru", bptt=4), "bptt is for the sigmoid cell"),
        (lambda: Interpolation(cache=True), "cache takes a whole number"),
        (lambda: KneserNey(17), "order takes a whole number from 1 to 16"),
        (lambda: SisSGD(sample=1.5), "as a share"),
        (lambda: SisSGD(momentum=1), "momentum is a number from 0 to 0.999"),
        (lambda: learn(data=TEXT, learner=RNNLM(schedule="halving")), "needs dev="),
        (lambda: learn(data=TEXT, learner=RNNLM(), parallel=Hogwild()), "SisSGD"),
        (lambda: learn(data=TEXT, learner=KneserNey(), epochs=2), "takes no epochs="),
        (lambda: learn(data=TEXT, dev=TEXT, learner=Interpolation()), "two or more language"),
        (lambda: learn(data=TEXT, test=read.nbest("x"), learner=RNNLM()), "need others in dev="),
        (lambda: learn(data=read.table("x"), learner=RNNLM()), r"such as read\.text"),
    ],
)
def test_a_bad_declaration_is_refused(declare, message):
    with pytest.raises((TypeError, chares.InputError), match=message):
        declare()


@pytest.mark.parametrize(
    ("train", "dev", "message"),
    [
        ("\n\n", "a\n", "has no words"),
        ("<s> </s>\n", "a\n", "no word of"),
        ("a\n", "\n", "no sentences"),
    ],
)
def test_empty_text_is_refused(write, train, dev, message):
    with pytest.raises(chares.InputError, match=message):
        learn(data=read.text(write(train)), dev=read.text(write(dev)), learner=SMALL).train()
