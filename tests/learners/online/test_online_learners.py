from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression

from chares import InputError
from chares.learners import (
    SVM,
    SVR,
    Average,
    AveragedPerceptron,
    Chain,
    LinearSGD,
    NaiveBayes,
    PassiveAggressive,
    Perceptron,
    Winnow,
    column,
    discrete,
    grid,
    history,
    learn,
    multilabel,
    read,
    real,
)
from chares.learners.linear.model import LinearModel

ALL = Perceptron, AveragedPerceptron, Winnow, PassiveAggressive, LinearSGD, NaiveBayes
LABEL, TAGS, SIZE = column("label"), multilabel(column("tags")), real(column("size"))
SENTENCES = [
    [("the", "D"), ("can", "N"), ("can", "V")],
    [("a", "D"), ("fish", "N"), ("fish", "V")],
    [("the", "D"), ("fish", "N"), ("can", "V"), ("a", "D"), ("can", "N")],
] * 8


@discrete
def words(example):
    return example.words


@pytest.mark.parametrize("kind", ALL)
def test_each_learns_classes_and_names_the_features_that_tell_them(examples, kind):
    model = learn(using=words, data=examples(150), test=examples(40, 1), learner=kind())
    assert model.train().test.accuracy >= 0.95
    for label, heaviest in model.heaviest(2).items():
        assert {name for name, _ in heaviest} == {f"words = {label}0", f"words = {label}1"}


@pytest.mark.parametrize("kind", ALL)
def test_each_learns_several_labels_on_several_shards(examples, kind):
    settings = {"learner": kind(), "parallel": Average(), "shards": 2}
    model = learn(TAGS, using=words, data=examples(300), test=examples(40, 1), **settings)
    assert model.train().test.micro_f1 >= 0.95
    assert model.predict([{"words": ["a0", "z1", "x0"]}, {"words": ["b1"]}]) == [["x", "z"], []]


@pytest.mark.parametrize("kind", [PassiveAggressive, LinearSGD])
def test_two_learn_numbers(examples, kind):
    model = learn(SIZE, using=words, data=examples(200), test=examples(40, 1), learner=kind())
    assert model.train().test.mean_squared_error < 0.02
    assert model({"words": ["a0", "filler1", "filler2"]}) == pytest.approx(-1, abs=0.2)
    assert model.heaviest(1)["lower"][0][0] in ("words = a0", "words = a1")


@pytest.mark.parametrize("kind", ALL)
def test_each_is_a_tagger_that_reads_its_history(kind):
    data = read.sentences([*SENTENCES, []], "form tag")
    tagger = learn(column("tag"), using=[column("form"), history(1)], data=data, learner=kind())
    tagger.train()
    assert tagger(["a", "can", "fish"]) == ["D", "N", "V"]


@pytest.mark.parametrize("parallel", [Chain(), Average()], ids=repr)
@pytest.mark.parametrize("learner", [LinearSGD(), NaiveBayes()], ids=repr)
def test_a_shard_may_be_empty(parallel, learner):
    data = [{"words": [label], "label": label} for label in "ab"]
    model = learn(using=words, data=data, learner=learner, parallel=parallel, shards=3, epochs=2)
    model.train()
    assert model.predict(data) == ["a", "b"]


@pytest.mark.parametrize(("parallel", "shards"), [(None, None), (Chain(), 2), (Average(), 2)])
def test_early_stopping_keeps_the_best_pass_and_waits_out_its_patience(examples, parallel, shards):
    merits = iter([1, 2, 5, 5, 3])

    def scripted(truth, predicted):
        return next(merits, 0)

    given = {"using": words, "data": examples(60, noise=0.3), "learner": PassiveAggressive()}
    given |= {"parallel": parallel, "shards": shards}
    stopped = learn(dev=examples(9, 1), metric=scripted, patience=2, name="stopped", **given)
    fixed = learn(epochs=3, name="fixed", **given)
    training = stopped.train().training
    assert (training.kept, training.passes, fixed.train().training.kept) == (3, 5, None)
    assert stopped.heaviest(50) == fixed.heaviest(50)


def test_early_stopping_seeks_the_lowest_error(examples):
    model = learn(SIZE, using=words, data=examples(80), dev=examples(20, 1), learner=LinearSGD())
    report = model.train()
    assert report.training.kept > 5
    assert report.dev.mean_squared_error < 0.01


def test_probabilities_add_up_for_one_label_and_not_for_several(examples, tmp_path):
    given = {"using": words, "data": examples(150), "learner": LinearSGD()}
    one, several = learn(**given), learn(TAGS, **given)
    example = {"words": ["b0", "x0", "y1"]}
    one.train()
    several.train()
    assert sum(one.probabilities(example).values()) == pytest.approx(1)
    assert one.probabilities(example)["b"] > 0.9
    assert several.probabilities(example) == pytest.approx({"x": 1, "y": 1, "z": 0}, abs=0.1)
    several.save(tmp_path / "saved")
    served = learn(TAGS, **given)
    served.load(tmp_path / "saved")
    assert served.probabilities(example) == several.probabilities(example)
    assert served(example) == ["x", "y"]


@pytest.mark.parametrize("l2", [0.03, 10])
def test_sgd_nears_the_optimum_of_its_penalised_loss(clusters, l2):
    path = clusters(2)
    report = learn(data=read.libsvm(path), learner=LinearSGD(l2=l2), epochs=30).train()
    model, (rows, labels) = LinearModel.load(Path(report.model)), load_svmlight_file(str(path))
    peer = LogisticRegression(C=1 / l2 / len(labels), solver="liblinear")
    best = peer.fit(rows.toarray(), labels).coef_[0]
    assert np.linalg.norm(model.weights[:, 1] - best) < 0.1 * np.linalg.norm(best)


@pytest.mark.parametrize("name", ["rcv1_sample.gz", "housing_scale"])
def test_the_defaults_come_near_the_svm_on_real_data(real_data, name):
    data, is_numbers = read.libsvm(real_data(f"libsvm/{name}")), name == "housing_scale"

    def error(learner, **settings):
        label = real(LABEL) if is_numbers else None
        mean = learn(label, data=data, learner=learner, cv=3, **settings).train().cv.mean
        return mean if is_numbers else 1 - mean

    bar = 1.2 * error(SVR() if is_numbers else SVM())
    for kind in [PassiveAggressive, LinearSGD, *[Winnow] * (not is_numbers)]:
        assert error(kind()) < bar, kind
        assert error(kind(), parallel=Average(), shards=4) < bar, kind


def test_a_grid_is_titled_as_it_was_written(examples):
    learners = grid(NaiveBayes(), PassiveAggressive(C=grid(0.1, 1)))
    model = learn(using=words, data=examples(30), dev=examples(9, 1), learner=learners)
    titles = ["NaiveBayes()", "PassiveAggressive(C=0.1)", "PassiveAggressive(C=1)"]
    assert list(model.train().search.scores) == titles


@pytest.mark.parametrize(
    ("text", "learner", "cv", "message"),
    [
        ("1 1:1e20\n2 2:1\n", Perceptron(), None, "too large to train on"),
        ("3e38 1:1\n-3e38 1:1\n" * 9, LinearSGD(), None, "diverged"),
        ("3e38 1:1\n-3e38 1:1\n3e38 2:1\n" * 9, LinearSGD(), 2, "diverged"),
        ("1 1:5\n1 1:-1\n2 2:1\n", NaiveBayes(), None, "cannot be negative"),
    ],
    ids=["long", "overflow", "in a fold", "negative"],
)
def test_values_that_it_cannot_learn_from_are_reported(write, text, learner, cv, message):
    label = real(LABEL) if isinstance(learner, LinearSGD) else None
    with pytest.raises(InputError, match=message):
        learn(label, data=read.libsvm(write(text)), learner=learner, cv=cv).train()


@pytest.mark.parametrize(("size", "advice"), [(1e5, "raise C"), (1e-3, "lower epsilon")])
def test_passive_aggressive_warns_of_labels_out_of_its_reach(write, size, advice):
    data = read.libsvm(write(f"{size} 1:1\n0 2:1\n"))
    learner = PassiveAggressive(epsilon=0.1)
    [warning] = learn(real(LABEL), data=data, learner=learner).train().warnings
    assert advice in warning


@pytest.mark.parametrize(
    ("kind", "setting", "value"),
    [
        (Winnow, "margin", None),
        (Winnow, "rate", 0),
        (Perceptron, "dropout", 1),
        (PassiveAggressive, "C", float("nan")),
        (LinearSGD, "loss", "huber"),
        (NaiveBayes, "smoothing", "1"),
    ],
)
def test_a_bad_setting_is_named(kind, setting, value):
    with pytest.raises(InputError, match=f"{kind.__name__}'s {setting}"):
        kind(**{setting: value})


@pytest.mark.parametrize(
    ("cell", "separator", "expected"),
    [
        ("b, a,,b", ",", '["a", "b"]'),
        (0, ",", '["0"]'),
        (float("nan"), ",", "[]"),
        (None, None, "[]"),
        ({2.0, 1}, None, "[1, 2]"),
    ],
)
def test_several_labels_are_stripped_and_sorted_and_may_be_missing(cell, separator, expected):
    assert multilabel(column("tags"), separator)({"tags": cell}) == expected
