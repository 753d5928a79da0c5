"""Log loss and ROC AUC agree with scikit-learn's, however the examples are cut into pieces."""

import dataclasses
import itertools

import numpy as np
import pytest
from sklearn import metrics

from chares import InputError
from chares.learners import log_loss, roc_auc
from chares.learners.data.blocks import Labels
from chares.learners.data.label_sets import as_set
from chares.learners.metrics.scoring import ClassScores, Scoring, supervised_scores_from_json


def scores_of(truth, table, cuts=(), **settings):
    scoring, labels, parts = Scoring(**settings), list(range(table.shape[1])), []
    for start, stop in itertools.pairwise([0, *cuts, len(truth)]):
        true, given = Labels.of(truth[start:stop]), ClassScores(labels, table[start:stop])
        parts.append(scoring.partial_score(true, true, probabilities=given))
    return scoring.combine(parts)


def examples(classes):
    """Returns labels, and informative probabilities of them that have many ties and some zeros."""
    random = np.random.default_rng(classes)
    truth = random.integers(0, classes, 200)
    counts = random.integers(0, 4, (200, classes)) + np.eye(classes)[truth]
    counts[0] = np.eye(classes)[truth[0] - 1]
    return truth.tolist(), counts / counts.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("classes", [2, 5])
def test_both_agree_with_scikit_learn_however_the_data_is_cut(classes):
    truth, table = examples(classes)
    whole = scores_of(truth, table, ranks=True)
    given = table[:, 1] if classes == 2 else table
    assert whole.roc_auc == pytest.approx(metrics.roc_auc_score(truth, given, multi_class="ovr"))
    assert whole.log_loss == pytest.approx(metrics.log_loss(truth, table))
    cut = scores_of(truth, table, [1, 1, 70], ranks=True)
    assert (cut.roc_auc, cut.log_loss) == (whole.roc_auc, pytest.approx(whole.log_loss))
    assert f"ROC AUC {whole.roc_auc:.2%}, log loss {whole.log_loss:.4g}, on 200" in str(whole)


def test_only_two_classes_are_ranked_without_being_asked():
    assert scores_of(*examples(2)).roc_auc == scores_of(*examples(2), ranks=True).roc_auc
    several = scores_of(*examples(3))
    assert several.roc_auc is None
    assert several.log_loss == scores_of(*examples(3), ranks=True).log_loss


def test_several_labels_are_each_scored_against_the_rest():
    random = np.random.default_rng(0)
    is_true = random.random((90, 3)) < [0.3, 0.5, 0]
    table = (random.integers(1, 6, is_true.shape) + is_true) / 8
    truth = [as_set(np.flatnonzero(row).tolist()) for row in is_true]
    scores = scores_of(truth, table, [40], multiple=True, ranks=True)
    assert scores.roc_auc == pytest.approx(metrics.roc_auc_score(is_true[:, :2], table[:, :2]))
    assert scores.log_loss == pytest.approx(metrics.log_loss(is_true.ravel(), table.ravel()))


def test_a_label_that_the_model_never_saw_has_no_probability():
    truth, table = examples(3)
    truth[5:9] = [3] * 4
    scores, padded = scores_of(truth, table, [7], ranks=True), np.pad(table, [(0, 0), (0, 1)])
    assert scores.log_loss == pytest.approx(metrics.log_loss(truth, padded))
    assert scores.roc_auc == pytest.approx(metrics.roc_auc_score(truth, padded, multi_class="ovr"))


def test_auc_is_undefined_on_examples_of_one_class():
    scores = scores_of([1, 1], np.array([[0.5, 0.5], [0.5, 0.5]]))
    assert (scores.roc_auc, scores.log_loss) == (None, pytest.approx(np.log(2)))
    with pytest.raises(InputError, match="all alike"):
        roc_auc.read(scores)


def test_there_are_none_unless_every_piece_has_probabilities():
    scoring, true = Scoring(), Labels.of([0, 1])
    given = ClassScores([0, 1], np.eye(2))
    scores = scoring.combine([scoring.partial_score(true, true, None, x) for x in (given, None)])
    assert (scores.roc_auc, scores.log_loss) == (None, None)
    for metric in (roc_auc, log_loss):
        with pytest.raises(InputError, match=f"{metric!r} needs probabilities"):
            metric.read(scores)
    older = {x: y for x, y in dataclasses.asdict(scores).items() if y is not None}
    assert supervised_scores_from_json(older) == scores


def test_the_metrics_can_be_called_on_lists():
    truth, table = examples(2)
    dicts = [dict(enumerate(row)) for row in table]
    for ours, theirs in ((roc_auc, metrics.roc_auc_score), (log_loss, metrics.log_loss)):
        expected = pytest.approx(theirs(truth, table[:, 1]))
        assert ours(truth, table[:, 1]) == expected
        assert ours(truth, dicts) == expected
    assert roc_auc([{"a"}, set()], [{"a": 0.6}, {"a": 0.5}]) == 1
    assert log_loss.as_score(2.0) < log_loss.as_score(1.0)
    with pytest.raises(ValueError, match="a dict from label to probability"):
        roc_auc(["a", "b"], ["a", "b"])
    with pytest.raises(ValueError, match="between 0 and 1"):
        log_loss(["a", "b"], [-1.0, 2.0])
