"""Passes of dual coordinate descent over one shard. native/linear/dual.h has the mathematics.

Shrinking follows LIBLINEAR: an example at a bound, whose gradient lies beyond the last pass's
projected gradients, rests. Here it rests until the next measurement, which sees every example.
"""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from chares import InputError
from chares.learners.data.shards import Shard
from chares.learners.protocols import Pass, Share, Tally
from chares.native import linear
from chares.native.arrays import Doubles, Floats, Ints, aligned_copy, aligned_zeros

_SLICE_WORK = 4_000_000  # for one kernel call: 10 to 30 ms
_ROW_WORK = 10  # the fixed cost of a row, in non-zeros
_LARGEST_NORM = 1e24


@dataclass(frozen=True)
class DualProblem:
    first_class: int
    classes: int
    features: int
    cost: float
    bias: float
    squared: bool
    tolerance: float

    @property
    def width(self) -> int:
        return min(width for width in linear.WIDTHS if width >= self.classes)

    def first_weights(self) -> Floats:
        return aligned_zeros((self.features + 1, self.width))

    def open(self, shard: Shard, rows: Ints, seed: int, state: "DualState | None") -> "DualSweep":
        if state is None:
            never = np.full(self.classes, np.inf, np.float32)
            alpha = aligned_zeros((len(shard.rows), self.width))
            state = DualState(alpha, rows.copy(), never, -never)
        else:
            state.alpha = aligned_copy(state.alpha)
        return DualSweep(self, shard, rows, seed, state)

    def merit(self, weights: Floats, tally: Tally) -> Doubles:
        """The dual objective."""
        return tally.merit - self.penalty(weights)

    def penalty(self, weights: Floats) -> Doubles:
        return linear.column_moments(weights)[1, : self.classes] / 2

    def trim(self, weights: Floats) -> Floats:
        return weights[:, : self.classes]


@dataclass
class DualState:
    alpha: Floats
    active: Ints
    rest_above: Floats
    rest_below: Floats
    passes: int = 0
    previous: Floats | None = None  # alpha a pass ago, once there is momentum


class DualSweep:
    def __init__(
        self, problem: DualProblem, shard: Shard, rows: Ints, seed: int, state: DualState
    ) -> None:
        self.state = state
        self._problem, self._shard, self._rows, self._seed = problem, shard, rows, seed
        self._row_work = _ROW_WORK + len(shard.rows.ids) // max(len(shard.rows), 1)
        self._norms = linear.squared_norms(shard.rows) + np.float32(problem.bias**2)
        if self._norms.max(initial=0) > _LARGEST_NORM:
            raise InputError(
                "an example's features have a length over 1e12, which is too large to train on; "
                "scale real features to about -1 to 1"
            )
        self._kernel = self._bind()

    def sweep(self, weights: Floats, share: Share) -> Pass:
        problem, state = self._problem, self.state
        if share.momentum is not None:
            if state.previous is None:
                state.previous = aligned_copy(state.alpha)
                self._kernel = self._bind()
            linear.extrapolate(state.alpha, state.previous, share.momentum)
        linear.shuffle(state.active, self._seed, self._shard.number, state.passes)
        work = len(state.active) * self._row_work + state.alpha.size // 16
        self._kernel.begin(state.rest_above, state.rest_below, share.coupling, share.keep)
        found = yield from self._visit(weights, state.active, descend=True)
        state.passes += 1
        sums, squares = linear.column_moments(state.alpha)[:, : problem.classes]
        merit = sums - problem.squared * squares / (4 * problem.cost)
        # Half of Σα is the optimum with the squared hinge, and at least half of it with the hinge.
        return Tally(sums / 2, found.gap, merit, work)

    def measure(self, weights: Floats) -> Pass:
        self._kernel.begin(self.state.rest_above, self.state.rest_below)
        found = yield from self._visit(weights, self._rows.copy(), descend=False)
        objective = found.loss
        if self._shard.number == 0:  # the penalty is to be counted once
            objective += self._problem.penalty(weights)
        return Tally(
            objective, found.gap, np.zeros_like(objective), len(self._rows) * self._row_work
        )

    def _bind(self) -> linear.Dual:
        problem, state = self._problem, self.state
        return linear.Dual(
            self._shard.rows,
            self._shard.labels,
            self._norms,
            state.alpha,
            state.alpha if state.previous is None else state.previous,
            classes=range(problem.first_class, problem.first_class + problem.classes),
            features=problem.features,
            bias=problem.bias,
            cost=problem.cost,
            squared=problem.squared,
        )

    def _visit(
        self, weights: Floats, order: Ints, *, descend: bool
    ) -> Generator[None, None, linear.Tally]:
        kept = [order[:0]]
        size = max(_SLICE_WORK // self._row_work, 1)
        for start in range(0, len(order), size):
            if start:
                yield
            kept.append(self._kernel.visit(weights, order[start : start + size], descend=descend))
        found = self._kernel.tally()
        self.state.active = np.concatenate(kept)
        self.state.rest_above = np.where(found.highest > 0, found.highest, np.inf)
        self.state.rest_below = np.where(found.lowest < 0, found.lowest, -np.inf)
        return found
