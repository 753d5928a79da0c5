"""A `Fit` advances one problem's solver in bounded steps, and records its learning curve."""

import dataclasses
from dataclasses import dataclass, field

import chares
from chares.learners.strategies.sharded_problems import Solver, SolverStatus

# Steps are sized by work and never by time, so that a run does not depend on the machine's speed.
_STEP_WORK = 40_000_000

StatusHistory = dict[int, SolverStatus]  # Its keys are the numbers of the passes.


@chares.saved_as("chares:Fit")
class Fit(chares.Chare):
    def __init__(self, solvers: list[Solver]) -> None:
        self.solver: Solver = solvers[self.index]
        self.status = SolverStatus()

    async def step(self, most_passes: int) -> tuple[SolverStatus, StatusHistory]:
        done, history = 0, StatusHistory()
        while done < _STEP_WORK and not self.status.stopped:
            self.status, work = await self.solver.advance(self.status, most_passes)
            done += work
            record_status(history, self.status)
        return self.status, history

    async def finish(self) -> object:
        return await self.solver.finish()

    async def discard(self) -> None:
        await self.solver.discard()


def record_status(history: StatusHistory, status: SolverStatus) -> None:
    """Records each of the first 32 passes, and then 16 passes in each doubling."""
    interval = 1 << max(status.passes.bit_length() - 5, 0)
    if status.passes % interval == 0:
        history[status.passes] = dataclasses.replace(status)


@chares.saved_as("chares:CurveMerger")
@dataclass
class CurveMerger:
    """Lines up the histories of fits that advance at different speeds."""

    # For each fit, this holds the passes that some other fit has yet to reach.
    ahead: list[StatusHistory] = field(default_factory=list)

    def merge(
        self, news: list[StatusHistory], latest: list[SolverStatus]
    ) -> dict[int, list[SolverStatus]]:
        """Returns every fit's status at each new pass that all have made or stopped short of."""
        earlier = self.ahead or [StatusHistory() for _ in news]
        histories = [old | new for old, new in zip(earlier, news, strict=True)]
        running = [each.passes for each in latest if not each.stopped]
        reached = min(running, default=max(each.passes for each in latest))
        fits = list(zip(histories, latest, strict=True))
        merged = {}
        for passes in sorted({at for history in histories for at in history if at <= reached}):
            merged[passes] = [history.get(passes, last) for history, last in fits]
        self.ahead = [{at: each[at] for at in each if at > reached} for each in histories]
        return merged if running else merged | {reached: latest}
