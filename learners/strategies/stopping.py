"""These solvers decide when a strategy that sweeps has done enough.

One stops once the gap to the optimum is small. The other is for a learner with no optimum to
measure, and stops after its epochs, or once the score on the development data stops rising.
"""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from chares import saved_as
from chares.learners.strategies.shard_worker import PASS_WORK, check_finite
from chares.learners.strategies.sharded_problems import (
    Assignment,
    PassStatistics,
    Solver,
    SolverStatus,
)
from chares.native.arrays import Doubles

# A gap this small that has ceased to fall has met the limit of single precision.
_PRECISION, _MOST_STALLS = 3e-5, 5


class Topology(Protocol):
    """A topology carries the weights to the shards and back. Its fields are saved state."""

    async def sweep(self) -> PassStatistics: ...

    async def current_weights(self) -> object:
        """Returns the weights, which the caller must not change."""

    async def finish(self) -> object:
        """Returns the problem's solution, and destroys its chares."""

    async def discard(self) -> None: ...


class MeasuringTopology(Topology, Protocol):
    async def measure(self) -> PassStatistics:
        """Returns the exact statistics of the present weights."""


@saved_as("chares:GapSolver")
@dataclass
class GapSolver(Solver):
    """Sweeps until the estimated gap is small, and then measures it exactly to be sure."""

    topology: MeasuringTopology
    tolerance: float
    least_scale: Doubles | float = 0.0  # The scale is known to stay at least this large.
    full_work: int = 0  # This is the work of the first pass, which visits every example.
    unmeasured_work: int = 0
    last_estimate: float = math.inf  # The estimated gap was this before the last measurement.
    least_gap: float = math.inf  # No measurement has found a smaller gap.
    stalls: int = 0  # It counts the measurements since that one.

    async def advance(self, status: SolverStatus, most_passes: int) -> tuple[SolverStatus, int]:
        estimate = await self.topology.sweep()
        status.passes += 1
        status.gap = _relative(estimate.gap, np.maximum(estimate.scale, self.least_scale))
        self.full_work = self.full_work or estimate.work
        work = estimate.work + PASS_WORK
        self.unmeasured_work += work
        if status.passes >= most_passes or self._worth_measuring(status.gap):
            self.last_estimate = status.gap
            exact = await self.topology.measure()
            self.least_scale, self.unmeasured_work = exact.scale - exact.gap, 0
            status.objective = check_finite(float(exact.objective.sum()))
            status.gap = _relative(exact.gap, exact.scale)
            self.stalls = self.stalls + 1 if status.gap >= self.least_gap else 0
            self.least_gap = min(self.least_gap, status.gap)
            is_precise = status.gap <= _PRECISION and self.stalls >= _MOST_STALLS
            status.converged = status.gap <= self.tolerance or is_precise
            status.stopped = status.converged or status.passes >= most_passes
            work += exact.work
        return status, work

    async def finish(self) -> object:
        return await self.topology.finish()

    async def discard(self) -> None:
        await self.topology.discard()

    def _worth_measuring(self, gap: float) -> bool:
        """A measurement costs up to a full pass. It also undoes any mistaken shrinking."""
        waited = self.unmeasured_work / max(self.full_work, 1)
        promising = gap <= self.tolerance and (gap <= 0.8 * self.last_estimate or waited >= 3)
        return promising or waited >= 12


def _relative(gap: Doubles, scale: Doubles) -> float:
    return float((gap / np.maximum(scale, 1e-30)).max())


@saved_as("chares:EpochSolver")
@dataclass
class EpochSolver(Solver):
    """Sweeps for the epochs and, if there is a validator, keeps the solution that scores best."""

    topology: Topology
    assignment: Assignment
    best: object = None
    best_score: float = -math.inf

    async def advance(self, status: SolverStatus, most_passes: int) -> tuple[SolverStatus, int]:
        validator = self.assignment.validator
        statistics = await self.topology.sweep()
        status.passes += 1
        mean_loss = statistics.objective[0] / max(statistics.scale[0], 1)
        status.objective = check_finite(float(mean_loss))
        status.gap, status.converged = 0.0, True
        if validator is None:
            status.kept = status.passes
        else:
            solution = self.assignment.problem.solution(await self.topology.current_weights(), [])
            status.dev_score = score = validator.score(solution)
            if score > self.best_score or self.best is None:
                self.best, self.best_score, status.kept = solution, score, status.passes
            status.stopped = status.passes - status.kept >= validator.patience
        status.stopped |= status.passes >= most_passes
        return status, statistics.work + PASS_WORK

    async def finish(self) -> object:
        last = await self.topology.finish()
        best, self.best = self.best, None
        return last if best is None else best

    async def discard(self) -> None:
        await self.topology.discard()


def solver_over(topology: MeasuringTopology, assignment: Assignment) -> Solver:
    tolerance = assignment.problem.tolerance
    return GapSolver(topology, tolerance) if tolerance else EpochSolver(topology, assignment)
