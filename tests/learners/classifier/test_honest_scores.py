"""No score is raised by a leak, or computed from the wrong thing."""

import functools
import math
import random

import numpy as np
import pytest
from sklearn import metrics

import chares
from chares.learners import (
    SVM,
    SVR,
    AveragedPerceptron,
    LinearSGD,
    LogisticRegression,
    PassiveAggressive,
    column,
    constraint,
    custom_metric,
    discrete,
    folds,
    grid,
    learn,
    multilabel,
    read,
    real,
)

pytestmark = pytest.mark.usefixtures("no_syncing")

words = discrete(lambda row: row.text.split())
BY_AUTHOR = folds(3, groups="author")


def authors(seed=0):
    """Each author's label is a coin toss, and each has words of their own."""
    draw = random.Random(seed)
    return [
        {
            "label": random.Random(author).choice("ab"),
            "author": author,
            "text": f"{author}-{draw.randrange(3)} {author}-x w{draw.randrange(900)}",
        }
        for author in range(90)
        for _ in range(8)
    ]


@pytest.mark.parametrize(
    ("below_cv", "above_cv", "above_data", "levels"),
    [
        (BY_AUTHOR, BY_AUTHOR, authors(), 1),
        (None, BY_AUTHOR, authors(), 1),
        (BY_AUTHOR, 3, authors(), 1),
        (None, BY_AUTHOR, authors(seed=1), 1),
        (None, BY_AUTHOR, authors(), 2),
        (folds(3, groups=discrete(lambda row: row.author // 2)), BY_AUTHOR, authors(), 1),
    ],
    ids=["both", "above", "below", "other texts", "two levels", "two groupings"],
)
def test_a_part_below_has_never_seen_the_group_it_answers_for(
    below_cv, above_cv, above_data, levels
):
    below = learn(using=words, data=authors(), learner=SVM(), cv=below_cv, name="below")
    if levels == 2:
        below = learn(using=[below, words], data=authors(), learner=SVM(), name="middle")
    above = learn(using=below, data=above_data, learner=SVM(), cv=above_cv)
    assert above.train().cv.mean < 0.7


@pytest.mark.parametrize("of", [None, "text"])
def test_also_for_an_example_that_a_feature_makes_from_another(of):
    def ask(given):
        return below({"text": (given if of else given.text).rpartition(" ")[0]})

    below = learn(using=words, data=authors(), learner=SVM(), name="below")
    above = learn(using=discrete(ask, of=of), data=authors(), learner=SVM(), cv=BY_AUTHOR)
    assert above.train().cv.mean < 0.7
    rows = [row | {"text": f"n{at} x"} for at, row in enumerate(authors())]
    below = learn(using=words, data=rows, learner=SVM(10), name="below")
    assert learn(using=discrete(ask, of=of), data=rows, learner=SVM(), cv=3).train().cv.mean < 0.7


def test_also_for_qids_and_for_sentences(write):
    lines = (
        f"{ord(x['label'])} qid:{x['author']} {x['author'] + 1}:1 {100 + at}:0.1\n"
        for at, x in enumerate(authors())
    )
    data = read.libsvm(write("".join(lines)))
    below = learn(data=data, learner=SVM(), name="below")
    assert learn(using=below, data=data, learner=SVM(), cv=3).train().cv.mean < 0.7
    rows = sorted(authors(), key=lambda row: row["text"][::-1])
    data = read.sentences([[row] for row in rows])
    below = learn(using=words, data=data, learner=AveragedPerceptron(), name="tagger")
    above = learn(using=below, data=data, learner=AveragedPerceptron(), cv=BY_AUTHOR)
    assert above.train().cv.mean < 0.7


def test_data_below_need_not_have_the_groups_of_the_part_above():
    plain = [{"label": x["label"], "text": x["text"]} for x in authors()]
    below = learn(using=words, data=plain, learner=SVM(), name="below")
    assert (
        len(learn(using=below, data=authors(), learner=SVM(), cv=BY_AUTHOR).train().cv.folds) == 3
    )


def points(classes, seed):
    draw = np.random.default_rng(seed)
    labels = draw.integers(classes, size=150)
    values = np.eye(3)[labels] + draw.normal(size=(150, 3))
    return [{"label": "abc"[y], "x": x.tolist()} for x, y in zip(values, labels, strict=True)]


def scored(metric, classes=2, learner=None, **more):
    """Returns the part, its figure on the test data, and the test data."""
    test, x = points(classes, 1), real(lambda row: row.x)
    learner = learner or LogisticRegression()
    part = learn(
        using=x, data=points(classes, 0), test=test, learner=learner, metric=metric, **more
    )
    [figure] = part.train().test.custom.values()
    return part, figure, test


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("learner", [LogisticRegression(), LinearSGD(), SVM()], ids=str)
def test_the_auc_is_of_scores(classes, learner):
    part, figure, test = scored(metrics.roc_auc_score, classes, learner, cv=2)
    each = [
        metrics.roc_auc_score(
            [x["label"] == label for x in test], [part.scores(x)[label] for x in test]
        )
        for label in part.labels
    ]
    assert figure == pytest.approx(np.mean(each))


@pytest.mark.parametrize("classes", [2, 3])
def test_the_log_loss_is_of_probabilities_also_under_a_constraint(classes):
    part, figure, test = scored(metrics.log_loss, classes, subject_to=constraint(lambda row: True))
    assert figure == pytest.approx(
        np.mean([-math.log(part.probabilities(x)[x["label"]]) for x in test])
    )


def test_the_other_metrics_of_scikit_learn_get_what_they_need():
    part, errors, test = scored(metrics.zero_one_loss)
    truth = np.array([row["label"] == "b" for row in test])
    scores = np.array([part.scores(row)["b"] for row in test])
    chances = np.array([part.probabilities(row)["b"] for row in test])
    assert errors == pytest.approx(np.mean(truth != (scores > 0)))
    precision = metrics.average_precision_score
    for metric, expected in [
        (precision, precision(truth, scores)),
        (functools.partial(precision, pos_label="a"), precision(~truth, -scores)),
        (metrics.brier_score_loss, np.mean((truth - chances) ** 2)),
        (metrics.hinge_loss, np.mean(np.maximum(1 - (2 * truth - 1) * scores, 0))),
        (functools.partial(metrics.top_k_accuracy_score, k=1), 1 - errors),
    ]:
        assert scored(metric)[1] == pytest.approx(expected, rel=1e-5)


def test_several_labels_are_ranked_too():
    rows = [
        x | {"label": [y for y, z in zip("abc", x["x"], strict=True) if z > 0]}
        for x in points(3, 0)
    ]
    part = learn(
        multilabel(column("label")),
        using=real(lambda row: row.x),
        data=rows,
        test=rows,
        learner=LinearSGD(),
        metric=metrics.label_ranking_average_precision_score,
    )
    assert part.train().test.custom["label_ranking_average_precision_score"] > 0.98


def test_ones_own_metric_can_ask_for_scores():
    @custom_metric(needs="probabilities")
    def mean_chance(truth, chances):
        return chances.mean()

    part, figure, test = scored(mean_chance)
    assert figure == pytest.approx(np.mean([part.probabilities(x)["b"] for x in test]))


@pytest.mark.parametrize(
    ("metric", "learner", "message"),
    [
        (
            lambda y, p: metrics.roc_auc_score(y, p),
            SVM(),
            "calls roc_auc_score, which needs scores",
        ),
        (metrics.log_loss, SVM(), "needs probabilities, and SVM gives none unless it is calib"),
        (metrics.roc_auc_score, SVR(), "only a classifier of examples"),
    ],
)
def test_a_metric_that_would_get_the_wrong_thing_is_refused(metric, learner, message):
    with pytest.raises(chares.InputError, match=message):
        scored(metric, learner=learner, calibrate=False)


def line(scale, mean=0.2):
    draw = np.random.default_rng(0)
    x = draw.normal(size=(300, 4)) / 2
    y = mean + scale * (x @ [1, -1, 1, 1])
    return [{"x": a, "label": b} for a, b in zip(x.tolist(), y.tolist(), strict=True)]


def regressor(learner, rows, **more):
    return learn(
        real(column("label")),
        using=real(lambda row: row.x),
        data=rows[:200],
        learner=learner,
        **more,
    )


@pytest.mark.parametrize(
    "metric",
    [
        metrics.mean_squared_error,
        metrics.r2_score,
        custom_metric(lambda y, p: max(np.abs(np.subtract(y, p))), lower_is_better=True),
    ],
)
def test_a_grid_goes_the_way_that_its_metric_does_and_says_that_it_chose(metric):
    report = regressor(SVR(C=grid(1e-4, 10, 1e-3)), line(1), cv=2, metric=metric).train()
    assert (report.search.best, report.cv.best_of) == ("SVR(C=10)", 3)
    assert "the best of 3 grid points" in str(report)
    by_dev = regressor(SVR(C=grid(1e-4, 10)), line(1), dev=line(1)[200:], metric=metric).train()
    assert "the best of 2 grid points" in str(by_dev)


@pytest.mark.parametrize(
    "learner", [SVR(), SVR(loss="absolute"), PassiveAggressive(), LinearSGD()], ids=str
)
@pytest.mark.parametrize(("scale", "mean"), [(1e-3, 0.2), (1, 0.2), (1, 2000), (1e5, 3e5)])
def test_regression_fits_targets_of_any_size_and_reports_r_squared(learner, scale, mean):
    rows = line(scale, mean)
    part = regressor(learner, rows, test=rows[200:], dev=rows[200:], cv=2)
    report, truth = part.train(), [row["label"] for row in rows[200:]]
    assert report.test.r_squared == pytest.approx(metrics.r2_score(truth, part.predict(rows[200:])))
    assert min(report.test.r_squared, report.cv.pooled.r_squared) > 0.98
    assert not report.warnings
    assert f"R² {report.test.r_squared:.4f}" in str(report)


def test_a_loss_that_does_not_say_so_may_report_but_not_choose():
    def worst_error(truth, predicted):
        return max(np.abs(np.subtract(truth, predicted)))

    assert 0 < regressor(SVR(), line(1), cv=2, metric=worst_error).train().cv.mean < 0.5
    with pytest.raises(chares.InputError, match=r"custom_metric\(worst_error, lower_is_better=T"):
        regressor(SVR(C=grid(1e-4, 10)), line(1), cv=2, metric=worst_error).train()


def test_an_epsilon_that_is_given_is_kept():
    rows = line(1e-2)
    assert regressor(SVR(epsilon=0.1), rows, test=rows[200:]).train().test.r_squared < 0


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["1.0", "0.0", "1", "0"], ["0", "1"]),
        (["1.0", "0.0"], ["0.0", "1.0"]),
        ([1, 0, "1", "0.0"], [0, 1]),
        (["01", "1", "1.1", "1.10"], ["01", "1", "1.1", "1.10"]),
        ([str(2**53), str(2**53 + 1)], [str(2**53), str(2**53 + 1)]),
    ],
)
def test_the_spellings_of_a_label_are_one_class(labels, classes):
    # There are several pieces, each with only some of the spellings.
    kinds = {label: str(at % len(classes)) for at, label in enumerate(labels)}
    rows = [{"label": x, "kind": kinds[x]} for x in labels for _ in range(1500)]
    part = learn(using=column("kind"), data=rows, test=rows[::-1], learner=SVM())
    assert (part.train().test.accuracy, part.labels) == (1, classes)


def test_also_among_several_labels_and_among_groups():
    rows = [{"label": x, "kind": "one", "by": x[0]} for x in (["1", "2"], ["1.0", "2.0"], ["3"])]
    part = learn(
        multilabel(column("label")),
        using=column("kind"),
        data=rows,
        learner=LinearSGD(),
        cv=folds(by="by"),
    )
    assert (len(part.train().cv.folds), part.labels) == (2, ["1", "2", "3"])


def test_a_test_label_that_only_looks_like_a_class_is_wrong():
    rows = [{"label": x, "kind": x} for x in ("1", "1.1")]
    test = [{"label": x, "kind": y} for x, y in [("1.0", "1"), ("01", "1"), ("1.10", "1.1")]]
    assert (
        learn(using=column("kind"), data=rows, test=test, learner=SVM()).train().test.accuracy
        == 1 / 3
    )
