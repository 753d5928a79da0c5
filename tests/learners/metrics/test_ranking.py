import numpy as np
import pytest
from sklearn.metrics import ndcg_score

from chares import InputError
from chares.learners import SVM, SVR, column, learn, multilabel, ndcg_at, precision_at, tokens
from chares.learners.linear.model import LinearModel
from chares.native.lexicon import Keys


def test_precision_divides_by_k_however_few_labels_there_are():
    truth, ranked = [{"a", "b"}, set(), "c"], [["b", "x", "a"], ["a"], ["c", "c"]]
    assert [precision_at(k)(truth, ranked) for k in (1, 3)] == pytest.approx([2 / 3, 1 / 3])
    with pytest.raises(ValueError, match="as a list"):
        precision_at(1)([{"a"}], [{"a"}])


@pytest.mark.parametrize("k", [1, 3, 12])
def test_ndcg_is_scikit_learns(k):
    random = np.random.default_rng(k)
    is_true, scores = random.random((50, 9)) < 0.2, random.random((50, 9))
    found = ndcg_at(k)(list(map(np.flatnonzero, is_true)), list(np.argsort(-scores)))
    assert found == pytest.approx(ndcg_score(is_true, scores, k=k))


@pytest.mark.parametrize("count", [1, 4, 20, 99])
def test_a_ranking_breaks_ties_towards_the_earlier_label(count):
    scores = np.random.default_rng(0).integers(9, size=(30, 40)).astype(np.float32)
    model = LinearModel(labels=[*range(40)], lexicon=Keys.of([]), weights=scores, intercepts=scores)
    expected = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    assert np.array_equal(model.ranking(scores, count), expected)


def test_a_report_scores_the_labels_that_top_gives(tagged):
    test = [*tagged(60, 14, seed=1), {"label": [], "text": "word1"}]  # Two labels are new.
    settings = {"using": tokens("text"), "data": tagged(200, 12), "test": test, "cv": 2}
    part = learn(multilabel(column("label")), learner=SVM(), metric=ndcg_at(7), **settings)
    report = part.train()
    truth, ranked = [x["label"] for x in test], [[x for x, _ in part.top(y, 7)] for y in test]
    for metric, found in (precision_at, "precision_at_k"), (ndcg_at, "ndcg_at_k"):
        expected = [metric(k)(truth, ranked) for k in range(1, 8)]
        assert getattr(report.test, found) == pytest.approx(expected)
    assert report.cv.mean == pytest.approx(report.cv.pooled.ndcg_at_k[6], abs=0.01)
    assert f"precision at 1 {report.test.precision_at_k[0]:.2%}, at 3" in str(report)


def test_regression_has_no_ranking():
    with pytest.raises(InputError, match=r"metric=precision_at\(2\) is for labels"):
        learn(using=tokens("text"), data=[], learner=SVR(), metric=precision_at(2))
