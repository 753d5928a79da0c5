"""Describes what the user's chares are doing, for a timeout, a deadlock or a stack dump."""

from chares.runtime.chare_base import label
from chares.runtime.failures import rebuild_exception
from chares.runtime.futures import CoroutineTask
from chares.runtime.records import BROADCAST, CALL, Record
from chares.runtime.services import Service

_MOST_LINES, _MOST_METHODS_PER_RANK = 20, 3


class DiagnosticsService(Service):
    """Lists the running, queued and waiting methods of each rank."""

    ID = -4

    # These run on the rank that asks.

    async def list_waits(self) -> str:
        """Returns an indented list of the coroutines that are waiting, on all ranks."""
        return _indented(await self.ask(None, "describe_waits"))

    async def list_running(self) -> str:
        """Returns an indented list of the methods that are running or queued, on all ranks."""
        return _indented(await self.ask(None, "describe_running"))

    # These run on every rank.

    def user_tasks(self) -> list[CoroutineTask]:
        # The copy is made in one step, since the stack dumper calls this from its own thread.
        tasks = list(self.scheduler.runner.tasks)
        return [task for task in tasks if task.chare._chares_collection.id >= 0]

    def user_calls(self) -> list[Record]:
        """Returns the calls to the user's chares that are waiting for their turn on this rank."""
        scheduler = self.scheduler
        prioritized = [record for _, _, record in sorted(scheduler.priorities.heap)]
        queue = [*scheduler.queue, *prioritized, *(scheduler.held or ())]
        return [record for record in queue if record[0] in (CALL, BROADCAST) and record[1] >= 0]

    def describe_call(self, call: Record) -> str:
        kind, collection_id, index, method, *_ = call
        chare = self.scheduler.chare_table.label(collection_id, index if kind == CALL else None)
        return f"{chare}.{method}"

    def describe_waits(self) -> list[str]:
        tasks = [task for task in self.user_tasks() if task.waiting is not None]
        return [describe_wait(task, self.scheduler.rank) for task in tasks]

    def describe_running(self) -> list[str]:
        names = []
        if latest := self.scheduler.runner.latest:
            chare, method = latest
            names.append(f"{label(chare)}.{method}")
        names += map(self.describe_call, self.user_calls()[: _MOST_METHODS_PER_RANK - len(names)])
        return [f"rank {self.scheduler.rank} is running {name}" for name in dict.fromkeys(names)]

    def raise_unawaited(self) -> None:
        """Raises the first exception from a call that nobody has awaited, if there is one."""
        for failure in self.scheduler.replies.unawaited.values():
            raise rebuild_exception(failure)


def describe_wait(task: CoroutineTask, rank: int) -> str:
    awaited = task.waiting.awaited() if task.waiting else "its turn"
    return f"{label(task.chare)}.{task.method} on rank {rank} waits for {awaited}"


def _indented(lines_by_rank: list[list[str]]) -> str:
    lines = [line for own in lines_by_rank for line in own]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"and {len(lines) - _MOST_LINES} more"]
    return "".join(f"\n  {line}" for line in lines)
