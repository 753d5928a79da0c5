"""Minimises a smooth, positive function by L-BFGS (Liu and Nocedal, 1989), with backtracking.

It takes one evaluation at a time, so that a checkpoint can come between any two.
"""

from dataclasses import dataclass, field

import numpy as np

from chares import saved_as
from chares.native.arrays import Floats
from chares.native.crf import add_and_dot

MEMORY = 6
_SUFFICIENT = 1e-4  # A step must give this share of the fall that the slope promises.
_MOST_SHORTENINGS = 20


@saved_as("chares:Lbfgs")
@dataclass
class Lbfgs:
    inverse_diagonal: Floats  # The inverse Hessian starts as a multiple of this.
    weights: Floats  # These are the last that were accepted.
    gradient: Floats
    direction: Floats
    # Each has a step, the change that it made to the gradient, and their dot product.
    history: list[tuple[Floats, Floats, float]] = field(default_factory=list)
    objectives: list[float] = field(default_factory=list)
    scale: float = 0.1
    slope: float = 0.0  # The objective would change by this over the whole direction.
    shortenings: int = 0
    stopped: bool = False

    @staticmethod
    def at_zero(diagonal: Floats) -> "Lbfgs":
        zeros = np.zeros_like(diagonal)
        return Lbfgs(np.reciprocal(diagonal), zeros, zeros.copy(), zeros.copy())

    def advance(self, objective: float, gradient: Floats, trial: Floats) -> None:
        """Accepts or shortens the step that was tried, and overwrites the trial weights."""
        if self.objectives and not objective <= self.objectives[-1] + _SUFFICIENT * self.slope:
            # A parabola through the two points has its minimum at this share of the step.
            share = self.slope / 2 / (self.objectives[-1] + self.slope - objective)
            self._shorten(min(share, 0.5) if share > 0.1 else 0.1)
            self.shortenings += 1
            self.stopped = self.shortenings > _MOST_SHORTENINGS
        else:
            if self.objectives:
                self._remember(gradient)
            self.objectives.append(objective)
            self.weights[:], self.gradient[:], self.shortenings = trial, gradient, 0
            self._find_direction()
            self.stopped = not self.slope < 0
            # The objective cannot fall below 0, and a first step has no curvature to go by.
            if (most := objective if self.history else objective / 4) < -self.slope:
                self._shorten(most / -self.slope)
        np.add(self.weights, self.direction, out=trial)

    def _shorten(self, share: float) -> None:
        self.direction *= share
        self.slope *= share

    def _remember(self, gradient: Floats) -> None:
        """Keeps the step that was taken, in the memory of the oldest."""
        step, is_full = self.direction, len(self.history) == MEMORY
        self.direction, change = self.history.pop(0)[:2] if is_full else (step.copy(), step.copy())
        change[:] = gradient
        curvature = add_and_dot(change, -1, self.gradient, step)
        if curvature > 0:
            self.history.append((step, change, curvature))
            np.multiply(change, self.inverse_diagonal, out=self.direction)
            self.scale = curvature / add_and_dot(self.direction, 0, change, change)

    def _find_direction(self) -> None:
        """Runs the two loops. Each sweep of memory also gives the next sweep's dot product."""
        direction, factors = self.direction, []
        np.negative(self.gradient, out=direction)
        factor, added = 0.0, direction
        for step, change, curvature in reversed(self.history):
            factor, added = -add_and_dot(direction, factor, added, step) / curvature, change
            factors.append(-factor)
        add_and_dot(direction, factor, added, direction)
        direction *= self.inverse_diagonal
        direction *= self.scale
        factor = 0.0
        for step, change, curvature in self.history:
            factor = factors.pop() - add_and_dot(direction, factor, added, change) / curvature
            added = step
        self.slope = add_and_dot(direction, factor, added, self.gradient)
