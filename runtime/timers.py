"""The futures that one rank finishes at set times."""

import heapq
import itertools

from chares.runtime.futures import Future


class Timers:
    """A heap of deadlines. A dropped timer stays in it until half of them have been dropped."""

    def __init__(self) -> None:
        self.heap: list[tuple[float, int, Future]] = []
        # This many will wake a coroutine, so a job that is otherwise quiet is not deadlocked.
        self.sleeping = 0
        self._live: dict[Future, bool] = {}
        self._numbers = itertools.count()

    def add(self, future: Future, deadline: float, *, is_sleep: bool = True) -> None:
        """A timer that is not a sleep only bounds a wait, and does not put off a deadlock."""
        heapq.heappush(self.heap, (deadline, next(self._numbers), future))
        self._live[future] = is_sleep
        self.sleeping += is_sleep

    def is_sleep(self, future: Future) -> bool:
        return self._live.get(future, False)

    def fire(self, now: float) -> None:
        while self.heap and self.heap[0][0] <= now:
            if (future := heapq.heappop(self.heap)[2]) in self._live:
                self.sleeping -= self._live.pop(future)
                if not future.done:
                    future.finish()

    def drop(self, future: Future) -> None:
        """Forgets the future, if it is a timer."""
        self.sleeping -= self._live.pop(future, False)
        if len(self.heap) > 2 * len(self._live):
            self.heap[:] = [each for each in self.heap if each[2] in self._live]
            heapq.heapify(self.heap)
