"""The figures are those of the tests of emer/leabra, at its tag v1.2.10."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from chares.learners import Area, Pathway
from chares.learners.leabra.anatomy import Anatomy, linear_of
from chares.learners.leabra.column import ColumnExchange
from chares.learners.leabra.parts import Physiology
from chares.learners.leabra.trial import LearningNetwork
from chares.learners.leabra.wiring import Wiring
from chares.native.leabra import Nxx1, enhance


def area(name, units, pools=1, **options):
    return Area(name, units, pools, **{"inhibition": 1.8, "activity": 0.15} | options)


def network_of(anatomy, weights, column=0, columns=1):
    wiring = Wiring(anatomy, column, columns)
    return LearningNetwork(wiring, wiring.pack(weights, anatomy.initial_activities()))


def weights_of(*networks):
    found = [np.full(shape, np.nan, np.float32) for shape in networks[0].wiring.anatomy.shapes]
    for each in networks:
        each.wiring.unpack(each.table, found)
    return found


def enhanced(linear):
    return 1 / (1 + ((1 - linear.astype(float)) / linear) ** 6)


def near(values, within=1e-6):
    return pytest.approx(values, abs=within)


def test_the_activation_function(isa):
    drives = np.float32([-0.01, 0, 0.01, 0.02, 0.05, 0.1, 0.5, -1] * 2)
    wanted = [0.00046865, 0.09476762, 0.47916666, 0.65277773, 0.8333333, 0.90909094, 0.98039216, 0]
    assert Nxx1()(drives)[:8] == near(wanted, 2e-7)


def test_contrast_enhancement_and_its_inverse(isa):
    linear = linear_of(np.full(16, 0.15, np.float32))
    assert linear == near(0.42822415, 1e-7)
    linear[1:3] = 0, 1
    enhance(linear, linear)
    assert linear[:3] == near([0.15, 0, 1], 2e-7)


def pair(**physiology):
    areas = area("V1", 1), area("Output", 1, inhibition=0)
    anatomy = Anatomy(areas, (Pathway("V1", "Output"),), Physiology(**physiology))
    return network_of(anatomy, [np.full((1, 1, 1), 0.5, np.float32)])


def test_one_neuron_under_a_rising_input(isa):
    network, states = pair(leak=0.2), []
    network.begin(np.zeros((1, 1)))
    sheet = network.sheet
    for raw in (0.01, 0.03, 0.06, 0.10, 0.15, 0.25, 0.45, 0.75):
        sheet.given[16] = raw
        sheet.run(1)
        states += sheet.excitation[16], sheet.potential[16], sheet.activity[16]
    assert states[-6:] == near([0.3831916, 0.5083197, 0.2933548, 0.6451976, 0.5918249, 0.5022214])


@pytest.mark.parametrize(
    ("product", "threshold", "change"),
    [(0.02, 0.1, -0.08), (0.3, 0.2, 0.1), (0.005, 0.1, -0.045), (0.00009, 0.1, 0)],
)
def test_xcal(isa, product, threshold, change):
    network = pair(normalise=False, momentum=False)
    network.averages[1:, 0], network.averages[2, 16] = 1, threshold
    network.averages[1, 16] = (product - 0.1 * threshold) / 0.9
    network.learn(np.zeros((2, 5)), rate=1)
    assert weights_of(network)[0].item() == near(0.5 + change / 2, 1e-7)


def tiny(**physiology):
    areas = tuple(area(name, 1, (1, 4), pool_inhibition=0) for name in ("V1", "Hidden", "Output"))
    pathways = Pathway("V1", "Hidden", tile=1), Pathway("Hidden", "Output", tile=1, back=0.2)
    anatomy = Anatomy(areas, pathways, Physiology(leak=0.2, **physiology))
    return network_of(anatomy, [np.full(shape, 0.5, np.float32) for shape in anatomy.shapes])


def test_the_tiny_network_settles(isa):
    network, one_hot = tiny(), np.eye(4)[:, :, None]

    def state(number):
        at, sheet = network.wiring.spans[number].start, network.sheet
        now = sheet.activity[at], sheet.excitation[at], sheet.inhibition(number)
        return [*now, *network.averages[1:, at]]

    network.begin(one_hot[0])
    assert network.slow[64] == near(0.3975)
    network.sheet.run(25)
    assert state(1) == near([0.9427379, 0.4741736, 0.4575286, 0.9422413, 0.8162388])
    assert state(2) == near([0.9414468, 0.4710785, 0.4553469, 0.9396746, 0.7438192])
    network.sheet.run(50)
    assert network.clamp_target(0)
    network.sheet.run(25)
    assert state(1) == near([0.9431544, 0.4749999, 0.4581695, 0.9431543, 0.9430822])
    assert state(2) == near([0.95, 0.4711402, 0.4595130, 0.9499999, 0.9492211])
    network.learn(network.sums(), 0.04)
    network.begin(one_hot[1])
    assert network.slow[[64, 80]] == near([0.5935205, 0.3577513])
    assert network.hebbian[[64, 80]] == near([0.00085531, 0.00034287], 1e-8)


@pytest.mark.parametrize(
    ("options", "lower", "upper"),
    [
        (False, [0.5000100, 0.5000333, 0.5000293, 0.5000254], [0.5000866] + [0.5000876] * 3),
        (True, [0.5001520, 0.5004996, 0.5004417, 0.5003805], [0.5013011] + [0.5013164] * 3),
    ],
)
def test_the_tiny_network_learns(isa, options, lower, upper):
    network, found = tiny(normalise=options, momentum=options), []
    for unit in range(4):
        network.trial(np.eye(4)[unit, :, None], unit, 0.04)
        found.append([enhanced(each[unit]).item() for each in weights_of(network)[:2]])
    assert np.ravel(found, "F") == near(lower + upper)


def deep(seed=0, delay=0, units=(5, 20, 7, 70)):
    """With two cut areas, and a pathway of each kind: tiled, whole, lateral and skipping."""
    areas = (
        area("V1", units[0], (4, 6)),
        area("V2", units[1], (3, 4), feedback=0.5),
        area("V4", units[2], (1, 3)),
        area("IT", units[3], adapts=False),
        area("Output", 6, inhibition=2.4),
    )
    pathways = (
        Pathway("V1", "V2", tile=(2, 3), strength=1.2),
        Pathway("V2", "V2", tile=2, share=0.05),
        Pathway("V2", "V4", tile=2),
        Pathway("V1", "IT", share=0.3),
        Pathway("V4", "IT"),
        Pathway("IT", "Output"),
    )
    anatomy, random = Anatomy(areas, pathways, Physiology(delay=delay)), np.random.default_rng(seed)
    shape = 4, 24, units[0]
    patterns = np.float32(random.random(shape) * (random.random(shape) < 0.25))
    return anatomy, anatomy.initial_weights(random), patterns


class Dense:
    """The same equations, on full matrices in double precision. Rounding can tip a unit over a
    threshold, and the two would then drift apart, so it goes on from the pupil's activity."""

    def __init__(self, anatomy, weights):
        self.anatomy, self.linear, self.trials = anatomy, self.spread(anatomy, weights), 0
        self.joined = [each > 0 for each in self.linear]
        self.momenta, self.norms = [0] * len(weights), [0] * len(weights)
        self.averages = [np.full((3, size), 0.15) for size in anatomy.sizes]
        self.slow = [np.full(size, 0.4) for size in anatomy.sizes]
        self.expected = [each.activity for each in anatomy.areas]
        self.correlation = [None] * len(anatomy.areas)

    @staticmethod
    def spread(anatomy, weights):
        found = []
        for projection, blocks in zip(anatomy.projections, weights, strict=True):
            pools = [
                anatomy.areas[at].pool_count for at in (projection.sender, projection.receiver)
            ]
            full = np.zeros((pools[0], blocks.shape[1], pools[1], blocks.shape[2]))
            full[projection.blocks[:, 0], :, projection.blocks[:, 1]] = blocks
            found.append(full.reshape(anatomy.sizes[projection.sender], -1))
        return found

    def trial(self, network, pattern, label):
        network.begin(pattern)
        anatomy, sizes = self.anatomy, self.anatomy.sizes
        self.slow = [
            np.maximum(x + (2.5 * y[2] - x) / 10, 0.2)
            for x, y in zip(self.slow, self.averages, strict=True)
        ]
        used = [
            scale * v**6 / (v**6 + (1 - v) ** 6)
            for scale, v in zip(anatomy.scales(self.expected), self.linear, strict=True)
        ]
        y, sent, ge = ([np.zeros(size) for size in sizes] for _ in range(3))
        v, back = [np.full(size, 0.4) for size in sizes], [[0, 0] for _ in sizes]
        y[0] = np.minimum(pattern.ravel(), 0.95)
        queue = [[0] * len(sizes)] * anatomy.physiology.delay
        for cycle in range(100):
            if cycle == 75:
                minus = list(y)
                network.clamp_target(label)
            network.sheet.run(1)
            due = [np.where(each > 0.1, each, 0) for each in y]
            sent = [np.where(abs(x - z) > 0.005, x, z) for x, z in zip(due, sent, strict=True)]
            queue.append([0] * len(sizes))
            for projection, weights in zip(anatomy.projections, used, strict=True):
                queue[-1][projection.receiver] += sent[projection.sender] @ weights
            raw = queue.pop(0)
            for at, each in list(enumerate(anatomy.areas))[1:]:
                ge[at] += (raw[at] - ge[at]) / 1.4
                gi = 0
                for k, (groups, gain) in enumerate([(1, each.inhibition), (each.pool_count, 1.8)]):
                    fed, active = (x[at].reshape(groups, -1).mean(1) for x in (ge, y))
                    back[at][k] += ((1 if k else each.feedback) * active - back[at][k]) / 1.4
                    own = gain * (np.maximum(fed - 0.1, 0) + back[at][k]) * (groups > k)
                    gi = np.maximum(gi, own.repeat(sizes[at] // groups))
                v[at] += (ge[at] * (1 - v[at]) + 0.1 * (0.3 - v[at]) + gi * (0.25 - v[at])) / 3.3
                is_quiet = (y[at] < 0.01) & (v[at] <= 0.5)
                drive = np.where(is_quiet, v[at] - 0.5, ge[at] - 0.5 * gi - 0.04)
                y[at] = y[at] + (self.response(drive) - y[at]) / 3.3
            if cycle >= 75:
                y[-1] = 0.95 * np.eye(sizes[-1])[label]
            found = [
                x.of(network.sheet.activity).ravel().astype(float) for x in network.wiring.spans
            ]
            assert abs(np.concatenate(found) - np.concatenate(y)).max() < 2e-4
            y = found
            for now, (a, s, m) in zip(y, self.averages, strict=True):
                a += (now - a) / 2
                s += (a - s) / 2
                m += (s - m) / 10
        self.learn(minus, y)
        network.learn(network.sums(), 0.04)
        assert min(map(max, y)) > 0.2

    @staticmethod
    def response(x):
        foot, gained = 0.33 * 0.5**0.8, 100 * abs(x) * (1 - 0.1 * np.maximum(1 - x / 0.05, 0))
        above = np.where(
            x < 0.01, foot / 2 + (0.92 / 1.92 - foot / 2) * x / 0.01, gained / (gained + 1)
        )
        return np.where(x < 0, foot / (1 + np.exp(np.minimum(-600 * x, 500))), above)

    def learn(self, minus, plus):
        def xcal(p, threshold):
            return np.where(p < 1e-4, 0, np.where(p > 0.1 * threshold, p - threshold, -9 * p))

        for at, projection in enumerate(self.anatomy.projections):
            (_, si, mi) = self.averages[projection.sender]
            (_, sj, mj) = self.averages[projection.receiver]
            product = np.outer(0.9 * si + 0.1 * mi, 0.9 * sj + 0.1 * mj)
            slow = self.slow[projection.receiver]
            d = xcal(product, np.outer(mi, mj))
            if self.trials and projection.receiver < len(plus) - 1:
                error = max(1 - self.correlation[projection.receiver], 0.01)
                d += 0.4999 / 2.3 * (slow - 0.2) * error * xcal(product, slow)
            d, awake = d * self.joined[at], np.c_[(si >= 0.01) | (mi >= 0.01)]
            norms = np.maximum(0.999 * self.norms[at], abs(d))
            self.norms[at] = np.where(awake, norms.max(1, keepdims=True), self.norms[at])
            self.momenta[at] = np.where(awake, 0.9 * self.momenta[at] + d, self.momenta[at])
            step = awake * 0.04 * 0.015 * self.momenta[at] / np.maximum(norms, 1e-3)
            v = self.linear[at]
            v += step * np.where(step > 0, 1 - v, v)
        for at, each in enumerate(self.anatomy.areas):
            alike, usual = np.corrcoef(minus[at], plus[at])[0, 1], self.correlation[at]
            self.correlation[at] = usual + (alike - usual) / 100 if self.trials else alike
            if each.adapts:
                self.expected[at] += (plus[at].mean() - self.expected[at]) / (
                    100 if self.trials else 2
                )
        self.trials += 1


@pytest.mark.parametrize("delay", [0, 2])
def test_a_network_of_pools_follows_the_equations(isa, delay):
    anatomy, weights, patterns = deep(delay=delay)
    network, dense = network_of(anatomy, weights), Dense(anatomy, weights)
    for label, pattern in enumerate(patterns):
        dense.trial(network, pattern, label)
    pairs = zip(
        Dense.spread(anatomy, weights), Dense.spread(anatomy, weights_of(network)), strict=True
    )
    for (first, found), wanted in zip(pairs, dense.linear, strict=True):
        assert abs(found - wanted).sum() < 0.01 * abs(wanted - first).sum()


def test_net_input_is_divided_by_the_senders_that_should_be_active():
    areas = area("V1", 20, 10), area("V4", 49, 5), area("IT", 100), area("Output", 20)
    pathways = Pathway("V1", "V4", tile=4), Pathway("V4", "IT"), Pathway("IT", "Output")
    anatomy = Anatomy(areas, pathways, Physiology())
    assert (sum(anatomy.sizes), anatomy.synapses) == (3345, 641_000)
    wanted = [1 / 1.1 / 34, 1 / 1.1 / 61, 0.1 / 1.1 / 10, 1 / 10, 0.1 / 1.1 / 1]
    assert anatomy.scales([0.1, 0.05, 0.1, 0.01]) == pytest.approx(wanted)
    seen = anatomy.projections[0].blocks[:16, 0]
    assert seen.tolist() == [10 * y + x for y in (9, 0, 1, 2) for x in (9, 0, 1, 2)]


@settings(max_examples=12)
@given(
    st.integers(0, 99), st.integers(2, 7), st.integers(0, 2), st.tuples(*[st.integers(2, 40)] * 4)
)
def test_columns_have_the_whole_networks_activity_in_every_cycle(seed, count, delay, units):
    anatomy, weights, patterns = deep(seed, delay, units)
    whole = network_of(anatomy, weights)
    columns = [network_of(anatomy, weights, at, count) for at in range(count)]
    exchanges = list(map(ColumnExchange, columns))
    for label, pattern in enumerate(patterns):
        for each in (whole, *columns):
            each.begin(pattern)
        for cycle in range(100):
            for each in (whole, *columns):
                if cycle == 75:
                    each.clamp_target(label)
                each.sheet.send()
            for exchange, heard in zip(
                exchanges, zip(*map(ColumnExchange.outgoing, exchanges), strict=True), strict=True
            ):
                exchange.take_in(heard)
            for each in (whole, *columns):
                each.sheet.fire()
            together = np.max([each.sheet.activity for each in columns], axis=0)
            assert np.array_equal(together, whole.sheet.activity)
        whole.learn(whole.sums(), 0.04)
        told = zip(*map(ColumnExchange.summarise, exchanges), strict=True)
        for exchange, heard in zip(exchanges, told, strict=True):
            exchange.conclude(heard, 0.04)
    assert all(map(np.array_equal, weights_of(*columns), weights_of(whole)))
