"""The label tree's kernels, beside NumPy."""

import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.special import expit

from chares.native import tree
from chares.native.arrays import Rows, offsets_of
from chares.native.tree.search import BeamSearch, Forest

FEATURES, BIAS = 50, 0.3


def drawn(count, ones=False, seed=0):
    """Returns sparse rows, of which the first is empty, and the same as a table of unit rows."""
    random = np.random.default_rng(seed)
    table = (random.random((count, FEATURES)) < 0.15) * np.float32(1)
    table[0], table[:, -1] = 0, 0
    table *= 1 if ones else 5 * random.normal(size=table.shape).astype(np.float32)
    matrix = sparse.csr_array(table)
    rows = Rows(matrix.indptr.astype(np.int64), matrix.indices, None if ones else matrix.data)
    return rows, table / np.linalg.norm(table, axis=1, keepdims=True).clip(1e-9)


def examples_of(rows, compacts):
    numbers = np.full(FEATURES, -1, np.int32)
    examples = tree.Examples(tree.unit_rows(rows), numbers, compacts)
    assert (numbers == -1).all()
    return examples


@pytest.mark.parametrize("compacts", [False, True])
@pytest.mark.parametrize("ones", [False, True])
def test_products_with_rows_of_unit_length(isa, ones, compacts, monkeypatch):
    monkeypatch.setattr(tree, "_CALL_WORK", 100)
    rows, dense = drawn(60, ones)
    examples = examples_of(rows, compacts)
    assert len(examples.features) == FEATURES - compacts
    dense, table = dense[:, examples.features], examples.new_table()
    factors = np.random.default_rng(1).normal(size=(60, 16)).astype(np.float32)
    examples.add_to(table, factors)
    assert table[:-1] == pytest.approx(dense.T @ factors, abs=1e-5)
    assert examples.times(table) == pytest.approx(dense @ table[:-1], abs=1e-5)


@pytest.mark.parametrize("lanes", [1, 5, 16])
def test_descent_reaches_each_lanes_optimum(isa, lanes, monkeypatch):
    monkeypatch.setattr(tree, "_CALL_WORK", 700)
    (rows, dense), random = drawn(100), np.random.default_rng(lanes)
    signs = np.sign(
        dense @ random.normal(size=(FEATURES, lanes)) + random.normal(-0.5, 1, (100, 1))
    )
    masks = ((signs > 0) @ (1 << np.arange(lanes))).astype(np.uint16)
    costs, examples = random.uniform(0.2, 1, 100).astype(np.float32), examples_of(rows, False)
    state, histogram = tree.DescentState.first(examples), np.zeros((2, len(tree.BIN_SCORES)))
    settings = {"seed": 1, "most_passes": 500, "bias": BIAS, "tolerance": 1e-6, "min_weight": 0}
    descent = tree.Descent(examples, costs, state, histogram, **settings)
    while not state.is_done:
        descent.advance(masks, lanes)
    dense = np.hstack([dense, np.full((100, 1), BIAS)])
    for lane, sign in enumerate(signs.T):

        def objective(weights, sign=sign):
            misses = np.maximum(1 - sign * (dense @ weights), 0)
            gradient = weights - 2 * dense.T @ (costs * misses * sign)
            return weights @ weights / 2 + costs @ misses**2, gradient

        best = optimize.minimize(objective, np.zeros(FEATURES + 1), jac=True, tol=1e-9).x
        assert state.weights[:, lane] == pytest.approx(best, abs=5e-3)
    assert not state.weights[:, lanes:].any()
    assert 10 * 0.2 * lanes <= histogram.sum() <= 10 * lanes  # A tenth of the rows were held out.

    table = state.weights.copy()
    numbers, weights, of_bias = state.take_weights(32, 0.25)
    expected = np.nonzero(abs(table[:-1]) >= 0.25)
    assert numbers.tolist() == expected[0].tolist()
    assert (weights.view(np.uint32) & 255).tolist() == (32 + expected[1]).tolist()
    assert weights == pytest.approx(table[expected], rel=1e-4)
    assert (of_bias == table[-1]).all()
    assert not any(each.any() for each in (state.weights, state.alpha, state.progress))


@pytest.mark.parametrize(("count", "clusters"), [(2, 2), (33, 2), (100, 7), (256, 16)])
def test_clusters_are_even_and_the_keenest_choose_first(count, clusters):
    similarities = np.random.default_rng(count).random((count, 16), np.float32)
    similarities[:, 0] += 1
    similarities[-1, 0] = 9
    assignment = tree.assign_balanced(similarities, clusters)
    assert np.bincount(assignment).max() == -(-count // clusters)
    assert assignment.max() < clusters
    assert assignment[-1] == 0


def base_scores(children):
    return np.linspace(-2, -1, children, dtype=np.float32)


def tempered(chances, size, usual_size, usual_labels):
    total = chances.sum()
    if size >= usual_size or total <= usual_labels:
        return chances
    wanted, factor = total * (usual_labels / total) ** (1 - size / usual_size), 1
    for _ in range(4):
        factor *= wanted / (factor * chances / (1 - chances + factor * chances)).sum()
    return factor * chances / (1 - chances + factor * chances)


def random_forest(random, trees, branches, leaf_size, profile):
    """Returns trees of two levels, and each node's dense weights, intercepts and children."""
    labels, nodes = branches * leaf_size, []
    children = [trees + branches * x + np.arange(branches) for x in range(trees)]
    for _ in range(trees):
        children += list(-1 - random.permutation(labels).reshape(branches, leaf_size))
    packed = []
    for own in children:
        # Some features have a weight for most children, and so are stored as whole rows.
        is_kept = random.random((FEATURES, len(own))) < random.random((FEATURES, 1)) ** 3
        table = (is_kept * random.normal(size=is_kept.shape)).astype(np.float32)
        rows, lanes = np.nonzero(table)
        bits = table[rows, lanes].view(np.uint32) >> 8 << 8 | lanes.astype(np.uint32)
        features = np.arange(FEATURES, dtype=np.int32)
        packed.append(tree.pack_node(features, rows.astype(np.int32), bits.view("f4"), len(own)))
        nodes.append((table, random.normal(size=len(own)).astype(np.float32), own))
    slots, weights = zip(*packed, strict=True)
    forest = Forest(
        trees,
        *(offsets_of(list(map(len, each))) for each in (slots, weights, children)),
        np.concatenate(slots),
        np.concatenate(weights),
        np.concatenate(children).astype(np.int32),
        np.concatenate([intercepts for _, intercepts, _ in nodes]),
        np.tile(np.float32([-0.5, -1, 3, 1.5]), (len(nodes), 1)),
        np.concatenate([base_scores(len(own)) for own in children]),
        np.float32(profile),
    )
    return forest, nodes


@pytest.mark.parametrize(
    ("trees", "branches", "leaf_size", "beam", "count"),
    [(1, 2, 1, 10, 5), (3, 16, 20, 3, 7), (2, 5, 256, 5, 2000), (1, 16, 256, 1, 300)],
)
@pytest.mark.parametrize("profile", [(0, 0, 1), (5, 9, 2.5)])
def test_the_search_averages_the_products_along_the_best_paths(
    isa, trees, branches, leaf_size, beam, count, profile
):
    forest, nodes = random_forest(np.random.default_rng(0), trees, branches, leaf_size, profile)
    (rows, dense), labels = drawn(140), branches * leaf_size

    def chances(node, row):
        scores, size = row @ nodes[node][0] + nodes[node][1], np.count_nonzero(row)
        trust = size / profile[0] if size < profile[0] else 1
        distances = trust * scores + (1 - trust) * base_scores(len(scores)) + 0.5
        return expit(-1 + distances * np.where(distances < 0, 3, 1.5))

    expected = np.zeros((len(dense), labels))
    for row, own in zip(dense, expected, strict=True):
        for root in range(trees):
            above = chances(root, row)
            for best in np.argsort(-above)[:beam]:
                leaf = nodes[root][2][best]
                own[-1 - nodes[leaf][2]] += above[best] * chances(leaf, row) / trees
        own[:] = tempered(own, np.count_nonzero(row), *profile[1:])
    search = BeamSearch(forest, labels, beam)
    log_odds, found = search.best(rows, count)
    assert expit(log_odds) == pytest.approx(-np.sort(-expected)[:, :count], abs=1e-4)
    assert expit(log_odds) == pytest.approx(np.take_along_axis(expected, found, 1), abs=1e-4)
    assert all(len(set(each)) == min(count, labels) for each in found.tolist())
    one = rows.take(np.array([9]))
    assert search.best_of_one(one.as_c(), count) == (log_odds[9].tolist(), found[9].tolist())
