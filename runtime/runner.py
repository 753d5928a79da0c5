"""Runs the user's methods and coroutines, one at a time, and times them."""

from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

from chares.runtime.codec import decode
from chares.runtime.errors import Failure, capture
from chares.runtime.futures import Future, Task
from chares.runtime.post import Post
from chares.runtime.records import RESUME, Record
from chares.runtime.resident import Resident, label
from chares.runtime.values import Arguments

# A method that last took less than this is run without first sending what is waiting.
SHORT_SECONDS = 50e-6

_NOT_ASYNCIO = (
    "a chare can await only calls, coroutines, and chares' own sleep, gather, until and their "
    "like: its scheduler is not asyncio"
)


class Runner:
    def __init__(self, post: Post, queue: deque[Record]) -> None:
        self.tasks: dict[Task, None] = {}
        self.task: Task | None = None
        self.latest: tuple[Resident, str] | None = None  # the user's running or last method
        self.now = 0.0  # when the clock was last read
        self._post, self._queue, self._clock = post, queue, post.transport.clock
        self._short: defaultdict[type, set[object]] = defaultdict(set)
        self._conditions: dict[int, list[tuple[Callable[[], object], Future]]] = {}

    def run(self, chare: Resident, method: str, arguments: Arguments, shared: bool) -> Any:
        """Returns the method's result or its `Failure`. Every call passes here, so it is flat."""
        short = self._short[type(chare)]
        if method not in short:
            self._post.push()
        if chare._chares_family.id >= 0:
            self.latest = chare, method
        started = self._clock()
        try:
            if type(arguments) is tuple:
                result = getattr(chare, method)(*arguments)
            else:
                args, kwargs = decode(arguments, shared=shared)  # type: ignore[arg-type]
                result = getattr(chare, method)(*args, **kwargs)
        except Exception as error:
            result = self.failure(error, chare, method)
        now = self.now = self._clock()
        chare._chares_load += now - started
        if now - started < SHORT_SECONDS:
            short.add(method)
        else:
            short.discard(method)
        if self._conditions:
            self._test_conditions(chare)
        return result

    def start(self, task: Task) -> None:
        self.tasks[task] = None
        self.advance(task)

    def advance(self, task: Task) -> None:
        """Runs a coroutine up to its next wait, or its end."""
        chare, coroutine = task.chare, task.coroutine
        short, place = self._short[type(chare)], (task.method, coroutine.cr_frame.f_lasti)
        if place not in short:
            self._post.push()
        if chare._chares_family.id >= 0:
            self.latest = chare, task.method
        self.task = task
        started = self._clock()
        try:
            awaited = coroutine.send(None)
            while type(awaited) is not Future:
                awaited = coroutine.throw(TypeError(_NOT_ASYNCIO))
        except StopIteration as stop:
            awaited, result = None, stop.value
        except Exception as error:
            awaited, result = None, self.failure(error, chare, task.method)
        now = self.now = self._clock()
        self.task, task.waiting = None, awaited
        chare._chares_load += now - started
        if now - started < SHORT_SECONDS:
            short.add(place)
        else:
            short.discard(place)
        if self._conditions:
            self._test_conditions(chare)
        if awaited is None:
            del self.tasks[task]
            task.deliver(result)
        else:
            awaited.watch(lambda _: self._queue.append((RESUME, task)))

    def when(self, condition: Callable[[], object], future: Future) -> None:
        """Finishes the future once a method of the running chare has made the condition true."""
        assert self.latest is not None
        self._conditions.setdefault(id(self.latest[0]), []).append((condition, future))

    def failure(self, error: Exception, chare: Resident, method: str) -> Failure:
        return capture(error, f"{label(chare)}.{method} on rank {self._post.transport.rank}")

    def _test_conditions(self, chare: Resident) -> None:
        for condition, future in self._conditions.pop(id(chare), ()):
            try:
                met = bool(condition())
            except Exception:
                met = True  # its coroutine tests it again, and raises there
            if met:
                future.finish()
            else:
                self._conditions.setdefault(id(chare), []).append((condition, future))
