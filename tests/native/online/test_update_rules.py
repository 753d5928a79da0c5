"""The online update rules and their dropout, beside dense NumPy."""

import functools

import numpy as np
import pytest

from chares.native.online import OnlineUpdater, UpdateRule
from chares.native.online.table import WeightTable

RULES = ["mistake", "factor", "distance", "logistic", "hinge", "square", "count"]

assert_close = functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-4)


def steps_for(step, leads, length):
    """The steps and the losses."""
    short = step.margin - leads
    match step.rule:
        case "mistake" | "factor":
            return step.rate * (short >= 0), short >= 0
        case "distance":
            return np.clip(short / length, 0, step.rate), np.maximum(short, 0)
        case "logistic":
            return step.rate / (1 + np.exp(leads)), np.logaddexp(0, -leads)
        case "hinge":
            return step.rate * (short > 0), np.maximum(short, 0)
        case "square":
            return (1 - leads) * min(step.rate, 1 / length), (1 - leads) ** 2


def one_winner(step, scores, label, length):
    rival = max(set(range(len(scores))) - {label}, key=scores.__getitem__)
    size, loss = steps_for(step, scores[label] - scores[rival], 2 * length)
    places = np.arange(len(scores))
    return size * (places == label) - size * (places == rival), loss


def each_class(step, scores, is_right, length):
    if step.rule == "count":
        return step.rate * np.append(is_right, [1]), 0
    signs = np.where(is_right, 1, -1)
    sizes, losses = steps_for(step, signs * scores, length)
    return signs * sizes, losses.sum()


def regression(step, scores, target, length):
    [error] = target - scores
    if step.rule == "square":
        return error * min(step.rate, 1 / length), error**2
    loss = max(abs(error) - step.margin, 0)
    return np.sign(error) * min(loss / length, step.rate), loss


@pytest.fixture
def check_examples(averaged):
    def check(updater, step, judge, dense, truth, columns, costs=None):
        random = np.random.default_rng(columns)
        weights = random.normal(size=(dense.shape[1] + 1, columns)) / 8
        weights[:-1:3] = 0
        table, order = averaged(weights), np.int32(random.integers(len(dense), size=50))
        examples, total, loss = np.c_[dense, np.ones(len(dense))], 0, 0
        for row in order:
            example = examples[row]
            steps, own = judge(step, example @ weights, truth[row], example @ example)
            cost = 1 if costs is None else costs[row]
            change, own = cost * np.outer(example, steps), cost * own
            is_factor = step.rule == "factor"
            weights = np.sinh(np.arcsinh(weights) + change) if is_factor else weights + change
            total, loss = total + weights, loss + own
        found = updater.update(table, step, order[:20], 0) + updater.update(
            table, step, order[20:], 0
        )
        assert found == pytest.approx(loss, rel=1e-4)
        assert_close(table.dense(columns), weights)
        assert_close(table.mean().dense(columns), total / len(order))
        assert not table.weights[0].any()
        assert not table.weights[:, columns:].any()

    return check


@pytest.mark.parametrize("rule", RULES)
def test_learning_classes_matches_numpy(isa, check_examples, random_rows, rule):
    for classes in [2, 4, 5, 8, 9, 16, 17, 33]:
        dense, rows = random_rows(classes, ones=classes % 2, shape=(30, 150))
        labels = np.int32(np.random.default_rng(0).integers(classes, size=30))
        judge, truth = each_class, np.eye(classes)[labels]
        if rule in RULES[:3]:
            judge, truth = one_winner, labels
        updater, columns = OnlineUpdater(rows, labels, classes), classes + (rule == "count")
        check_examples(updater, UpdateRule(rule, 0.03, 0.7), judge, dense, truth, columns)


@pytest.mark.parametrize("rule", RULES)
def test_learning_sets_of_classes_matches_numpy(isa, check_examples, random_rows, rule):
    for classes in [1, 4, 20]:
        dense, rows = random_rows(1, shape=(30, 40))
        members, sets = random_rows(2, ones=True, shape=(6, classes))
        labels = np.int32(np.arange(30) % 6)
        updater, columns = OnlineUpdater(rows, labels, classes, sets), classes + (rule == "count")
        check_examples(
            updater, UpdateRule(rule, 0.06, 0.7), each_class, dense, members[labels], columns
        )


@pytest.mark.parametrize("rule", ["distance", "square"])
@pytest.mark.parametrize("ones", [False, True])
def test_learning_numbers_matches_numpy(isa, check_examples, random_rows, rule, ones):
    dense, rows = random_rows(0, ones)
    targets = np.random.default_rng(0).normal(size=len(rows)).astype(np.float32)
    check_examples(
        OnlineUpdater(rows, targets, 1), UpdateRule(rule, 0.03, 0.3), regression, dense, targets, 1
    )


@pytest.mark.parametrize("rule", RULES)
def test_an_examples_cost_multiplies_its_steps_and_its_loss(isa, check_examples, random_rows, rule):
    dense, rows = random_rows(0, shape=(30, 40))
    random, step = np.random.default_rng(0), UpdateRule(rule, 0.03, 0.7)
    labels, costs = np.int32(random.integers(5, size=30)), np.float32(np.arange(30) % 4 / 2)
    judge, truth = (one_winner, labels) if rule in RULES[:3] else (each_class, np.eye(5)[labels])
    updater = OnlineUpdater(rows, labels, 5, costs=costs)
    check_examples(updater, step, judge, dense, truth, 5 + (rule == "count"), costs)
    if rule in ("distance", "square"):
        targets = random.normal(size=30).astype(np.float32)
        updater = OnlineUpdater(rows, targets, 1, costs=costs)
        check_examples(updater, step, regression, dense, targets, 1, costs)


@pytest.mark.parametrize("dropout", [0.1, 0.5])
def test_dropout_drops_its_share_as_its_key_says(isa, kept_by, dropout):
    first, again, *others = (kept_by(key, dropout, 20_000) for key in [7, 7, 8, 2**64 - 1])
    assert (first == again).all()
    assert (~first).mean() == pytest.approx(dropout, abs=0.015)
    for other in others:
        assert (~first & ~other).mean() == pytest.approx(dropout**2, abs=0.015)


def test_a_dropped_feature_is_neither_read_nor_changed(isa, random_rows, kept_by, only):
    _, rows = random_rows(0)
    order = np.int32(np.arange(len(rows)))
    tables = [WeightTable.blank(70, 3, False) for _ in range(2)]
    OnlineUpdater(rows, order % 3, 3).update(tables[0], UpdateRule("distance", 1, 1, 0.3), order, 5)
    fewer = only(rows, kept_by(5, 0.3, len(rows.ids)))
    OnlineUpdater(fewer, order % 3, 3).update(tables[1], UpdateRule("distance", 1, 1), order, 0)
    assert_close(tables[0].dense(3), tables[1].dense(3))
