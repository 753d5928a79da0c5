"""The engine gives grids, folds and early stopping to every family."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import chares
from chares.learners import (
    RNNLM,
    SVM,
    Autoencoder,
    Dense,
    KneserNey,
    Network,
    SkipGram,
    Sweep,
    column,
    custom_metric,
    folds,
    grid,
    learn,
    macro_f1,
    read,
    real,
)
from chares.learners.engine.epoch_loop import EpochAction
from chares.learners.strategies.strategy import DivergedError


@dataclass(frozen=True)
class Unstable(Sweep):
    """Least squares by gradient descent, which diverges at a high rate."""

    rate: float = 1.0

    def first_weights(self, features, outputs, random):
        return {"all": np.zeros((features, outputs))}

    def scores(self, weights, x):
        return x @ weights["all"]

    def sweep(self, weights, batch):
        with np.errstate(all="ignore"):
            errors = self.scores(weights, batch.x) - batch.y
            weights["all"] -= self.rate * (batch.x.T @ errors)
            return (errors**2).sum()


@pytest.fixture
def pairs(write):
    """Ratings of how alike some words of `messages` are."""
    alike = "apple pear 9\nplum fig 8\nsaw drill 9\nnail grip 7\n"
    return read.similarities(write(alike + "apple saw 1\nplum nail 2\nfig drill 0\npear grip 1\n"))


def test_a_language_models_folds_are_models_of_the_other_lines(write, messages):
    lines = messages(90).splitlines(keepends=True)
    cv = learn(data=read.text(write("".join(lines))), learner=KneserNey(2), cv=3).train().cv
    expected = []
    for start in (0, 30, 60):
        rest = read.text(write("".join(lines[:start] + lines[start + 30 :])))
        held = read.text(write("".join(lines[start : start + 30])))
        report = learn(data=rest, test=held, learner=KneserNey(2), name="rest").train()
        expected += report.test
    assert cv.folds == pytest.approx([each.perplexity for each in expected])
    assert (cv.metric, cv.pooled.tokens) == ("perplexity", sum(x.tokens for x in expected))


@pytest.mark.parametrize("split", [None, "stratified", "random"])
def test_an_image_models_folds_never_see_what_they_score(noise, images, split):
    learner = Network([Dense(64)])
    by_heart = learn(data=noise(300, 0), learner=learner, cv=folds(3, split), epochs=20).train()
    assert by_heart.curve[-1].loss < 0.1
    assert 0.4 < by_heart.cv.mean < 0.6
    assert by_heart.cv.pooled.examples == 300
    assert learn(data=images(), learner=learner, cv=folds(3, split)).train().cv.mean > 0.9


def test_a_model_without_labels_is_cross_validated_by_its_reconstructions(images):
    report = learn(data=images(), learner=Autoencoder([Dense(grid(1, 48))], batch=4), cv=2).train()
    assert (report.cv.metric, report.cv.best_of) == ("squared error", 2)
    assert report.search.best == "Autoencoder(layers=[Dense(units=48)], batch=4)"
    assert report.cv.mean == min(report.search.scores.values())


@pytest.mark.parametrize("family", ["vectors", "n-grams", "RNN", "images"])
def test_a_grid_gives_the_model_of_its_best_point(family, write, messages, images, pairs):
    text, dev = read.text(write(messages(600))), read.text(write(messages(50, seed=1)))
    arguments, learner, poor, good = {
        "vectors": (
            {"data": text, "dev": pairs},
            lambda x: SkipGram(8, rate=x, sample=0),
            1e-9,
            0.05,
        ),
        "n-grams": ({"data": text, "dev": dev}, KneserNey, 1, 2),
        "RNN": ({"data": text, "dev": dev}, lambda x: RNNLM(8, rate=x), 1e-9, 0.1),
        "images": (
            {"data": images(), "dev": images(64, 1)},
            lambda x: Network([Dense(32)], rate=x),
            1e-9,
            0.1,
        ),
    }[family]
    report = learn(learner=learner(grid(poor, good)), name="chosen", **arguments).train()
    assert report.search.best == list(report.search.scores)[1]
    assert "the best of 2 grid points" in str(report)
    alone = learn(learner=learner(good), name="alone", **arguments).train()
    assert Path(report.model).read_bytes() == Path(alone.model).read_bytes()


def test_a_new_point_trains_only_itself(images, finished):
    data, dev = images(), images(64, 1)
    for epochs in grid(1, 2), grid(1, 2, 3):
        finished.clear()
        learn(data=data, dev=dev, learner=Network([Dense(8)]), epochs=epochs, name="net").train()
    assert [(x.kind, x.variant) for x in finished] == [
        ("train", "epochs=3"),
        ("evaluate dev", "epochs=3"),
    ]


def test_an_image_classifier_goes_by_its_metric(images):
    @custom_metric(needs="probabilities", lower_is_better=True)
    def doubt(truth, probabilities):
        return float(1 - probabilities.max(axis=1).mean())

    arguments = {"data": images(), "dev": images(64, 1), "learner": Network([Dense(32)])}
    report = learn(metric=macro_f1, cv=2, **arguments).train()
    assert (report.cv.metric, max(x.dev for x in report.curve)) == ("macro F1", report.dev.macro_f1)
    report = learn(metric=doubt, **arguments).train()
    assert min(each.dev for each in report.curve) == pytest.approx(report.dev.custom["doubt"])


@pytest.mark.parametrize("family", ["vectors", "RNN", "images"])
def test_early_stopping_keeps_the_best_epoch(family, write, babble, noise, messages, pairs):
    def text(count, seed):
        return read.text(write("\n".join(babble(count, seed))))

    arguments, score, best = {
        "vectors": (
            {
                "data": read.text(write(messages(300))),
                "dev": pairs,
                "learner": SkipGram(8, sample=0),
            },
            lambda report: report.dev[0].figures["spearman"],
            max,
        ),
        "RNN": (
            {"data": text(60, 0), "dev": text(60, 1), "learner": RNNLM(32, rate=0.3, decay=0)},
            lambda report: report.dev[0].perplexity,
            min,
        ),
        "images": (
            {"data": noise(100, 0), "dev": noise(200, 1), "learner": Network([Dense(32)])},
            lambda report: report.dev.accuracy,
            max,
        ),
    }[family]
    report = learn(epochs=60, patience=2, **arguments).train()
    scores = [each.dev for each in report.curve]
    assert len(scores) == scores.index(best(scores)) + 1 + 2
    assert scores[round(report.kept) - 1] == best(scores)
    assert score(report) == pytest.approx(best(scores), rel=0.01)  # A saved RNN shuts off <unk>.


def test_by_default_only_half_the_epochs_without_a_best_stop_training(write, babble):
    data, dev = (read.text(write("\n".join(babble(60, seed)))) for seed in (0, 1))
    report = learn(data=data, dev=dev, learner=RNNLM(32, rate=0.3, decay=0), epochs=40).train()
    assert len(report.curve) == report.kept + 20 < 40
    assert f"kept epoch {report.kept:g}, the best" in str(report)


def test_a_model_that_stopped_early_is_trained_again_without_its_dev(noise):
    arguments = {"data": noise(100, 0), "learner": Network([Dense(8)]), "epochs": 30, "name": "net"}
    assert len(learn(dev=noise(200, 1), patience=1, **arguments).train().curve) < 30
    assert len(learn(**arguments).train().curve) == 30


@pytest.mark.parametrize("family", ["RNN", "images", "classifier"])
def test_a_point_that_diverges_is_passed_over(family, build, write, messages, images, capsys):
    text = read.text(write(messages(200)))
    rows = [{"label": at, "x": at * 1.0} for at in range(200)]
    arguments, learner, good, wild = {
        "RNN": ({"data": text, "dev": text}, lambda x: RNNLM(8, rate=x), 0.1, 1000),
        "images": (
            {"data": images(), "cv": 2},
            lambda x: Autoencoder([Dense(8)], rate=x),
            0.01,
            1e3,
        ),
        "classifier": (
            {"label": real(column("label")), "using": real(column("x")), "data": rows, "cv": 2},
            Unstable,
            1e-9,
            1e3,
        ),
    }[family]
    report = build(learn(learner=learner(grid(wild, good)), name="chosen", **arguments), ranks=2)
    assert len(report.search.scores) == 1
    assert f"rate={good}" in report.search.best or "rate" not in report.search.best
    assert "warning: a point of the grid was passed over: chosen, " in capsys.readouterr().err
    with pytest.raises(chares.InputError, match="every point of the grid diverged; wild, "):
        build(learn(learner=learner(grid(wild, wild * 0.9)), name="wild", **arguments))


def test_a_point_is_passed_over_whole_if_one_of_its_folds_diverges(images, monkeypatch, capsys):
    step = EpochAction.step

    async def failing(action, build, stage, training):
        if stage.variant == "epochs=3, fold 2":
            raise DivergedError("training diverged")
        return await step(action, build, stage, training)

    monkeypatch.setattr(EpochAction, "step", failing)
    report = learn(data=images(), learner=Network([Dense(8)]), epochs=grid(3, 2), cv=2).train()
    assert list(report.search.scores) == ["epochs=2"]
    assert "cannot go on" not in capsys.readouterr().err


def test_patience_that_can_do_nothing_is_reported(images, clusters, capsys):
    learn(data=read.libsvm(clusters(2)), learner=SVM(), name="svm").train()
    assert "patience=" not in capsys.readouterr().err
    learn(data=images(), learner=Network([Dense(8)]), epochs=1, patience=2, name="net").train()
    assert "warning: net: patience= is unused" in capsys.readouterr().err


def test_a_metric_of_scikit_learns_that_refuses_the_labels_is_named(images):
    from sklearn.metrics import f1_score

    net = learn(data=images(), dev=images(), learner=Network([Dense(8)]), metric=f1_score)
    with pytest.raises(chares.InputError, match=r"metric=f1_score does not suit .*partial"):
        net.train()
