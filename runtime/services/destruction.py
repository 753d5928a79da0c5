"""Destroys chares, once their methods that owe a reply have returned."""

from collections.abc import Awaitable, Callable, Iterable

from chares.runtime.allreduce_state import AllreduceParticipant, allreduce_state_of
from chares.runtime.chare_base import DESTROY, ChareBase, label
from chares.runtime.futures import CoroutineTask, Future
from chares.runtime.placement import SINGLE, ChareCollection
from chares.runtime.scheduler import Scheduler
from chares.runtime.services import Service


class DestructionService(Service):
    """Waits for a chare's methods to return, cancels its other coroutines, and frees it."""

    ID = -9

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__(scheduler)
        self._waits_for_allreduces: set[Future] = set()

    def destroy(self, chare: ChareBase, timeout: float) -> Awaitable[None] | None:
        """Lets the methods that owe a reply return, then cancels the chare's other coroutines."""
        scheduler = self.scheduler
        if owing := [task for task in scheduler.runner.tasks_of(chare) if task.has_caller]:
            return self._destroy_after(chare, owing, scheduler.clock() + timeout)
        self._destroy_now(chare)
        return None

    async def forget_when_destroyed(
        self, collection: ChareCollection, elements_destroyed: Future
    ) -> None:
        """Removes an array or group from every rank's table, once all its elements are gone."""
        try:
            await elements_destroyed
        except TimeoutError:
            # Some elements live on.
            self.scheduler.chare_table.being_destroyed.discard(collection.id)
            raise
        await self.call_all("forget", collection)

    def forget(self, collection: ChareCollection) -> None:
        self.scheduler.chare_table.forget(collection)
        self.scheduler.placement.retire(collection)

    async def wait_for_return(
        self,
        task: CoroutineTask,
        seconds: float,
        purpose: str,
        then: Callable[[], None] = lambda: None,
    ) -> None:
        """Waits for a method to return. If it does in time, `then` runs before anything else.

        The `purpose` is "destroy" or "migrate". For a move, reaching `at_sync` will do as well.
        """
        runner = self.scheduler.runner
        timer, deliver = Future(f"{task.method} to return"), task.deliver
        self.scheduler.timers.add(timer, self.scheduler.clock() + seconds, is_sleep=False)

        def wake(is_at_sync: bool = False) -> None:
            if not timer.done:
                then()
                timer.finish(is_at_sync)

        def deliver_and_wake(result: object) -> None:
            deliver(result)
            wake()

        task.deliver = deliver_and_wake
        if purpose == "migrate":
            task.on_sync = lambda: wake(is_at_sync=True)
        # An allreduce that can never end must not keep its member from being destroyed.
        if task.is_allreduce and purpose == "destroy":
            self._waits_for_allreduces.add(timer)
        is_free = await timer
        self._waits_for_allreduces.discard(timer)
        self._abandon([timer])
        if task in runner.tasks and not is_free:
            methods = dict.fromkeys(
                f"{label(each.chare)}.{each.method}"
                for each in runner.tasks_of(task.chare)
                if each is not runner.task
            )
            raise TimeoutError(
                f"cannot {purpose} {label(task.chare)}: at the timeout it is still running "
                f"{', '.join(methods)}; let its async methods return first"
            )

    def stop_waiting_for_allreduces(self) -> bool:
        """At a deadlock, destroys the chares that only an allreduce keeps alive, if any."""
        timers = list(self._waits_for_allreduces)
        for timer in timers:
            timer.finish(True)
        return bool(timers)

    async def _destroy_after(
        self, chare: ChareBase, owing: list[CoroutineTask], deadline: float
    ) -> None:
        for task in owing:
            if task in self.scheduler.runner.tasks:
                await self.wait_for_return(task, deadline - self.scheduler.clock(), "destroy")
        self._destroy_now(chare)

    def _destroy_now(self, chare: ChareBase) -> None:
        runner, collection = self.scheduler.runner, chare._chares_collection
        if isinstance(chare, AllreduceParticipant):
            allreduce_state_of(chare).close()
        self.scheduler.chare_table.destroy(collection, chare._chares_index)
        if collection.kind == SINGLE and collection.id in self.scheduler.placement.moved:
            self.call_all("forget", collection)
        for task in runner.tasks_of(chare):
            if task is not runner.task:
                self._cancel(task)
        runner.chare = None  # This reference would keep the chare's memory.

    def _cancel(self, task: CoroutineTask) -> None:
        runner = self.scheduler.runner
        if task.waiting is not None:
            self._abandon(task.waiting.with_parts())
        runner.conditions.drop(task.chare)
        try:
            runner.cancel(task)
        except Exception as error:
            self.scheduler.on_fatal(runner.failure(error, task.chare, task.method))
        if not task.has_caller or task.method == DESTROY:  # A second destroy has had its effect.
            task.deliver(None)
            return
        cut_short = ReferenceError(
            f"{label(task.chare)} was destroyed before {task.method} returned; "
            "destroy a chare only after its last call"
        )
        task.deliver(runner.failure(cut_short, task.chare, task.method))

    def _abandon(self, futures: Iterable[Future]) -> None:
        """Stops waiting for the futures, so that a timer among them cannot hold up the job.

        A failure of one of them then counts as a failure that nobody has awaited.
        """
        for future in futures:
            future.watchers.clear()
            self.scheduler.timers.drop(future)
