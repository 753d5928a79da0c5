"""Minimises an L1 penalty plus a smooth loss over shards of rows, by OWL-QN.

That is L-BFGS within an orthant, in which no weight changes its sign (Andrew and Gao, 2007). Each
pass sums the loss, its gradient and its Hessian's diagonal, which scales the step. An output's
history covers only its working set: the features whose weights are not 0, or are about to move.
"""

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chares import saved_as
from chares.learners.data.shards import Shard
from chares.learners.data.store import release_pages
from chares.learners.linear.newton import Curvature, Derivatives, Query, Total
from chares.learners.linear.objective import Objective
from chares.learners.strategies.sharded_problems import SolverStatus
from chares.native.arrays import Floats, Ints, aligned_zeros

_MEMORY = 5  # L-BFGS remembers this many steps.
_SUFFICIENT = 1e-4  # A step must give this share of the fall that the slope promises.
_SHORTENING, _MOST_SHORTENINGS = 0.3, 20
# A small gradient can be far from the optimum, so the last steps must also have gained under this.
_SMALL_GAIN, _LAST_STEPS = 0.005, 5
_NOISE = 1e-7  # This is the rounding error of an objective that is summed from floats.
# A gradient that has fallen this far, and stalls, has met the limit of single precision.
_PRECISION, _MOST_STALLS = 1e-4, 20
# The loss may be flat where a rare feature's examples now are, and steep a little way off. So each
# feature keeps this share of the curvature that it had at 0.
_LEAST_CURVATURE = 0.1


@saved_as("chares:OrthantProblem")
@dataclass(frozen=True)
class OrthantProblem:
    objective: Objective
    tolerance: float
    balance: list[float]  # Each output's gradient must meet this share of the tolerance.

    def open(self, shard: Shard, rows: Ints, seed: int, state: Curvature | None) -> Derivatives:
        return _Gradients(self.objective, shard, rows, state)

    def optimiser(self, start: Floats | None) -> "OwlQn":
        objective = self.objective
        trial = aligned_zeros((objective.features + 1, objective.width))
        return OwlQn(self, trial, [OrthantSearch(self.tolerance * x) for x in self.balance])


class _Gradients(Derivatives):
    """If its shard is one of many, it keeps resident only the rows of one kernel call."""

    def __init__(
        self, objective: Objective, shard: Shard, rows: Ints, state: Curvature | None
    ) -> None:
        super().__init__(objective, shard, rows, state)
        self._shard = shard

    def partial_sum(self, query: Query) -> Generator[None, None, Total]:
        steps = super().partial_sum(query)
        while True:
            try:
                next(steps)
            except StopIteration as stop:
                total: Total = stop.value
                return total
            finally:
                if self._shard.shards > 2:
                    release_pages(self._shard.rows.ids)
            yield


@saved_as("chares:OwlQn")
@dataclass
class OwlQn:
    """Searches for each output's weights. The searches share only their passes over the data."""

    problem: OrthantProblem
    trial: Floats
    searches: list["OrthantSearch"]
    least_curvatures: Floats | None = None

    def query(self) -> Query:
        return Query(True, self.trial)

    def advance(self, total: Total, status: SolverStatus) -> None:
        objective, (gradients, diagonals) = self.problem.objective, total.tables
        if self.least_curvatures is None:
            self.least_curvatures = _LEAST_CURVATURE * diagonals + 1e-30
        diagonals += self.least_curvatures
        penalties = np.ones(len(self.trial), np.float32)
        penalties[-1] = objective.penalise_bias
        is_working = (self.trial != 0) | (np.abs(gradients) > penalties[:, None])
        for at, search in enumerate(self.searches):
            if not search.stopped:
                columns = self.trial[:, at], gradients[:, at], diagonals[:, at], is_working[:, at]
                search.advance(Evaluation(float(total.sums[at]), penalties, *columns))
        status.objective = sum(each.objectives[-1] for each in self.searches)
        status.gap = max(
            x.left / y for x, y in zip(self.searches, self.problem.balance, strict=True)
        )
        status.stopped = all(each.stopped for each in self.searches)
        status.converged = status.stopped and all(
            each.left <= max(each.tolerance, _PRECISION) for each in self.searches
        )

    def solution(self) -> Floats:
        weights = np.zeros((len(self.trial), len(self.searches)), np.float32)
        for at, search in enumerate(self.searches):
            weights[search.features, at] = search.weights
        return weights


class Evaluation(NamedTuple):
    """What a pass found for one output. Each vector has an entry for every feature."""

    loss: float
    penalties: Floats
    trial: Floats
    gradient: Floats
    diagonal: Floats
    is_working: NDArray[np.bool_]


def _empty() -> Floats:
    return np.zeros(0, np.float32)


@saved_as("chares:OrthantSearch")
@dataclass
class OrthantSearch:
    """The search for one output's weights. Its vectors have an entry for each of `features`."""

    tolerance: float
    features: Ints = field(default_factory=lambda: np.zeros(0, np.int32))
    weights: Floats = field(default_factory=_empty)  # These are the last that were accepted.
    gradient: Floats = field(default_factory=_empty)  # It is that of the loss alone.
    slope: Floats = field(default_factory=_empty)  # It is the objective's smallest subgradient.
    direction: Floats = field(default_factory=_empty)
    # It has pairs of a step and the change that it made to the gradient, the latest last.
    history: list[Floats] = field(default_factory=list)
    scale: float = 0.1  # The inverse Hessian starts as this over the diagonal.
    objectives: list[float] = field(default_factory=list)  # The last few steps reached these.
    first_slope: float = 0.0  # It is the slope's norm at 0.
    left: float = 1.0  # This share of that is left.
    least_left: float = 1.0
    stalls: int = 0  # It counts the steps since the objective or the slope last fell.
    shortenings: int = 0
    stopped: bool = False

    def advance(self, found: Evaluation) -> None:
        """Accepts or shortens the step that was tried, and overwrites the trial weights."""
        tried = found.trial[self.features]
        reached = found.loss + _dot(np.abs(tried), found.penalties[self.features])
        if self.objectives and not self._is_low_enough(reached, tried - self.weights):
            self.shortenings += 1
            self.stopped = self.shortenings > _MOST_SHORTENINGS
            # Only the entries that go downhill are kept, so that the orthant cannot spoil the step.
            self.direction *= self.direction * self.slope < 0
            self.direction *= _SHORTENING
        else:
            if self.objectives:
                pair = tried - self.weights, found.gradient[self.features] - self.gradient
                self.history = [*self.history[1 - _MEMORY :], np.stack(pair)]
            self._move_to(found)
            self._check_convergence(reached)
            if not self.stopped:
                self.direction, self.shortenings = self._direction(found.diagonal[self.features]), 0
        found.trial[self.features] = self.weights if self.stopped else self._step()

    def _is_low_enough(self, reached: float, step: Floats) -> bool:
        promised = min(_dot(self.slope, step), 0)
        return reached <= self.objectives[-1] * (1 + _NOISE) + _SUFFICIENT * promised

    def _move_to(self, found: Evaluation) -> None:
        """Accepts the trial weights, and moves the history to their working set."""
        features = np.flatnonzero(found.is_working)
        places = np.full(len(found.trial), -1, np.int32)
        places[self.features] = np.arange(len(self.features))
        places = places[features]
        is_kept = (places >= 0).astype(np.float32)
        self.history = [pair.take(places, axis=1) * is_kept for pair in self.history]
        self.features = features.astype(np.int32)
        self.weights, self.gradient = found.trial[features], found.gradient[features]
        self.slope = self.gradient + self._orthant() * found.penalties[features]

    def _check_convergence(self, reached: float) -> None:
        norm = float(np.abs(self.slope).sum(dtype=np.float64))
        self.first_slope = self.first_slope or norm
        self.left = norm / max(self.first_slope, 1e-30)
        has_fallen = not self.objectives or reached < self.objectives[-1] * (1 - _NOISE)
        self.stalls = 0 if has_fallen or self.left < self.least_left else self.stalls + 1
        self.least_left = min(self.least_left, self.left)
        self.objectives = [*self.objectives[-_LAST_STEPS:], reached]
        is_settled = reached >= self.objectives[0] * (1 - _SMALL_GAIN)
        is_solved = self.left <= self.tolerance and is_settled
        self.stopped = is_solved or not norm or self.stalls >= _MOST_STALLS

    def _direction(self, diagonal: Floats) -> Floats:
        """Multiplies the slope by the inverse Hessian, with the two loops of L-BFGS."""
        pairs = [(step, change, _dot(step, change)) for step, change in self.history]
        pairs = [each for each in pairs if each[2] > 1e-30]
        if pairs:
            _, change, curvature = pairs[-1]
            self.scale = curvature / max(_dot(change, change / diagonal), 1e-30)
        direction, factors = -self.slope, []
        for step, change, curvature in reversed(pairs):
            factors.append(_dot(step, direction) / curvature)
            direction -= factors[-1] * change
        direction *= self.scale / diagonal
        for step, change, curvature in pairs:
            direction += (factors.pop() - _dot(change, direction) / curvature) * step
        return direction

    def _step(self) -> Floats:
        """Returns the weights plus the direction. Any that would leave the orthant are 0."""
        moved = self.weights + self.direction
        return np.where(moved * self._orthant() > 0, moved, 0)

    def _orthant(self) -> Floats:
        """Returns the sign that each weight has, or would take if it left 0."""
        signs: Floats = np.sign(np.where(self.weights == 0, -self.gradient, self.weights))
        return signs


def _dot(first: Floats, second: Floats) -> float:
    """Avoids BLAS, whose result may depend on its threads."""
    return float((first * second).sum(dtype=np.float64))
