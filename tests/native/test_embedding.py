"""The embedding kernels beside NumPy, and what they draw beside the chances that it should have."""

import collections

import numpy as np
import pytest

from chares.native.arrays import Rows, offsets_of, padded
from chares.native.embedding import Composer, Graph, NoiseSampler, WordChunk, draw_windows
from chares.native.embedding.changes import Replica

WORDS, RATE = 50, 0.05


def neighbours(windows, i):
    near = range(i - windows.before[i], i + windows.after[i] + 1)
    return windows.words[[j for j in near if j != i]]


def contrast(outputs, vector, rows, signs):
    """Moves the rows, and returns the vector's move and the loss."""
    margins = signs * (outputs[rows] @ vector)
    steps = RATE * signs / (1 + np.exp(margins))
    move = 0
    for row, step in zip(rows, steps, strict=True):
        move += step * outputs[row]
        outputs[row] += step * vector
    return move, np.logaddexp(0, -margins).sum()


def predict(outputs, vector, word, noise):
    rows = np.append(word, noise[noise != word])
    return contrast(outputs, vector, rows, np.where(np.arange(len(rows)), -1, 1))


def pairs(inputs, outputs, windows, noise, negatives, places):
    draws, total = iter(noise.reshape(-1, negatives)), 0
    for i, word in zip(places, windows.words[places], strict=True):
        for other in neighbours(windows, i):
            move, loss = predict(outputs, inputs[other].copy(), word, next(draws))
            inputs[other] += move
            total += loss
    return total


def bags(inputs, outputs, windows, noise, negatives, places):
    total = 0
    for i, drawn in zip(places, noise.reshape(-1, negatives), strict=True):
        near = neighbours(windows, i)
        move, loss = predict(outputs, inputs[near].mean(axis=0), windows.words[i], drawn)
        np.add.at(inputs, near, move)
        total += loss
    return total


def batches(inputs, outputs, windows, noise, negatives, batch, shared, every):
    total = 0
    for number, drawn in enumerate(noise.reshape(-1, shared)):
        places = every[number * batch :][:batch]
        vectors = inputs[windows.words[places]]
        weights = (windows.before + windows.after)[places, None] * negatives / shared
        scores = vectors @ outputs[drawn].T
        steps = -RATE * weights / (1 + np.exp(-scores))
        moves = steps @ outputs[drawn]
        np.add.at(outputs, drawn, steps.T @ vectors)
        total += (weights * np.logaddexp(0, scores)).sum()
        for i, repulsion in zip(places, moves, strict=True):
            word = windows.words[i]
            move, loss = contrast(outputs, inputs[word].copy(), neighbours(windows, i), 1)
            inputs[word] += repulsion + move
            total += loss
    return total


def example(dimension, window=2):
    random = np.random.default_rng(dimension)
    tokens = random.integers(WORDS, size=150).astype(np.int32)
    tokens[[0, 7, 9, 12, 13, 100]] = -1
    table = np.zeros((2 * WORDS, padded(dimension)), np.float32)
    table[:, :dimension] = random.normal(size=(2 * WORDS, dimension)) / dimension**0.25
    return table, draw_windows(tokens, np.ones(WORDS, np.float32), window, 0, 0), random


@pytest.mark.parametrize("dimension", [1, 24, 100, 128, 300])
@pytest.mark.parametrize("method", ["pairs", "bags", (24, 32), (4, 4), (12, 256)], ids=str)
def test_a_pass_matches_numpy(isa, dimension, method):
    table, windows, random = example(dimension)
    count, negatives = len(windows.words), 3
    sizes = {"pairs": windows.pairs * negatives, "bags": count * negatives}
    size = sizes.get(method) or -(-count // method[0]) * method[1]
    noise, expected = random.integers(WORDS, size=size).astype(np.int32), table.astype(float)
    run = WordChunk(table, windows, noise, negatives, RATE)
    given, places = (*np.split(expected, 2), windows, noise), np.arange(count)
    if method in sizes:
        loss, wanted = (
            getattr(run, f"learn_{method}")(),
            globals()[method](*given, negatives, places),
        )
    else:
        loss, wanted = run.learn_in_batches(*method), batches(*given, negatives, *method, places)
    assert loss == pytest.approx(wanted, rel=2e-5)
    np.testing.assert_allclose(table, expected, atol=2e-4)
    assert not table[:, dimension:].any()


@pytest.mark.parametrize("block", [8, 1000])
@pytest.mark.parametrize("method", ["pairs", "bags", (4, 8)], ids=str)
def test_subwords_take_the_moves_of_their_means_a_block_at_a_time(isa, method, block):
    table, windows, random = example(24)
    table = np.vstack([table, table[:30] / 2])
    parts = [[word, *random.integers(30, size=word % 9) + 2 * WORDS] for word in range(WORDS)]
    rows = Rows(offsets_of(list(map(len, parts))), np.concatenate(parts).astype(np.int32), None)
    count, negatives, expected = len(windows.words), 3, table.astype(float)
    draws = {"pairs": (windows.before + windows.after) * negatives, "bags": [negatives] * count}
    starts = offsets_of(draws.get(method, np.where(np.arange(count) % 4, 0, 8)))
    noise, wanted = random.integers(WORDS, size=starts[-1]).astype(np.int32), 0
    for first in range(0, count, block):
        stop = min(first + block, count)
        means = np.array([expected[each].mean(axis=0) for each in parts])
        given = (
            (moved := means.copy()),
            expected[WORDS:],
            windows,
            noise[starts[first] : starts[stop]],
        )
        places = np.arange(first, stop)
        if method in draws:
            wanted += globals()[method](*given, negatives, places)
        else:
            wanted += batches(*given, negatives, *method, places)
        for each, move in zip(parts, moved - means, strict=True):
            np.add.at(expected, each, move)
    run = WordChunk(table, windows, noise, negatives, RATE, Composer(rows, 2, 32, block))
    loss = getattr(run, f"learn_{method}")() if method in draws else run.learn_in_batches(*method)
    assert loss == pytest.approx(wanted, rel=1e-4)
    np.testing.assert_allclose(table, expected, atol=5e-4)


def test_more_neighbours_than_lanes_and_huge_scores_give_the_true_loss(isa):
    table, windows, random = example(20, window=60)
    table *= 8
    noise = random.integers(WORDS, size=8 * -(-len(windows.words) // 8)).astype(np.int32)
    inputs, outputs = np.split(table.astype(float), 2)
    wanted = 0
    for i, word in enumerate(windows.words):
        near, drawn = neighbours(windows, i), noise[i // 8 * 8 :][:8]
        wanted += np.logaddexp(0, -outputs[near] @ inputs[word]).sum()
        wanted += np.logaddexp(0, outputs[drawn] @ inputs[word]).sum() * len(near) * 2 / 8
    assert WordChunk(table, windows, noise, 2, 0).learn_in_batches(8, 8) == pytest.approx(
        wanted, 1e-5
    )


def test_words_are_kept_by_their_chances_and_reach_evenly():
    tokens = np.tile(np.arange(4, dtype=np.int32), 20_000)
    windows = draw_windows(tokens, np.array([1, 0.5, 0.1, 0], np.float32), 5, 1, 2)
    shares = np.bincount(windows.words, minlength=4) / 20_000
    np.testing.assert_allclose(shares, [1, 0.5, 0.1, 0], atol=0.01)
    assert (windows.before == windows.after)[5:-5].all()
    reaches = np.bincount(windows.before[5:]) / len(windows.words)
    np.testing.assert_allclose(reaches, [0, 0.2, 0.2, 0.2, 0.2, 0.2], atol=0.01)


def test_a_window_stays_on_its_line_and_a_lone_word_is_dropped():
    tokens = np.array([0, 1, -1, 2, -1, -1, 3, 4], np.int32)
    windows = draw_windows(tokens, np.ones(5, np.float32), 9, 0, 0)
    assert [each.tolist() for each in vars(windows).values()] == [
        [0, 1, 3, 4],
        [0, 1, 0, 1],
        [1, 0, 1, 0],
    ]


@pytest.mark.parametrize("seed", range(4))
def test_noise_follows_its_weights(seed):
    weights = np.random.default_rng(seed).integers(0, 6, 30) ** 4.0
    counts = np.bincount(NoiseSampler(weights).draw(400_001, seed, 0), minlength=30)
    expected = weights / weights.sum() * 400_001
    assert (abs(counts - expected) <= 5 * np.sqrt(expected)).all()


@pytest.mark.parametrize(
    ("p", "q"), [(1, 1), (0.25, 4), (4, 0.25), (1e-3, 1), (1e3, 1e3), (50, 1e-3)]
)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("directed", [False, True])
def test_walks_take_each_edge_as_often_as_node2vec_says(p, q, weighted, directed):
    random = np.random.default_rng(3)
    weights = (random.random((7, 7)) < 0.45) * (random.integers(1, 9, (7, 7)) if weighted else 1.0)
    weights = (weights if directed else np.maximum(weights, weights.T)) * (1 - np.eye(7))
    weights[6] *= not directed
    sources, targets = np.nonzero(weights)
    sums = np.append(0, np.cumsum(weights[sources, targets] / weights.sum(axis=1)[sources]))
    offsets = offsets_of(np.bincount(sources, minlength=7))
    graph = Graph(offsets, targets.astype(np.int32), sums if weighted else None)
    tokens = graph.walk(np.arange(42_000, dtype=np.int32) % 7, 3, p, q, 0, 0).tolist()
    triples = collections.Counter(zip(tokens, tokens[1:], tokens[2:], strict=False))
    for last, here in zip(sources, targets, strict=True):
        biases = np.where(np.arange(7) == last, 1 / p, np.where(weights[last] > 0, 1, 1 / q))
        seen, odds = np.array([triples[last, here, n] for n in range(7)]), biases * weights[here]
        expected = seen.sum() * odds / (odds.sum() or 1)
        assert (abs(seen - expected) <= 5 * np.sqrt(expected) + 2 * (expected > 0)).all()
        assert bool(seen.sum()) == bool(odds.sum())
    assert tokens.count(-1) == 42_000


def test_changes_are_found_added_and_shared_out(isa):
    random = np.random.default_rng(0)
    base, axes = random.normal(size=(8, 32)).astype(np.float32), np.eye(2, 32, dtype=np.float32)
    moves = random.integers(-8, 9, (3, 8, 32)) / 16
    moves[0, [1, 2]], moves[1, 2], moves[2, [2, 5]] = 0, 0, 0
    moves[1:, 3] = moves[0, 3]
    replicas = [Replica((base + move).astype(np.float32), base.copy(), axes) for move in moves]
    offers = [replica.changes(np.arange(7)) for replica in replicas]
    assert offers[0].rows.tolist() == [0, 3, 4, 5, 6]
    total, limits = offers[0] + offers[1] + offers[2], np.linspace(1, 0.7, 8, dtype=np.float32)

    moves[:, 7], is_axis = 0, np.repeat(axes, 4, axis=0)

    def ratio(part):
        return ((moves * part) ** 2).sum(axis=(0, 2)) / ((moves.sum(0) * part) ** 2 + 1e-12).sum(1)

    across = np.minimum(limits, 1.5 * ratio(1 - is_axis))[:, None]
    along = np.minimum(across, ratio(is_axis)[:, None])
    expected = base + moves.sum(0) * np.where(is_axis, along, across)
    assert (across[3], along[3]) == pytest.approx((0.5, 1 / 3))
    replicas[0].table[0] += 1  # it has trained on
    replicas[0].apply(total, limits, 1.5, offers[0])
    replicas[1].apply(total, limits, 1.5, None)
    np.testing.assert_allclose(replicas[0].table[:7], expected[:7] + np.eye(7, 1), atol=1e-5)
    np.testing.assert_allclose(replicas[1].base, expected, atol=1e-5)
    assert (replicas[0].base == replicas[1].base).all()
    assert (replicas[1].table == replicas[1].base)[:7].all()
