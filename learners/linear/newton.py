"""Newton's method with a line search, for an L2 penalty plus any smooth loss.

Each step comes from preconditioned conjugate gradients, which stop once the quadratic model has
nearly ceased to fall (Galli and Lin, 2021). The outputs of a problem move in step, in SIMD lanes.

To continue from earlier weights, it solves for the change from them, which is what is penalised.
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from chares import saved_as
from chares.learners.data.shards import Shard
from chares.learners.linear.objective import Objective, row_work, slices
from chares.learners.strategies.sharded_problems import SolverStatus
from chares.native.arrays import Doubles, Floats, Ints, aligned_zeros
from chares.native.linear import newton

_SUFFICIENT = 0.01  # A step must give this share of the fall that the slope promises.
_MOST_HALVINGS = 20
# A small gradient can be far from the optimum, so the last step must also have gained under this.
_SMALL_GAIN = 0.03
_NOISE = 1e-7  # This is the rounding error of an objective that is summed from floats.
# A gradient that has fallen this far, and stalls, has met the limit of single precision.
_PRECISION = 1e-4
# A squared loss has no curvature where it is 0, so a step can run blindly into examples there, time
# after time. Once one has, an example keeps a fading part of the curvature that it last showed.
_CURVATURE_DECAY, _LEAST_CURVATURE = 0.5, 0.1


@saved_as("chares:NewtonProblem")
@dataclass(frozen=True)
class NewtonProblem:
    objective: Objective
    tolerance: float
    balance: list[float]  # Each output's gradient must meet this share of the tolerance.

    def open(self, shard: Shard, rows: Ints, seed: int, state: "Curvature | None") -> "Derivatives":
        return Derivatives(self.objective, shard, rows, state)

    def optimiser(self, start: Floats | None) -> "Newton":
        objective = self.objective
        shape = objective.features + 1, objective.width
        tables = aligned_zeros((4, *shape))
        if objective.start:
            # The tolerance stays relative to the gradient at weights of 0. That at the earlier
            # weights may be little more than rounding error.
            tables[0] -= objective.origin()
            zero = tables[0, :, : objective.outputs]
            start = np.zeros_like(zero) if start is None else start + zero
        return Newton(self, tables, aligned_zeros(shape), start)


@dataclass(frozen=True)
class Query:
    """Asks for the loss and its derivatives at `vector`, or for the last Hessian times it."""

    evaluate: bool
    vector: Floats
    memory: Floats | None = None  # Each output keeps this share of its last curvatures.


@dataclass
class Total:
    sums: Doubles  # It is the loss, or the vector's dot product with the Hessian times it.
    tables: Floats  # They are the gradient and the Hessian's diagonal, or the product alone.
    work: int

    def __iadd__(self, other: "Total") -> Self:
        self.sums += other.sums
        self.tables += other.tables
        self.work += other.work
        return self


@saved_as("chares:Curvature")
@dataclass
class Curvature:
    values: Floats
    rows: Ints  # These rows have some curvature.


class Derivatives:
    """Computes one shard's part of the loss and of its derivatives."""

    def __init__(
        self, objective: Objective, shard: Shard, rows: Ints, state: Curvature | None
    ) -> None:
        self.state = state or Curvature(aligned_zeros((len(shard.rows), objective.width)), rows)
        self._objective, self._examples, self._rows = objective, objective.bind(shard), rows
        self._tables = aligned_zeros((2, objective.features + 1, objective.width))
        self._row_work = 2 * row_work(shard.rows)
        self._least_curvature = _LEAST_CURVATURE * 2 * min(objective.negative)

    def partial_sum(self, query: Query) -> Generator[None, None, Total]:
        state, examples, vector = self.state, self._examples, query.vector
        if query.evaluate and self._objective.start:
            vector = self._objective.origin()
            vector += query.vector
        sums, tables = np.zeros(examples.width), self._tables[: 2 if query.evaluate else 1]
        tables.fill(0)
        order = self._rows.copy() if query.evaluate else state.rows
        curved = []
        remembered = None if query.memory is None else state.values * query.memory
        for number, rows in enumerate(slices(order, self._row_work)):
            if number:
                yield
            if query.evaluate:
                curved.append(newton.evaluate(sums, tables, state.values, rows, examples, vector))
            else:
                newton.multiply(sums, tables[0], rows, examples, state.values, vector)
        if remembered is not None:
            remembered *= remembered > self._least_curvature  # This zeroes the smallest.
            np.maximum(state.values, remembered, out=state.values)
            state.rows = np.flatnonzero(state.values.any(axis=1)).astype(np.int32)
        elif query.evaluate:
            state.rows = np.concatenate(curved)
        return Total(sums, tables, len(order) * self._row_work + tables.size // 4)


@saved_as("chares:NewtonStep")
@dataclass
class NewtonStep:
    """A step from the accepted weights, which is first solved for and then tried."""

    live: NDArray[np.bool_]  # These outputs are not solved yet.
    unsettled: NDArray[np.bool_]  # For these, the quadratic model is still falling fast.
    objective: Doubles
    forcing: Doubles  # This is the forcing term, which says when conjugate gradients stop.
    residual: Doubles  # It is the residual's squared norm, scaled by the preconditioner.
    direction: Doubles  # It is the direction's squared norm, under the penalty.
    fall: Doubles  # It is the quadratic model's fall, half of what the slope promises.
    products: int = 0
    halvings: int = 0


@saved_as("chares:Newton")
@dataclass
class Newton:
    problem: NewtonProblem
    tables: Floats  # They hold the trial weights, and the rest of `Conjugate`.
    weights: Floats  # These are the last that were accepted.
    start: Floats | None
    first_gradient: Doubles | None = None  # It is the gradient's norm at 0.
    step: NewtonStep | None = None
    overshot: NDArray[np.bool_] | None = None  # These outputs have at some time stepped too far.

    def query(self) -> Query:
        if self.step is not None and self.step.unsettled.any():
            return Query(False, self.tables[2])
        if self.step is None or self.overshot is None:
            return Query(True, self.tables[0])
        kept = 1 if self.step.halvings else _CURVATURE_DECAY
        return Query(True, self.tables[0], self.overshot * np.float32(kept))

    def advance(self, total: Total, status: SolverStatus) -> None:
        objective = self.problem.objective
        penalised = objective.features + 1 if objective.penalise_bias else objective.features
        kernel = newton.Conjugate(self.tables, penalised)
        if self.step is not None and self.step.unsettled.any():
            self._improve(self.step, kernel, total)
            return
        squares, gradient, residual, direction = kernel.begin(*total.tables)
        reached, gradient = total.sums + squares / 2, np.sqrt(gradient)
        if self.first_gradient is None:
            self.first_gradient, status.objective = gradient, float(reached.sum())
            if self.start is not None:
                self.tables[0, :, : objective.outputs], self.start = self.start, None
                return
        if self.step is not None and self._shortens(self.step, reached):
            return

        self.weights[...] = self.tables[0]
        live = self._check_convergence(
            reached, gradient / np.maximum(self.first_gradient, 1e-30), status
        )
        forcing = np.minimum(0.5, residual**0.25)
        self.step = NewtonStep(
            live, live, reached, forcing, residual, direction, np.zeros(len(live))
        )

    def solution(self) -> Floats:
        objective = self.problem.objective
        weights = self.weights + objective.origin() if objective.start else self.weights
        return weights[:, : objective.outputs]

    def _improve(self, step: NewtonStep, kernel: newton.Conjugate, total: Total) -> None:
        """Takes one step of conjugate gradients. A settled output goes on, as its lane is free."""
        curvature = total.sums + step.direction
        moving = step.live & (curvature > 1e-30) & (step.residual > 1e-30)
        length = np.divide(step.residual, curvature, out=np.zeros_like(curvature), where=moving)
        residual = kernel.move(total.tables[0], length)
        fall = length * step.residual / 2
        step.fall += fall
        step.products += 1
        step.unsettled = step.unsettled & (step.products * fall > step.forcing * step.fall)
        if step.unsettled.any():
            kept = np.divide(residual, step.residual, out=np.zeros_like(curvature), where=moving)
            step.direction, step.residual = kernel.turn(kept), residual

    def _shortens(self, step: NewtonStep, reached: Doubles) -> bool:
        """Halves the step of each output that has not fallen enough, and in the end drops it."""
        enough = reached <= step.objective * (1 + _NOISE) - _SUFFICIENT * 2 * step.fall
        if (enough | ~step.live).all() or step.halvings > _MOST_HALVINGS:
            return False
        step.halvings += 1
        if self.problem.objective.loss != "logistic":
            self.overshot = ~enough if self.overshot is None else ~enough | self.overshot
        shrink = 0.5 if step.halvings <= _MOST_HALVINGS else 0.0
        kept = np.where(enough, 1, shrink).astype(np.float32)
        self.tables[0] = np.where(
            enough, self.tables[0], self.weights + kept * (self.tables[0] - self.weights)
        )
        step.fall *= kept
        return True

    def _check_convergence(
        self, reached: Doubles, left: Doubles, status: SolverStatus
    ) -> NDArray[np.bool_]:
        """Returns the outputs that must go on. `left` is the share of the first gradient left."""
        gaps = left.copy()
        gaps[: len(self.problem.balance)] /= self.problem.balance
        solved = gaps <= self.problem.tolerance
        live = ~solved
        if self.step is not None:
            live |= reached < self.step.objective * (1 - _SMALL_GAIN)
            live &= self.step.live & (reached < self.step.objective * (1 - _NOISE / 10))
        elif self.problem.objective.start:  # Even a small gradient may have a step worth taking.
            live |= left > 0
        status.objective, status.gap = float(reached.sum()), float(gaps.max())
        status.stopped = not live.any()
        status.converged = status.stopped and bool((solved | (left <= _PRECISION)).all())
        return live
