"""When to stop a learner that has no optimum to measure: after so many passes, or once the
development data has ceased to gain."""

import math
from dataclasses import dataclass
from typing import Any

from chares import saved_as
from chares.learners.strategies.problems import Assignment, Solver, SolverStatus
from chares.learners.strategies.sweeping import GapSolver, Route
from chares.learners.strategies.worker import PASS_WORK, check_finite


@saved_as("chares:EpochSolver")
@dataclass
class EpochSolver:
    route: Route
    assignment: Assignment
    best: Any = None  # the solution that the judge has liked most
    merit: float = -math.inf

    async def advance(self, standing: SolverStatus, most_passes: int) -> tuple[SolverStatus, int]:
        tally, judge = await self.route.sweep(), self.assignment.judge
        standing.passes += 1
        standing.objective = check_finite(float(tally.objective[0] / max(tally.scale[0], 1)))
        standing.gap, standing.converged = 0.0, True
        if judge is None:
            standing.kept = standing.passes
        else:
            solution = self.assignment.problem.solution(await self.route.peek(), [])
            standing.merit = merit = judge.merit(solution)
            if merit > self.merit or self.best is None:
                self.best, self.merit, standing.kept = solution, merit, standing.passes
            standing.stopped = standing.passes - standing.kept >= judge.patience
        standing.stopped |= standing.passes >= most_passes
        return standing, tally.work + PASS_WORK

    async def finish(self) -> Any:
        last, best, self.best = await self.route.finish(), self.best, None
        return last if best is None else best

    async def discard(self) -> None:
        await self.route.discard()


def graph_over(route: Route, assignment: Assignment) -> Solver:
    tolerance = assignment.problem.tolerance
    return GapSolver(route, tolerance) if tolerance else EpochSolver(route, assignment)
