"""The runtime's own group: one chare a rank, which saves, restores and describes the others."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from chares.runtime import resident
from chares.runtime.codec import Parcel, UnsendableError, decode, encode
from chares.runtime.errors import rebuild
from chares.runtime.futures import Future, Task, describe
from chares.runtime.job.checkpoint import Chunk, read_chunk, write_part
from chares.runtime.names import name_of
from chares.runtime.placement import GROUP, STEWARDS_ID, Family
from chares.runtime.protocols.quiescence import Counts
from chares.runtime.reducing import COLLECT
from chares.runtime.scheduler import CALL, EACH, Scheduler


class Steward(resident.Resident):
    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.awaiting_quiet: list[tuple[Future, float]] = []  # with deadlines; on rank 0 only
        scheduler.admit(STEWARDS)[scheduler.rank] = self

    def ask_all(self, method: str, *args: object) -> Future:
        return self.scheduler.call((STEWARDS, None, method), args, {}, COLLECT)

    async def quiescence(self, timeout: float) -> None:
        await self.wait_for_quiet(Future("chares.quiescence()"), timeout)

    async def wait_for_quiet(self, future: Future, timeout: float) -> Counts:
        """The watchman finishes `future` with the counts, or with None at the deadline."""
        self.awaiting_quiet.append((future, self.scheduler.clock() + timeout))
        counts: Counts | None = await future
        if counts is None:
            raise TimeoutError(f"still not quiet after {timeout:g} s:{await self.survey('active')}")
        return counts

    async def survey(self, method: str) -> str:
        """What every rank says, as an indented list of bounded length."""
        lines = [line for lines in await self.ask_all(method) for line in lines]
        more = [f"and {len(lines) - 20} more"] if len(lines) > 20 else []
        return "".join(f"\n  {line}" for line in lines[:20] + more)

    def users_tasks(self) -> list[Task]:
        return [task for task in self.scheduler.tasks if task.site[0] != STEWARDS]

    def waiting(self) -> list[str]:
        rank = self.scheduler.rank
        return [
            f"{describe(task.site)} on rank {rank} waits for {task.waiting.awaited()}"
            for task in self.users_tasks()
            if task.waiting is not None
        ]

    def active(self) -> list[str]:
        scheduler = self.scheduler
        names = [describe(scheduler.latest)] if scheduler.latest else []
        for record in scheduler.queue:
            if record[0] in (CALL, EACH) and record[1] in scheduler.families and len(names) < 3:
                names.append(describe((scheduler.families[record[1]], record[2], record[3])))
        return [f"rank {scheduler.rank} is running {name}" for name in dict.fromkeys(names)]

    def raise_unheard(self) -> None:
        for failure in self.scheduler.unheard.values():
            raise rebuild(failure)

    def save(self, folder: str) -> tuple[int, list[Chunk]]:
        scheduler = self.scheduler
        families = [family for family in scheduler.families.values() if family != STEWARDS]
        contents = (([*family], self._states(family)) for family in families)
        return scheduler.next_id, write_part(Path(folder, f"part-{scheduler.rank}"), contents)

    def restore(self, folder: str, next_id: int, chunks: list[Chunk]) -> None:
        scheduler = self.scheduler
        scheduler.next_id = next_id + scheduler.rank
        for chunk in chunks:
            family = Family(*chunk.family)
            if family.kind == GROUP:
                continue
            mine = scheduler.placement.indices_on(family, scheduler.rank)
            members = scheduler.admit(family)
            if mine and mine[0] <= chunk.last and chunk.first <= mine[-1]:
                cls = resident.class_of(family)
                for index, state in read_chunk(Path(folder), chunk):
                    if index in mine:
                        members[index] = resident.blank(cls, family, index)
                        resident.set_state(members[index], decode(state))
        for chunk in chunks:
            if (family := Family(*chunk.family)).kind == GROUP:
                scheduler.construct(family, read_chunk(Path(folder), chunk)[0][1])

    def _states(self, family: Family) -> Iterator[tuple[int, Parcel]]:
        scheduler = self.scheduler
        if family.kind == GROUP:
            if scheduler.rank == 0:
                arguments: Any = scheduler.group_arguments[family.id]
                yield 0, arguments if type(arguments) is Parcel else encode([list(arguments), {}])
            return
        for index, chare in scheduler.chares[family.id].items():
            try:
                yield index, encode(resident.state_of(chare), copy=False)
            except UnsendableError as error:
                problem = error.named("the state", f"of {family.label(index)}")
                raise TypeError(f"{problem}, or define __getstate__ and __setstate__") from None


STEWARDS = Family(STEWARDS_ID, GROUP, 0, name_of(Steward))
