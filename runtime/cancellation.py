"""Cancels calls and coroutines.

A cancelled future is finished at once, and its work is then stopped as far as it can be. For a call
that takes two messages. A signal overtakes the receiver's queue, and removes the call if it is
still there. A call to `CANCEL` follows in order, wherever the chare has moved, and closes the
method if it is suspended. The runtime's own protocols are never stopped, and only their results are
dropped.
"""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from chares.runtime.chare_base import CANCEL, ChareBase
from chares.runtime.collective_steps import CollectiveChare, running_step
from chares.runtime.conditions import Condition
from chares.runtime.failures import Failure, capture_failure, rebuild_exception
from chares.runtime.futures import CallTarget, CoroutineTask, Future
from chares.runtime.multicast import Member
from chares.runtime.records import CALL, CALLBACK, Record

if TYPE_CHECKING:
    from chares.runtime.scheduler import Scheduler

WITHDRAW = "withdraw"


class Cancellation:
    """Stops the work behind one rank's cancelled futures, and that which others cancel here."""

    def __init__(self, scheduler: "Scheduler") -> None:
        self._scheduler = scheduler
        self._withdrawn: set[int] = set()
        # This counts the waiters that have given up on each future.
        self._given_up: WeakKeyDictionary[Future, int] = WeakKeyDictionary()

    def cancel(self, future: Future) -> None:
        work = getattr(future, "work", None)
        self._scheduler.timers.drop(future)
        future.finish(failure=self._failure(future.awaited()))
        if isinstance(future.source, list):
            for part in future.source:
                self.let_go(part)
        elif isinstance(work, CoroutineTask):
            self._close(work)
        elif isinstance(work, int) and isinstance(future.source, tuple):
            self._stop_call(future.source, work)
        elif callable(work):
            work()

    def let_go(self, future: Future) -> None:
        """Notes that one of a future's waiters has given up, and cancels it after the last."""
        self._given_up[future] = self._given_up.get(future, 0) + 1
        if not future.done and future.waiter_count() <= self._given_up[future]:
            self.cancel(future)

    def stop_section_call(self, members: Sequence[Member], token: int) -> None:
        scheduler = self._scheduler
        if not scheduler.deferred.cancel(token, scheduler.replies.expected.pop(token).failure):
            scheduler.multicast.send_to_section(members, CANCEL, token, None, None, 0)

    def close_method(self, chare: ChareBase, token: int) -> None:
        if task := self._scheduler.runner.answering.get((token, id(chare))):
            self._close(task)

    def withdraw(self, token: int) -> None:
        """Takes a call out of the queue. One pass serves all that are cancelled together."""
        if not self._withdrawn:
            self._scheduler.queue.appendleft((CALLBACK, self._remove_withdrawn))
        self._withdrawn.add(token)

    def _stop_call(self, target: CallTarget, token: int) -> None:
        scheduler, (collection, index, method) = self._scheduler, target
        failure = scheduler.replies.expected.pop(token).failure
        is_runtimes = collection.id < 0 or method.startswith("_")
        if is_runtimes or scheduler.deferred.cancel(token, failure):
            return
        with contextlib.suppress(ReferenceError):
            scheduler.send((collection, index, CANCEL), (token,), None)
        if index is None:
            return  # A reduction needs every element's answer, so a broadcast always starts.
        if (rank := scheduler.placement.rank_of(collection, index)) == scheduler.rank:
            self.withdraw(token)
        else:
            scheduler.aggregator.flush()
            scheduler.aggregator.signal(rank, (WITHDRAW, token))

    def _remove_withdrawn(self) -> None:
        def is_wanted(record: Record) -> bool:
            # A call that belongs to a step is counted by its chare, so it must arrive.
            return record[0] != CALL or record[5] not in tokens or type(record[4]) is dict

        tokens, self._withdrawn = self._withdrawn, set()
        scheduler, queue = self._scheduler, self._scheduler.queue
        scheduler.priorities.remove(lambda record: not is_wanted(record))
        for waiting in scheduler.held or [], *scheduler.chare_table.before_insertion.values():
            waiting[:] = filter(is_wanted, waiting)
        for _ in range(len(queue)):  # Another thread may append to it meanwhile.
            if is_wanted(record := queue.popleft()):
                queue.append(record)

    def _close(self, task: CoroutineTask) -> None:
        """Ends a coroutine at its `await`, and cancels what it alone was waiting for."""
        runner = self._scheduler.runner
        is_users = task.chare._chares_collection.id >= 0
        if not is_users or task is runner.task or task not in runner.tasks:
            return
        if type(task.waiting) is Condition:
            runner.conditions.abandon(task.chare, task.waiting)
        elif task.waiting is not None:
            self.let_go(task.waiting)
        try:
            runner.cancel(task)
        except Exception as error:
            self._scheduler.on_fatal(runner.failure(error, task.chare, task.method))
        failure, step = self._failure(task.method), task.context.get(running_step)
        if step and task.token is not None and isinstance(task.chare, CollectiveChare):
            # The others in its step must not wait for it in an allreduce, as if it had raised.
            task.chare._chares_on_end(step, rebuild_exception(failure), True)  # type: ignore[arg-type]
        task.deliver(failure)

    def _failure(self, subject: str) -> Failure:
        from concurrent.futures import CancelledError

        error = CancelledError(f"{subject} was cancelled")
        return capture_failure(error, f"rank {self._scheduler.rank}")
