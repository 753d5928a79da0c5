"""When a strategy that sweeps stops: once the gap to the optimum is small or, for a learner with no
optimum to measure, after so many passes or once the development data has ceased to gain."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from chares import saved_as
from chares.learners.strategies.shard_worker import PASS_WORK, check_finite
from chares.learners.strategies.sharded_problems import (
    Assignment,
    PassStatistics,
    Solver,
    SolverStatus,
)
from chares.native.arrays import Doubles, Floats

# A gap this small that has ceased to fall has met the limit of single precision.
_PRECISION, _MOST_STALLS = 3e-5, 5


class Topology(Protocol):
    """How the weights reach the shards. Its fields are saved state."""

    async def sweep(self) -> PassStatistics: ...

    async def measure(self) -> PassStatistics: ...

    async def peek(self) -> Any:
        """The weights, which are not to be changed."""

    async def finish(self) -> Floats: ...

    async def discard(self) -> None: ...


@saved_as("chares:GapSolver")
@dataclass
class GapSolver(Solver):
    """Sweeps until the gap looks small, then measures to be sure."""

    route: Topology
    tolerance: float
    floor: Doubles | float = 0.0  # the scale is known to stay at least this
    full_work: int = 0
    unmeasured_work: int = 0
    misleading: float = math.inf  # the last estimate that a measurement did not bear out
    least: float = math.inf  # of the gaps measured
    stalls: int = 0  # measurements since then

    async def advance(self, status: SolverStatus, most_passes: int) -> tuple[SolverStatus, int]:
        estimate = await self.route.sweep()
        status.passes += 1
        status.gap = _relative(estimate.gap, np.maximum(estimate.scale, self.floor))
        self.full_work = self.full_work or estimate.work
        work = estimate.work + PASS_WORK
        self.unmeasured_work += work
        if status.passes >= most_passes or self._worth_measuring(status.gap):
            self.misleading, exact = status.gap, await self.route.measure()
            self.floor, self.unmeasured_work = exact.scale - exact.gap, 0
            status.objective = check_finite(float(exact.objective.sum()))
            status.gap = _relative(exact.gap, exact.scale)
            self.stalls = self.stalls + 1 if status.gap >= self.least else 0
            self.least = min(self.least, status.gap)
            is_precise = status.gap <= _PRECISION and self.stalls >= _MOST_STALLS
            status.converged = status.gap <= self.tolerance or is_precise
            status.stopped = status.converged or status.passes >= most_passes
            work += exact.work
        return status, work

    async def finish(self) -> Floats:
        return await self.route.finish()

    async def discard(self) -> None:
        await self.route.discard()

    def _worth_measuring(self, gap: float) -> bool:
        """A measurement costs up to a full pass. It also wakes examples that rested too soon."""
        waited = self.unmeasured_work / max(self.full_work, 1)
        promising = gap <= self.tolerance and (gap <= 0.8 * self.misleading or waited >= 3)
        return promising or waited >= 12


def _relative(gap: Doubles, scale: Doubles) -> float:
    return float((gap / np.maximum(scale, 1e-30)).max())


@saved_as("chares:EpochSolver")
@dataclass
class EpochSolver(Solver):
    route: Topology
    assignment: Assignment
    best: Any = None  # the solution that the judge has liked most
    best_score: float = -math.inf

    async def advance(self, status: SolverStatus, most_passes: int) -> tuple[SolverStatus, int]:
        statistics, validator = await self.route.sweep(), self.assignment.validator
        status.passes += 1
        status.objective = check_finite(
            float(statistics.objective[0] / max(statistics.scale[0], 1))
        )
        status.gap, status.converged = 0.0, True
        if validator is None:
            status.kept = status.passes
        else:
            solution = self.assignment.problem.solution(await self.route.peek(), [])
            status.dev_score = score = validator.score(solution)
            if score > self.best_score or self.best is None:
                self.best, self.best_score, status.kept = solution, score, status.passes
            status.stopped = status.passes - status.kept >= validator.patience
        status.stopped |= status.passes >= most_passes
        return status, statistics.work + PASS_WORK

    async def finish(self) -> Any:
        last, best, self.best = await self.route.finish(), self.best, None
        return last if best is None else best

    async def discard(self) -> None:
        await self.route.discard()


def solver_over(route: Topology, assignment: Assignment) -> Solver:
    tolerance = assignment.problem.tolerance
    return GapSolver(route, tolerance) if tolerance else EpochSolver(route, assignment)
