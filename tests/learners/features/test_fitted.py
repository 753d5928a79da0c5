"""Fitted features: their values, that no fold sees its held-out examples, and that bits repeat."""

import random
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import StandardScaler, normalize

from chares import InputError
from chares.learners import (
    SVM,
    SVR,
    AveragedPerceptron,
    LinearSGD,
    LogisticRegression,
    char_ngrams,
    column,
    discrete,
    folds,
    grid,
    learn,
    multilabel,
    nb_weighted,
    ngrams,
    read,
    real,
    scaled,
    tfidf,
    tokens,
)
from chares.learners.classifier.fitting import FitGroup

pytestmark = pytest.mark.usefixtures("no_syncing")

WORDS = tokens("text")


def assert_same_model(feature, rows, matrix, known, **options):
    """A model of the feature must score as one does that is given the matrix. Both are trained on
    the first `known` rows."""
    given = [row | {"x": x} for row, x in zip(rows, matrix, strict=True)]
    learner = options.pop("learner", LogisticRegression(tolerance=1e-5))
    found = []
    for using, more in ((feature, options), (real(lambda row: row.x), {})):
        part = learn(using=using, data=given[:known], learner=learner, calibrate=False, **more)
        part.train()
        found.append([list(part.scores(each).values()) for each in given[known - 10 :]])
    assert np.ptp(found[1]) > 1
    np.testing.assert_allclose(*found, atol=5e-3)


def texts_of(rows):
    return [each["text"] for each in rows]


@pytest.mark.parametrize(("prune", "shards"), [(1, 1), (3, 3)])
def test_tfidf_is_that_of_scikit_learn(texts, prune, shards):
    rows = texts(100, 3)
    reference = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2), min_df=prune)
    matrix = reference.fit(texts_of(rows[:80])).transform(texts_of(rows)).toarray()
    assert_same_model(tfidf(ngrams(WORDS, 1, 2)), rows, matrix, 80, prune=prune, shards=shards)


def test_each_tfidf_has_its_own_length_and_other_features_are_left_alone(texts):
    rows = [row | {"title": row["text"][:20], "size": at % 3} for at, row in enumerate(texts(100))]
    columns = [[row[name] for row in rows] for name in ("text", "title")]
    reference = TfidfVectorizer(sublinear_tf=True, analyzer=str.split)
    parts = [reference.fit(each[:80]).transform(each).toarray() for each in columns]
    matrix = np.hstack([*parts, [[row["size"]] for row in rows]])
    using = [tfidf(WORDS), real(column("size")), tfidf(discrete(str.split, of="title"))]
    learner = LogisticRegression(10, penalty="l1", tolerance=1e-6)
    assert_same_model(using, rows, matrix, 80, learner=learner)


def log_count_ratios(presence, labels):
    ratios = []
    for label in sorted(set(labels)):
        inside, outside = (presence[(labels == label) == x].sum(axis=0) + 1 for x in (True, False))
        ratio = np.log(inside / (inside.sum() + 1) * (outside.sum() + 1) / outside)
        ratios.append(np.abs(ratio) * (inside > 1))
    return np.max(ratios, axis=0)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("is_default", [False, True], ids=["nb_weighted", "text"])
def test_naive_bayes_weights_follow_their_formula(texts, classes, is_default):
    rows = texts(100, classes)
    counter = CountVectorizer(binary=True, ngram_range=(1, 2)).fit(texts_of(rows[:80]))
    presence = counter.transform(texts_of(rows)).toarray()
    scales = log_count_ratios(presence[:80], np.array([each["label"] for each in rows[:80]]))
    if is_default:
        scales = np.sqrt(scales) * (np.log(81 / (1 + presence[:80].sum(axis=0))) + 1)
    feature = "text" if is_default else nb_weighted(ngrams(WORDS, 1, 2))
    assert_same_model(feature, rows, normalize(presence * scales), 80)


def test_scaled_is_a_standard_scaler_for_which_zero_is_a_value_and_missing_is_the_mean():
    draw = np.random.default_rng(0)
    x = np.column_stack([draw.normal(5000, 300, 100), draw.integers(0, 3, 100), draw.random(100)])
    labels = x[:, 0] / 300 + x[:, 1] + draw.normal(size=100) > 17.7
    x[::4, 1] = x[::7, 0] = np.nan
    rows = [
        {"label": y, "big": a, "rest": [b, c]}
        for y, (a, b, c) in zip(labels.tolist(), np.where(x == x, x, None), strict=True)
    ]
    matrix = np.nan_to_num(StandardScaler().fit(x[:80]).transform(x))
    using = [scaled(real(column("big"))), scaled(real(lambda row: row.rest))]
    assert_same_model(using, rows, matrix, 80)


def test_scaled_keeps_a_rare_or_constant_value_as_a_sign_that_it_is_there():
    rows = [{"label": at % 4 == 0, "x": {"rare": 700.0} if at % 4 == 0 else {}} for at in range(40)]
    rows = [each | {"x": each["x"] | {"same": 3e6, "zero": 0}} for each in rows]
    part = learn(using=scaled(real(lambda row: row.x)), data=rows, learner=SVM(), calibrate=False)
    assert part.train().training.converged
    assert part.predict(rows) == [each["label"] for each in rows]


def noise(count=300, seed=0):
    """Random labels, and words so rare that statistics of all the data would give them away."""
    draw = random.Random(seed)
    words = (draw.choices(range(1500), k=30) for _ in range(count))
    return [{"label": draw.choice("ab"), "text": " ".join(f"w{x}" for x in y)} for y in words]


@pytest.mark.parametrize(
    ("using", "options"),
    [
        (nb_weighted(WORDS), {}),
        ("text", {"shards": 3}),
        (nb_weighted(WORDS), {"learner": SVM(10, penalty="l1"), "shards": 2}),
        (nb_weighted(WORDS), {"learner": LinearSGD(), "dev": noise(40, 1)}),
        (nb_weighted(WORDS), {"learner": SVM(grid(1, 10)), "prune": grid(1, 2)}),
    ],
    ids=["plain", "shards", "l1", "early stopping", "grid"],
)
def test_random_labels_cross_validate_at_chance(using, options):
    settings = {"learner": SVM(10), "calibrate": False} | options
    report = learn(using=using, data=noise(), test=noise(), cv=3, **settings).train()
    assert report.test.accuracy > 0.9
    assert 0.4 < report.cv.mean < 0.6


def test_a_fold_scores_as_a_model_does_that_never_met_its_examples():
    rows = [row | {"size": len(row["text"])} for row in noise(120)]
    using, learner = ["text", scaled(real(column("size")))], SVM(tolerance=1e-4)
    settings = {"using": using, "learner": learner, "prune": 2, "calibrate": False}
    whole = learn(data=rows, cv=folds(2, "sequential"), **settings).train()
    halves = rows[:60], rows[60:]
    apart = [learn(data=x, test=y, **settings).train() for x, y in (halves[::-1], halves)]
    assert whole.cv.folds == [each.test.accuracy for each in apart]


@pytest.mark.parametrize("using", [nb_weighted(WORDS), "text"], ids=str)
def test_random_labels_give_even_odds_and_tell_a_part_above_nothing(using):
    below = learn(using=using, data=noise(), learner=SVM(10), name="below")
    reading = [below, real(lambda row: below.scores(row))]
    above = learn(using=reading, data=noise(), learner=SVM(), cv=3, calibrate=False, name="above")
    assert above.train().cv.mean < 0.6
    assert max(max(each.values()) for each in below.predict_probabilities(noise(50, 1))) < 0.7


@pytest.mark.parametrize(
    "options",
    [{}, pytest.param({"learner": SVM(penalty="l1"), "epochs": 6}, marks=pytest.mark.slow)],
    ids=["rows", "columns"],
)
def test_the_bits_are_the_same_on_any_ranks_and_through_restarts(
    write, messages, build, build_by_restarts, monkeypatch, options
):
    monkeypatch.setattr("chares.learners.data.source._SMALLEST_PIECE", 3000)
    monkeypatch.setattr("chares.learners.strategies.fit._STEP_WORK", 1)
    data = read.table(write(messages(120, 3)), "label text")
    using = ["text", tfidf(char_ngrams("text", 2, 3)), scaled(real(len, of="text"))]
    part = learn(using=using, data=data, shards=2, **{"learner": SVM(), "epochs": 6} | options)
    monkeypatch.setenv("CHARES_START", "fresh")

    def outcome(report):
        model = Path(report.model).read_bytes()
        shutil.rmtree(Path(report.model).parents[1] / "cache")
        return model

    alone = outcome(build(part, ranks=1))
    assert b"calibration" in alone
    assert outcome(build(part, ranks=3)) == alone
    report, restarts = build_by_restarts(part, FitGroup)
    assert restarts > 1
    assert outcome(report) == alone


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learner": SVR()}, "needs one label for each example"),
        ({"label": multilabel(column("label")), "learner": LinearSGD()}, "needs one label"),
        ({"data": read.sentences([noise(2)]), "learner": AveragedPerceptron()}, "not a tagger"),
    ],
)
def test_naive_bayes_weights_need_one_label_for_each_example(options, message):
    with pytest.raises(InputError, match=message):
        learn(**{"using": nb_weighted(WORDS), "data": noise(2), "learner": SVM()} | options)


def test_scaled_reads_a_column_as_numbers_and_refuses_other_discrete_features():
    rows = [{"label": size > 50, "size": str(size)} for size in range(0, 100, 2)]
    part = learn(using=scaled(column("size")), data=rows, learner=SVM())
    part.train()
    assert part.predict([{"size": "999"}, {"size": "-7"}]) == [True, False]
    with pytest.raises(InputError, match="scaled needs numbers"):
        scaled(tokens("text"))


def test_a_model_of_one_text_takes_a_missing_one_and_refuses_many_as_one(texts):
    part = learn(using="text", data=texts(40), learner=SVM())
    part.train()
    assert part.predict([None, float("nan")]) == [part("")] * 2
    for many in ["plum", "saw"], pd.DataFrame({"text": ["plum", "saw"]}):
        with pytest.raises(TypeError, match="for many, call predict"):
            part(many)
