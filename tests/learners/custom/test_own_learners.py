"""A learner that is written in NumPy, outside the package."""

import json
import os
import re
import signal
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from chares import InputError
from chares.learners import (
    SVM,
    Average,
    Chain,
    CoCoA,
    Downpour,
    Sweep,
    column,
    discrete,
    grid,
    learn,
    multilabel,
    read,
    real,
)
from chares.learners.classifier.fitting import FitGroup
from chares.learners.custom.sweep import known
from chares.learners.strategies import fit

EXAMPLE = Path(__file__).parents[3] / "docs" / "examples" / "hidden.py"


@dataclass(frozen=True)
class Squares(Sweep):
    """AdaGrad on the squared error, with its sums as the shard's state."""

    rate: float = 0.1
    batch: int = 20

    def first_weights(self, features, outputs, random):
        return {"w": random.normal(0, 1e-3, (features, outputs)), "bias": np.zeros(outputs)}

    def scores(self, weights, x):
        return x @ weights["w"] + weights["bias"]

    def sweep(self, weights, batch):
        errors = self.scores(weights, batch.x) - self.wanted(batch.y)
        for name, slope in (("w", batch.x.T @ errors), ("bias", errors.sum(axis=0))):
            sums = batch.state[name] = batch.state.get(name, 1e-6) + slope**2
            weights[name] = weights[name] - self.rate * slope / np.sqrt(sums)
        return np.square(errors).sum()

    def wanted(self, y):
        return y if y.shape[1] == 1 else 2 * y - 1


@discrete
def words(message):
    return message.text.split()


@pytest.fixture
def topics(write, messages):
    def table(count, seed):
        return read.table(write(messages(count, 3, seed)), columns="label text")

    data, test = table(300, 0), table(100, 1)

    def declare(learner, **options):
        return learn(using=words, data=data, test=test, learner=learner, name="own", **options)

    return declare


@pytest.fixture
def short_steps(monkeypatch):
    monkeypatch.setattr(fit, "_STEP_WORK", 1)


def test_average_is_the_mean_of_the_shards_passes(build, write):
    class Adder(Sweep):
        def first_weights(self, features, outputs, random):
            return {"total": [0.0], "shards": 0}

        def scores(self, weights, x):
            return np.full((x.shape[0], 1), weights["total"] + 1000 * weights["shards"])

        def sweep(self, weights, batch):
            weights["total"] += batch.y.sum()
            weights["shards"][...] = batch.shards
            return 0

    data = read.libsvm(write("".join(f"{number} 1:1\n" for number in range(12))))
    for parallel, expected in ((Average(), 2 * 66 / 4 + 4000), (Chain(), 2 * 66 + 1000)):
        options = {"parallel": parallel, "shards": 4, "epochs": 2}
        model = learn(real(column("label")), data=data, learner=Adder(), **options)
        assert model.load(build(model).model)({1: 1}) == expected


def test_a_pass_gives_each_example_once_with_its_own_features(write):
    seen = []

    class Watcher(Squares):
        def sweep(self, weights, batch):
            assert (batch.x.toarray().sum(axis=1) == batch.y[:, 0]).all()
            seen.append((batch.epoch, batch.shard_size, batch.rows.tolist()))
            return 1.5 * len(batch.rows)

    data = read.libsvm(write("".join(f"{x} {x % 7 + 1}:{x}\n" for x in range(1, 51))))
    report = learn(real(column("label")), data=data, learner=Watcher(), epochs=2).train()
    epochs, sizes, rows = zip(*seen, strict=True)
    assert (epochs, set(sizes)) == (pytest.approx((0, 0.4, 0.8, 1, 1.4, 1.8)), {50})
    first, second = ([row for each in some for row in each] for some in (rows[:3], rows[3:]))
    assert sorted(first) == sorted(second) == list(range(50)) != first != second
    assert report.training.objective == 1.5


def test_a_checkpoint_of_another_learner_is_dropped(topics, build, short_steps, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("CHARES_CHECKPOINT_EVERY", "0")
        patch.setattr(FitGroup, "is_done", lambda self: 1 / (self.statuses[0].passes - 3) > 1)
        with pytest.raises(ZeroDivisionError):
            build(topics(Squares(0.3), parallel=Average(), shards=2))
    known.clear()
    assert build(topics(SVM())).test.accuracy > 0.8


def test_grids_folds_and_early_stopping_serve_it(topics, write, messages, tmp_path):
    dev = read.table(write(messages(100, 3, 2)), columns="label text")
    declared = topics(Squares(rate=grid(1e-9, 0.1)), cv=3, dev=dev, patience=2)
    report = declared.train()
    assert report.search.best == "Squares(rate=0.1)"
    assert report.cv.mean > 0.85
    assert report.training.passes == report.training.kept + 2
    declared.save(tmp_path / "saved")
    loaded = topics(Squares(0.1)).load(tmp_path / "saved")
    assert loaded.scores({"text": "plum new"}) == declared.scores({"text": "plum"})
    for other, named in ((Squares(0.2), "Squares.rate=0.2"), (SVM(), "no such")):
        with pytest.raises(InputError, match=f"trained with Squares.rate=0.1.* has {named}"):
            topics(other).load(tmp_path / "saved")


def test_it_learns_several_labels_and_feeds_another_learner(tmp_path):
    rows = [{"a": a, "b": b, "tags": ["a"] * a + ["b"] * b} for a in (0, 1) for b in (0, 1)] * 30
    rows = [row | {"both": len(row["tags"]) == 2} for row in rows]
    cells = [column("a"), column("b")]
    tags = learn(multilabel(column("tags")), using=cells, data=rows, learner=Squares())
    both = learn(column("both"), using=tags, data=rows, learner=SVM(10))
    both.train()
    assert tags.predict(rows[:4]) == [[], ["b"], ["a"], ["a", "b"]]
    assert both.predict(rows[:4]) == [False, False, False, True]


@pytest.mark.parametrize(
    ("method", "result", "message"),
    [
        ("first_weights", np.zeros(3), "first_weights gave a ndarray; return a dict"),
        ("sweep", None, "sweep gave None; return the examples' summed loss"),
        ("sweep", np.nan, "diverged in epoch 1; Faulty's loss is nan"),
        ("scores", np.zeros(3), r"scores gave the shape \(3,\), and not \(1, 3\)"),
        ("scores", np.full((1, 3), np.nan), "scores gave a score that is not a number"),
    ],
)
def test_a_method_that_gives_the_wrong_thing_is_named(topics, method, result, message):
    faulty = type("Faulty", (Squares,), {method: lambda *arguments: result})
    with pytest.raises(InputError, match=message):
        topics(faulty(), epochs=1).train()


def test_an_exception_shows_only_the_users_lines(topics):
    class Faulty(Squares):
        def wanted(self, y):
            return {}["key"]

    with pytest.raises(InputError, match=r"Faulty\.sweep raised KeyError: 'key'") as raised:
        topics(Faulty()).train()
    assert re.findall(r", in (\w+)", str(raised.value)) == ["sweep", "wanted"]


@pytest.mark.parametrize(
    ("weight", "message"),
    [(0, r"sweep left weights of the shapes .*'bias': \(\)"), ([np.inf] * 3, "not all finite")],
)
def test_weights_must_keep_their_shapes_and_stay_finite(topics, weight, message):
    class Faulty(Squares):
        def sweep(self, weights, batch):
            weights["bias"] = weight
            return 0

    with pytest.raises(InputError, match=message):
        topics(Faulty(), epochs=1).train()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parallel": CoCoA()}, r"runs under Chain\(\) or Average\(\), not CoCoA"),
        ({"parallel": Downpour()}, r"runs under Chain\(\) or Average\(\), not Downpour"),
        ({"learner": Squares(batch=0)}, "Squares's batch takes a whole number"),
        ({"data": read.conll("x", columns="form label")}, "takes examples and not sentences"),
    ],
)
def test_what_it_cannot_do_is_refused_when_it_is_declared(options, message):
    with pytest.raises(InputError, match=message):
        learn(**{"using": words, "data": read.table("x"), "learner": Squares()} | options)


def test_settings_need_a_constructor():
    class Bare(Sweep):
        rate: float = 0.1

    with pytest.raises(TypeError, match="Bare takes no settings; give it @dataclass"):
        Bare(rate=1)


def test_blas_has_one_thread_while_it_trains(topics):
    threads = set()

    class Counting(Squares):
        def sweep(self, weights, batch):
            threads.update(x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas")
            return super().sweep(weights, batch)

    with threadpool_limits(2, "blas"):
        topics(Counting(batch=500), epochs=1).train()
    assert threads == {1}


def test_the_example_survives_a_kill_and_serves_from_its_file(shell, write, messages, tmp_path):
    write(messages(3000), "train.tsv")
    write(messages(100, seed=1), "test.tsv")
    source = EXAMPLE.read_text().replace("shards=4,", "shards=4, epochs=30,")
    write(source, "spec.py")
    job = shell.start("chares -n 2 --checkpoint-every 0 train spec.py --json")
    status = shell.wait_for(
        job, "spec", lambda _: any(tmp_path.glob(".chares/spec/checkpoints/[0-9]*"))
    )
    os.kill(status["ranks"][1]["pid"], signal.SIGKILL)
    done = shell.finish(job)
    assert "Resuming" in done.stderr
    assert json.loads(done.stdout)["spam"]["test"]["accuracy"] > 0.85

    (tmp_path / ".chares/spec/models/spam.model").rename(tmp_path / "kept")
    served = shell("chares predict spec.py --model kept", feed="ripe plum\nsteel saw\n")
    assert served.stdout.split() == ["fruit", "tools"]
    write(source.replace("hidden**2", "hidden * hidden"), "spec.py")
    assert "will run: the learner's code changed" in shell("chares plan spec.py").stdout


def test_it_takes_fitted_features_and_is_calibrated_and_explained(texts):
    topic = learn(using="text", data=texts(150, 3), learner=Squares())
    topic.load(topic.train().model)
    [(label, chance)] = topic.top("ripe plum fig", 1)
    assert label == topic("ripe plum fig") == "fruit"
    assert chance > 0.7
    assert topic.explain("plum word3")[0][0] == "text = plum"
