import itertools

import numpy as np
import pytest

from chares.native.arrays import aligned_copy, aligned_zeros, offsets_of
from chares.native.language.exchange import WordExchange
from chares.native.language.gated import GatedRates, GatedShape

# Each has the hidden units, the sizes of the classes, the lengths of the runs, and the layers.
SIZES = [
    (1, [2], [1], 1),
    (5, [1, 3, 1, 7], [4, 1, 0, 6, 2], 2),
    (16, [60, 1, 17], [3] * 8 + [9, 5], 1),
    (79, [2] * 19 + [101], [7, 7, 2, 1, 5, 4, 3], 3),
    (270, [4] * 9, [9] * 33, 1),
]
CELLS = pytest.mark.parametrize(("cell", "tied"), [("lstm", True), ("gru", False)])


def make(cell, tied, hidden, class_sizes, lengths, layers):
    random, starts = np.random.default_rng(0), offsets_of(class_sizes).astype(np.int32)
    rows = random.permutation(starts[-1]).astype(np.int32)
    network = GatedShape(starts, rows, hidden, cell, layers, tied)
    table = aligned_zeros(network.shape)
    weights = network.weights(table)
    for part in weights.inputs, weights.outputs:
        part[:] = random.normal(0, 0.4, part.shape)
    weights.matrices[:] = random.normal(0, (hidden + 1) ** -0.5, weights.matrices.shape)
    weights.matrices[:, 1, ..., -1] = 0  # Only the matrix of the input has biases.
    tokens = random.integers(network.words, size=sum(lengths) + 1, dtype=np.int32)
    return network, table, (tokens, offsets_of(lengths)[:-1] + 1, np.array(lengths, np.int32))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def through_cell(cell, new, old, state, memory):
    if cell == "gru":
        reset, keep = sigmoid(new[1:] + old[:2])
        return keep * state + (1 - keep) * np.tanh(new[0] + reset * old[2]), memory
    i, f, g, o = new + old
    memory = sigmoid(f) * memory + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(memory), memory


def reference_logs(network, table, runs):
    (tokens, firsts, lengths), weights = runs, network.weights(table.astype(float))
    starts, logs, rows = network.class_starts, np.zeros(len(tokens)), network.rows[tokens]
    classes = starts.searchsorted(rows, "right") - 1
    for first, length in zip(firsts, lengths, strict=True):
        vectors = weights.inputs[rows] + weights.inputs[network.words + classes]
        below = vectors[first - 1 : first - 1 + length, :-1]
        for inward, around in weights.matrices:
            state = memory = np.zeros(network.hidden)
            for at, vector in enumerate(below):
                new, old = inward @ np.append(vector, 1), around[..., :-1] @ state
                state, memory = through_cell(network.cell, new, old, state, memory)
                below[at] = state
        for place, state in enumerate(below, first):
            scores, own = weights.outputs @ np.append(state, 1), classes[place]
            logs[place] = scores[rows[place]] + scores[network.words + own]
            logs[place] -= np.logaddexp.reduce(scores[starts[own] : starts[own + 1]])
            logs[place] -= np.logaddexp.reduce(scores[network.words :])
    return logs


def step(network, table, runs, rate=1.0, matrices=(0, 0), scales=None, dropout=0, key=1):
    """Returns what one batch adds to the table, the matrices' gradients, and the likelihood."""
    moved, changed = aligned_copy(table), np.zeros(len(table), np.uint8)
    if scales is None:
        scales = np.ones(network.words + network.classes, np.float32)
    kernel = network.kernel(len(runs[1]), max(runs[2]))
    rates = GatedRates(rate, rate, *matrices, 1e30, scales, dropout, key, changed)
    total = kernel.run(moved, *runs, rates=rates)
    assert (moved == table)[changed == 0].all()
    return moved - table, kernel.gradients, total


def gradient_of(network, table, runs, **options):
    gradient, matrices, _ = step(network, table, runs, **options)
    gradient[-len(matrices) :] = matrices
    return gradient


def nudges(network, size):
    """Yields a random change to each part of the weights in turn."""
    random = np.random.default_rng(1)
    for number in range(3 + 2 * network.layers):
        nudge = np.zeros(network.shape)
        weights = network.weights(nudge)
        vectors = weights.inputs[:, :-1], weights.outputs[:, :-1], weights.outputs[:, -1]
        part = [*vectors, *itertools.chain(*weights.matrices)][number]
        part[:] = random.normal(0, size, part.shape)
        yield nudge


@CELLS
@pytest.mark.parametrize("sizes", SIZES)
def test_the_probabilities_match_a_plain_loop(isa, cell, tied, sizes):
    network, table, runs = make(cell, tied, *sizes)
    expected = reference_logs(network, table, runs)
    for batch in 1, 3, 64:
        logs = np.zeros(len(runs[0]), np.float32)
        total = network.kernel(batch, 9).run(table, *runs, logs=logs)
        np.testing.assert_allclose(logs, expected, rtol=1e-4, atol=1e-4)
        assert total == pytest.approx(logs.sum(), rel=1e-5)


@CELLS
@pytest.mark.parametrize("sizes", SIZES)
def test_the_gradients_match_finite_differences(isa, cell, tied, sizes):
    network, table, runs = make(cell, tied, *sizes)
    gradient, used = gradient_of(network, table, runs), np.zeros(network.shape, bool)
    for nudge in nudges(network, 1e-6):
        up, down = (reference_logs(network, table + x, runs).sum() for x in (nudge, -nudge))
        assert (gradient * nudge).sum() == pytest.approx((up - down) / 2, rel=2e-3, abs=1e-10)
        used |= nudge != 0
    assert not gradient[~used].any()


@CELLS
def test_the_gradients_match_under_one_dropout_mask(isa, cell, tied):
    network, table, runs = make(cell, tied, *SIZES[1])

    def likelihood(nudge, key=1, dropout=0.4):
        nudged = aligned_copy((table + nudge).astype(np.float32))
        return step(network, nudged, runs, dropout=dropout, key=key)[2]

    gradient = gradient_of(network, table, runs, dropout=0.4)
    for nudge in nudges(network, 0.01):
        difference = (likelihood(nudge) - likelihood(-nudge)) / 2
        assert (gradient * nudge).sum() == pytest.approx(difference, rel=0.01, abs=2e-5)
    assert len({likelihood(0), likelihood(0), likelihood(0, key=2), likelihood(0, dropout=0)}) == 3


@CELLS
def test_a_matrix_moves_along_its_normalised_gradient(isa, cell, tied):
    network, table, runs = make(cell, tied, *SIZES[3])
    change = network.weights(step(network, table, runs, matrices=(0.02, 0.01))[0]).matrices
    gradients = network.weights(gradient_of(network, table, runs)).matrices
    for side, rate, columns in (0, 0.02, slice(None)), (1, 0.01, slice(-1)):
        expected = gradients[:, side, ..., columns].astype(float)
        for axes in -1, (1, 2):
            expected /= np.sqrt((expected**2).mean(axes, keepdims=True) + 1e-12)
        np.testing.assert_allclose(change[:, side, ..., columns], rate * expected, atol=1e-6)


@CELLS
def test_each_vector_has_a_rate_of_its_own(isa, cell, tied):
    network, table, runs = make(cell, tied, *SIZES[3])
    scales = np.random.default_rng(0).random(network.words + network.classes, np.float32)
    plain, scaled = (
        network.weights(step(network, table, runs, scales=x)[0]) for x in (None, scales)
    )
    np.testing.assert_allclose(scaled.inputs, scales[:, None] * plain.inputs, atol=1e-5)
    np.testing.assert_allclose(scaled.outputs, scales[:, None] * plain.outputs, atol=1e-5)


@CELLS
def test_carried_states_join_runs_into_longer_ones(isa, cell, tied):
    network, table, (tokens, firsts, lengths) = make(cell, tied, 20, [3, 9], [7, 12], 2)
    kernel, logs = network.kernel(2, 12), np.zeros(len(tokens), np.float32)
    cut = np.array([1, 8, 6, 11, 6, 11]), np.array([5, 3, 0, 0, 2, 9], np.int32)
    kernel.run(table, tokens, *cut, logs=logs, carried=kernel.fresh_states())
    expected = reference_logs(network, table, (tokens, firsts, lengths))
    np.testing.assert_allclose(logs, expected, atol=1e-4)


def class_likelihood(tokens, class_of, penalty):
    def entropy(codes):
        counts = np.unique(codes, return_counts=True)[1]
        return (counts * np.log(counts)).sum()

    own = class_of[tokens]
    sizes = np.bincount(class_of)
    cost = sizes[own].sum() + (sizes * (sizes - 1) / 2).sum()
    return entropy(100 * own + np.roll(own, 1)) - 2 * entropy(own) - penalty * cost


@pytest.mark.parametrize("penalty", [0, 0.02])
def test_each_word_moves_to_its_best_class(penalty):
    tokens = np.minimum(np.random.default_rng(0).geometric(0.15, 400) - 1, 19).astype(np.int32)
    exchange = WordExchange(tokens, 21, 4, penalty)
    for word in [*range(21)] * 2:
        choices = np.tile(exchange.class_of, (4, 1))
        choices[:, word] = range(4)
        full = [each for each in choices if len(set(each)) == 4]
        exchange.move(word, word + 1)
        best = max(class_likelihood(tokens, each, penalty) for each in full)
        assert class_likelihood(tokens, exchange.class_of, penalty) == pytest.approx(best)
    assert (exchange.class_of != np.arange(21) % 4).any()
