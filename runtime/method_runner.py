"""Runs the user's methods and coroutines, one at a time, and times them."""

import math
from collections import defaultdict, deque
from functools import partial
from typing import TYPE_CHECKING, Any

from chares.runtime.aggregator import MessageAggregator
from chares.runtime.chare_base import ChareBase, label
from chares.runtime.codec import ATOMS, decode
from chares.runtime.collective_steps import call_in_step
from chares.runtime.conditions import Condition, Conditions
from chares.runtime.failures import Failure, capture_failure
from chares.runtime.futures import CoroutineTask, Future
from chares.runtime.marshalling import Arguments, unpack_arguments
from chares.runtime.records import RESUME, Record
from chares.runtime.sync_points import SyncPoints
from chares.runtime.trace.events import RUN, index_to_trace

if TYPE_CHECKING:
    from chares.runtime.trace.recorder import TraceRecorder

# Waiting batches are sent before a method starts, unless it last took less than this.
SHORT_SECONDS = 150e-6
# Before a method that last took less than this, a large send is not waited for. The rank will soon
# be back to advance it, and the receiver may be just as busy.
_BRIEF_SECONDS = 0.05

_NOT_ASYNCIO = (
    "a chare can await only calls, coroutines, and chares' own sleep, gather, until and their "
    "like: its scheduler is not asyncio. Use chares.to_thread for blocking work"
)


class MethodRunner:
    """Calls methods, resumes coroutines, and adds the time that they take to each chare's load."""

    def __init__(
        self,
        aggregator: MessageAggregator,
        queue: deque[Record],
        sync_points: SyncPoints,
        trace: "TraceRecorder | None",
    ) -> None:
        self._sync_points = sync_points
        self.tasks: dict[CoroutineTask, None] = {}
        # By token and the chare's id, this has the coroutines that a caller may cancel.
        self.answering: dict[tuple[int, int], CoroutineTask] = {}
        self.task: CoroutineTask | None = None
        self.chare: ChareBase | None = None
        self.method = ""
        # A short method is timed from this reading, so it must be updated after any other long
        # work.
        self.now = 0.0
        self._aggregator, self._queue, self._clock = aggregator, queue, aggregator.transport.clock
        # A method that takes this long is noted. A trace needs every method, and a threshold of
        # minus infinity gets that without a second test.
        self._trace = trace
        self._note_threshold = -math.inf if trace else SHORT_SECONDS
        self._tasks_by_chare: dict[int, dict[CoroutineTask, None]] = {}
        self._short: defaultdict[type, set[object]] = defaultdict(set)
        self._brief: defaultdict[type, set[object]] = defaultdict(set)
        self.conditions = Conditions(queue)
        self._waiters = self.conditions.by_chare

    @property
    def latest(self) -> tuple[ChareBase, str] | None:
        """Returns the user's chare and method that are running, or that ran last."""
        return None if self.chare is None else (self.chare, self.method)

    def run(self, chare: ChareBase, method: str, arguments: Arguments, shared: bool) -> Any:
        """Runs a method, and returns its result or `Failure`. It is all inline, for speed."""
        was_short = method in self._short[type(chare)]
        if was_short:  # Only the user's methods are ever marked as short.
            self.chare, self.method = chare, method
            started = self.now
        else:
            started = self._prepare(chare, method, method)
        if self._waiters and id(chare) in self._waiters:
            self.conditions.note_change(chare)
        try:
            if type(arguments) in ATOMS:
                result = getattr(chare, method)(arguments)
            elif type(arguments) is tuple:
                result = getattr(chare, method)(*arguments)
            elif type(arguments) is dict:
                result = self._call_wrapped(chare, method, arguments, shared)
            else:
                args, kwargs = decode(arguments, shared=shared)  # type: ignore[arg-type]
                result = getattr(chare, method)(*args, **kwargs)
        except Exception as error:
            result = self.failure(error, chare, method)
        self.now = now = self._clock()
        seconds = now - started
        chare._chares_load += seconds
        if seconds >= self._note_threshold or not was_short:
            self._note_duration(chare, method, method, started, was_short)
        return result

    def add(self, task: CoroutineTask) -> None:
        self.tasks[task] = self._tasks_by_chare.setdefault(id(task.chare), {})[task] = None
        if task.token is not None:
            self.answering[task.token, id(task.chare)] = task

    def tasks_of(self, chare: ChareBase | None) -> list[CoroutineTask]:
        """Returns a chare's unfinished coroutines, the oldest first."""
        return list(self._tasks_by_chare.get(id(chare), ()))

    def cancel(self, task: CoroutineTask) -> None:
        """Closes a coroutine. It raises whatever its `finally` blocks raise."""
        self._remove(task)
        task.context.run(task.coroutine.close)

    def advance(self, task: CoroutineTask) -> None:
        """Runs a coroutine up to its next wait, or its end."""
        chare, coroutine = task.chare, task.coroutine
        place = task.method, coroutine.cr_frame.f_lasti
        was_short = place in self._short[type(chare)]
        if was_short:
            self.chare, self.method = chare, task.method
            started = self.now
        else:
            started = self._prepare(chare, task.method, place)
        if self._waiters and id(chare) in self._waiters:
            self.conditions.note_change(chare)
        self.task = task
        try:
            awaited = task.context.run(coroutine.send, None)
            while not isinstance(awaited, Future):
                awaited = task.context.run(coroutine.throw, TypeError(_NOT_ASYNCIO))
        except StopIteration as stop:
            awaited, result = None, stop.value
        except Exception as error:
            awaited = None
            result = self.failure(error, chare, task.method)
        self.now = now = self._clock()
        self.task, task.waiting = None, awaited
        seconds = now - started
        chare._chares_load += seconds
        if seconds >= self._note_threshold or not was_short:
            self._note_duration(chare, task.method, place, started, was_short)
        if awaited is None:
            self._remove(task)
            task.deliver(result)
        elif type(awaited) is Condition:
            self.conditions.add(task, awaited)
        else:
            awaited.watch(partial(_wake, self._queue, (RESUME, task)))

    def failure(self, error: Exception, chare: ChareBase, method: str) -> Failure:
        return capture_failure(
            error, f"{label(chare)}.{method} on rank {self._aggregator.transport.rank}"
        )

    def _call_wrapped(
        self, chare: ChareBase, method: str, call: dict[str, Any], shared: bool
    ) -> object:
        if "again" in call:
            plain = {key: value for key, value in call.items() if key != "again"}
            start = partial(self._call_wrapped, chare, method, plain, True)
            return self._sync_points.enter_again(chare, call["again"], start)
        shared = shared or "caller" in call
        if "step" in call:
            return call_in_step(chare, method, call, shared)
        args, kwargs = unpack_arguments(call, shared)
        return getattr(chare, method)(*args, **kwargs)

    def _remove(self, task: CoroutineTask) -> None:
        own = self._tasks_by_chare[id(task.chare)]
        del self.tasks[task], own[task]
        if task.token is not None:
            self.answering.pop((task.token, id(task.chare)), None)
        if not own:
            del self._tasks_by_chare[id(task.chare)]

    def _prepare(self, chare: ChareBase, method: str, place: object) -> float:
        self._aggregator.push(waits=place not in self._brief[type(chare)])
        if chare._chares_collection.id >= 0:
            self.chare, self.method = chare, method
        return self._clock()

    def _note_duration(
        self, chare: ChareBase, method: str, place: object, started: float, was_short: bool
    ) -> None:
        seconds = self.now - started
        if trace := self._trace:
            name = trace.name(chare._chares_collection, method)
            resumes = place is not method
            trace.span(started, self.now, RUN, name, resumes, index_to_trace(chare._chares_index))
            if was_short and seconds < SHORT_SECONDS:
                return
        for places, most in ((self._short, SHORT_SECONDS), (self._brief, _BRIEF_SECONDS)):
            if seconds < most and chare._chares_collection.id >= 0:
                places[type(chare)].add(place)
            else:
                places[type(chare)].discard(place)


def _wake(queue: deque[Record], resume: Record, _: Future) -> None:
    queue.append(resume)
