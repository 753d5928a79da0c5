"""The linear learners as a spec uses them."""

import json

import numpy as np
import pytest

from chares import InputError
from chares.learners import (
    SVM,
    SVR,
    Chain,
    LogisticRegression,
    OneClassSVM,
    Sum,
    column,
    discrete,
    learn,
    read,
    real,
)
from chares.learners.data.blocks import Magnitudes
from chares.learners.metrics.regression import RegressionScores, error_sums
from chares.learners.strategies.sharded_problems import DataShape

words = discrete(lambda message: message.text.split())
PRICES = """
from chares.learners import SVR, column, learn, read, real
data = read.table("flats.csv")
price = learn(column("price"), using=[real(column("area")), column("town")], data=data, test=data,
              learner=SVR(C=100, epsilon=0), cv=3)
"""


def test_regression_from_a_table_through_the_commands(shell, write):
    areas = np.random.default_rng(0).random(90)
    rows = (f"{a:.3f},{'xy'[n % 2]},{4 * a + n % 2:.3f}\n" for n, a in enumerate(areas))
    write("area,town,price\n" + "".join(rows), "flats.csv")
    write(PRICES, "spec.py")
    report = json.loads(shell("chares train spec.py --json").stdout)["price"]
    assert report["cv"]["metric"] == "mean squared error"
    assert max(report["cv"]["mean"], report["test"]["mean_squared_error"]) < 1e-4
    assert "squared correlation 1.0000, on 90 examples" in shell("chares eval spec.py").stdout
    predicted = shell("chares predict spec.py", feed="area,town\n0.5,y\n").stdout
    assert float(predicted) == pytest.approx(3, abs=0.01)


def test_a_label_that_is_no_number_is_named(write):
    data = read.table(write("area,price\n1,2\n2,cheap\n", "flats.csv"))
    with pytest.raises(InputError, match=r"flats.csv, line 3: the label \(price\) is 'cheap'"):
        learn(column("price"), using=real(column("area")), data=data, learner=SVR()).train()


def test_uncalibrated_probabilities_survive_saving_and_need_the_logistic_loss(write, messages):
    data = read.table(write(messages(200, 3)), columns="label text")
    topic = learn(using=words, data=data, learner=LogisticRegression(), calibrate=False, name="a")
    topic.train()
    topic.save("saved")
    svm = learn(using=words, data=data, learner=SVM(), calibrate=False, name="b")
    svm.train()
    with pytest.raises(TypeError, match="trained without calibration"):
        svm.probabilities({"text": "fig"})
    chances = svm.load("saved").probabilities({"text": "fig plum"})
    odds = 1 / (1 + np.exp(-np.array([*topic.scores({"text": "fig plum"}).values()])))
    assert [*chances.values()] == pytest.approx(odds / odds.sum())
    assert max(chances, key=chances.get) == "fruit"


def test_one_class_needs_no_labels_and_leaves_out_its_share(write, messages):
    lines = [line.split("\t")[1] for line in messages(300, 1).splitlines()]
    usual = learn(
        using=words,
        data=read.table(write("\n".join(lines)), columns="text"),
        learner=OneClassSVM(0.3),
    )
    usual.train()
    scores = np.array([usual.scores({"text": line})[1] for line in lines])
    assert (scores < -0.05).mean() <= 0.3 <= (scores < 0.05).mean()
    assert usual({"text": "hammer and nail"}) == -1


def test_polishing_reaches_the_same_optimum_in_fewer_passes(write, monkeypatch):
    dice = np.random.default_rng(0)
    labels = dice.integers(0, 6, 3000)
    rows = (
        f"{y} {y + 1}:{x:.3f} 7:{z:.3f} {8 + n % 50}:1\n"
        for n, (y, x, z) in enumerate(zip(labels, *dice.uniform(0.5, 9, (2, 3000)), strict=True))
    )
    data = read.libsvm(write("".join(rows)))
    polished = learn(data=data, learner=SVM(), parallel=Chain(), name="a").train().training
    monkeypatch.setattr("chares.learners.linear.dual.DualSweep.refines", False)
    plain = learn(data=data, learner=SVM(), parallel=Chain(), name="b").train().training
    assert polished.objective == pytest.approx(plain.objective, rel=1e-3)
    assert polished.passes < plain.passes / 2


@pytest.mark.parametrize(
    ("learner", "parallel"),
    [
        (SVM(solver="primal", tolerance=1e-4), Sum()),
        (SVM(penalty="l1", tolerance=1e-4), Chain()),
        (SVM(penalty="l1", tolerance=1e-4), Sum()),
    ],
)
def test_classes_reach_the_same_optimum_alone_as_in_lanes(clusters, monkeypatch, learner, parallel):
    given = {"data": read.libsvm(clusters(6)), "learner": learner, "parallel": parallel}
    in_lanes = learn(**given, name="a").train().training
    monkeypatch.setattr("chares.learners.linear.base._ROWS_IN_CACHE", 1)
    alone = learn(**given, name="b").train().training
    assert alone.objective == pytest.approx(in_lanes.objective, rel=1e-4)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: SVM(loss="hinge", solver="primal"), "this loss has no primal solver"),
        (lambda: SVM(loss="hinge", penalty="l1"), 'penalty="l1" needs a squared or logistic loss'),
        (lambda: SVM(penalty="l0"), "penalty is 'l2' or 'l1', not 'l0'"),
        (lambda: SVR(bias=0, penalise_bias=False), "needs a bias above 0"),
        (lambda: SVR(epsilon=-1), "epsilon is a number from 0"),
        (lambda: OneClassSVM(1.5), "nu is a number from"),
        (lambda: SVM(class_weights={"a": -1}), "weight for 'a' is a number from 0"),
        (lambda: learn(data=read.libsvm("x"), learner=SVR(), parallel=Chain()), "runs under Sum"),
        (lambda: learn(data=read.libsvm("x"), learner=SVM(), parallel=Sum()), "runs under Chain"),
    ],
)
def test_bad_settings_are_named(declare, message):
    with pytest.raises(InputError, match=message):
        declare()


@pytest.mark.parametrize(
    ("nonzeros", "ranks", "problems", "shards"),
    [(10**4, 8, 1, 1), (10**7, 8, 1, 8), (10**7, 8, 2, 4), (10**7, 2, 4, 1), (2 * 10**8, 2, 1, 8)],
)
def test_sums_take_the_ranks_that_pay(nonzeros, ranks, problems, shards):
    shape = DataShape(1000, 10**4, nonzeros, {}, Magnitudes())
    assert Sum().default_shards(shape, ranks, problems) == shards


@pytest.mark.parametrize("cut", [0, 1, 40])
def test_errors_add_up_over_parts_without_losing_digits(cut):
    truth, noise = np.random.default_rng(0).normal(size=(2, 100))
    truth, predicted = truth + 1e9, truth + noise + 1e9
    found = RegressionScores.of(
        error_sums(truth[part], predicted[part]) for part in np.s_[:cut, cut:]
    )
    assert found.mean_squared_error == pytest.approx((noise**2).mean())
    assert found.squared_correlation == pytest.approx(np.corrcoef(truth, predicted)[0, 1] ** 2)


@pytest.mark.parametrize(
    ("learner", "examples", "features", "millions", "classes", "strategy", "shards"),
    [
        (SVM(), 5_000_000, 10**6, 200, 2, "Chain", None),
        (SVR(), 1000, 10**4, 1, 0, "Sum", None),
        (SVM(penalty="l1"), 50_000, 10**6, 500, 2, "Chain", None),
        (SVM(penalty="l1"), 8000, 2000, 8, 2, "Sum", 2),
        (SVM(penalty="l1"), 500_000, 800_000, 20, 2, "Sum", 2),
        (SVM(penalty="l1"), 500_000, 800_000, 20, 20, "Chain", None),
        (SVM(penalty="l1"), 500_000, 2 * 10**6, 20, 2, "Chain", None),
        (SVM(penalty="l1"), 5_000_000, 10**8, 200, 20, "Sum", 8),
    ],
)
def test_the_default_strategy_follows_the_shape(
    learner, examples, features, millions, classes, strategy, shards
):
    labels = dict.fromkeys(range(classes), 1)
    shape = DataShape(examples, features, millions * 10**6, labels, Magnitudes())
    assert type(learner.default_strategy(shape)).__name__ == strategy
    assert learner.default_shards(shape) == shards
