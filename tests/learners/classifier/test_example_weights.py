"""`weight=` says how much each training example counts."""

import numpy as np
import pandas as pd
import pytest

from chares import InputError
from chares.learners import (
    SVM,
    SVR,
    AveragedPerceptron,
    CrammerSinger,
    LinearSGD,
    LogisticRegression,
    NaiveBayes,
    PassiveAggressive,
    column,
    learn,
    read,
    real,
    tokens,
)

pytestmark = pytest.mark.usefixtures("no_syncing")

WORDS, WEIGHT, EXACT = tokens("text"), column("weight"), {"tolerance": 1e-5}


def trained(rows, learner, **more):
    part = learn(data=rows, learner=learner, **{"using": WORDS, "calibrate": False} | more)
    part.train()
    return part


def scores(part, rows):
    return [list(part.scores(each).values()) if part.labels else part(each) for each in rows]


@pytest.mark.parametrize(
    "learner",
    [
        SVM(**EXACT),
        LogisticRegression(**EXACT),
        LogisticRegression(penalty="l1", **EXACT),
        CrammerSinger(**EXACT),
        NaiveBayes(),
    ],
    ids=str,
)
def test_a_whole_weight_is_so_many_copies(texts, learner):
    rows = [each | {"weight": at % 4} for at, each in enumerate(texts(60, 3))]
    weighted = trained(rows, learner, weight=WEIGHT, shards=1 + isinstance(learner, NaiveBayes))
    copied = trained([each for each in rows for _ in range(each["weight"])], learner)
    used = [each for each in rows if each["weight"]]
    tolerance = (
        0.3 if isinstance(learner, NaiveBayes) else 0.02
    )  # It smooths every word it has met.
    np.testing.assert_allclose(scores(weighted, used), scores(copied, used), atol=tolerance)


@pytest.mark.parametrize(
    "learner", [SVM(), LinearSGD(), PassiveAggressive(), AveragedPerceptron()], ids=str
)
def test_examples_of_no_weight_sway_neither_the_fitted_features_nor_the_odds(texts, learner):
    rows = [each | {"weight": 1} for each in texts(100)]
    other = {"fruit": "tools", "tools": "fruit"}
    lies = [each | {"label": other[each["label"]], "weight": 0} for each in texts(200, seed=1)]
    part = trained(rows + lies, learner, using="text", weight=WEIGHT, calibrate=True)
    assert part.probabilities("ripe plum fig")["fruit"] > 0.8


def test_weights_move_a_regression_and_are_not_needed_in_other_data(write):
    data = read.table(write("1\ta\t3\n5\ta\t1\n" * 9), "label text weight")
    part = learn(
        real(column("label")),
        using=WORDS,
        data=data,
        test=[{"label": 2, "text": "a"}],
        weight=WEIGHT,
        learner=SVR(100, epsilon=0, **EXACT),
    )
    assert part.train().test.mean_absolute_error < 0.02


def test_rows_of_parquet_give_the_model_that_dicts_do(texts):
    rows = [each | {"weight": 1 + at % 3, "unread": [at]} for at, each in enumerate(texts(40))]
    pd.DataFrame(rows).to_parquet("rows.parquet")
    sources = read.parquet("rows.parquet"), rows
    lazy, plain = (trained(each, SVM(), using="text", weight=WEIGHT) for each in sources)
    assert scores(lazy, rows) == scores(plain, rows)


def test_libsvm_examples_can_be_weighted_by_a_function(write):
    data = read.libsvm(write("1 1:1\n-1 1:1\n-1 1:1\n"))
    weight = real(lambda row: 9 if row.label == 1 else 1)
    found = [trained(data, SVM(), using=None, weight=each)({1: 1}) for each in (None, weight)]
    assert found == [-1, 1]


@pytest.mark.parametrize("cell", ["-1", "", "heavy", "nan", "1e13"])
def test_a_weight_that_is_no_fair_number_is_refused_with_its_line(write, cell):
    data = read.table(write(f"a\t1\tx\nb\t{cell}\ty\n"), "label weight text")
    with pytest.raises(InputError, match=r"line 2: the feature weight "):
        trained(data, SVM(), weight=WEIGHT)


def test_weights_that_are_all_zero_are_refused(texts):
    with pytest.raises(InputError, match=r"every example in .* has the weight 0"):
        trained([each | {"weight": 0} for each in texts(9)], SVM(), weight=WEIGHT)


def test_a_single_example_may_have_all_the_weight(texts):
    rows = [each | {"weight": at == 0} for at, each in enumerate(texts(9))]
    part = trained(rows, SVM(), using="text", weight=WEIGHT, calibrate=True)
    assert part(rows[0]) == rows[0]["label"]


def test_a_tagger_takes_no_weights(texts):
    with pytest.raises(InputError, match="a tagger takes no weight="):
        trained(read.sentences([texts(3)]), AveragedPerceptron(), weight=WEIGHT)
