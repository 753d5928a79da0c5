"""One problem on its way to a solution, a bounded step at a time."""

import math
from dataclasses import dataclass

import numpy as np

import chares
from chares.learners.protocols import Graph, Tally
from chares.native.arrays import Doubles, Floats

# Steps are sized by work and never by time, so that a run does not depend on the machine's speed.
_STEP_WORK = 40_000_000
_PASS_WORK = 50_000  # what the messages of a pass cost


@dataclass
class Standing:
    passes: int = 0
    gap: float = 1.0  # the largest among the outputs, relative to its objective
    objective: float = math.nan  # the sum over the outputs, when last measured
    converged: bool = False
    stopped: bool = False


class Fit(chares.Chare):
    """Sweeps until the gap looks small, then measures to be sure.

    A test on projected gradients, as in LIBLINEAR, may never pass when shards run at once. The
    duality gap bounds the error of the weights themselves, under any strategy.
    """

    def __init__(self, graphs: list[Graph], tolerances: list[float]) -> None:
        self.graph: Graph = graphs[self.index]
        self.tolerance: float = tolerances[self.index]
        self.standing = Standing()
        self.floor: Doubles = np.zeros(1)  # the optimum is known to be at least this
        self.full_work = self.unmeasured_work = 0
        self.misleading = math.inf  # the last estimate that a measurement did not bear out

    async def step(self, most_passes: int) -> Standing:
        standing, work = self.standing, 0
        while work < _STEP_WORK and not standing.stopped:
            estimate = await self.graph.sweep()
            standing.passes += 1
            standing.gap = _relative(estimate.gap, np.maximum(estimate.objective, self.floor))
            self.full_work = self.full_work or estimate.work
            self.unmeasured_work += estimate.work + _PASS_WORK
            work += estimate.work + _PASS_WORK
            if standing.passes >= most_passes or self._worth_measuring():
                self.misleading = standing.gap
                work += self._judge(await self.graph.measure(), most_passes)
        return standing

    async def finish(self) -> Floats:
        return await self.graph.finish()

    async def discard(self) -> None:
        await self.graph.finish()

    def _worth_measuring(self) -> bool:
        """A measurement costs up to a full pass. It also wakes examples that rested too soon."""
        gap, waited = self.standing.gap, self.unmeasured_work / max(self.full_work, 1)
        promising = gap <= self.tolerance and (gap <= 0.8 * self.misleading or waited >= 3)
        return promising or waited >= 12

    def _judge(self, exact: Tally, most_passes: int) -> int:
        standing = self.standing
        self.floor, self.unmeasured_work = exact.objective - exact.gap, 0
        standing.objective = float(exact.objective.sum())
        if not math.isfinite(standing.objective):
            raise chares.InputError("training overflowed; scale the real features, or lower C")
        standing.gap = _relative(exact.gap, exact.objective)
        standing.converged = standing.gap <= self.tolerance
        standing.stopped = standing.converged or standing.passes >= most_passes
        return exact.work


def _relative(gap: Doubles, objective: Doubles) -> float:
    return float((gap / np.maximum(objective, 1e-30)).max())
