"""A Leabra trial: the network settles on an input, then on the target, and learns from both."""

import math

import numpy as np

from chares.learners.leabra.anatomy import MINUS_CYCLES, PLUS_CYCLES
from chares.learners.leabra.wiring import Wiring
from chares.native import leabra
from chares.native.arrays import Doubles, Floats, aligned_zeros, offsets_of
from chares.native.leabra import ColumnState, Nxx1, Plasticity

_CLAMPED = np.float32(0.95)  # A clamped unit's activity is at most this.
_FIRST_AVERAGE, _FIRST_SLOW, _LEAST_SLOW = 0.15, 0.4, 0.2
_TIE_BREAK = 1e-6  # This much of the excitation is added, to decide when no output unit is active.

# The matrix is one cycle's step of the three running averages, under a constant activity. A trial
# leaves `_LEFT` of an input's medium average, and next to nothing of the other two.
_AVERAGING = np.array([[0.5, 0, 0], [0.25, 0.5, 0], [0.025, 0.05, 0.9]])
_LEFT = np.float32(np.linalg.matrix_power(_AVERAGING, MINUS_CYCLES + PLUS_CYCLES)[2].sum())


class SettlingNetwork:
    """A network, or one column of it, that does not learn. Its `weights` are contrast-enhanced, and
    may be shared with others."""

    def __init__(
        self, wiring: Wiring, weights: Floats, activities: Floats, averages: Floats | None = None
    ) -> None:
        self.wiring, self._weights, self._activities = wiring, weights, activities
        self._scales = np.zeros(len(wiring.anatomy.projections), np.float32)
        own = wiring.anatomy.physiology
        cells = Nxx1(own.gain, own.noise), own.leak, own.delay
        self.sheet = ColumnState(wiring.layout, weights, self._scales, *cells, averages)
        self._input = wiring.spans[0].of(self.sheet.activity)

    def begin(self, pattern: Floats) -> None:
        """Starts a trial, with the input clamped to a pattern of the shape [pools, units]."""
        self._scales[:] = self.wiring.anatomy.scales(self._activities.tolist())
        self.sheet.reset()
        np.minimum(pattern, _CLAMPED, out=self._input)

    def settle(self, pattern: Floats) -> None:
        self.begin(pattern)
        self.sheet.run(MINUS_CYCLES)

    def answers(self) -> Floats:
        """Returns how strongly the output favours each label."""
        output, sheet = self.wiring.spans[-1], self.sheet
        activity, excitation = output.of(sheet.activity), output.of(sheet.excitation)
        found: Floats = (activity + _TIE_BREAK * excitation).ravel()
        return found


class LearningNetwork(SettlingNetwork):
    """A network that learns the weights in its `table`. Its `memory` holds all other state that
    outlasts a trial."""

    def __init__(self, wiring: Wiring, table: Floats) -> None:
        size, weights, areas = wiring.layout.size, wiring.weight_count, len(wiring.spans)
        cuts = offsets_of([weights, 3 * size, size, wiring.norm_count, areas])
        self.table, self.memory = table, aligned_zeros((int(cuts[-1]),))
        sections = np.split(self.memory, cuts[1:-1])
        momenta, averages, self.slow, self.norms, self._correlation = sections
        self.averages = averages.reshape(3, size)
        self._recent, self.hebbian, self._minus, self._target = aligned_zeros((4, size))
        for span in wiring.spans:
            for each in self.averages:
                span.of(each)[...] = _FIRST_AVERAGE
        self.slow[:], self._correlation[:] = _FIRST_SLOW, np.nan
        super().__init__(wiring, aligned_zeros((weights,)), wiring.activities(table), averages)
        norms = self.norms if wiring.anatomy.physiology.normalise else None
        units = self._recent, self.slow, self.hebbian
        self._plasticity = Plasticity(wiring.linear(table), momenta, norms, *units)
        self._initial_activities = wiring.anatomy.initial_activities().tolist()
        self.enhance()

    def enhance(self) -> None:
        """Refreshes the contrast-enhanced weights after another replica has changed the table."""
        leabra.enhance(self._weights, self._plasticity.linear)

    def trial(self, pattern: Floats, label: int, rate: float) -> bool:
        """Runs a trial of a whole network, and returns whether its answer was right."""
        self.settle(pattern)
        is_right = self.clamp_target(label)
        self.sheet.run(PLUS_CYCLES)
        self.learn(self.sums(), rate)
        return is_right

    def begin(self, pattern: Floats) -> None:
        super().begin(pattern)
        spans, gain = self.wiring.spans, self.wiring.anatomy.physiology.long_term_gain
        slow, medium = self.slow[spans[1].start :], self.averages[2, spans[1].start :]
        np.maximum(0.9 * slow + 0.1 * gain * medium, _LEAST_SLOW, out=slow)
        for span, correlation in zip(spans[1:-1], self._correlation[1:-1].tolist(), strict=True):
            error = 0 if math.isnan(correlation) else max(1 - correlation, 0.01)
            factor = 0.4999 / (gain - _LEAST_SLOW) * error
            own = np.s_[span.start : span.end]
            self.hebbian[own] = (self.slow[own] - _LEAST_SLOW) * factor
        given, averages = self.sheet.activity[: spans[0].end], self.averages[:, : spans[0].end]
        averages[2] = given + _LEFT * (averages[1] - given)
        averages[:2] = given

    def clamp_target(self, label: int) -> bool:
        """Ends the minus phase by clamping the output, and returns whether its answer was right."""
        output = self.wiring.spans[-1]
        self._minus[:] = self.sheet.activity
        self._target[output.start :] = 0
        output.of(self._target)[divmod(label, output.units)] = _CLAMPED
        self.sheet.clamp(self._target)
        return int(self.answers().argmax()) == label

    def sums(self) -> Doubles:
        """Returns each area's sums of y⁺, y⁻, their squares and their product, in this column."""
        spans = self.wiring.spans
        found, first = np.zeros((len(spans), 5)), spans[1].start
        plus, minus = (each[first:].astype(float) for each in (self.sheet.activity, self._minus))
        starts = [each.start - first for each in spans[1:]]
        for at, each in enumerate((plus, minus, plus * plus, minus * minus, plus * minus)):
            found[1:, at] = np.add.reduceat(each, starts)
        found[0, 0] = self.sheet.activity[:first].sum()
        return found

    def learn(self, sums: Doubles, rate: float) -> None:
        """Changes the weights at the end of a trial, given the `sums` over whole areas."""
        anatomy = self.wiring.anatomy
        for at, (plus, minus, *products) in enumerate((sums / np.c_[anatomy.sizes]).tolist()):
            if anatomy.areas[at].adapts and plus >= 1e-4:
                expected = float(self._activities[at])
                step = 0.5 if expected == self._initial_activities[at] else 0.01
                self._activities[at] = expected + step * (plus - expected)
            spread = (products[0] - plus * plus) * (products[1] - minus * minus)
            correlation = (products[2] - plus * minus) / math.sqrt(spread) if spread > 0 else 0
            usual = float(self._correlation[at])
            if not math.isnan(usual):
                correlation = usual + 0.01 * (correlation - usual)
            self._correlation[at] = correlation
        np.add(0.9 * self.averages[1], 0.1 * self.averages[2], out=self._recent)
        own = anatomy.physiology
        rate *= (0.1 if own.momentum else 1) * (0.15 if own.normalise else 1)
        self.sheet.learn(self._plasticity, rate, 0.9 if own.momentum else 0)
