"""The engine gives grids, folds, early stopping, stacking and parallel use to every family."""

import json
import random
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import chares
from chares.learners import (
    RBM,
    RNNLM,
    SVM,
    Autoencoder,
    Dense,
    Downpour,
    ImageModel,
    Interpolation,
    KMeans,
    KneserNey,
    LanguageModel,
    Network,
    SkipGram,
    Sweep,
    Vectors,
    column,
    custom_metric,
    folds,
    grid,
    learn,
    macro_f1,
    read,
    real,
)
from chares.learners.engine import driver, training_loop
from chares.learners.engine.applying import Request
from chares.learners.engine.epoch_loop import EpochAction, EpochLoop
from chares.learners.engine.part import recipes_of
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
def noise():
    """Images and labels that have nothing to do with each other."""

    def make(count, seed):
        draw = np.random.default_rng(seed)
        pixels = draw.integers(256, size=(count, 12, 12), dtype=np.uint8)
        return read.images(pixels, draw.integers(2, size=count).tolist())

    return make


@pytest.fixture
def babble():
    """Lines of random words, each of which a model can only know by heart."""

    def make(count, seed):
        draw = random.Random(seed)
        return [" ".join(f"w{draw.randrange(40)}" for _ in range(8)) for _ in range(count)]

    return make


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


@pytest.mark.parametrize("is_mixed", [False, True])
def test_language_models_of_each_class_answer_out_of_fold(write, babble, is_mixed):
    lines = {label: babble(150, label) for label in (0, 1)}

    def model_of(label):
        text = read.text(write("\n".join(lines[label])))
        parts = [learn(data=text, learner=KneserNey(n), name=f"kn{n}-{label}") for n in (3, 4)]
        if not is_mixed:
            return parts[0]
        return learn(data=parts, dev=text, learner=Interpolation(), name=f"mixed-{label}")

    first, second = model_of(0), model_of(1)

    @real
    def ratio(row):
        return (first(row.text) - second(row.text)) / 10

    rows = [{"label": label, "text": line} for label in lines for line in lines[label]]
    assert 0.38 < learn(using=ratio, data=rows, learner=SVM(), cv=3).train().cv.mean < 0.62
    assert all(first(line) > second(line) for line in lines[0])  # The whole models know them.


@pytest.mark.parametrize("asks", ["a fragment", "the next word"])
def test_whatever_a_feature_asks_about_a_line_is_held_out(write, babble, asks):
    lines = {label: babble(150, label) for label in (0, 1)}
    first = learn(data=read.text(write("\n".join(lines[0]))), learner=KneserNey(4))

    @real
    def likelihood(row):
        words = row.text.split()
        if asks == "a fragment":
            return first(words[:6]) / 10
        probabilities = first.model.next_word(words[:5])
        assert probabilities.sum() == pytest.approx(1)
        return np.log10(probabilities[first.model.words.index(words[5])])

    rows = [{"label": label, "text": line} for label in lines for line in lines[label]]
    assert learn(using=likelihood, data=rows, learner=SVM(), cv=3).train().cv.mean < 0.62


@pytest.mark.parametrize(
    "change",
    [lambda x: x, lambda x: x * 0.99, lambda x: x * (np.arange(12) > 2)[:, None, None]],
    ids=["whole", "darker", "cropped"],
)
def test_a_networks_answers_are_held_out(noise, change):
    data = noise(300, 0)
    net = learn(data=data, learner=Network([Dense(64)]), epochs=20)

    @real
    def confidence(row):
        return net.probabilities(change(row.image))[1]

    assert learn(using=confidence, data=data, learner=SVM(), cv=3).train().cv.mean < 0.62


@pytest.mark.parametrize(("below", "above"), [(10, None), (None, 20)])
def test_an_image_is_held_out_whatever_size_each_part_reads_it_at(below, above):
    draw = np.random.default_rng(0)
    arrays = draw.integers(256, size=(300, 12, 12), dtype=np.uint8), draw.integers(2, size=300)
    net = learn(data=read.images(*arrays, size=below), learner=Network([Dense(64)]), epochs=40)
    report = learn(using=net, data=read.images(*arrays, size=above), learner=SVM(), cv=3).train()
    assert report.cv.mean < 0.62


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


def test_a_flag_that_a_family_has_no_use_for_is_refused(write, messages):
    model = learn(data=read.text(write(messages(50))), learner=KneserNey(2), name="kn")
    model.train()
    with pytest.raises(chares.InputError, match="--heaviest does not apply to kn"):
        model.recipe.evaluation(model.trained(), Request("kn", heaviest=0))


def test_hidden_units_are_held_out_for_the_folds_and_not_for_the_model(noise, finished):
    data = noise(300, 0)
    net = learn(data=data, learner=Network([Dense(64)]), epochs=20)
    plain = learn(using=net, data=data, test=data, learner=SVM(), name="plain").train()
    assert [each.kind for each in finished].count("train") == 2  # No fold was needed.
    validated = learn(using=net, data=data, learner=SVM(), cv=3, name="validated").train()
    assert (plain.test.accuracy > 0.99, validated.cv.mean < 0.62) == (True, True)
    assert Path(validated.model).read_bytes() == Path(plain.model).read_bytes()


def test_the_folds_of_a_third_layer_do_not_see_through_hidden_units(noise):
    data = noise(300, 0)
    net = learn(data=data, learner=Network([Dense(64)]), epochs=20)
    middle = learn(using=net, data=data, learner=SVM())
    assert learn(using=middle, data=data, learner=SVM(), cv=3, name="top").train().cv.mean < 0.62


def test_features_that_were_learned_without_labels_need_no_folds(images, finished):
    machine = learn(data=images(), learner=RBM(8), epochs=1)
    learn(using=machine, data=images(), learner=SVM(), cv=2).train()
    assert "hold out" not in [each.kind for each in finished]


SEVERAL = """
from chares.learners import *
vectors = learn(data=read.text("text.txt"), learner=SkipGram(8), epochs=3,
                test=read.analogies("analogies.txt"))
rnn = learn(data=read.text("text.txt"), test=read.text("long.txt"), learner=RNNLM(8), epochs=3)
net = learn(data=read.images("x.npy", "y.npy"), test=read.images("x.npy", "y.npy"),
            learner=Network([Dense(8)]), epochs=3)
svm = learn(data=read.libsvm("rows.txt"), learner=SVM())
"""


@pytest.fixture
def several(write, messages, bars, clusters):
    pixels, labels = bars(2500)
    np.save("x.npy", pixels)
    np.save("y.npy", np.unique(labels, return_inverse=True)[1])
    write(messages(300), "text.txt")
    write(messages(12_000, seed=1), "long.txt")
    draw, words = random.Random(0), ["apple", "pear", "plum", "saw", "drill", "nail", "unseen"]
    write("".join(" ".join(draw.sample(words, 4)) + "\n" for _ in range(4500)), "analogies.txt")
    shutil.copy(clusters(3), "rows.txt")
    return write(SEVERAL, "spec.py")


def test_independent_parts_of_any_families_train_at_the_same_time(several, load, monkeypatch):
    steps = []
    monkeypatch.setattr(training_loop, "_record", lambda step, seconds: steps.append(dict(step)))
    driver.build(recipes_of(load(several).values()), chares.directory(several))
    assert set(steps[0]) == {"vectors", "rnn", "net", "svm", "svm, calibrate"}


def test_eval_and_predict_give_the_same_on_any_ranks(several, shell):
    reports = json.loads(shell("chares -n 1 train spec.py --json").stdout)
    for name in "vectors", "rnn", "net":
        found = json.loads(shell(f"chares -n 2 eval spec.py --name {name} --json").stdout)
        if name == "vectors":
            [[ours], [theirs]] = found["test"], reports[name]["test"]
            assert ours == theirs | {"figures": pytest.approx(theirs["figures"])}
        else:
            assert found.get("test", found) == reports[name]["test"]
    lines = Path("long.txt").read_text().splitlines()
    scores = LanguageModel.load(reports["rnn"]["model"]).scores(lines)
    printed = shell("chares -n 2 predict spec.py --name rnn long.txt").stdout.split()
    assert list(map(float, printed)) == pytest.approx(scores, abs=1e-4)
    labels = ImageModel.load(reports["net"]["model"]).predict(np.load("x.npy"))
    assert shell("chares -n 2 predict spec.py --name net x.npy").stdout.split() == [
        *map(str, labels)
    ]


@pytest.fixture
def stop(build, monkeypatch):
    """Leaves a checkpoint of a part's first epoch."""

    def run(part):
        progress = EpochLoop.progress
        with monkeypatch.context() as patch:
            patch.setenv("CHARES_CHECKPOINT_EVERY", "0")
            patch.setattr(EpochLoop, "progress", lambda x: 1 / (x.epoch - 2) and progress(x))
            with pytest.raises(ZeroDivisionError):
                build(part)

    return run


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"epochs": 4}, "net: the stopped training cannot go on, since it was for other"),
        ({"patience": 2}, "net: the stopped training cannot go on, since it was for other"),
        ({"name": "other"}, "warning: the stopped training of net is dropped"),
    ],
)
def test_stopped_training_is_never_dropped_silently(stop, build, images, capsys, change, said):
    arguments = {"data": images(), "dev": images(), "learner": Network([Dense(8)]), "name": "net"}
    stop(learn(**arguments))
    assert build(learn(**arguments | change)).curve[0].epoch == 1
    assert said in capsys.readouterr().err


def test_a_checkpoint_of_a_family_that_the_spec_no_longer_uses_is_no_obstacle(
    shell, write, messages
):
    write(messages(3000), "text.txt")
    start = (
        "from chares.learners import learn, read, {0}\npart = learn(data=read.text('text.txt'), "
    )
    write(start.format("RNNLM") + "learner=RNNLM(8), epochs=10**6)", "spec.py")
    job = shell.start("chares -n 1 train spec.py")
    shell.wait_for(job, "spec", lambda status: "train" in str(status["progress"]))
    shell("chares stop spec.py")
    shell.finish(job, 75)
    write(start.format("SkipGram") + "learner=SkipGram(8), epochs=1)", "spec.py")
    assert "the stopped training cannot go on" in shell("chares -n 1 train spec.py").stderr


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: learn(data=read.text("x"), learner=SkipGram(grid(4, 8))), "a grid needs dev= to"),
        (lambda: learn(data=read.text("x"), learner=KneserNey(grid(2, 3))), "needs cv= or dev="),
        (
            lambda: learn(data=read.text("x"), learner=KneserNey(min_count=grid(1, 9)), cv=2),
            "cannot differ in min_count=",
        ),
        (lambda: learn(data=read.text("x"), learner=SkipGram(), cv=2), "SkipGram takes no cv="),
        (lambda: learn(data=read.text("x"), learner=grid(SkipGram(), KneserNey())), "same kind of"),
        (
            lambda: learn(data=read.text("x"), learner=KneserNey(), cv=folds(2, groups="a")),
            "has none",
        ),
        (lambda: learn(data=read.text("x"), learner=RNNLM(), shards=grid(1, 2)), "a grid goes in"),
        (lambda: learn(data=Vectors("a", [[1]]), learner=KMeans(), epochs=grid(1, 2)), "no score"),
        (
            lambda: learn(data=read.images("x"), learner=grid(RBM(), Network([])), cv=2),
            "all classify",
        ),
        (
            lambda: learn(data=read.libsvm("x"), learner=SVM(), parallel=Downpour()),
            r"under Chain\(\), Average\(\) or CoCoA\(\), not",
        ),
    ],
)
def test_what_makes_no_sense_for_a_family_is_refused(declare, message):
    with pytest.raises((TypeError, chares.InputError), match=message):
        declare()
