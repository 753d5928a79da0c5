"""Waits for quiet, destroys chares, and says what the chares are doing when something is wrong."""

import heapq
from collections.abc import Awaitable, Callable, Iterable

from chares.runtime.failures import rebuild
from chares.runtime.futures import Future, Task
from chares.runtime.mailbox import Participant, mailbox_of
from chares.runtime.placement import SINGLE, Family
from chares.runtime.protocols.quiescence import Counts
from chares.runtime.records import CALL, EACH, Record
from chares.runtime.resident import Resident, label
from chares.runtime.scheduler import Scheduler
from chares.runtime.services import Service

# How long a wait that may never end is given, unless the user says otherwise.
TIMEOUT_SECONDS = 3600.0


class Steward(Service):
    ID = -1

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__(scheduler)
        self.awaiting_quiet: list[tuple[Future, float]] = []  # with deadlines; on rank 0 only
        self.deadlines: set[Future] = set()  # the timers that only bound a wait
        self._called_off: set[Future] = set()
        self._awaiting_rounds: set[Future] = set()  # the waits that a deadlock ends

    async def quiescence(self, timeout: float) -> None:
        await self.wait_for_quiet(Future("chares.quiescence()"), timeout)

    async def wait_for_quiet(self, future: Future, timeout: float) -> Counts:
        """The watchman finishes `future` with the counts, or with None at the deadline."""
        self.awaiting_quiet.append((future, self.scheduler.clock() + timeout))
        counts: Counts | None = await future
        if counts is None:
            raise TimeoutError(f"still not quiet after {timeout:g} s:{await self.survey('active')}")
        return counts

    async def outlast(
        self, task: Task, seconds: float, aim: str, then: Callable[[], None] = lambda: None
    ) -> None:
        """Waits for a method to return. If it does in time, `then` runs before anything else."""
        woken, deliver = self.scheduler.sleep(seconds), task.deliver
        woken.source = f"{task.method} to return"
        self.deadlines.add(woken)

        def deliver_and_wake(result: object) -> None:
            deliver(result)
            if not woken.done:
                then()
                woken.finish()

        task.deliver = deliver_and_wake
        # A round that can never end must not keep its member from being destroyed.
        if task.is_round and aim == "destroy":
            self._awaiting_rounds.add(woken)
        is_excused = await woken
        self._awaiting_rounds.discard(woken)
        self._call_off([woken])
        if task in self.scheduler.runner.tasks and not is_excused:
            methods = dict.fromkeys(
                f"{label(each.chare)}.{each.method}"
                for each in self.scheduler.runner.tasks_of(task.chare)
                if each is not self.scheduler.runner.task
            )
            raise TimeoutError(
                f"cannot {aim} {label(task.chare)}: at the timeout it is still running "
                f"{', '.join(methods)}; let its async methods return first"
            )

    def destroy(self, chare: Resident, timeout: float) -> Awaitable[None] | None:
        """Lets the methods that owe a reply return, then cancels the chare's other coroutines."""
        scheduler, runner = self.scheduler, self.scheduler.runner
        if owing := [task for task in runner.tasks_of(chare) if task.has_caller]:
            return self._destroy_after(chare, owing, scheduler.clock() + timeout)
        self._bury(chare)
        return None

    async def _destroy_after(self, chare: Resident, owing: list[Task], deadline: float) -> None:
        for task in owing:
            if task in self.scheduler.runner.tasks:
                await self.outlast(task, deadline - self.scheduler.clock(), "destroy")
        self._bury(chare)

    def _bury(self, chare: Resident) -> None:
        runner, family = self.scheduler.runner, chare._chares_family
        if isinstance(chare, Participant):
            mailbox_of(chare).close()
        self.scheduler.roster.destroy(family, chare._chares_index)
        if family.kind == SINGLE and family.id in self.scheduler.placement.moved:
            self.tell_all("forget", family)
        for task in runner.tasks_of(chare):
            if task is not runner.task:
                self._cancel(task)
        runner.chare = None  # which would keep its memory

    def _cancel(self, task: Task) -> None:
        runner = self.scheduler.runner
        if task.waiting is not None:
            self._call_off(task.waiting.with_parts())
        try:
            runner.cancel(task)
        except Exception as error:
            self.scheduler.on_fatal(runner.failure(error, task.chare, task.method))
        cut_short = ReferenceError(
            f"{label(task.chare)} was destroyed before {task.method} returned; "
            "destroy a chare only after its last call"
        )
        task.deliver(
            runner.failure(cut_short, task.chare, task.method) if task.has_caller else None
        )

    def _call_off(self, futures: Iterable[Future]) -> None:
        """Nobody waits for these now, so a failure is unheard and a timer must not hold the job."""
        if not self._called_off:
            self.ask(self.scheduler.rank, "drop_timers")  # later, and so once for many
        for future in futures:
            future.watchers.clear()
            self._called_off.add(future)

    def drop_timers(self) -> None:
        timers = self.scheduler.timers
        timers[:] = [timer for timer in timers if timer[2] not in self._called_off]
        heapq.heapify(timers)
        self.deadlines -= self._called_off
        self._called_off.clear()

    async def disband(self, family: Family, elements_destroyed: Future) -> None:
        try:
            await elements_destroyed
        except TimeoutError:
            self.scheduler.roster.doomed.discard(family.id)  # some elements live on
            raise
        await self.tell_all("forget", family)

    def forget(self, family: Family) -> None:
        self.scheduler.roster.forget(family)
        self.scheduler.placement.retire(family)

    async def survey(self, method: str) -> str:
        """What every rank says, as an indented list of bounded length."""
        lines = [line for lines in await self.ask(None, method) for line in lines]
        more = [f"and {len(lines) - 20} more"] if len(lines) > 20 else []
        return "".join(f"\n  {line}" for line in lines[:20] + more)

    def users_tasks(self) -> list[Task]:
        tasks = list(self.scheduler.runner.tasks)  # in one step, since another thread may ask
        return [task for task in tasks if task.chare._chares_family.id >= 0]

    def users_calls(self) -> list[Record]:
        """Those that wait for their turn on this rank."""
        queue = [*self.scheduler.queue, *(self.scheduler.parked or ())]
        return [record for record in queue if record[0] in (CALL, EACH) and record[1] >= 0]

    def describe_call(self, call: Record) -> str:
        kind, number, index, method, *_ = call
        return f"{self.scheduler.roster.label(number, index if kind == CALL else None)}.{method}"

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
        names += map(self.describe_call, self.users_calls()[: 3 - len(names)])
        return [f"rank {scheduler.rank} is running {name}" for name in dict.fromkeys(names)]

    def release_collectives(self) -> bool:
        released = [each.miss_at_deadlock() for each in self.scheduler.roster.mailboxes.values()]
        return any(released)

    def abandon_rounds(self) -> bool:
        waits = list(self._awaiting_rounds)
        for woken in waits:
            woken.finish(True)
        return bool(waits)

    def give_up_failed(self) -> bool:
        return self.scheduler.reducing.give_up_failed()

    def raise_unheard(self) -> None:
        for failure in self.scheduler.replies.unheard.values():
            raise rebuild(failure)
