from pathlib import Path

import numpy as np
import pytest

from chares import InputError
from chares.learners import (
    SVM,
    Average,
    CrammerSinger,
    LogisticRegression,
    NaiveBayes,
    PassiveAggressive,
    column,
    folds,
    learn,
    load,
    multilabel,
    tokens,
)
from chares.learners.classifier import waves
from chares.learners.classifier.fitting import FitGroup
from chares.learners.data import model_file
from chares.learners.linear import sparse_model
from chares.learners.linear.sparse_model import dense_model

pytestmark = pytest.mark.usefixtures("no_syncing")
TAGS = multilabel(column("label"))


@pytest.fixture
def rows(tagged):
    return [row | {"first": row["label"][0]} for row in tagged(400, 70)]


@pytest.fixture
def small_waves(monkeypatch):
    monkeypatch.setattr(waves, "_WAVE_BYTES", 1)


def declared(rows, learner, label=TAGS, **options):
    options = {"calibrate": False, "name": "part"} | options
    return learn(label, using=tokens("text"), data=rows, learner=learner, **options)


def stored(report):
    return model_file.read(Path(report.model))


@pytest.mark.parametrize("label", [TAGS, column("first")], ids=["several", "one"])
@pytest.mark.parametrize(
    "learner", [SVM(), LogisticRegression(), SVM(penalty="l1"), PassiveAggressive()], ids=str
)
def test_min_weight_drops_the_small_weights_and_nothing_else(rows, small_waves, learner, label):
    whole = declared(rows, learner, label).train()
    expected = dense_model(stored(whole))
    part = declared(rows, learner, label, min_weight=0.3)
    report = part.train()
    assert stored(report).kind == "sparse linear model"
    found, kept = dense_model(stored(report)), expected.weights * (abs(expected.weights) >= 0.3)
    assert np.array_equal(found.weights, kept)
    assert np.array_equal(found.intercepts, expected.intercepts)
    assert report.training.objective == pytest.approx(whole.training.objective)
    assert report.training.passes == whole.training.passes

    part, text = load(report.model), rows[0]["text"]
    assert part.predict([text, ""]) == [part(text), part("")]
    explained = sum(amount for _, amount in part.explain(text, None, label="t3"))
    assert explained == pytest.approx(part.scores(text)["t3"], abs=1e-5)
    assert part.heaviest(1)["t3"][0][1] == kept[:, part.labels.index("t3")].max()


def test_waves_go_on_through_restarts_and_serve_the_folds(rows, small_waves, build_by_restarts):
    part = declared(rows, SVM(), min_weight=0.05, cv=2, calibrate=True)
    report = part.train()
    bits = Path(report.model).read_bytes()
    again, restarts = build_by_restarts(part, FitGroup)
    assert restarts > 0
    assert (Path(again.model).read_bytes(), again.cv) == (bits, report.cv)
    assert report.cv.pooled.precision_at_k[0] > 0.6


def test_short_memory_calls_for_waves_and_gives_the_same_weights(rows, small_waves, monkeypatch):
    learner = SVM(0.3, penalty="l1")
    expected = dense_model(stored(declared(rows, learner).train())).weights
    monkeypatch.setattr("chares.usable_memory", lambda: expected.nbytes)
    report = declared(rows, learner, name="other").train()
    assert stored(report).kind == "sparse linear model"
    assert np.array_equal(dense_model(stored(report)).weights, expected)


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (LogisticRegression(), r"70 classes, would take .* GB, going by its first 23.*min_weight="),
        (CrammerSinger(), r"would take [\d.]+ GB\. .*; use LabelTree"),
        (PassiveAggressive(), r"would take [\d.]+ GB\. .*; use LabelTree"),
    ],
    ids=["waves", "joint", "online"],
)
def test_a_model_that_cannot_fit_is_refused(rows, small_waves, monkeypatch, learner, message):
    monkeypatch.setattr("chares.usable_memory", lambda: 100_000)
    with pytest.raises(InputError, match=message):
        declared(rows, learner, column("first")).train()


def test_a_sparse_model_can_be_shrunk_and_continued(rows, tmp_path):
    part = declared(rows, SVM(), min_weight=0.1, test=rows[:100])
    size = Path(part.train().model).stat().st_size
    shrunk = part.save(tmp_path / "small", max_bytes=size // 8)
    assert shrunk.kept < shrunk.features
    assert shrunk.after > 0.5 * shrunk.before
    assert model_file.read(tmp_path / "small").kind == "sparse linear model"
    later = declared(rows[:50], SVM(1e-6), start=tmp_path / "small", name="later")
    later.train()
    assert later.predict(rows) == load(tmp_path / "small").predict(rows)


@pytest.mark.parametrize("label", [TAGS, column("first")], ids=["several", "one"])
@pytest.mark.parametrize("options", [{}, {"parallel": Average(), "shards": 3}], ids=str)
def test_naive_bayes_has_the_same_scores_from_sparse_counts(rows, monkeypatch, label, options):
    rows = [x | {"weight": at % 3, "label": [*x["label"], "all"]} for at, x in enumerate(rows)]
    rows = [x | {"weight": 1} if at < 250 else x for at, x in enumerate(rows)]
    options = options | {"weight": column("weight"), "cv": folds(2, "sequential")}
    dense = declared(rows, NaiveBayes(smoothing=0.3), label, **options)
    expected = dense.train()
    monkeypatch.setattr(sparse_model, "_FEWEST_CELLS", 0)
    monkeypatch.setattr(sparse_model, "_FEWEST_LABELS", 0)
    sparse = declared(rows, NaiveBayes(smoothing=0.3), label, name="sparse", **options)
    report = sparse.train()
    assert stored(report).kind == "sparse linear model"
    assert Path(report.model).stat().st_size < Path(expected.model).stat().st_size / 2
    for row in rows[:20]:
        # Each has its own low score for a class that has no examples, which shifts the centring.
        differences = np.subtract(*([*x.scores(row).values()] for x in (sparse, dense)))
        shift = 0 if label is TAGS else np.median(differences)
        assert (abs(differences - shift) < 1e-3).sum() >= len(differences) - 2 * (label is not TAGS)
        assert sparse(row) == dense(row)
    assert report.cv.mean == pytest.approx(expected.cv.mean, abs=0.01)


@pytest.mark.parametrize(("learner", "value"), [(SVM(), -1), (SVM(), "x"), (NaiveBayes(), 0.1)])
def test_a_min_weight_that_cannot_work_is_refused(learner, value):
    with pytest.raises(InputError, match="min_weight="):
        declared([], learner, min_weight=value)
