"""LVis's equations in dense NumPy: every synapse sends in every cycle, and learns in every trial.

It is single precision, multiplies only the joined pools, and works out the input's part once.
"""

import numpy as np

from chares.learners.leabra.anatomy import Anatomy

FOOT = 0.33 * 0.5**0.8


def response(x: np.ndarray) -> np.ndarray:
    gained = 100 * abs(x) * (1 - 0.1 * np.maximum(1 - 20 * x, 0))
    above = np.where(x < 0.01, FOOT / 2 + (0.92 / 1.92 - FOOT / 2) * 100 * x, gained / (gained + 1))
    return np.where(x < 0, FOOT / (1 + np.exp(np.clip(-600 * x, 0, 50))), above)


def xcal(product: np.ndarray, threshold: np.ndarray) -> np.ndarray:
    return np.where(product > 0.1 * threshold, product - threshold, -9 * product)


def enhanced(linear: np.ndarray) -> np.ndarray:
    odds = (1 - linear) / linear
    return 1 / (1 + np.square(odds * odds * odds))


class Network:
    """Units are [pools, units], and weights [receiving pools, senders, units]."""

    def __init__(self, anatomy: Anatomy, seed: int = 0) -> None:
        self.anatomy, self.senders, self.linear = anatomy, [], []
        self.shapes = [(each.pool_count, each.units) for each in anatomy.areas]
        weights = anatomy.initial_weights(np.random.default_rng(seed))
        for projection, blocks in zip(anatomy.projections, weights, strict=True):
            order = projection.blocks[:, 1].argsort()
            (pools, units) = self.shapes[projection.receiver]
            self.senders.append(projection.blocks[order, 0].reshape(pools, -1))
            self.linear.append(blocks[order].reshape(pools, -1, units))
        self.weights = list(map(enhanced, self.linear))
        self.momenta = [np.zeros_like(each) for each in self.linear]
        self.norms = [
            np.zeros(self.shapes[each.sender], np.float32) for each in anatomy.projections
        ]
        self.averages, self.slow = [self.filled(0.15) for _ in range(3)], self.filled(0.4)
        self.expected, self.correlation = anatomy.initial_activities(), np.ones(len(self.shapes))

    def filled(self, value: float) -> list[np.ndarray]:
        return [np.full(shape, value, np.float32) for shape in self.shapes]

    def seen(self, projection: int, values: np.ndarray) -> np.ndarray:
        return values[self.senders[projection]].reshape(len(self.senders[projection]), 1, -1)

    def trial(self, pattern: np.ndarray, label: int, rate: float) -> bool:
        anatomy, (brief, short, medium) = self.anatomy, self.averages
        scales, given = anatomy.scales(self.expected.tolist()), [0] * len(anatomy.projections)
        self.slow = [
            np.maximum(0.9 * x + 0.25 * y, 0.2) for x, y in zip(self.slow, medium, strict=True)
        ]
        y = self.filled(0)
        ge = self.filled(0)
        v = self.filled(0.4)
        feedback = [0] * len(self.shapes)
        y[0] = short[0] = medium[0] = np.minimum(pattern, 0.95)
        for cycle in range(100):
            if cycle == 75:
                minus = list(y)
            raw = [0] * len(y)
            for at, projection in enumerate(anatomy.projections):
                if projection.sender or not cycle:
                    sent = y[projection.sender] * (y[projection.sender] > 0.1)
                    given[at] = scales[at] * (self.seen(at, sent) @ self.weights[at])[:, 0]
                raw[projection.receiver] += given[at]
            for at in range(1, len(y)):
                ge[at] += (raw[at] - ge[at]) / 1.4
                feedback[at] += (y[at].mean(1, keepdims=True) - feedback[at]) / 1.4
                fed = ge[at].mean(1, keepdims=True) - 0.1
                whole = max(fed.mean(), 0) + feedback[at].mean()
                gi = anatomy.areas[at].inhibition * np.maximum(
                    np.maximum(fed, 0) + feedback[at], whole
                )
                v[at] += (ge[at] + 0.03 + 0.25 * gi - (ge[at] + 0.1 + gi) * v[at]) / 3.3
                is_quiet = (y[at] < 0.01) & (v[at] <= 0.5)
                drive = np.where(is_quiet, v[at] - 0.5, ge[at] - 0.5 * gi - 0.04)
                y[at] = y[at] + (response(drive) - y[at]) / 3.3
                if cycle >= 75 and at == len(y) - 1:
                    y[at] = np.float32(0.95) * (np.arange(y[at].size) == label)[None]
                brief[at] += (y[at] - brief[at]) / 2
                short[at] += (brief[at] - short[at]) / 2
                medium[at] += (short[at] - medium[at]) / 10
        self.learn(rate)
        for at, (before, after) in enumerate(zip(minus, y, strict=True)):
            self.correlation[at] += (
                np.corrcoef(before.ravel(), after.ravel())[0, 1] - self.correlation[at]
            ) / 100
            self.expected[at] += (after.mean() - self.expected[at]) / 100
        return minus[-1].argmax() == label

    def learn(self, rate: float) -> None:
        _, short, medium = self.averages
        recent = [0.9 * s + 0.1 * m for s, m in zip(short, medium, strict=True)]
        for at, projection in enumerate(self.anatomy.projections):
            i = projection.sender
            j = projection.receiver
            linear = self.linear[at]
            momenta = self.momenta[at]
            ours, before, norms = (
                self.seen(at, x).swapaxes(1, 2) for x in (recent[i], medium[i], self.norms[at])
            )
            product, slow = ours * recent[j][:, None], self.slow[j][:, None]
            change = xcal(product, before * medium[j][:, None])
            if j < len(recent) - 1:
                error = max(1 - float(self.correlation[j]), 0.01)
                change += 0.4999 / 2.3 * error * (slow - 0.2) * xcal(product, slow)
            change *= product >= 1e-4
            is_awake = np.maximum(ours, before) >= 0.01
            norms = np.maximum(0.999 * norms, abs(change))
            self.norms[at] *= 0.999
            np.maximum.at(
                self.norms[at], self.senders[at], norms.max(2).reshape(*self.senders[at].shape, -1)
            )
            np.copyto(momenta, 0.9 * momenta + change, where=is_awake)
            step = np.float32(0.015 * rate) * is_awake * momenta / np.maximum(norms, 0.001)
            linear += step * np.where(step > 0, 1 - linear, linear)
            self.weights[at] = enhanced(linear)
