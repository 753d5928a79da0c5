"""Every layer against NumPy and against finite differences, on every instruction set."""

import itertools

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, special

from chares.learners import (
    ContrastNorm,
    Conv,
    Dense,
    Dropout,
    L2Pool,
    Local,
    MaxPool,
    Sparsity,
)
from chares.learners.data.images import Jitter
from chares.learners.vision import views
from chares.learners.vision.architecture import Architecture, NetworkRunner
from chares.learners.vision.layers.base import BatchUpdate, flat
from chares.learners.vision.layers.basis import Atoms, Topography
from chares.learners.vision.layers.boltzmann import BoltzmannLayer
from chares.learners.vision.layers.weighted import Output, SoftmaxOutput
from chares.native import vision
from chares.native.arrays import padded

ACTIVATIONS = {
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.maximum(x, 0.01 * x),
    "elu": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
    "sigmoid": special.expit,
    "tanh": np.tanh,
    "softplus": lambda x: np.logaddexp(x, 0),
}
LAYERS = [
    *(Dense(21, name) for name in ACTIVATIONS),
    Dense(130, "tanh"),
    Conv(5, 3, "tanh"),
    Conv(18, 3, pad=1),
    Conv(4, 2, "elu", stride=3, pad=2),
    Conv(3, 1, "linear", stride=2),
    Local(7, 3, "tanh", stride=2),
    Local(17, 4, pad=1),
    MaxPool(2),
    MaxPool(3, 2),
    MaxPool(2, 3),
    L2Pool(2),
    L2Pool(3, 1),
    ContrastNorm(3),
    ContrastNorm(9, least=0.5),
    Dropout(0.3),
]
SHAPE, COUNT, STEP = (6, 8, 7), 99, 2e-3


class Bench:
    """One layer on a batch of which only `count` images are real."""

    def __init__(self, layer, shape=SHAPE, count=COUNT):
        self.architecture, self.count = Architecture(shape, (layer,)), count
        self.random = np.random.default_rng(0)
        first = layer.initial_weights(shape, self.random)
        self.weights = {name: x + 0.05 * self.noise(x.shape) for name, x in first.items()}
        self.given = self.noise((*shape, padded(count)))

    def noise(self, shape):
        return self.random.standard_normal(shape, np.float32)

    def run(self, given=None, weights=None, **penalties):
        self.runner = NetworkRunner(
            self.architecture, self.architecture.pack([weights or self.weights]), self.count
        )
        self.op, self.update = self.runner.ops[0], BatchUpdate(self.count, 1.0, 7, **penalties)
        return self.runner.forward(self.given if given is None else given, self.update).astype(
            float
        )

    def back(self, errors):
        """The derivatives of the summed loss, by the input and by the weights."""
        errors = errors.astype(np.float32)
        inputs = self.op.backward(errors, self.update, True)
        return inputs, {name: self.count * -x for name, x in self.moves().items()}

    def moves(self):
        [after] = self.architecture.unpack(self.runner.table)
        return {name: after[name] - x for name, x in self.weights.items()}


def reference(layer, weights, given):
    if isinstance(layer, ContrastNorm):

        def near(x):
            sizes = layer.size, layer.size, 1, 1
            total = ndimage.uniform_filter(x.mean(axis=2, keepdims=True), sizes, mode="constant")
            return total / ndimage.uniform_filter(np.ones_like(total), sizes, mode="constant")

        centred = given - near(given)
        return centred / np.sqrt(layer.least + near(centred**2))
    if isinstance(layer, MaxPool):
        step = layer.stride or layer.size
        windows = sliding_window_view(given, (layer.size,) * 2, (0, 1))[::step, ::step]
        return np.sqrt((windows**2).sum((4, 5)) + 1e-6) if layer.by_length else windows.max((4, 5))
    tall, wide, step = layer.window(given.shape[:3])
    padded = np.pad(given, [(layer.padding,) * 2] * 2 + [(0, 0)] * 2)
    windows = sliding_window_view(padded, (tall, wide), (0, 1))[::step, ::step]
    rows, columns, _, batch = windows.shape[:4]
    inputs = windows.transpose(0, 1, 3, 4, 5, 2).reshape(rows * columns, batch, -1)
    table = weights["weights"]
    sums = (inputs @ table[:, :-1] + table[:, -1:]).transpose(0, 2, 1)
    return ACTIVATIONS[layer.activation](sums).reshape(rows, columns, -1, batch)


def check_slopes(bench):
    """Along a random direction of the input, and of the weights."""
    real = np.arange(bench.given.shape[-1]) < bench.count
    for name in [None, *bench.weights]:
        start = bench.weights[name] if name else bench.given
        way = bench.noise(start.shape) * np.float32(0.2 if name else 1)
        moved = (start + sign * np.float32(STEP) * way for sign in (1, -1))
        ahead, behind = (bench.run(weights={name: x}) if name else bench.run(x) for x in moved)
        is_smooth = np.abs(ahead + behind - 2 * (here := bench.run())) < 3e-5
        errors = bench.noise(here.shape) * (is_smooth & real)
        inputs, weights = bench.back(errors)
        terms = (ahead - behind) / (2 * STEP) * errors
        found = ((weights[name] if name else inputs) * way).sum(dtype=float)
        assert is_smooth.mean() > 0.7
        assert found == pytest.approx(terms.sum(), abs=2e-3 * np.linalg.norm(terms) + 1e-3)


@pytest.mark.parametrize("count", [48, COUNT])
@pytest.mark.parametrize("layer", LAYERS, ids=repr)
def test_a_layer_agrees_with_numpy_and_with_finite_differences(layer, count, isa):
    bench = Bench(layer, count=count)
    if not isinstance(layer, Dropout):
        expected = reference(layer, bench.weights, bench.given.astype(float))
        np.testing.assert_allclose(bench.run(), expected, atol=2e-5)
    check_slopes(bench)


@given(
    st.sampled_from([Conv, Local]),
    st.tuples(*[st.integers(1, 7)] * 3),
    st.tuples(st.integers(1, 35), st.integers(1, 4), st.integers(1, 3), st.integers(0, 2)),
    st.integers(1, 70) | st.sampled_from([16, 32]),
)
def test_receptive_fields_of_any_shape_are_right_both_ways(kind, shape, sizes, count):
    filters, size, stride, pad = sizes
    layer = kind(filters, min(size, *shape[:2]), "linear", stride=stride, pad=pad)
    bench = Bench(layer, shape, count)
    np.testing.assert_allclose(bench.run(), reference(layer, bench.weights, bench.given), atol=2e-5)
    check_slopes(bench)


@pytest.mark.parametrize(
    "layer", [SoftmaxOutput(5), Output(5, "sigmoid"), Output(5, "linear")], ids=repr
)
def test_a_last_layers_errors_are_the_slopes_of_its_loss(layer, isa):
    bench = Bench(layer, count=96)
    wanted = np.eye(5, dtype=np.float32)[bench.random.integers(5, size=96)].T.copy()

    def loss(weights):
        found = flat(bench.run(weights=weights))
        if isinstance(layer, SoftmaxOutput):
            return -(wanted * np.log(found)).sum()
        if layer.activation == "sigmoid":
            return -np.log(np.where(wanted, found, 1 - found)).sum()
        return np.square(found - wanted).sum() / 2

    start, errors = bench.weights["weights"], np.empty((1, 1, 5, 96), np.float32)
    way = 1e-4 * bench.noise(start.shape)
    change = (loss({"weights": start + way}) - loss({"weights": start - way})) / 2
    found = bench.run().astype(np.float32)
    assert vision.squared_error(errors, found, wanted, 90) == pytest.approx(
        np.square(flat(found) - wanted)[:, :90].sum(), rel=1e-5
    )
    assert (bench.back(errors)[1]["weights"] * way).sum() == pytest.approx(change, rel=0.02)


def test_the_sparsity_penalty_is_the_divergence_and_has_its_slope(isa):
    bench = Bench(Sparsity(0.1, 2), (1, 1, 9))
    given, way = special.expit(bench.given), 1e-3 * bench.noise(bench.given.shape)
    way[..., COUNT:] = 0

    def penalty(activity):
        bench.run(activity)
        return bench.update.penalty

    change, means = (penalty(given + way) - penalty(given - way)) / 2, given[..., :COUNT].mean(-1)
    divergence = special.rel_entr(0.1, means) + special.rel_entr(0.9, 1 - means)
    assert penalty(given) == pytest.approx(2 * COUNT * divergence.sum(), rel=1e-5)
    assert (bench.back(0 * given)[0] * way).sum() == pytest.approx(change, rel=0.01)


def test_topographic_icas_gradient_is_the_slope_of_its_loss(isa):
    bench = Bench(Topography(4, 3), (1, 1, 12))
    start, way = bench.weights["basis"], 1e-3 * bench.noise((1, 12, 16))

    def at(basis):
        bench.run(weights={"basis": basis})
        return bench.op.gradient(bench.given, COUNT)

    change = (at(start + way)[0] - at(start - way)[0]) / 2
    assert (at(start)[1] * way).sum() == pytest.approx(change, rel=0.01)


def test_a_sparse_code_meets_the_conditions_of_the_optimum(isa):
    bench = Bench(Atoms(30, 0.5, 1000), (1, 1, 12))
    codes, atoms = flat(bench.run()), bench.weights["basis"][0]
    pull = atoms.T @ (flat(bench.given) - atoms @ codes)
    assert np.abs(pull).max() < 0.501
    np.testing.assert_allclose(pull[codes != 0], 0.5 * np.sign(codes[codes != 0]), atol=2e-3)
    assert 0.05 < (codes != 0).mean() < 0.4


@pytest.mark.parametrize("count", [1, 20, 64, 107])
def test_a_decorrelated_step_divides_the_inputs_by_their_covariance(count, isa):
    bench = Bench(Dense(19, "linear"), (3, 3, 5), count)
    bench.given += 2
    errors = bench.noise(bench.run(decorrelates=True).shape)
    expected = np.zeros((46, 19))
    for some in np.split(np.arange(count), [64] * (count > 64)):
        inputs = np.vstack([flat(bench.given)[:, some], np.ones(len(some))])
        ridge = 2 * np.square(inputs).sum() / len(some)
        whiter = np.linalg.solve(np.eye(46) + inputs @ inputs.T / ridge, inputs)
        whiter *= np.linalg.norm(inputs) / np.linalg.norm(whiter)
        expected += whiter @ flat(errors)[:, some].T
    np.testing.assert_allclose(bench.back(errors)[1]["weights"][0], expected, atol=2e-3)


def test_penalties_shrink_the_weights_and_leave_the_biases(isa):
    bench = Bench(Local(5, 3))
    before, errors = bench.weights["weights"], 0 * bench.run(l1=0.05, l2=0.25)
    bench.back(errors)
    expected = np.sign(before) * np.maximum(0.75 * np.abs(before) - 0.05, 0)
    expected[:, -1] = before[:, -1]
    np.testing.assert_allclose(before + bench.moves()["weights"], expected, atol=1e-6)


def test_of_values_that_tie_in_a_max_pool_only_one_takes_the_error(isa):
    bench = Bench(MaxPool(2))
    errors = np.ones_like(bench.run(np.ones_like(bench.given)))
    assert bench.back(errors)[0].sum() == errors.sum()


def test_dropout_is_fair_and_the_same_on_every_instruction_set(isa, monkeypatch):
    ones = np.ones((200, 512), np.float32)
    first, second, plain = (np.empty_like(ones) for _ in range(3))
    vision.dropout(first, ones, 0.25, 1)
    vision.dropout(second, ones, 0.25, 2)
    monkeypatch.setenv("CHARES_ISA", "baseline")
    vision.dropout(plain, ones, 0.25, 1)
    assert (first == plain).all()
    assert ((first == 0).mean(), first.mean()) == pytest.approx((0.25, 1), abs=0.01)
    for other in (second, np.roll(first, 1, 0), np.roll(first, 1, 1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.015


@pytest.mark.parametrize("steps", [1, 5])
def test_a_tiny_rbms_exact_likelihood_rises(steps, isa):
    bench = Bench(BoltzmannLayer(4, "sigmoid", steps=steps), (1, 1, 6), 32)
    patterns = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1], [1, 0, 1, 0, 1, 0]], np.float32)
    given = patterns[np.arange(32) % 3].T.reshape(1, 1, 6, 32).copy()
    bench.run(given)
    [weights] = bench.architecture.unpack(bench.runner.table)

    def log_likelihood():
        def weight(visible):
            table = weights["weights"][0].astype(float)
            hidden = np.logaddexp(visible @ table[:-1] + table[-1], 0).sum(axis=1)
            return visible @ weights["visible"].ravel() + hidden

        everything = np.array(list(itertools.product([0, 1], repeat=6)))
        return weight(patterns).mean() - special.logsumexp(weight(everything))

    curve = [log_likelihood()]
    for stage in range(3):
        for step in range(100):
            bench.op.learn(given, BatchUpdate(32, 0.1, 100 * stage + step))
        curve.append(log_likelihood())
    assert curve == sorted(curve)
    assert curve[0] < -4
    assert -2.3 < curve[-1] < np.log(1 / 3)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_images_are_shown_whole_or_through_their_views(dtype, isa):
    random, shape = np.random.default_rng(0), (9, 11, 3)
    pixels, chosen = random.integers(256, size=(30, *shape)).astype(dtype), random.permutation(20)
    values = pixels[chosen] / (255 if dtype == np.uint8 else 1)
    shown = np.ones((*shape, 32), np.float32)
    gallery = vision.ImageArray(pixels, 2, -1)
    gallery.load_batch(shown, chosen, None)
    np.testing.assert_allclose(np.moveaxis(shown, 3, 0)[:20], 2 * values - 1, atol=1e-4)
    assert not shown[..., 20:].any()

    looks = views.jittered(Jitter(2.5, 0.3, 40), shape, 20, random)
    gallery.load_batch(shown, chosen, looks)
    for at, (image, look) in enumerate(zip(values, looks, strict=True)):
        expected = ndimage.affine_transform(image[..., 1], look, order=1, mode="nearest")
        np.testing.assert_allclose(shown[:, :, 1, at], 2 * expected - 1, atol=1e-5 * values.max())


def test_jitter_keeps_to_its_bounds_and_turns_about_the_centre():
    random, centre = np.random.default_rng(0), [4, 5, 1]
    looks = views.jittered(Jitter(0, 0.2, 30), (9, 11, 1), 2000, random)
    np.testing.assert_allclose(looks @ centre, np.tile([4, 5], (2000, 1)), atol=1e-5)
    angles = np.degrees(np.arctan2(looks[:, 1, 0], looks[:, 0, 0]))
    scales = np.linalg.det(looks[..., :2]) ** -0.5
    assert [angles.min(), angles.max()] == pytest.approx([-30, 30], abs=0.2)
    assert [scales.min(), scales.max()] == pytest.approx([0.8, 1.2], abs=0.002)
    shifts = views.jittered(Jitter(2), (9, 11, 1), 500, random)[..., 2]
    assert set(shifts.ravel()) == {-2, -1, 0, 1, 2}
