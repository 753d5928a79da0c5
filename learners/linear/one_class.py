"""The one-class SVM (Schölkopf et al., 2001), as the hinge's dual with one more constraint.

    primal   min  |w|² / 2 - ν n ρ + Σ max(0, ρ - w·x)
    dual     max  -|w|² / 2,   where w = Σ α x,  0 ≤ α ≤ 1  and  Σ α = ν n

Steps on pairs of examples would keep the sum, but could never move any of it to another shard. So
it is met by the method of multipliers. The bias's weight, which stands for -ρ, is an anchor plus
bias × (Σ α - ν n), and each pass moves the anchor up to it. The anchor is one more row of weights.

An example's own weight multiplies its loss and the bound on its α, and n is the sum of those.
"""

import dataclasses
from dataclasses import dataclass

import numpy as np

from chares import saved_as
from chares.learners.data.shards import Shard
from chares.learners.linear.dual import DualProblem, DualState, DualSweep
from chares.learners.strategies.sharded_problems import Pass, PassSettings, PassStatistics
from chares.native.arrays import Doubles, Floats, Ints, aligned_zeros


@saved_as("chares:OneClassProblem")
@dataclass(frozen=True)
class OneClassProblem(DualProblem):
    nu: float

    def first_weights(self) -> Floats:
        return aligned_zeros((self.objective.features + 2, 1))

    def open(self, shard: Shard, rows: Ints, seed: int, state: DualState | None) -> DualSweep:
        return OneClassSweep(self, dataclasses.replace(shard, labels=None), rows, seed, state)

    def dual_objective(self, weights: Floats, statistics: PassStatistics) -> None:
        return None

    def penalty(self, weights: Floats) -> Doubles:
        return super().penalty(weights[: self.objective.features])


class OneClassSweep(DualSweep):
    problem: OneClassProblem
    refines = False  # The anchor must move between passes.

    def sweep(self, weights: Floats, share: PassSettings) -> Pass:
        if self.state.passes == 0:
            weights[-2] -= share.averaged_passes * self.problem.objective.bias * self._alpha_sum()
        else:  # Shards that run at once each make the whole move, and those in a chain share it.
            step = share.averaged_passes / self.shard.shards
            weights[-2:] += (weights[-2] - weights[-1]) * step
        statistics = yield from super().sweep(weights[:-1], share)
        return self._completed(statistics, weights)

    def measure(self, weights: Floats) -> Pass:
        statistics = yield from super().measure(weights[:-1])
        rho = -self.problem.objective.bias * float(weights[-2, 0])
        objective = statistics.objective - rho * self._alpha_sum()
        return self._completed(dataclasses.replace(statistics, objective=objective), weights)

    def _alpha_sum(self) -> float:
        costs = self.shard.costs
        total = len(self.rows) if costs is None else float(costs[self.rows].sum(dtype=np.float64))
        return self.problem.nu * total

    def _completed(self, statistics: PassStatistics, weights: Floats) -> PassStatistics:
        """Counts the sum's error into the gap. The objective may be 0, so the scale has a floor."""
        if self.shard.number:
            return dataclasses.replace(statistics, scale=np.zeros(1))
        bias = self.problem.objective.bias
        error = abs(float(weights[-2, 0] - weights[-1, 0])) / bias
        gap = statistics.gap + bias**2 * error * (1 + error)
        scale = self.problem.penalty(weights) + bias**2
        return dataclasses.replace(statistics, gap=gap, scale=scale)
