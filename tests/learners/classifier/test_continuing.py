"""`start=` continues a saved classifier on new data."""

from pathlib import Path

import pytest

from chares import InputError
from chares.learners import (
    SVM,
    SVR,
    LinearSGD,
    LogisticRegression,
    PassiveAggressive,
    column,
    learn,
    load,
    multilabel,
    read,
    real,
    scaled,
    tokens,
)
from chares.learners.classifier.fitting import FitGroup

pytestmark = pytest.mark.usefixtures("no_syncing")

OLD = {"ripe plum fig": "fruit", "saw nail drill": "tools"}
FEW = [{"label": "fruit", "text": "mango"}, {"label": "tools", "text": "chisel"}] * 20
CARS = [{"label": "cars", "text": f"wheel brake gear{at}"} for at in range(20)]


def trained(rows, learner=None, name="new", **more):
    part = learn(data=rows, learner=learner or SVM(), name=name, **{"using": "text"} | more)
    part.train()
    return part


@pytest.fixture
def old(texts):
    part = trained(texts(200), name="old", calibrate=False)
    part.save("old.model")
    return part


@pytest.mark.parametrize(
    "learner", [SVM(), LogisticRegression(9), PassiveAggressive(), LinearSGD()], ids=str
)
def test_it_learns_new_labels_and_words_and_keeps_the_old_ones(old, learner):
    part = trained(FEW + CARS, learner, start="old.model", calibrate=False)
    assert part.labels == ["cars", "fruit", "tools"]
    expected = OLD | {"mango": "fruit", "chisel": "tools", "wheel brake": "cars"}
    assert part.predict(list(expected)) == list(expected.values())


def test_a_slight_update_leaves_the_scores_as_they_were(old, texts):
    part = trained(texts(20), SVM(1e-7), start=load("old.model"), calibrate=False)
    for text in OLD:
        assert part.scores(text) == pytest.approx(old.scores(text), abs=1e-3)


@pytest.mark.parametrize("label", ["fruit", "cars"])
def test_data_that_would_make_it_forget_its_labels_is_refused(old, label):
    with pytest.raises(InputError, match=r"no example of [12] of the 2 labels of start=, such as"):
        trained([each | {"label": label} for each in CARS], start="old.model")


def test_data_that_is_mostly_of_new_labels_is_refused(old):
    with pytest.raises(InputError, match="at least 20 examples of those"):
        trained(CARS + FEW[:18], start="old.model")


def test_a_model_of_libsvm_data_continues_whatever_the_spelling_of_its_labels(write):
    trained(read.libsvm(write("1 1:1\n-1 2:1\n" * 5)), name="old", using=None).save("old.model")
    part = trained(
        read.libsvm(write("+1.0 3:1\n-1 4:1\n" * 5)), SVM(0.1), start="old.model", using=None
    )
    assert part.predict([{1: 1}, {2: 1}, {3: 1}]) == [1, -1, 1]


def test_a_small_model_can_be_continued(old):
    assert not old.save("small.model", max_bytes=4000).is_exact
    part = trained(CARS + FEW, SVM(0.1), start="small.model", calibrate=False)
    assert part.predict([*OLD, "wheel brake"]) == [*OLD.values(), "cars"]


def test_several_labels_continue_too(texts):
    settings = {"label": multilabel(column("label")), "learner": PassiveAggressive()}
    trained(texts(100), name="old", **settings).save("old.model")
    part = trained(CARS, start="old.model", epochs=1, **settings)
    assert part.labels == ["cars", "fruit", "tools"]
    assert "fruit" in part("ripe plum fig apple pear")
    assert part("wheel brake") == ["cars"]


@pytest.mark.parametrize("mean", [0, 5000])
def test_a_regression_continues_at_its_own_scale(mean):
    def rows(kind, effect, xs):
        return [{"label": mean + 300 * x + effect, "x": x, "kind": kind} for x in xs]

    settings = {
        "label": real(column("label")),
        "using": [scaled(real(column("x"))), column("kind")],
    }
    first = rows("a", 100, range(-5, 6)) + rows("b", -100, range(-5, 6))
    old = trained(first, SVR(99, epsilon=0), "old", **settings)
    old.save("old.model")
    later = rows("c", 0, range(3, 9))
    for cost, some in ((1e-9, first), (99, later)):
        part = trained(later, SVR(cost, epsilon=0), start="old.model", **settings)
        assert part.predict(some) == pytest.approx([each["label"] for each in some], abs=30)


def test_replacing_the_earlier_model_trains_again(old, texts):
    before = trained(CARS + FEW, start="old.model", calibrate=False).labels
    trained(texts(60, 3), name="old", calibrate=False).save("old.model")
    assert trained(CARS + FEW, start="old.model", calibrate=False).labels == ["birds", *before]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"using": tokens("text")}, r"features \[text\], but the spec has \[tokens\(text\)\]"),
        ({"label": real(column("size")), "learner": SVR()}, "gives one label, and .* a number"),
        ({"label": multilabel(column("label")), "learner": LinearSGD()}, "to give labels"),
        ({"learner": SVM(penalty="l1")}, "takes no start="),
        ({"start": "absent.model"}, "absent.model"),
        ({"start": 3}, "a saved model's path"),
    ],
)
def test_a_start_that_does_not_fit_is_refused(old, options, message):
    with pytest.raises((InputError, TypeError), match=message):
        trained([each | {"size": 1} for each in CARS], **{"start": "old.model"} | options)


def test_a_killed_update_goes_on_to_the_same_bits(
    old, write, messages, build, build_by_restarts, monkeypatch, tmp_path
):
    monkeypatch.setattr("chares.learners.strategies.fit._STEP_WORK", 1)
    data = read.table(write(messages(60, 3, 1)), "label text")
    settings = {"using": "text", "data": data, "learner": SVM(), "shards": 2, "epochs": 6}
    first, second = (learn(start="old.model", name=each, **settings) for each in "ab")
    whole = Path(build(first, ranks=1).model).read_bytes()
    report, restarts = build_by_restarts(second, FitGroup)
    assert restarts > 1
    assert Path(report.model).read_bytes() == whole


def test_the_labels_that_only_the_start_has_take_the_type_of_the_new_ones():
    numbered = [{"text": text, "label": at} for at, text in enumerate(["fig", "van", "saw"])] * 5
    trained(numbered).save("numbered.model")
    newer = trained(
        [{"text": "bus", "label": "1"}, {"text": "axe", "label": "2"}] * 5, start="numbered.model"
    )
    assert (newer.labels, newer("fig")) == (["0", "1", "2"], "0")
