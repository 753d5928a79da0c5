"""The `concurrent.futures.Executor` that a program uses."""

import concurrent.futures
import threading
import weakref
from collections.abc import Callable, Generator, Iterable
from types import TracebackType
from typing import Any, TypeVar

import chares
from chares.executor.pool import Pool
from chares.executor.task_queue import Task
from chares.runtime import run_scope

T = TypeVar("T")

_Future = concurrent.futures.Future


class AwaitableFuture(_Future[Any]):
    """A chare's method can await it, and so can a coroutine under asyncio."""

    def __await__(self) -> Generator[Any, None, Any]:
        if run_scope.latest.scheduler is not None:
            return chares.wait_for(self, None).__await__()
        import asyncio

        return asyncio.wrap_future(self).__await__()


class Executor(concurrent.futures.Executor):
    """Runs functions on `ranks` processes, by default one for each core or slot of the allocation.

    If a process dies, its unfinished tasks run again. Each process first calls
    `initializer(*initargs)`, as those of a `ProcessPoolExecutor` do.
    """

    def __init__(
        self,
        ranks: int | None = None,
        *,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
    ) -> None:
        if initializer is not None and not callable(initializer):
            raise TypeError(f"initializer must be a function, not {initializer!r}")
        self._pool = Pool(ranks, initializer or tuple, tuple(initargs) if initializer else ())
        self._queue = self._pool.queue
        self.ranks = self._pool.ranks
        weakref.finalize(self, self._queue.close).atexit = False

    @property
    def is_open(self) -> bool:
        """Whether it takes new tasks."""
        return not self._queue.is_closed

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> _Future[T]:
        """Schedules `fn(*args, **kwargs)`. A future among those is replaced by its result."""
        task = Task(AwaitableFuture(), fn, args, kwargs)
        for each in (*args, *kwargs.values()) if kwargs else args:
            if isinstance(each, _Future):
                self._submit_when_ready(task)
                break
        else:
            self._queue.add(task)
        return task.future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._queue.close(cancels=cancel_futures)
        if wait:
            self._pool.join()

    def terminate_workers(self) -> None:
        """Cancels the tasks that have not started, and kills the ranks, which fails the rest."""
        self._pool.interrupt()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        """Ctrl-C does not reach the ranks, so after one they are ended here."""
        if isinstance(error, KeyboardInterrupt):
            self.terminate_workers()
        self.shutdown()

    def _submit_when_ready(self, task: Task) -> None:
        queue, given = self._queue, [*task.args, *task.kwargs.values()]
        missing, lock = {each for each in given if isinstance(each, _Future)}, threading.Lock()

        def value_of(argument: object) -> object:
            return argument.result() if isinstance(argument, _Future) else argument

        def on_done(argument: _Future[Any]) -> None:
            with lock:
                missing.remove(argument)
                if missing:
                    return
            try:
                task.args = tuple(map(value_of, task.args))
                task.kwargs = {name: value_of(each) for name, each in task.kwargs.items()}
            except BaseException as error:
                task.error = error
            queue.release(task)

        queue.hold(task)
        task.future.add_done_callback(lambda _: queue.release(task))  # It may be cancelled.
        for each in list(missing):
            each.add_done_callback(on_done)
