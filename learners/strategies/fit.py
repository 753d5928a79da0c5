"""One problem on its way to a solution, a bounded step at a time."""

import dataclasses
from dataclasses import dataclass, field

import chares
from chares import saved_as
from chares.learners.strategies.sharded_problems import Solver, SolverStatus
from chares.native.arrays import Floats

StatusHistory = dict[int, SolverStatus]  # by the pass


def extend(trail: StatusHistory, status: SolverStatus) -> None:
    """It keeps each of the first 32 passes, and then 16 in each doubling."""
    if status.passes % (1 << max(status.passes.bit_length() - 5, 0)) == 0:
        trail[status.passes] = dataclasses.replace(status)


@saved_as("chares:CurveMerger")
@dataclass
class CurveMerger:
    ahead: list[StatusHistory] = field(
        default_factory=list
    )  # of each fit, past what all have reached

    def merge(
        self, news: list[StatusHistory], latest: list[SolverStatus]
    ) -> dict[int, list[SolverStatus]]:
        """The passes that every fit has now made or stopped short of, with all their standings."""
        ahead = [x | y for x, y in zip(self.ahead or [{}] * len(news), news, strict=True)]
        going = [each.passes for each in latest if not each.stopped]
        reached = min(going, default=max(each.passes for each in latest))
        merged = {
            passes: [trail.get(passes, last) for trail, last in zip(ahead, latest, strict=True)]
            for passes in sorted({x for trail in ahead for x in trail if x <= reached})
        }
        self.ahead = [{x: y for x, y in trail.items() if x > reached} for trail in ahead]
        return merged if going else merged | {reached: latest}


# Steps are sized by work and never by time, so that a run does not depend on the machine's speed.
_STEP_WORK = 40_000_000


@chares.saved_as("chares:Fit")
class Fit(chares.Chare):
    def __init__(self, solvers: list[Solver]) -> None:
        self.solver: Solver = solvers[self.index]
        self.status = SolverStatus()

    async def step(self, most_passes: int) -> tuple[SolverStatus, StatusHistory]:
        done, trail = 0, StatusHistory()
        while done < _STEP_WORK and not self.status.stopped:
            self.status, work = await self.solver.advance(self.status, most_passes)
            done += work
            extend(trail, self.status)
        return self.status, trail

    async def finish(self) -> Floats:
        return await self.solver.finish()

    async def discard(self) -> None:
        await self.solver.discard()
