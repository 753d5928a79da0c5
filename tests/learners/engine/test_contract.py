"""What every learner must do: train, save, load, survive kills, and keep its bits if it says so.

A new learner needs a row in `LEARNERS`.
"""

import inspect
import itertools
import platform
import random
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

import chares
import chares.learners as api
from chares.learners import (
    CBOW,
    CRF,
    RBM,
    RNNLM,
    SVM,
    SVR,
    Area,
    Autoencoder,
    Average,
    AveragedPerceptron,
    Chain,
    CoCoA,
    Columns,
    Conv,
    CrammerSinger,
    DeepBelief,
    Dense,
    Downpour,
    Dropout,
    Gabor,
    Hogwild,
    Interpolation,
    KMeans,
    KneserNey,
    LabelTree,
    Leabra,
    LinearSGD,
    LogisticRegression,
    LVis,
    MaxPool,
    NaiveBayes,
    Network,
    Node2Vec,
    OneClassSVM,
    PassiveAggressive,
    Pathway,
    Perceptron,
    SisSGD,
    SkipGram,
    SparseAutoencoder,
    SparseCoding,
    Sum,
    Sweep,
    TopographicICA,
    Winnow,
    column,
    history,
    learn,
    multilabel,
    read,
    real,
)
from chares.learners.commands import inspect as inspect_command
from chares.learners.engine.part import Part
from chares.learners.engine.stages import Stage


class LeastSquares(Sweep):
    def first_weights(self, features, outputs, random):
        return {"all": random.normal(0, 0.01, (features, outputs))}

    def scores(self, weights, x):
        return x @ weights["all"]

    def sweep(self, weights, batch):
        errors = self.scores(weights, batch.x) - batch.y
        weights["all"] -= 0.01 * (batch.x.T @ errors)
        return (errors**2).sum()


@dataclass
class Row:
    data: str  # It names one of the `datasets`.
    learner: object
    options: dict = field(default_factory=dict)
    has_same_bits: bool = True


def sharded(strategy, **more):
    return {"parallel": strategy, "shards": 3, **more}


IN_STEP = Downpour(synchronous=True)
ONLINE = {"epochs": 4}
WARM = Downpour(synchronous=True, warm_start=0.5, push_every=2, parameter_shards=2)
NETWORK = sharded(WARM, epochs=3)
CORTEX = Leabra(
    [Gabor(), Area("IT", 9), Area("Output")], [Pathway("V1", "IT"), Pathway("IT", "Output")]
)

LEARNERS = [
    Row("classes", SVM(tolerance=0.05), sharded(Chain())),
    Row("classes", SVM(tolerance=0.05), sharded(CoCoA(), cv=2)),
    Row("classes", SVM(penalty="l1", tolerance=0.05), sharded(Average())),
    Row("classes", LogisticRegression(), sharded(Sum())),
    Row("classes", LogisticRegression(penalty="l1", tolerance=0.05), sharded(Sum())),
    Row("classes", CrammerSinger(tolerance=0.05), {"shards": 1}),
    Row("classes", OneClassSVM(tolerance=0.05), {"shards": 1}),
    Row("numbers", SVR(tolerance=0.05), {"shards": 1}),
    Row("classes with dev", Perceptron(dropout=0.2), sharded(Chain(), **ONLINE)),
    Row("classes", Winnow(), sharded(Average(), **ONLINE)),
    Row("sets", NaiveBayes(), sharded(Average())),
    Row("sets", PassiveAggressive(), sharded(Average(), **ONLINE)),
    Row("numbers", LinearSGD(l2=0.01), sharded(Average(), **ONLINE)),
    Row("classes", LinearSGD(), sharded(IN_STEP, epochs=3)),
    Row("sets", SVM(tolerance=0.05), {"shards": 1}),
    Row("sets", LabelTree(leaf_size=2), {"shards": 2, "cv": 2}),
    Row("classes", LabelTree(leaf_size=1), {"tune_thresholds": True}),
    Row("sentences", AveragedPerceptron(), sharded(Average(), **ONLINE)),
    Row("sentences", CRF(), sharded(Sum())),
    Row("classes", LeastSquares(), sharded(Average(), **ONLINE)),
    Row("text", SkipGram(8, min_count=1), sharded(Hogwild(deterministic=True), epochs=3)),
    Row("text", CBOW(8, min_count=1), {"epochs": 3}, has_same_bits=False),
    Row("text", SkipGram(8, min_count=1), sharded(Downpour(), epochs=2), has_same_bits=False),
    Row("edges", Node2Vec(8, walks=2, length=8), sharded(Hogwild(deterministic=True), epochs=2)),
    Row("vectors", KMeans(2, 3)),
    Row("text with dev", RNNLM(8, 4, checks=2), sharded(SisSGD(), epochs=2)),
    Row(
        "text with dev",
        RNNLM(8, 4, schedule="halving", independent=False),
        sharded(SisSGD(overlap=2), epochs=3),
    ),
    Row("text", RNNLM(8, 4), sharded(SisSGD(synchronous=False), epochs=2)),
    Row("text", RNNLM(8, 4), sharded(IN_STEP, epochs=2)),
    Row(
        "text with dev",
        RNNLM(8, 4, cell="lstm", layers=2, dropout=0.3, independent=False),
        sharded(SisSGD(), epochs=2),
    ),
    Row("text", RNNLM(8, 4, cell="gru", tied=True, dropout=0.3), sharded(IN_STEP, epochs=2)),
    Row("text", KneserNey(2), {"cv": 2}),
    Row("models", Interpolation()),
    Row("models", Interpolation(cache=20)),
    Row("images with dev", Network([RBM(8, epochs=2), Dropout(0.2), Dense(8)], batch=16), NETWORK),
    Row(
        "images",
        Network([Conv(4, 3), MaxPool(2)], batch=16),
        sharded(Downpour(rule="adagrad", synchronous=True), epochs=3),
    ),
    Row("images", RBM(8), NETWORK),
    Row("images", DeepBelief([RBM(8), RBM(4)]), NETWORK),
    Row("images", Autoencoder([Dense(8)]), NETWORK),
    Row("images", SparseAutoencoder(8), NETWORK),
    Row("images", SparseCoding(8, patch=4), NETWORK),
    Row("images", TopographicICA(4, patch=6), NETWORK),
    Row("images", CORTEX, {"parallel": Columns(2), "epochs": 2}),
    pytest.param(Row("images", CORTEX, sharded(IN_STEP, epochs=2)), marks=pytest.mark.slow),
    pytest.param(Row("images", LVis(20, 30), sharded(IN_STEP, epochs=2)), marks=pytest.mark.slow),
]


def title(row):
    strategy = type(row.options.get("parallel")).__name__.replace("NoneType", "default")
    return f"{type(row.learner).__name__}-{strategy}"


@pytest.fixture
def datasets(write, clusters, messages, bars):
    """Returns a data set's arguments of `learn`, and a question for the part."""

    def text():
        return read.text(write(messages(120)))

    def images(seed=0):
        return read.images(*bars(48, seed), rotation=10)

    def make(name):
        draw, point = random.Random(0), {1: 0.5, 2: -0.25}
        rows = [{"x": draw.random(), "word": draw.choice("abc")} for _ in range(60)]
        fields = {"using": [real(column("x")), column("word")]}
        match name:
            case "classes" | "classes with dev":
                data = read.libsvm(clusters(3, 90))
                return {"data": data, "dev": data if "dev" in name else None}, point
            case "numbers":
                data = [row | {"label": 2 * row["x"]} for row in rows]
                return {"label": real(column("label")), "data": data, **fields}, rows[0]
            case "sets":
                data = [row | {"label": [row["word"], str(row["x"] > 0.5)]} for row in rows]
                return {"label": multilabel(column("label")), "data": data, **fields}, rows[0]
            case "sentences":
                lines = [[(x, x.upper()) for x in draw.choices("abc", k=4)] for _ in range(30)]
                data = read.sentences(lines, "form label")
                using = [column("form"), history(1)]
                return {"using": using, "data": data, "dev": data}, ["a", "b"]
            case "edges":
                edges = "".join(f"ripe n{at}\nn{at} n{at % 7 + 20}\n" for at in range(20))
                return {"data": read.edges(write(edges))}, "ripe"
            case "vectors":
                table = np.random.default_rng(0).normal(size=(9, 4))
                return {"data": api.Vectors([*"abcdefgh", "ripe"], table)}, "ripe"
            case "models":
                parts = [learn(data=text(), learner=KneserNey(n), name=f"kn{n}") for n in (1, 2)]
                return {"data": parts, "dev": text()}, "ripe"
            case "text" | "text with dev":
                return {"data": text(), "dev": text() if "dev" in name else None}, "ripe"
        return {"data": images(), "dev": images(1) if "dev" in name else None}, bars(1, 2)[0][0]

    return make


@pytest.fixture
def build_through_kills(build, monkeypatch, run_directory):
    """Builds afresh in jobs that die after each stage, and after every second checkpoint.

    Each job has another number of ranks. Returns the report, and the classes that were saved.
    """
    saves, checkpoint, finish, saved = itertools.count(1), chares.checkpoint, Stage.finish, set()

    async def dying_checkpoint(every_seconds):
        await checkpoint(0)
        for path in run_directory.glob("checkpoints/*/*"):
            saved.update(re.findall(rb"chares[\w.]*:\w+", path.read_bytes()))
        if next(saves) % 2 == 0:
            raise InterruptedError

    def dying_finish(stage, result):
        finish(stage, result)
        raise InterruptedError

    def run(part):
        with monkeypatch.context() as patch:
            patch.setattr(chares, "checkpoint", dying_checkpoint)
            patch.setattr(Stage, "finish", dying_finish)
            patch.setattr("chares.learners.strategies.fit._STEP_WORK", 1)
            patch.setattr("chares.learners.strategies.nodes._LONGEST_STEP", 0)
            patch.setenv("CHARES_START", "fresh")
            for kills in range(200):
                try:
                    return build(part, ranks=[2, 5, 1, 3][kills % 4], seed=kills), kills, saved
                except InterruptedError:
                    patch.delenv("CHARES_START", raising=False)
        pytest.fail("the build does not get on from its checkpoints")

    return run


@pytest.mark.parametrize("row", LEARNERS, ids=title)
def test_it_trains_is_saved_and_survives_kills(row, datasets, build_through_kills, no_syncing):
    arguments, question = datasets(row.data)
    part = learn(learner=row.learner, name="part", **arguments, **row.options)
    report = part.train()
    bits, answer = Path(report.model).read_bytes(), part(question)
    assert str(report).startswith("part: ")

    part.save("saved.model")
    assert Path("saved.model").read_bytes() == bits
    again = learn(learner=row.learner, name="again", **arguments, **row.options)
    np.testing.assert_array_equal(again.load("saved.model")(question), answer)

    shown = "\n".join(inspect_command.lines(inspect_command.describe(Path("saved.model"))))
    assert re.search(rf"\nsettings .*learner={type(row.learner).__name__}\(.*seed=0", shown)
    assert f"chares {chares.__version__}, numpy {np.__version__}" in shown
    assert f"python {platform.python_version()}" in shown
    if shards := row.options.get("shards"):
        assert f"shards      {shards}\n" in shown

    resumed, kills, saved = build_through_kills(part)
    assert kills > 0
    by_path = [each for each in saved if each.startswith((b"chares.learners", b"chares.native"))]
    assert not by_path, "it needs saved_as"
    if row.has_same_bits:
        assert Path(resumed.model).read_bytes() == bits
        assert resumed.cv == report.cv
    else:
        assert [each.epoch for each in resumed.curve] == [each.epoch for each in report.curve]
        assert resumed.curve[-1].loss == pytest.approx(report.curve[-1].loss, rel=0.2)


def test_every_learner_has_a_row():
    exported = [each for name in api.__all__ if inspect.isclass(each := getattr(api, name))]
    learners = {
        each
        for each in exported
        if issubclass(each, (*Part.families, Sweep)) or hasattr(each, "default_strategy")
    }
    rows = [each if isinstance(each, Row) else each.values[0] for each in LEARNERS]
    assert len(learners) > 25
    assert not [x for x in learners if not any(isinstance(row.learner, x) for row in rows)]
