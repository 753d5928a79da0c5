"""Holds back a call whose arguments include results that have not arrived yet.

The sender's later calls to the same chare wait behind it, so that calls keep their order. Each wait
is a coroutine of the sender, which therefore cannot move, be saved or be destroyed in the meantime.
"""

from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

from chares.runtime.failures import Failure
from chares.runtime.futures import CallTarget, CoroutineTask, Future, describe
from chares.runtime.marshalling import Arguments, PendingArguments
from chares.runtime.records import BROADCAST, CALL, REPLY, RESUME

if TYPE_CHECKING:
    from chares.runtime.scheduler import Scheduler


class DeferredCalls:
    """The calls of one rank's chares that have been made, and cannot leave yet."""

    def __init__(self, scheduler: "Scheduler") -> None:
        self._scheduler = scheduler
        # By sender and collection, and then by index, this says when the latest call has left.
        self.latest: dict[tuple[int, int], dict[int | None, Future]] = {}

    def earlier_than(self, target: CallTarget) -> list[Future]:
        """Returns the deferred calls that the running chare's next call must follow."""
        collection, index, _ = target
        latest = self.latest.get((id(self._scheduler.runner.chare), collection.id), {})
        indices = latest if index is None else (index, None)
        return [latest[each] for each in indices if each in latest]

    def add(
        self, target: CallTarget, arguments: Arguments, token: int | None, reducer: str | None
    ) -> None:
        scheduler, (collection, index, method) = self._scheduler, target
        key, earlier = (id(scheduler.runner.chare), collection.id), self.earlier_than(target)
        left = self.latest.setdefault(key, {})[index] = Future(f"a call to {describe(target)}")

        async def send() -> None:
            try:
                for each in earlier:
                    await each
                ready = (
                    await arguments.resolved() if type(arguments) is PendingArguments else arguments
                )
            finally:
                left.finish()
                if self.latest.get(key, {}).get(index) is left:
                    del self.latest[key][index]
                    if not self.latest[key]:
                        del self.latest[key]
            if token is not None and token not in scheduler.replies.expected:
                return  # The call has been cancelled.
            if index is None:
                record = BROADCAST, collection.id, None, method, ready, token, reducer
                scheduler.aggregator.broadcast(record)
            else:
                rank = scheduler.placement.rank_of(collection, index)
                scheduler.aggregator.send(rank, (CALL, collection.id, index, method, ready, token))

        self.start(send(), token)

    def start(self, sending: Coroutine[Any, Any, None], token: int | None) -> None:
        """Runs a coroutine that sends a call. If it fails, so does the call."""
        scheduler = self._scheduler

        def on_end(result: object) -> None:
            if type(result) is Failure and token is None:
                scheduler.on_fatal(result)
            elif type(result) is Failure:
                scheduler.replies.arrive((REPLY, token, result))

        assert scheduler.runner.latest is not None
        task = CoroutineTask(sending, *scheduler.runner.latest, on_end, has_caller=True)
        scheduler.runner.add(task)
        scheduler.queue.append((RESUME, task))
