"""Newton's method with a line search, for an L2 penalty plus any smooth loss.

native/linear/newton.c makes the decisions. This module sums over a shard what that asks for, and
holds the state that a checkpoint saves. The outputs of a problem move in step, in SIMD lanes.

To continue from earlier weights, it solves for the change from them, which is what is penalised.
"""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from chares import saved_as
from chares.learners.data.shards import Shard
from chares.learners.linear.objective import Objective, passes_in_a_call, row_work, slices
from chares.learners.strategies.sharded_problems import SolverStatus
from chares.native.arrays import Doubles, Floats, Ints, aligned_zeros
from chares.native.linear import newton

_STEP_LANES = (
    "live",
    "unsettled",
    "objective",
    "forcing",
    "residual",
    "direction",
    "fall",
    "gradient",
)


@saved_as("chares:NewtonProblem")
@dataclass(frozen=True)
class NewtonProblem:
    objective: Objective
    tolerance: float
    balance: list[float]  # Each output's gradient must meet this share of the tolerance.
    bounds_gap: bool = False  # If so, the tolerance is on the duality gap, as a dual solver's is.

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

    def method(self, tables: Floats, weights: Floats, start: Floats | None) -> newton.Method:
        objective, padded = self.objective, None
        if start is not None:
            padded = np.zeros_like(weights)
            padded[:, : objective.outputs] = start
        penalised = objective.features + 1 if objective.penalise_bias else objective.features
        method = newton.Method(tables, weights, padded, penalised, self.balance)
        method.c.tolerance, method.c.bounds_gap = self.tolerance, self.bounds_gap
        method.c.has_flats, method.c.continues = objective.loss != "logistic", bool(objective.start)
        return method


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
        self._objective, self.examples, self._rows = objective, objective.bind(shard), rows
        self.tables = aligned_zeros((2, objective.features + 1, objective.width))
        self.row_work = 2 * row_work(shard.rows)

    def partial_sum(self, query: Query) -> Generator[None, None, Total]:
        state, examples, vector = self.state, self.examples, query.vector
        if query.evaluate and self._objective.start:
            vector = self._objective.origin()
            vector += query.vector
        sums, tables = np.zeros(examples.width), self.tables[: 2 if query.evaluate else 1]
        tables.fill(0)
        order = self._rows.copy() if query.evaluate else state.rows
        curved = []
        for number, rows in enumerate(slices(order, self.row_work)):
            if number:
                yield
            if query.evaluate:
                found = sums, tables, state.values
                curved.append(newton.evaluate(*found, rows, examples, vector, query.memory))
            else:
                newton.multiply(sums, tables[0], rows, examples, state.values, vector)
        if query.evaluate:
            state.rows = np.concatenate(curved)
        return Total(sums, tables, len(order) * self.row_work + tables.size // 4)


@saved_as("chares:NewtonStep")
@dataclass
class NewtonStep:
    """A step from the accepted weights. `Newton` in native/linear/solvers.h explains the fields."""

    live: NDArray[np.bool_]
    unsettled: NDArray[np.bool_]
    objective: Doubles
    forcing: Doubles
    residual: Doubles
    direction: Doubles
    fall: Doubles
    products: int = 0
    halvings: int = 0
    gradient: Doubles | float = 0.0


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
        evaluate, memory = self._method().query()
        return Query(evaluate, self.tables[0 if evaluate else 2], memory)

    def advance(self, total: Total, status: SolverStatus) -> None:
        method = self._method()
        method.advance(total.sums, total.tables)
        _report(method, status)
        self.start, self.first_gradient = None, method.lanes("first_gradient").copy()
        self.overshot = method.lanes("overshot").copy()
        if method.c.has_step:
            self.step = NewtonStep(**{name: method.lanes(name).copy() for name in _STEP_LANES})
            self.step.products, self.step.halvings = method.c.products, method.c.halvings

    def solution(self) -> Floats:
        objective = self.problem.objective
        weights = self.weights + objective.origin() if objective.start else self.weights
        return weights[:, : objective.outputs]

    def _method(self) -> newton.Method:
        """Copies the fields to the kernel's state, which itself cannot be saved."""
        method = self.problem.method(self.tables, self.weights, self.start)
        if self.first_gradient is not None:
            method.lanes("first_gradient")[:], method.c.has_gradient = self.first_gradient, True
        if self.overshot is not None:
            method.lanes("overshot")[:] = self.overshot
        if (step := self.step) is not None:
            for name in _STEP_LANES:
                method.lanes(name)[:] = getattr(step, name)
            method.c.has_step, method.c.products, method.c.halvings = (
                True,
                step.products,
                step.halvings,
            )
        return method


class WholeNewton:
    """Solves a problem whose examples are in one shard in memory, with no Python between passes.

    It gives the bits that `Sum` does on that shard, and saves nothing.
    """

    def __init__(
        self, problem: NewtonProblem, shard: Shard, rows: Ints, start: Floats | None = None
    ) -> None:
        assert problem.objective.start is None
        self._optimiser = optimiser = problem.optimiser(start)
        self._method = problem.method(optimiser.tables, optimiser.weights, start)
        self._local = local = Derivatives(problem.objective, shard, rows, None)
        self._whole = newton.WholeShard(local.examples, rows, local.state.values, local.tables)
        self._at_once = passes_in_a_call(len(rows) * local.row_work + local.tables.size // 4)

    def solve(self, status: SolverStatus, most_passes: int) -> Iterator[None]:
        """Makes passes until it stops, and yields between kernel calls."""
        method, tables = self._method, self._optimiser.tables
        while not status.stopped:
            if self._at_once:
                passes = min(self._at_once, most_passes - status.passes)
                status.passes += method.solve(self._whole, passes)
            else:
                evaluate, memory = method.query()
                query = Query(evaluate, tables[0 if evaluate else 2], memory)
                total = yield from self._local.partial_sum(query)
                method.advance(total.sums, total.tables)
                status.passes += 1
            _report(method, status)
            status.stopped |= status.passes >= most_passes or not math.isfinite(method.c.total)
            yield

    def double_costs(self) -> None:
        """Doubles C, and starts again from its solution."""
        self._method.double_costs(self._whole)

    @property
    def has_moved(self) -> bool:
        """Whether it has taken a step since it started."""
        return bool(self._method.c.has_moved)

    def solution(self) -> Floats:
        return self._optimiser.solution()


def _report(method: newton.Method, status: SolverStatus) -> None:
    """Copies the status, if the method has reached any since it was made."""
    found = method.c
    if found.has_status:
        status.objective, status.gap = found.total, found.gap
        status.stopped, status.converged = bool(found.stopped), bool(found.converged)
