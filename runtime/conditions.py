"""The coroutines that wait in `chares.until`, and when their conditions are tested.

A chare's conditions are tested in a pass, which takes its turn in the rank's queue. A method that
ends queues a pass, unless one is queued already. So a method's effect is always tested before
anything that the method caused, and a run of queued methods costs one pass.
"""

from collections import deque
from collections.abc import Callable

from chares.runtime.futures import Future, Task
from chares.runtime.records import RESUME, TEST, Record
from chares.runtime.resident import Resident


class Condition(Future):
    """What `until` awaits. It is finished when its predicate is found to be true."""

    __slots__ = ("_describe", "predicate")

    def __init__(self, predicate: Callable[[], object], describe: Callable[[], str]) -> None:
        Future.__init__(self, "a condition")
        self.predicate, self._describe = predicate, describe

    def awaited(self) -> str:
        return self._describe()


class _Waiters:
    """One chare's waiting coroutines. The three lists, in this order, run from the oldest on."""

    __slots__ = ("arrived", "has_pass_queued", "tested", "untested")

    def __init__(self) -> None:
        self.tested: list[tuple[Task, Condition]] = []
        self.untested: list[tuple[Task, Condition]] = []  # in this pass, with the oldest last
        # These wait for the next pass, or two coroutines that wake each other would starve others.
        self.arrived: list[tuple[Task, Condition]] = []
        self.has_pass_queued = False


class Conditions:
    def __init__(self, queue: deque[Record]) -> None:
        self.by_chare: dict[int, _Waiters] = {}
        self._queue = queue

    def add(self, task: Task, condition: Condition) -> None:
        if (waiters := self.by_chare.get(id(task.chare))) is None:
            waiters = self.by_chare[id(task.chare)] = _Waiters()
        waiters.arrived.append((task, condition))

    def note_change(self, chare: Resident) -> None:
        """Called after each of the chare's methods, any of which may have changed its state."""
        waiters = self.by_chare.get(id(chare))
        if waiters is not None and not waiters.has_pass_queued:
            waiters.has_pass_queued = True
            self._queue.append((TEST, id(chare), waiters, True))

    def drop(self, chare: Resident) -> None:
        self.by_chare.pop(id(chare), None)

    def test(self, record: Record) -> None:
        """Runs a pass up to the first condition that holds.

        That coroutine runs before the pass goes on, since it may take what the others wait for.
        """
        _, key, asked_for, is_start = record
        waiters = self.by_chare.get(key)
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
                self._queue.appendleft((TEST, key, waiters, False))
            elif not (tested or waiters.arrived):
                del self.by_chare[key]
            self._queue.appendleft((RESUME, task))
            return


def _holds(task: Task, condition: Condition) -> bool:
    try:
        return bool(task.context.run(condition.predicate))
    except Exception:
        return True  # Its coroutine tests it again, and raises there.
