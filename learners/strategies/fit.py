"""One problem on its way to a solution, a bounded step at a time."""

import chares
from chares.learners.strategies.curves import StatusHistory, extend
from chares.learners.strategies.problems import Solver, SolverStatus
from chares.native.arrays import Floats

# Steps are sized by work and never by time, so that a run does not depend on the machine's speed.
_STEP_WORK = 40_000_000


@chares.saved_as("chares:Fit")
class Fit(chares.Chare):
    def __init__(self, graphs: list[Solver]) -> None:
        self.graph: Solver = graphs[self.index]
        self.standing = SolverStatus()

    async def step(self, most_passes: int) -> tuple[SolverStatus, StatusHistory]:
        done, trail = 0, StatusHistory()
        while done < _STEP_WORK and not self.standing.stopped:
            self.standing, work = await self.graph.advance(self.standing, most_passes)
            done += work
            extend(trail, self.standing)
        return self.standing, trail

    async def finish(self) -> Floats:
        return await self.graph.finish()

    async def discard(self) -> None:
        await self.graph.discard()
