import numpy as np
import pytest

from chares.native.arrays import aligned_copy, aligned_zeros, offsets_of
from chares.native.language import GlobalWeights, LearningRates, RnnKernel, RnnShape

NO_LIMIT, WHOLE = 1e30, 1000


def make(hidden, class_sizes, lengths, seed=0):
    random = np.random.default_rng(seed)
    network = RnnShape(offsets_of(class_sizes).astype(np.int32), hidden)
    table = aligned_zeros(network.shape)
    table[:, :hidden] = random.normal(0, 0.4, (len(table), hidden))
    tokens = random.integers(network.words, size=sum(lengths) + 1, dtype=np.int32)
    return network, table, (tokens, offsets_of(lengths)[:-1] + 1, np.array(lengths, np.int32))


def log_softmax(scores):
    return scores - np.logaddexp.reduce(scores)


def reference_logs(network, table, runs, frozen=None, reach=WHOLE):
    """With `frozen`, the states more than `reach` steps back come from those weights."""
    tokens, firsts, lengths = runs
    _, words, classes, _ = network.layers(table.astype(float))
    starts, logs = network.class_starts, np.zeros(len(tokens))
    for first, length in zip(firsts, lengths, strict=True):
        for place in range(first, first + length):
            state = np.zeros(network.hidden)
            for at in range(first, place + 1):
                inputs, _, _, recurrent = network.layers(table if place - at <= reach else frozen)
                state = 1 / (1 + np.exp(-inputs[tokens[at - 1]] - state @ recurrent))
            own = starts.searchsorted(word := tokens[place], "right") - 1
            within = log_softmax(words[starts[own] : starts[own + 1]] @ state)
            logs[place] = log_softmax(classes @ state)[own] + within[word - starts[own]]
    return logs


def step(network, table, runs, limit=NO_LIMIT, reach=WHOLE):
    """What one batch adds to the weights at a rate of 1, and the rows that it marks."""
    moved, changed = aligned_copy(table), np.zeros(len(table), np.uint8)
    strides = LearningRates(*[(1.0, limit)] * 4, reach, changed)
    RnnKernel(network, len(runs[1]), max(runs[2])).run(moved, *runs, rates=strides)
    return moved - table, changed.astype(bool)


SIZES = [
    (1, [2], [1]),
    (5, [1, 3, 1, 7], [4, 1, 6, 2]),
    (16, [60, 1, 17], [3] * 8 + [9, 5]),
    (70, [2] * 19 + [101], [7, 7, 2, 1, 5, 4, 3]),
    (270, [4] * 9, [2] * 11),
]


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("batch", [1, 3, 32])
def test_the_probabilities_match_a_plain_loop(isa, sizes, batch):
    network, table, runs = make(*sizes)
    logs = np.zeros(len(runs[0]), np.float32)
    total = RnnKernel(network, batch, 9).run(table, *runs, logs=logs)
    np.testing.assert_allclose(logs, reference_logs(network, table, runs), rtol=1e-4, atol=1e-4)
    assert total == pytest.approx(logs.sum(), rel=1e-5)


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("reach", [WHOLE, 0, 2])
def test_the_gradients_match_finite_differences(isa, sizes, reach):
    network, table, runs = make(*sizes)
    gradient, changed = step(network, table, runs, reach=reach)
    assert not gradient[:, network.hidden :].any()
    assert not gradient[~changed].any()
    random, exact = np.random.default_rng(1), table.astype(float)
    for layer in range(4):
        nudge = np.zeros_like(exact)
        rows = network.layers(nudge)[layer]
        rows[:] = random.normal(0, 1e-6, rows.shape)
        up, down = (reference_logs(network, exact + x, runs, exact, reach) for x in (nudge, -nudge))
        assert (gradient * nudge).sum() == pytest.approx((up - down).sum() / 2, rel=2e-3, abs=1e-9)


@pytest.mark.parametrize("sizes", SIZES[1:])
def test_each_rows_gradient_is_cut_to_the_limit(isa, sizes):
    network, table, runs = make(*sizes)
    free, _ = step(network, table, runs)
    lengths = np.linalg.norm(free, axis=1, keepdims=True)
    limit = float(np.median(lengths[lengths > 0]))
    expected = free * limit / np.maximum(lengths, limit)
    np.testing.assert_allclose(step(network, table, runs, limit)[0], expected, atol=1e-5)


def test_many_tokens_of_one_class_move_its_words_in_turns(isa):
    network, table, runs = make(8, [1, 30], [20] * 10)
    moved, changed = aligned_copy(table), np.zeros(len(table), np.uint8)
    RnnKernel(network, 10, 20).run(
        moved, *runs, rates=LearningRates(*[(1e-4, 1e9)] * 4, WHOLE, changed)
    )
    before, after = (reference_logs(network, each, runs).sum() for each in (table, moved))
    assert after - before == pytest.approx(((moved - table) ** 2).sum() / 1e-4, rel=0.03)


def test_carried_states_join_runs_into_longer_ones(isa):
    network, table, (tokens, firsts, lengths) = make(20, [3, 9], [7, 12])
    runner, logs = RnnKernel(network, 2, 12), np.zeros(len(tokens), np.float32)
    cut = np.array([1, 8, 6, 11]), np.array([5, 3, 2, 9], np.int32)
    runner.run(table, tokens, *cut, logs=logs, carried=runner.fresh_states())
    expected = reference_logs(network, table, (tokens, firsts, lengths))
    np.testing.assert_allclose(logs, expected, atol=1e-4)


def test_the_master_follows_weighted_changes_with_momentum(isa):
    random = np.random.default_rng(0)
    table, base, velocity = (aligned_copy(x) for x in random.normal(size=(3, 9, 32)))
    master, change = GlobalWeights(table, base, velocity), np.zeros((9, 32))
    some, others = np.array([0, 4, 8]), np.array([4, 5])
    change[some] += 2 * (table - base)[some]
    change[others] += 3 * (table - base)[others]
    speed = 0.5 * velocity + 0.2 * change
    weights = 0.9 * (base + speed)
    master.follow(master.changes(some, 2) + master.changes(others, 3), 0.2, 0.5, 0.9)
    np.testing.assert_allclose(velocity, speed, atol=0.02)
    np.testing.assert_allclose(base, weights, atol=0.02)
    assert (table == base).all()
