"""Node vectors are smoothed over their graph, and can still be trained further."""

import random

import numpy as np
import pytest

from chares.learners import Hogwild, Node2Vec, learn, read

SAME = Hogwild(deterministic=True)


def edges_among(nodes, seed):
    draw = random.Random(seed)
    return {tuple(sorted(draw.sample(nodes, 2))): draw.randint(1, 5) for _ in range(3 * len(nodes))}


@pytest.fixture
def trained(write):
    def train(edges, smooth=True, start=None, **options):
        file = write("".join(f"{a} {b} {weight}\n" for (a, b), weight in edges.items()))
        learner, data = Node2Vec(6, walks=3, length=9, smooth=smooth), read.edges(file, **options)
        nodes = learn(data=data, learner=learner, parallel=SAME, start=start)
        nodes.train()
        return nodes.vectors

    return train


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_smoothing_matches_dense_algebra(trained, monkeypatch, weighted, directed):
    monkeypatch.setattr("chares.learners.embedding.smoothing._NODES_AT_ONCE", 7)
    edges = edges_among(range(30), 0)
    plain, smooth = (trained(edges, x, weighted=weighted, directed=directed) for x in (False, True))
    weights = np.zeros((len(plain),) * 2)
    for (a, b), weight in edges.items():
        weights[plain.words.index(str(a)), plain.words.index(str(b))] = weight if weighted else 1
    weights = weights if directed else weights + weights.T
    weights *= ((weights > 0).sum(axis=1) / np.maximum(weights.sum(axis=1), 1))[:, None]
    sums = (weights + np.eye(len(plain))) @ (plain.array + plain.output_weights)
    left, values, right = np.linalg.svd(sums, full_matrices=False)
    expected = left * np.sqrt(values) @ right
    expected *= 2.5 / np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(smooth.array, expected, atol=1e-3)


def test_training_goes_on_from_the_vectors_as_they_were_trained(trained):
    old, new = edges_among(range(20), 0), edges_among(range(10, 30), 1)
    plain, smooth = trained(old, False), trained(old)
    later_plain, later = trained(new, start=plain), trained(new, start=smooth)
    np.testing.assert_array_equal(later.input_weights, later_plain.array)
    np.testing.assert_array_equal(later["3"], smooth["3"])
    np.testing.assert_array_equal(later_plain["3"], plain["3"])
    assert np.linalg.norm(later.array, axis=1) == pytest.approx(2.5)
