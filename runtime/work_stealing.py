"""Runs tasks on whichever rank is free, by work stealing along lifelines (Saraswat et al., 2011).

A task waits in the backlog of the rank that submitted it. That rank offers work to a few others,
and one that has run out asks it for half. The request is answered even while a long method is
running, by the progress thread, so no task waits behind one. A result goes straight to its caller.

Requests and refusals are signals, which quiescence does not count. That is safe, since a rank whose
backlog is not empty is never idle.
"""

import os
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from chares.runtime.chare_base import CANCEL, ChareBase
from chares.runtime.class_names import name_of, set_saved_name
from chares.runtime.codec import Payload
from chares.runtime.deferred_calls import running_task
from chares.runtime.failures import Failure, capture_failure
from chares.runtime.futures import Future
from chares.runtime.marshalling import PendingArguments
from chares.runtime.placement import GROUP, TASKS_ID, ChareCollection
from chares.runtime.records import BROADCAST, CALL, REPLY, Record
from chares.runtime.scheduler import Scheduler

NOTHING_TO_STEAL = "nothing to steal"

_MOST_STOLEN_BYTES = 16 << 20
# A chare's new task waits this long for a free rank, since it would block the chare's own.
_OFFER_SECONDS = 0.02

# A task's function and arguments are encoded already, or else by a function when they are needed.
Packed = Payload | Callable[[], Payload]
# A box holds a task's token and its arguments, until one thread pops them to run, give or cancel
# it.
Box = list[tuple[int, Packed]]


class Tasks(ChareBase):
    """A group that every job has. Its methods count as the user's, so a pause holds them."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, rank, ranks = scheduler, scheduler.rank, scheduler.ranks
        self._chares_collection = ChareCollection(TASKS_ID, GROUP, 0, name_of(Tasks))
        self._chares_index, self._chares_load = rank, 0.0
        scheduler.chare_table.collections[TASKS_ID] = self._chares_collection
        scheduler.chare_table.members[TASKS_ID] = {rank: self}
        scheduler.aggregator.on_urgent = self._on_steal
        self._backlog: deque[Box] = deque()
        # These ranks have no offer from this one.
        self._unaware = {(rank + (1 << at)) % ranks for at in range((ranks - 1).bit_length())}
        self._offers: dict[int, None] = {}
        self._cancelled: set[int] = set()
        self._is_running = self._is_stealing = False
        self._offered_until = 0.0

    def submit(self, packed: Packed | PendingArguments, title: str) -> Future:
        scheduler = self._scheduler
        token = next(scheduler.replies.tokens)
        future = scheduler.replies.expected[token] = Future(title)
        box: Box = []
        future.work = partial(self._cancel, token, box)
        is_nested = scheduler.runner.chare is self

        def add(ready: Packed) -> None:
            box.append((token, ready))
            # A task's own tasks run first, which keeps a recursion's backlog short.
            self._backlog.appendleft(box) if is_nested else self._backlog.append(box)
            if self._unaware and not is_nested:
                self._offered_until = scheduler.clock() + _OFFER_SECONDS
            self._on_new_work()

        def add_or_fail(ready: Payload) -> None:
            if type(ready) is Failure:
                scheduler.replies.arrive((REPLY, token, ready))
            else:
                add(ready)

        if isinstance(packed, PendingArguments):
            scheduler.deferred.when_ready(packed, token, add_or_fail)
        else:
            add(packed)
        return future

    # These are called through the queue.

    def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> object:
        running_task.set(object())
        result = function(*args, **kwargs)
        return _awaiting(result) if isinstance(result, Future) else result

    def run_next(self) -> None:
        scheduler = self._scheduler
        if self._backlog and scheduler.clock() < self._offered_until:
            os.sched_yield()
        elif (task := self._pop(self._backlog.popleft)) is None:
            self._is_running = scheduler.aggregator.is_listening = False
            self._steal()
            return
        elif type(task[1]) is Failure:
            scheduler.reply(*task)
        else:
            scheduler.queue.appendleft(self._call(scheduler.rank, "run", task[1], task[0]))
        scheduler.queue.append(self._call(scheduler.rank, "run_next", ()))

    def offer(self, victim: int) -> None:
        self._offers[victim] = None
        self._steal()

    def take(self, victim: int, tasks: tuple[tuple[int, Payload], ...]) -> None:
        self._offers[victim], self._is_stealing, self._offered_until = None, False, 0.0
        self._backlog.extend([each] for each in reversed(tasks))
        self._on_new_work(offers=len(tasks) > 1)

    def _chares_cancel(self, token: int) -> None:
        self._cancelled.add(token)  # The task may be on its way here.
        super()._chares_cancel(token)

    # These handle signals.

    def on_refusal(self) -> None:
        self._is_stealing = False
        self._steal()

    def _on_steal(self, signal: Record) -> None:
        """Gives a thief the later half of the backlog. This may run on the progress thread."""
        [thief], scheduler = signal, self._scheduler
        self._unaware.add(thief)
        wanted, size = (len(self._backlog) + 1) // 2, 0
        tasks: list[tuple[int, Payload]] = []
        while len(tasks) < wanted and size < _MOST_STOLEN_BYTES:
            if (task := self._pop(self._backlog.pop)) is None:
                break
            tasks.append(task)
            size += task[1].size()
        self._offered_until = 0.0
        if tasks:
            scheduler.aggregator.send_now(thief, self._call(thief, "take", (scheduler.rank, tasks)))
        else:
            scheduler.aggregator.signal(thief, (NOTHING_TO_STEAL,))

    # The rest are helpers.

    def _on_new_work(self, offers: bool = True) -> None:
        scheduler = self._scheduler
        while offers and self._unaware:
            thief = self._unaware.pop()
            scheduler.aggregator.send_now(thief, self._call(thief, "offer", scheduler.rank))
        if not self._is_running:
            self._is_running = True
            scheduler.aggregator.listen()
            scheduler.queue.append(self._call(scheduler.rank, "run_next", ()))

    def _steal(self) -> None:
        """Asks one rank at a time, so that no stolen task arrives behind a long one."""
        if self._offers and not (self._is_stealing or self._is_running):
            self._is_stealing = True
            del self._offers[victim := next(iter(self._offers))]
            self._scheduler.aggregator.signal(victim, (self._scheduler.rank,), is_urgent=True)

    def _pop(self, pop_box: Callable[[], Box]) -> tuple[int, Payload] | None:
        """Returns a task that is still wanted. One that cannot be encoded has its failure."""
        while self._backlog:
            try:
                token, packed = pop_box().pop()
            except IndexError:
                continue
            if token not in self._cancelled:
                try:
                    return token, packed() if callable(packed) else packed
                except TypeError as error:
                    return token, capture_failure(error, f"rank {self._scheduler.rank}")
        return None

    def _cancel(self, token: int, box: Box) -> None:
        future = self._scheduler.replies.expected.pop(token)
        if self._scheduler.deferred.cancel(token, future.failure):
            return
        try:
            box.pop()
        except IndexError:
            record = BROADCAST, TASKS_ID, None, CANCEL, token, None, None
            self._scheduler.aggregator.broadcast(record)

    @staticmethod
    def _call(rank: int, method: str, arguments: object, token: int | None = None) -> Record:
        return CALL, TASKS_ID, rank, method, arguments, token


set_saved_name(Tasks, "chares:Tasks")


async def _awaiting(future: Future) -> Any:
    return await future
