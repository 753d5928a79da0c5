"""Waits for quiet, destroys arrays, and says what the chares are doing when something is wrong."""

from chares.runtime.errors import rebuild
from chares.runtime.futures import Future, Task
from chares.runtime.placement import Family
from chares.runtime.protocols.quiescence import Counts
from chares.runtime.records import CALL, EACH
from chares.runtime.resident import label
from chares.runtime.scheduler import Scheduler
from chares.runtime.services import Service


class Steward(Service):
    ID = -1

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__(scheduler)
        self.awaiting_quiet: list[tuple[Future, float]] = []  # with deadlines; on rank 0 only

    async def quiescence(self, timeout: float) -> None:
        await self.wait_for_quiet(Future("chares.quiescence()"), timeout)

    async def wait_for_quiet(self, future: Future, timeout: float) -> Counts:
        """The watchman finishes `future` with the counts, or with None at the deadline."""
        self.awaiting_quiet.append((future, self.scheduler.clock() + timeout))
        counts: Counts | None = await future
        if counts is None:
            raise TimeoutError(f"still not quiet after {timeout:g} s:{await self.survey('active')}")
        return counts

    async def disband(self, family: Family, elements_destroyed: Future) -> None:
        await elements_destroyed
        await self.ask(None, "forget", family)

    def forget(self, family: Family) -> None:
        self.scheduler.roster.forget(family)
        self.scheduler.placement.retire(family)

    async def survey(self, method: str) -> str:
        """What every rank says, as an indented list of bounded length."""
        lines = [line for lines in await self.ask(None, method) for line in lines]
        more = [f"and {len(lines) - 20} more"] if len(lines) > 20 else []
        return "".join(f"\n  {line}" for line in lines[:20] + more)

    def users_tasks(self) -> list[Task]:
        return [task for task in self.scheduler.runner.tasks if task.chare._chares_family.id >= 0]

    def waiting(self) -> list[str]:
        rank = self.scheduler.rank
        return [
            f"{label(task.chare)}.{task.method} on rank {rank} waits for {task.waiting.awaited()}"
            for task in self.users_tasks()
            if task.waiting is not None
        ]

    def active(self) -> list[str]:
        scheduler, latest = self.scheduler, self.scheduler.runner.latest
        names = [f"{label(latest[0])}.{latest[1]}"] if latest else []
        for kind, *rest in scheduler.queue:
            if kind in (CALL, EACH) and rest[0] >= 0 and len(names) < 3:
                index = rest[1] if kind == CALL else None
                names.append(f"{scheduler.roster.label(rest[0], index)}.{rest[2]}")
        return [f"rank {scheduler.rank} is running {name}" for name in dict.fromkeys(names)]

    def give_up_failed(self) -> bool:
        return self.scheduler.reducing.give_up_failed()

    def raise_unheard(self) -> None:
        for failure in self.scheduler.replies.unheard.values():
            raise rebuild(failure)
