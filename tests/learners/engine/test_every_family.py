"""Parts of every family train together, run on any ranks, resume, and refuse what they lack."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

import chares
from chares.learners import (
    RBM,
    RNNLM,
    SVM,
    Dense,
    Downpour,
    ImageModel,
    KMeans,
    KneserNey,
    LanguageModel,
    Network,
    SkipGram,
    Vectors,
    folds,
    grid,
    learn,
    read,
)
from chares.learners.engine import driver, training_loop
from chares.learners.engine.applying import Request
from chares.learners.engine.epoch_loop import EpochLoop
from chares.learners.engine.part import recipes_of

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


def test_a_flag_that_a_family_has_no_use_for_is_refused(write, messages):
    model = learn(data=read.text(write(messages(50))), learner=KneserNey(2), name="kn")
    model.train()
    with pytest.raises(chares.InputError, match="--heaviest does not apply to kn"):
        model.recipe.evaluation(model.trained(), Request("kn", heaviest=0))
