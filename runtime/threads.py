"""Lets a coroutine wait for a `concurrent.futures.Future`, which another thread finishes."""

import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from chares.runtime.failures import capture_failure
from chares.runtime.futures import Future
from chares.runtime.records import CALLBACK

if TYPE_CHECKING:
    import concurrent.futures

    from chares.runtime.scheduler import Scheduler

_MOST_THREADS = 64
# A rank cannot sleep on its threads and its network at once, so it turns to each for this long.
_TURN_SECONDS = 0.001


class ThreadWaits:
    """While any future here is unfinished, its rank counts as busy."""

    def __init__(self, scheduler: "Scheduler") -> None:
        self._scheduler = scheduler
        self.pending: set[Future] = set()
        self._has_finished = threading.Event()
        self._received = 0
        self._unstarted: deque[Callable[[], None]] = deque()
        self._threads = 0

    def follow(self, outside: "concurrent.futures.Future[Any]", title: str) -> Future:
        def finish() -> None:
            if future not in self.pending:
                return
            self.pending.remove(future)
            try:
                result = outside.result()
            except BaseException as error:
                result = capture_failure(error, title)
            self._scheduler.replies.finish(future, result)

        def on_done(_: object) -> None:
            self._scheduler.queue.append((CALLBACK, finish))
            self._has_finished.set()

        def abandon() -> None:
            self.pending.remove(future)
            outside.cancel()

        self.pending.add(future := Future(title))
        future.work = abandon
        outside.add_done_callback(on_done)
        return future

    def run(self, function: Callable[[], object], title: str) -> Future:
        """Uses a daemon thread, so that work which nobody wants cannot hold up the exit."""
        import concurrent.futures

        outside = concurrent.futures.Future[Any]()

        def work() -> None:
            if outside.set_running_or_notify_cancel():
                try:
                    outside.set_result(function())
                except BaseException as error:
                    outside.set_exception(error)

        future = self.follow(outside, title)
        if self._scheduler.aggregator.transport.is_simulated:  # A seed must repeat the whole run.
            work()
        else:
            self._unstarted.append(work)
            self._start_next(0)
        return future

    def wait(self) -> None:
        """Sleeps for a moment. A rank that has just had a message looks for the next one."""
        aggregator, now = self._scheduler.aggregator, self._scheduler.clock()
        if self._received == aggregator.received:
            self._has_finished.wait(_TURN_SECONDS)
            self._has_finished.clear()
        self._received = aggregator.received
        aggregator.wait(now + _TURN_SECONDS / 2)

    def _start_next(self, ended: int) -> None:
        def serve(work: Callable[[], None]) -> None:
            work()
            self._scheduler.queue.append((CALLBACK, partial(self._start_next, 1)))
            self._has_finished.set()

        self._threads -= ended
        if self._unstarted and self._threads < _MOST_THREADS:
            self._threads += 1
            work = self._unstarted.popleft()
            threading.Thread(target=serve, args=[work], name="chares thread", daemon=True).start()
