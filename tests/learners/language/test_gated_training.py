import dataclasses

import numpy as np
import pytest

import chares
from chares.learners import RNNLM, Downpour, LanguageModel, SisSGD, learn, read

LSTM = RNNLM(24, 4, cell="lstm", batch=8, dropout=0)
BEST = 48 ** (1 / 5)  # The grammar has 48 sentences, of 5 tokens.


@pytest.mark.parametrize(
    ("settings", "shards", "parallel"),
    [
        ({}, 1, None),
        ({"cell": "gru", "tied": True}, 3, None),
        ({"layers": 2, "dropout": 0.1}, 2, SisSGD(synchronous=False)),
        ({"cell": "gru", "layers": 2, "schedule": "halving"}, 2, None),
        ({"binning": 1}, 2, Downpour(synchronous=True)),
        ({"cell": "gru"}, 2, Downpour(synchronous=True, push_every=1)),
    ],
    ids=repr,
)
def test_it_learns_an_agreement_at_a_distance(build, write, grammar, settings, shards, parallel):
    train, dev = read.text(write(grammar(3000))), read.text(write(grammar(300, seed=1)))
    learner = dataclasses.replace(LSTM, **settings)
    report = build(learn(data=train, dev=dev, learner=learner, shards=shards, parallel=parallel))
    assert (report.words, report.replicas, report.warnings) == (16, shards, [])
    assert report.dev[0].perplexity == pytest.approx(BEST, rel=0.03)


def test_shuffled_passages_keep_the_history_across_sentences(trained):
    text = "".join(f"s{at % 5} x\n" for at in range(8000))
    lines = text.splitlines()[:400]
    apart, running = (
        trained(text, dataclasses.replace(LSTM, independent=x)) for x in (True, False)
    )
    assert apart.perplexity(lines).perplexity == pytest.approx(5 ** (1 / 3), rel=0.02)
    assert running.perplexity(lines).perplexity < 1.1


def test_the_classes_group_words_that_are_used_alike(trained, grammar):
    model = trained(grammar(300), dataclasses.replace(LSTM, classes=6), epochs=1)
    network = model.to_stored().arrays
    classes = network["class_starts"].searchsorted(network["rows"], "right")
    kinds = {(word.rstrip("0123"), own) for word, own in zip(model.words, classes, strict=True)}
    used = [own for kind, own in kinds if kind != "<unk>"]
    assert len(used) == len(set(used)) <= 6


@pytest.mark.parametrize("independent", [True, False])
@pytest.mark.parametrize("text", ["a\n", "a b " * 200 + "\n", "a\nb\nc\n"])
def test_any_text_gives_a_proper_model(trained, text, independent):
    model = trained(text, RNNLM(4, cell="lstm", independent=independent), shards=3)
    assert model.next_word("a").sum() == pytest.approx(1)
    assert np.isfinite(model.score("a b"))


def test_divergence_is_reported(build, write, grammar):
    with pytest.raises(chares.InputError, match="diverged in epoch 1; lower the rate from 1000"):
        build(learn(data=read.text(write(grammar())), learner=RNNLM(8, cell="gru", rate=1000)))


@pytest.mark.parametrize("field", [{"cell": "gru"}, {"cell": "x"}, {"layers": 0}, {"tied": False}])
def test_a_file_whose_fields_do_not_fit_its_weights_is_refused(trained, tmp_path, field):
    stored = trained("a b\n", dataclasses.replace(LSTM, tied=True)).to_stored()
    dataclasses.replace(stored, fields=stored.fields | field).save(tmp_path / "x")
    with pytest.raises(chares.InputError, match="damaged"):
        LanguageModel.load(tmp_path / "x")
