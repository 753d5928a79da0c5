"""Keeps the coroutines that wait in `chares.until`, and tests their conditions.

A chare's conditions are tested in a pass, which takes its turn in the rank's queue. A method that
starts queues a pass, unless one is queued already. So a method's effect is always tested before
anything that the method caused, and a run of queued methods costs one pass. The conditions that
have a key get a pass of their own, and only when that key is notified.
"""

from collections import deque
from collections.abc import Callable, Hashable

from chares.runtime.chare_base import ChareBase
from chares.runtime.futures import CoroutineTask, Future
from chares.runtime.records import RESUME, TEST_CONDITIONS, Record


class Condition(Future):
    """The future that `until` awaits. It is finished when its predicate is found to be true."""

    __slots__ = ("_describe", "key", "predicate")

    def __init__(
        self, predicate: Callable[[], object], describe: Callable[[], str], key: Hashable = None
    ) -> None:
        Future.__init__(self, "a condition")
        self.predicate, self._describe, self.key = predicate, describe, key

    def awaited(self) -> str:
        return self._describe()


class _Waiters:
    """The coroutines of one chare that wait with one key. Older ones are tested first."""

    __slots__ = ("arrived", "has_pass_queued", "tested", "untested")

    def __init__(self) -> None:
        self.tested: list[tuple[CoroutineTask, Condition]] = []
        # The present pass has yet to test these. The oldest is last.
        self.untested: list[tuple[CoroutineTask, Condition]] = []
        # These wait for the next pass, or two coroutines that wake each other would starve others.
        self.arrived: list[tuple[CoroutineTask, Condition]] = []
        self.has_pass_queued = False


class Conditions:
    """The waiting coroutines of all the chares on one rank."""

    def __init__(self, queue: deque[Record]) -> None:
        self.by_chare: dict[int, dict[Hashable, _Waiters]] = {}
        self._queue = queue

    def add(self, task: CoroutineTask, condition: Condition) -> None:
        by_key = self.by_chare.setdefault(id(task.chare), {})
        if (waiters := by_key.get(condition.key)) is None:
            waiters = by_key[condition.key] = _Waiters()
        waiters.arrived.append((task, condition))

    def note_change(self, chare: ChareBase, key: Hashable = None) -> None:
        """Queues a pass. Every method calls for one with no key, as any may change the state."""
        by_key = self.by_chare.get(id(chare))
        if by_key and (waiters := by_key.get(key)) and not waiters.has_pass_queued:
            waiters.has_pass_queued = True
            self._queue.append((TEST_CONDITIONS, id(chare), key, waiters, True))

    def abandon(self, chare: ChareBase, condition: Condition) -> None:
        """Has the next pass remove the condition of a coroutine that has been cancelled."""
        condition.predicate = lambda: True
        self.note_change(chare, condition.key)

    def drop(self, chare: ChareBase) -> None:
        self.by_chare.pop(id(chare), None)

    def test(self, record: Record) -> None:
        """Runs a pass up to the first condition that holds.

        That coroutine runs before the pass goes on, since it may take what the others wait for.
        """
        _, chare, key, asked_for, is_start = record
        waiters = self.by_chare.get(chare, {}).get(key)
        if waiters is None or waiters is not asked_for:
            return  # The chare is gone, or those who were waiting have all been woken.
        if is_start:
            waiters.has_pass_queued = False
            waiters.untested = (waiters.tested + waiters.arrived)[::-1]
            waiters.tested, waiters.arrived = [], []
        tested, untested = waiters.tested, waiters.untested
        while untested:
            task, condition = waiter = untested.pop()
            if not _holds(task, condition):
                tested.append(waiter)
                continue
            condition.finish()
            if untested:
                self._queue.appendleft((TEST_CONDITIONS, chare, key, waiters, False))
            elif not (tested or waiters.arrived):
                del self.by_chare[chare][key]
                if not self.by_chare[chare]:
                    del self.by_chare[chare]
            self._queue.appendleft((RESUME, task))
            return


def _holds(task: CoroutineTask, condition: Condition) -> bool:
    try:
        return bool(task.context.run(condition.predicate))
    except Exception:
        return True  # The coroutine will test it again, and get the exception itself.
