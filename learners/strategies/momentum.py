"""Nesterov momentum between passes, which makes up for most of what sharding costs.

Examples never change shard, so weight that belongs on another shard's examples can only trickle
across, a little each pass. Those slow directions stay the same from pass to pass, which is just
what momentum speeds up. It starts again whenever a pass loses ground (O'Donoghue and Candès, 2015).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from chares import saved_as
from chares.learners.strategies.sharded_problems import PassStatistics, SweepProblem
from chares.native.arrays import Doubles, Floats, Longs
from chares.native.linear import extrapolate

# Momentum also carries rounding errors on, for about 1 / (1 - this) passes.
_MOST = 0.995


@saved_as("chares:Momentum")
@dataclass
class Momentum:
    """The weights of one problem, made where its fit runs so that they are never sent there."""

    problem: SweepProblem
    enabled: bool
    current: Floats | None = None
    previous: Floats | None = None
    merit: Doubles | None = None
    streak: Longs | None = None  # for each output, the passes since one lost ground

    @property
    def weights(self) -> Floats:
        if self.current is None:
            self.current = self.problem.first_weights()
        return self.current

    def leap(self) -> Floats | None:
        """Moves the weights on before a pass, and returns by how much of their last move."""
        if self.streak is None:
            return None
        if self.previous is None:
            self.previous = self.weights.copy()
        factors = np.minimum(self.streak / (self.streak + 3), _MOST).astype(np.float32)
        extrapolate(self.weights, self.previous, factors)
        return factors

    def land(self, weights: Floats, statistics: PassStatistics) -> None:
        """Takes the outcome of the pass."""
        self.current = weights
        merit = self.problem.dual_objective(weights, statistics) if self.enabled else None
        if merit is None:
            return
        if self.streak is None or self.merit is None:
            self.streak = np.zeros(len(merit), np.int64)
        else:
            self.streak = np.where(merit < self.merit, 0, self.streak + 1)
        self.merit = merit

    def finish(self, owned: list[Any]) -> Floats:
        weights, self.current, self.previous = self.weights, None, None
        return self.problem.solution(weights, owned)
