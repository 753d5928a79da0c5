"""Holds an executor's unfinished tasks, and decides which of them go to a worker next."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import BrokenExecutor, CancelledError, Future
from functools import partial
from typing import Any

# Tasks that are known to be quick go in batches that take about this long.
BATCH_SECONDS = 0.005
_MOST_IN_A_BATCH, _MOST_TIMINGS = 2000, 1000
_MOST_DEATHS = 3


class Task:
    __slots__ = ("args", "deaths", "error", "function", "future", "is_started", "kwargs", "losses")

    def __init__(
        self,
        future: Future[Any],
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        self.future, self.function, self.args, self.kwargs = future, function, args, kwargs
        self.is_started = False
        self.error: BaseException | None = None  # An argument has failed with this.
        # These count the deaths that it is known to have caused, and those that it was present at.
        self.deaths = self.losses = 0

    @property
    def kind(self) -> Hashable:
        """Tasks of one kind are expected to take about equally long."""
        inner: Any = getattr(self.function, "func", self.function)
        kind: Hashable = getattr(inner, "__code__", None) or getattr(inner, "__name__", None)
        return kind or type(inner).__qualname__

    def start(self) -> bool:
        """Marks its future as running, and returns False if that has been cancelled."""
        self.is_started = self.is_started or self.future.set_running_or_notify_cancel()
        return self.is_started


class TaskQueue:
    """Any thread may call it. It finishes futures only outside its lock, as they have callbacks."""

    def __init__(self, workers: int) -> None:
        self.submissions = 0
        self._workers = workers
        self._lock = threading.RLock()  # The garbage collector may call `close` at any moment.
        self._changed = threading.Condition(self._lock)
        self._ready: deque[Task] = deque()
        self._held: set[Task] = set()  # These wait for their arguments.
        self._batches_out = self._idle_workers = 0
        self._alone: Task | None = None
        self._seconds: dict[Hashable, float] = {}
        self.is_closed = self._cancels = False
        self.broken: BaseException | None = None

    @property
    def is_over(self) -> bool:
        has_work = self._ready or self._held or self._batches_out
        return self.broken is not None or (self.is_closed and not has_work)

    # The program's threads call these.

    def add(self, task: Task) -> None:
        with self._lock:
            if self.is_closed:
                self._refuse()
            self.submissions += 1
            self._ready.append(task)
            if self._idle_workers:
                self._changed.notify()

    def hold(self, task: Task) -> None:
        with self._lock:
            if self.is_closed:
                self._refuse()
            self.submissions += 1
            self._held.add(task)

    def release(self, task: Task) -> None:
        with self._lock:
            if task in self._held:
                self._held.remove(task)
                self._ready.append(task)
                self._changed.notify()

    def close(self, cancels: bool = False) -> None:
        with self._lock:
            self.is_closed, self._cancels = True, self._cancels or cancels
            unstarted = [*self._ready, *self._held] if cancels else []
            self._changed.notify_all()
        for task in unstarted:
            task.future.cancel()

    def abort(self, error: BaseException) -> None:
        """Fails every task that no worker has. The others fail as their batches come back."""
        with self._lock:
            self.broken, self.is_closed = self.broken or error, True
            left = [*self._ready, *self._held]
            self._ready.clear()
            self._held.clear()
            self._changed.notify_all()
        self._fail(left, self.broken)

    # The workers' threads call these.

    def take(self, is_lost: Callable[[], bool]) -> list[Task]:
        """Waits for a batch, which is empty if the worker is done. `give_back` must end it."""
        with self._lock:
            while not (self.is_over or is_lost()):
                if batch := self._next_batch():
                    self._batches_out += 1
                    return batch
                if not self.is_over:
                    self._idle_workers += 1
                    self._changed.wait()
                    self._idle_workers -= 1
            self._changed.notify_all()
            return []

    def give_back(self, unfinished: list[Task], *, ends_batch: bool) -> None:
        with self._lock:
            self._batches_out -= ends_batch
            if ends_batch:
                self._alone = None
            if self.broken is None:
                self._ready.extendleft(reversed(unfinished))
            if self._ready or self.is_closed:
                self._changed.notify_all()
        if self.broken is not None:
            self._fail(unfinished, self.broken)

    def note_seconds(self, kind: Hashable, seconds: float) -> None:
        if len(self._seconds) > _MOST_TIMINGS:
            self._seconds.clear()
        self._seconds[kind] = seconds

    def note_death(self, unfinished: list[Task], cause: str | None) -> None:
        """Ends the batch of a worker that has died. With no `cause`, all the ranks were lost."""
        for task in unfinished:
            task.losses += 1
            task.deaths += len(unfinished) == 1 and (cause is not None or task is self._alone)
        if unfinished and (task := unfinished[0]).deaths >= _MOST_DEATHS:
            name = getattr(task.function, "__qualname__", type(task.function).__name__)
            error = RuntimeError(
                f"the task {name} killed its rank {_MOST_DEATHS} times, and is not tried again; "
                f"the last time, the rank {cause or 'was lost with all the others'}"
            )
            self._fail([task], error)
            unfinished = []
        self.give_back(unfinished, ends_batch=True)

    def wake(self) -> None:
        with self._lock:
            self._changed.notify_all()

    def _next_batch(self) -> list[Task]:
        ready = self._ready
        while ready and self._alone is None:
            first = ready[0]
            # It has been present at deaths for which it may not be to blame, so now it runs alone.
            if first.losses - first.deaths >= _MOST_DEATHS:
                if self._batches_out:
                    break
                self._alone = first
            # It came back from a batch unstarted, with a running future that `cancel` refuses.
            if self._cancels and first.is_started and not first.losses:
                first.error = CancelledError()
            size = 1
            if not (first.losses or first.error) and (seconds := self._seconds.get(first.kind)):
                share = -(-len(ready) // self._workers)
                size = max(min(int(BATCH_SECONDS / seconds), _MOST_IN_A_BATCH, share), 1)
            alike = itertools.takewhile(partial(_may_join, first), itertools.islice(ready, size))
            taken = [ready.popleft() for _ in range(max(len(list(alike)), 1))]
            if batch := [task for task in taken if task.start()]:
                return batch
        return []

    def _refuse(self) -> None:
        if self.broken is not None:
            raise BrokenExecutor(*self.broken.args) from self.broken.__cause__
        raise RuntimeError("cannot schedule new futures after shutdown")

    @staticmethod
    def _fail(tasks: Iterable[Task], error: BaseException) -> None:
        for task in tasks:
            if task.start():
                task.future.set_exception(error)


def _may_join(first: Task, task: Task) -> bool:
    is_alike = task.function is first.function or task.kind == first.kind
    return is_alike and not (task.losses or task.error)
