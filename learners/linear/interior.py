"""An interior-point method for the hinge and the absolute loss, on data with few features.

Those losses have no curvature for Newton's method, and their dual is slow on unscaled data. This
method takes a few dozen steps at any scale, each of which solves one equation for every feature
(Ferris and Munson, 2002). A step is a predictor and a corrector (Mehrotra, 1992).

Both losses are sums of terms max(low × e, high × e), where e = target - w·x. So the dual is

    max  Σ α target - |Σ α x|² / 2,   where low ≤ α ≤ high.

The bounds have the multipliers `slack` and `excess`. Each step heads for the point at which
w = Σ α x, excess - slack = e, and each multiplier times the distance to its bound is the barrier.
"""

import math
from collections.abc import Generator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from chares import saved_as
from chares.learners.data.shards import Shard
from chares.learners.linear.class_weights import times_label_weights
from chares.learners.linear.objective import Objective, row_work, slices
from chares.learners.strategies.sharded_problems import SolverStatus
from chares.native.arrays import Doubles, Floats, Ints
from chares.native.linear import interior
from chares.native.linear.interior import TERM_FIELDS, InteriorSums

_FIRST_SHARE = 0.1  # Most α end at 0, so they start at this share of their other bound.
_TO_BOUNDARY = 0.995  # A step goes this share of the way to the nearest bound.
# A gap this small that has ceased to fall has met the limit of double precision.
_PRECISION, _MOST_STALLS, _MOST_STEPS = 3e-5, 5, 300


@saved_as("chares:InteriorProblem")
@dataclass(frozen=True)
class InteriorProblem:
    objective: Objective  # It has one output.
    tolerance: float  # It bounds the relative duality gap.

    def open(self, shard: Shard, rows: Ints, seed: int, state: Doubles | None) -> "InteriorTerms":
        return InteriorTerms(self.objective, shard, rows, state)

    def optimiser(self, start: Floats | None) -> "InteriorPoint":
        weights, change, best = np.zeros((3, self.objective.features + 1))
        return InteriorPoint(self.tolerance, weights, change, best)


@dataclass(frozen=True)
class InteriorQuery:
    """Asks the terms to move this `number` along their steps, or else to aim at that barrier."""

    moves: bool
    vector: Doubles  # It is the weights after the move, or else their change.
    number: float


class InteriorTerms:
    """Holds one shard's terms, and computes its part of each sum."""

    def __init__(
        self, objective: Objective, shard: Shard, rows: Ints, state: Doubles | None
    ) -> None:
        self.state = _first_terms(objective, shard, rows) if state is None else state
        self._examples, self._features = objective.bind(shard), objective.features
        self._row_work = row_work(shard.rows)

    def partial_sum(self, query: InteriorQuery) -> Generator[None, None, InteriorSums]:
        total = InteriorSums.zeros(self._features, has_matrix=query.moves)
        work = self._row_work * (2 + query.moves * self._features // 16)
        for number, terms in enumerate(slices(self.state, work)):
            if number:
                yield
            total.add(terms, self._examples, query.vector, query.number)
        total.work = len(self.state) * work
        return total


def _first_terms(objective: Objective, shard: Shard, rows: Ints) -> Doubles:
    """Makes the terms of the rows that have any cost, at a point inside all their bounds."""
    own = times_label_weights(shard.costs, shard, objective.class_weights)
    costs, margin = np.ones(len(rows)) if own is None else own[rows].astype(float), objective.margin
    if shard.targets is None:
        first = objective.first_class
        has = shard.lane_masks(range(first, first + 1))[rows] > 0
        signed = costs * np.where(has, objective.positive[0], -objective.negative[0])
        sides = [(np.sign(signed) * margin, np.minimum(signed, 0), np.maximum(signed, 0))]
    else:
        targets, costs = shard.targets[rows].astype(float), costs * objective.positive[0]
        sides = [(targets - margin, 0 * costs, costs), (targets + margin, -costs, 0 * costs)]
        sides = sides if margin else [(targets, -costs, costs)]
    target, low, high = map(np.concatenate, zip(*sides, strict=True))
    spare = float(np.abs(target).sum()) / max(len(target), 1) or 1
    fields = {"row": np.tile(rows, len(sides)), "target": target, "low": low, "high": high}
    alpha = _FIRST_SHARE * (low + high)
    fields |= {"above": alpha - low, "below": high - alpha}
    fields |= {"slack": np.maximum(-target, 0) + spare, "excess": np.maximum(target, 0) + spare}
    terms = np.zeros((len(target), len(TERM_FIELDS)))
    for name, column in fields.items():
        terms[:, TERM_FIELDS.index(name)] = column
    return terms[high > low]


@saved_as("chares:InteriorPoint")
@dataclass
class InteriorPoint:
    tolerance: float
    weights: Doubles
    change: Doubles
    best: Doubles  # These weights have had the least objective.
    phase: Literal["move", "predict", "correct"] = "move"
    number: float = 0.0  # It is the length of the move, or the barrier to aim at.
    factor: Doubles | None = None  # It is the Cholesky factor of the step's equations.
    products: float = 0.0  # It sums each multiplier times the distance to its bound.
    least_primal: float = math.inf
    most_dual: float = 0.0
    steps: int = 0
    stalls: int = 0

    def query(self) -> InteriorQuery:
        moves = self.phase == "move"
        return InteriorQuery(moves, self.weights if moves else self.change, self.number)

    def advance(self, total: InteriorSums, status: SolverStatus) -> None:
        first, second = total.vectors.T
        if total.matrix is not None:
            self._check_convergence(total, status)
            self.factor, self.products = interior.cholesky(total.matrix), total.products
            self.change = interior.solve(self.factor, first + second - self.weights)
            self.phase, self.number = "predict", 0.0
        elif self.phase == "predict":
            assert self.factor is not None
            length = 1 / max(total.steepest, 1)
            left = max(1 - length + length**2 * total.products / self.products, 1e-3)
            barrier = min(left, 1) ** 3 * self.products / (2 * total.terms)
            self.change = self.change + interior.solve(self.factor, barrier * first + second)
            self.phase, self.number = "correct", barrier
        else:
            self.phase, self.number = "move", _TO_BOUNDARY / max(total.steepest, _TO_BOUNDARY)
            self.weights = self.weights + self.number * self.change

    def solution(self) -> Floats:
        return self.best.astype(np.float32)[:, None]

    def _check_convergence(self, total: InteriorSums, status: SolverStatus) -> None:
        primal = total.loss + float(np.square(self.weights).sum()) / 2
        dual = total.dual - float(np.square(total.vectors[:, 0]).sum()) / 2
        before = self.least_primal - self.most_dual
        if primal < self.least_primal:
            self.least_primal, self.best = primal, self.weights
        self.most_dual, self.steps = max(self.most_dual, dual), self.steps + 1
        gap, scale = self.least_primal - self.most_dual, max(self.least_primal, 1e-30)
        # Early steps may help neither bound, so a stall counts only once the barrier is low.
        is_stalled = not gap < 0.9 * before and not total.products > gap / 100
        self.stalls = self.stalls + 1 if is_stalled else 0
        status.objective, status.gap = self.least_primal, gap / scale
        is_over = self.stalls >= _MOST_STALLS or self.steps >= _MOST_STEPS
        status.converged = status.gap <= max(self.tolerance, _PRECISION * is_over)
        status.stopped = status.converged or is_over
