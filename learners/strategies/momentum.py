"""Nesterov momentum between passes makes up for most of what sharding costs.

Examples never change shard, so weight that belongs on another shard's examples can only trickle
across, a little each pass. Those slow directions stay the same from pass to pass, which is just
what momentum speeds up. It starts again whenever a pass loses ground (O'Donoghue and Candès, 2015).
"""

from dataclasses import dataclass

import numpy as np

from chares import saved_as
from chares.learners.strategies.sharded_problems import PassStatistics, SweepProblem
from chares.native.arrays import Doubles, Floats, Longs
from chares.native.linear import extrapolate

# Momentum also carries rounding errors on, for about 1 / (1 - this) passes.
_MOST_MOMENTUM = 0.995


@saved_as("chares:Momentum")
@dataclass
class Momentum:
    """Holds one problem's weights. They are made when first needed, so they are never sent."""

    problem: SweepProblem
    enabled: bool
    current: Floats | None = None
    previous: Floats | None = None
    last_dual: Doubles | None = None
    since_restart: Longs | None = None  # It counts each output's passes since its dual last fell.

    @property
    def weights(self) -> Floats:
        if self.current is None:
            self.current = self.problem.first_weights()
        return self.current

    def extrapolate(self) -> Floats | None:
        """Moves the weights on before a pass, and returns by what fraction of their last move."""
        passes = self.since_restart
        if passes is None:
            return None
        if self.previous is None:
            self.previous = self.weights.copy()
        factors = np.minimum(passes / (passes + 3), _MOST_MOMENTUM).astype(np.float32)
        extrapolate(self.weights, self.previous, factors)
        return factors

    def update(self, weights: Floats, statistics: PassStatistics) -> None:
        """Takes the weights after a pass, and restarts each output whose dual objective fell."""
        self.current = weights
        dual = self.problem.dual_objective(weights, statistics) if self.enabled else None
        if dual is None:
            return
        if self.since_restart is None or self.last_dual is None:
            self.since_restart = np.zeros(len(dual), np.int64)
        else:
            self.since_restart = np.where(dual < self.last_dual, 0, self.since_restart + 1)
        self.last_dual = dual

    def finish(self, local_results: list[object]) -> Floats:
        weights = self.weights
        self.current = self.previous = None
        return self.problem.solution(weights, local_results)
