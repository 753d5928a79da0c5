"""When to measure and when to stop, under every strategy that sweeps."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from chares import saved_as
from chares.learners.strategies.problems import PassStatistics, SolverStatus
from chares.learners.strategies.worker import PASS_WORK, check_finite
from chares.native.arrays import Doubles, Floats

# A gap this small that has ceased to fall has met the limit of single precision.
_PRECISION, _MOST_STALLS = 3e-5, 5


class Route(Protocol):
    """How the weights reach the shards. Its fields are saved state."""

    async def sweep(self) -> PassStatistics: ...

    async def measure(self) -> PassStatistics: ...

    async def peek(self) -> Any:
        """The weights, which are not to be changed."""

    async def finish(self) -> Floats: ...

    async def discard(self) -> None: ...


@saved_as("chares:GapSolver")
@dataclass
class GapSolver:
    """Sweeps until the gap looks small, then measures to be sure."""

    route: Route
    tolerance: float
    floor: Doubles | float = 0.0  # the scale is known to stay at least this
    full_work: int = 0
    unmeasured_work: int = 0
    misleading: float = math.inf  # the last estimate that a measurement did not bear out
    least: float = math.inf  # of the gaps measured
    stalls: int = 0  # measurements since then

    async def advance(self, standing: SolverStatus, most_passes: int) -> tuple[SolverStatus, int]:
        estimate = await self.route.sweep()
        standing.passes += 1
        standing.gap = _relative(estimate.gap, np.maximum(estimate.scale, self.floor))
        self.full_work = self.full_work or estimate.work
        work = estimate.work + PASS_WORK
        self.unmeasured_work += work
        if standing.passes >= most_passes or self._worth_measuring(standing.gap):
            self.misleading, exact = standing.gap, await self.route.measure()
            self.floor, self.unmeasured_work = exact.scale - exact.gap, 0
            standing.objective = check_finite(float(exact.objective.sum()))
            standing.gap = _relative(exact.gap, exact.scale)
            self.stalls = self.stalls + 1 if standing.gap >= self.least else 0
            self.least = min(self.least, standing.gap)
            is_precise = standing.gap <= _PRECISION and self.stalls >= _MOST_STALLS
            standing.converged = standing.gap <= self.tolerance or is_precise
            standing.stopped = standing.converged or standing.passes >= most_passes
            work += exact.work
        return standing, work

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
