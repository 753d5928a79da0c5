"""Passes of dual coordinate descent over one shard. native/linear/lanes/dual.h has the mathematics.

Shrinking follows LIBLINEAR: an example at a bound, whose gradient is large beside the last pass's
projected gradients, rests. Here it rests until the next measurement, which sees every example.
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import numpy as np

from chares import saved_as
from chares.learners.data.shards import Shard
from chares.learners.linear.objective import Objective, row_work, slices
from chares.learners.linear.polish import polish
from chares.learners.strategies.sharded_problems import Pass, PassSettings, PassStatistics
from chares.native import linear
from chares.native.arrays import Doubles, Floats, Ints, aligned_copy, aligned_zeros
from chares.native.linear.descent import Dual, PassStats, shrinking_bounds

_POLISH = 0.01  # the part of a pass's gap that polishing leaves


@saved_as("chares:DualProblem")
@dataclass(frozen=True)
class DualProblem:
    objective: Objective
    tolerance: float

    def first_weights(self) -> Floats:
        return aligned_zeros((self.objective.features + 1, self.objective.width))

    def open(self, shard: Shard, rows: Ints, seed: int, state: "DualState | None") -> "DualSweep":
        return DualSweep(self, shard, rows, seed, state)

    def dual_objective(self, weights: Floats, statistics: PassStatistics) -> Doubles | None:
        """The dual objective."""
        return statistics.partial_dual - self.penalty(weights)

    def penalty(self, weights: Floats) -> Doubles:
        outputs = self.objective.outputs
        return (
            linear.column_moments(weights.reshape(-1, 1) if outputs == 1 else weights)[1, :outputs]
            / 2
        )

    def solution(self, weights: Floats, owned: list[Any]) -> Floats:
        return weights[: self.objective.features + 1, : self.objective.columns]


@saved_as("chares:DualState")
@dataclass
class DualState:
    alpha: Floats
    active: Ints
    bounds: tuple[Floats, Floats]  # the gradients beyond which an example rests
    worth: Doubles  # this shard's part of the dual objective, less the penalty
    passes: int = 0
    previous: Floats | None = None  # alpha a pass ago, once there is momentum


class DualSweep:
    polishes = True

    def __init__(
        self, problem: DualProblem, shard: Shard, rows: Ints, seed: int, state: DualState | None
    ) -> None:
        objective = problem.objective
        if state is None:
            alpha = aligned_zeros((len(shard.rows), objective.width))
            state = DualState(
                alpha, rows.copy(), shrinking_bounds(objective.outputs), np.zeros(objective.outputs)
            )
        else:
            state.alpha = aligned_copy(state.alpha)
        self.state, self.problem, self.shard, self.rows, self._seed = (
            state,
            problem,
            shard,
            rows,
            seed,
        )
        self._row_work = row_work(shard.rows) * max(objective.width // 16, 1)
        self._norms = linear.squared_norms(shard.rows) + np.float32(objective.bias**2)
        self._examples = objective.bind(shard)
        self._kernel = self._bind()

    def sweep(self, weights: Floats, share: PassSettings) -> Pass:
        state = self.state
        work = len(state.active) * self._row_work
        if share.momentum is not None:
            if state.previous is None:
                state.previous = aligned_copy(state.alpha)
                self._kernel = self._bind()
            linear.extrapolate(state.alpha, state.previous, share.momentum)
            work += state.alpha.size // 16
        linear.shuffle(state.active, self._seed, self.shard.number, state.passes)
        self._kernel.begin(*state.bounds, share.coupling, share.keep)
        found = yield from self._visit(weights, state.active, descend=True)
        state.passes += 1
        state.worth = state.worth + found.gain
        work += yield from self._polish(weights, found.gap)
        # At the optimum, the worth is the objective plus the penalty, and so at most twice it.
        return PassStatistics(state.worth / 2, found.gap, state.worth / 2, state.worth, work)

    def measure(self, weights: Floats) -> Pass:
        self._kernel.begin(*self.state.bounds)
        found = yield from self._visit(weights, self.rows.copy(), descend=False)
        objective = found.loss
        if self.shard.number == 0:  # the penalty is to be counted once
            objective += self.problem.penalty(weights)
        work = len(self.rows) * self._row_work
        return PassStatistics(objective, found.gap, objective, self.state.worth, work)

    def local_result(self) -> None:
        pass

    def _polish(self, weights: Floats, gaps: Doubles) -> Generator[None, None, int]:
        """With other shards to allow for, a closer fit to this one's examples would be wasted."""
        state, objective = self.state, self.problem.objective
        is_sparse = self.polishes and objective.loss in ("hinge", "squared_hinge")
        if self.shard.shards > 1 or not is_sparse:
            return 0
        enough = self.problem.tolerance * state.worth / 2
        wanted = np.where(gaps > enough / 2, np.maximum(enough / 5, _POLISH * gaps), np.inf)
        gains, work = yield from polish(
            objective,
            self.shard,
            self._norms,
            weights,
            state.alpha,
            wanted,
            self._seed ^ state.passes,
        )
        state.worth = state.worth + gains
        return work

    def _bind(self) -> Dual:
        state = self.state
        previous = state.alpha if state.previous is None else state.previous
        return Dual(self._examples, self._norms, state.alpha, previous)

    def _visit(
        self, weights: Floats, order: Ints, *, descend: bool
    ) -> Generator[None, None, PassStats]:
        kept: list[Ints] = []
        for rows in slices(order, self._row_work):
            if kept:
                yield
            kept.append(self._kernel.visit(weights, rows, descend=descend))
        found = self._kernel.stats.take()
        self.state.active = np.concatenate(kept)
        self.state.bounds = shrinking_bounds(len(found.gap), found)
        return found
