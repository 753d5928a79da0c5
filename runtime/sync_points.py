"""Keeps the coroutines that wait in `chares.at_sync`, and turns them back into calls.

A coroutine cannot be sent or saved. So one that must move is closed, and the call that started it
is made again on the new rank. That call first waits for the sync to end, as its coroutine did.
"""

import functools
import inspect
import math
import warnings
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, NamedTuple

from chares.runtime.chare_base import ChareBase
from chares.runtime.codec import ATOMS
from chares.runtime.collective_steps import running_step
from chares.runtime.failures import Failure
from chares.runtime.futures import CoroutineTask, Future
from chares.runtime.keys import Index
from chares.runtime.marshalling import Arguments, copy_of_arguments
from chares.runtime.records import BROADCAST, CALL, Record

if TYPE_CHECKING:
    from chares.runtime.scheduler import Scheduler

# These say why a method is entered again. A saved call gives way if `main` makes it again itself.
MOVED, SAVED = "moved", "saved"


class SyncOptions(NamedTuple):
    """The options of `chares.at_sync`. The defaults serve a call that is entered again."""

    every_seconds: float = math.inf
    timeout: float = math.inf


class SyncWait(Future):
    """The future that `at_sync` awaits."""

    __slots__ = ("options",)

    def __init__(self, options: SyncOptions) -> None:
        Future.__init__(self, "chares.at_sync()")
        self.options = options


def is_at_sync(task: CoroutineTask) -> bool:
    return type(task.waiting) is SyncWait and not task.waiting.done


def calls_at_sync(chare: ChareBase, method: str) -> bool:
    """Returns whether a method's code mentions `at_sync`, under any name."""
    cls: type = type(chare)
    return _mentions_at_sync(cls, method)


@functools.lru_cache(4096)
def _mentions_at_sync(cls: type, name: str) -> bool:
    method = inspect.unwrap(getattr(cls, name, len))
    if not inspect.isfunction(method):
        return False
    names = method.__code__.co_names
    functions = filter(inspect.isfunction, map(method.__globals__.get, names))
    return "at_sync" in names or any(each.__name__ == "at_sync" for each in functions)


def repeatable(call: Record, chare: ChareBase) -> Record:
    """Returns a call that can be made again, even if its method changes the arguments in place."""
    if call[0] != CALL or type(call[4]) in ATOMS or not calls_at_sync(chare, call[3]):
        return call
    return *call[:4], copy_of_arguments(call[4]), *call[5:]


class SyncPoints:
    """One rank's waits at a sync point."""

    def __init__(self, scheduler: "Scheduler") -> None:
        self.on_wait: Callable[[float], None] = lambda timeout: None
        self.waits: list[SyncWait] = []
        # By the chare's id and the method, this has the loops that started from a checkpoint.
        self.saved: dict[tuple[int, str], list[CoroutineTask]] = {}
        # After a restart, this has the collection's id and the method of each loop that was saved.
        self.interrupted: set[tuple[int, str]] = set()
        # A new call waits on each of these, until the loop that it replaces syncs or ends.
        self._replacements: dict[CoroutineTask, Future] = {}
        self._scheduler = scheduler

    def wait(self, options: SyncOptions) -> SyncWait:
        task = self._scheduler.runner.task
        assert task is not None
        self.waits.append(SyncWait(options))
        self.on_wait(options.timeout)
        if task.on_sync is not None:
            task.on_sync()
        self._wake_replacement(task)
        return self.waits[-1]

    def release(self, failure: Failure | None) -> None:
        waits, self.waits = self.waits, []
        self.interrupted.clear()
        for each in waits:
            if not each.done:
                each.finish(failure=failure)

    def forget_closed(self) -> None:
        """Drops the waits of loops that have been cancelled, destroyed or moved."""
        live = {task.waiting for task in self._scheduler.runner.tasks if is_at_sync(task)}
        self.waits = [each for each in self.waits if each in live]

    def as_call(self, task: CoroutineTask) -> Record:
        """Returns the call that would enter a waiting coroutine's method again."""
        kind, number, _, method, arguments, token, *reducer = task.call
        wrapped = dict(arguments) if type(arguments) is dict else {"arguments": arguments}
        is_saved = task in self.saved.get((id(task.chare), method), ())
        wrapped["again"] = SAVED if is_saved else MOVED
        if "step" in wrapped and (step := task.context.get(running_step)):
            wrapped["count"] = step.count  # The chare has counted this call already.
        index = task.chare._chares_index
        return (
            kind,
            number,
            (index,) if kind == BROADCAST else index,
            method,
            wrapped,
            token,
            *reducer,
        )

    async def enter_again(self, chare: ChareBase, why: str, call: Callable[[], Any]) -> Any:
        task = self._scheduler.runner.task
        assert task is not None
        key = id(chare), task.method
        if why == SAVED:
            self.saved.setdefault(key, []).append(task)
        try:
            await self.wait(SyncOptions())
            task.is_past_sync = True
            return await call()
        finally:
            self._wake_replacement(task)
            if task in self.saved.get(key, ()):
                self.saved[key].remove(task)
                if not self.saved[key]:
                    del self.saved[key]

    def take_over(self, task: CoroutineTask) -> None:
        """Has a new call of an interrupted loop replace the saved one, and start with its peers."""
        number, method, arguments = task.call[1], task.method, task.call[4]
        saved = self.saved.get((id(task.chare), method), ())
        earlier = next((each for each in saved if each not in self._replacements), None)
        if (earlier or (number, method) in self.interrupted) and not _is_entered_again(arguments):
            task.coroutine = self._after_sync(task, task.coroutine, earlier)

    def _wake_replacement(self, task: CoroutineTask) -> None:
        if woken := self._replacements.pop(task, None):
            woken.finish()

    async def _after_sync(
        self,
        task: CoroutineTask,
        coroutine: Coroutine[Any, Any, Any],
        earlier: CoroutineTask | None,
    ) -> Any:
        runner = self._scheduler.runner
        try:
            if earlier is not None and not is_at_sync(earlier):  # It must finish its step.
                await self._replacements.setdefault(earlier, Future("the loop that it replaces"))
            if earlier in runner.tasks:
                runner.cancel(earlier)
            await self.wait(SyncOptions())
            task.is_past_sync = True
        except BaseException:
            # Python would warn that a method which is closed before it starts was never awaited.
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                coroutine.close()
            raise
        return await coroutine


def _is_entered_again(arguments: Arguments) -> bool:
    return type(arguments) is dict and "again" in arguments


def saved_call(number: int, index: Index, method: str, arguments: Arguments) -> Record:
    return CALL, number, index, method, {"arguments": arguments, "again": SAVED}, None
