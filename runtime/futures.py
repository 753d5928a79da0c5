"""Futures, which coroutines wait for, and tasks, which are the coroutines that are under way."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextvars import copy_context
from typing import Any

from chares.runtime import run_scope
from chares.runtime.chare_base import ChareBase
from chares.runtime.failures import Failure, rebuild_exception
from chares.runtime.keys import Index
from chares.runtime.placement import ChareCollection
from chares.runtime.records import Record

# A call's target is a collection, an index and a method. The index None means every element.
CallTarget = tuple[ChareCollection, Index | None, str]


def describe(target: CallTarget) -> str:
    collection, index, method = target
    return f"{collection.label(index)}.{method}"


class Future:
    """A value or a failure that is on its way."""

    __slots__ = (
        "__weakref__",
        "done",
        "failure",
        "on_awaited",
        "source",
        "value",
        "watchers",
        "work",
    )

    # This is what a cancellation stops: a call's token, a coroutine, or a function to call. It is
    # left unset if there is nothing.
    work: "int | CoroutineTask | Callable[[], object]"

    def __init__(self, source: "CallTarget | str | Sequence[Future]") -> None:
        self.source = source
        self.done = False
        self.value: Any = None
        self.failure: Failure | None = None
        self.watchers: list[Callable[[Future], None]] = []
        self.on_awaited: Callable[[], object] | None = None

    def __await__(self) -> Generator["Future", None, Any]:
        if not self.done:
            yield self
        if self.failure is not None:
            self._note_awaited()
            raise rebuild_exception(self.failure)
        return self.value

    def __repr__(self) -> str:
        return f"<call to {self.awaited()}; await it for the result>"

    def cancel(self) -> bool:
        """Gives up the result, and stops the work if it can. Returns False if it has finished."""
        if self.done or (scheduler := run_scope.latest.scheduler) is None:
            return False
        scheduler.cancellation.cancel(self)
        return True

    def finish(self, value: Any = None, failure: Failure | None = None) -> None:
        self.done, self.value, self.failure = True, value, failure
        for watcher in self.watchers:
            watcher(self)
        self.watchers.clear()

    def watch(self, watcher: Callable[["Future"], None]) -> None:
        if self.done:
            self._note_awaited()
            watcher(self)
        else:
            self.watchers.append(watcher)

    def waiter_count(self) -> int:
        return len(self.watchers)

    def is_awaited(self) -> bool:
        """Returns whether a failure has reached, or would reach, someone who waits for it."""
        return self.on_awaited is None if self.done else bool(self.watchers)

    def with_parts(self) -> Iterator["Future"]:
        """Yields this future and, at any depth, those that it gathers."""
        yield self
        if isinstance(self.source, list):
            for part in self.source:
                yield from part.with_parts()

    def awaited(self) -> str:
        if isinstance(self.source, str):
            return self.source
        if isinstance(self.source, tuple):
            return describe(self.source)
        return ", ".join([part.awaited() for part in self.source if not part.done][:3])

    def _note_awaited(self) -> None:
        if self.on_awaited is not None:
            self.on_awaited()
            self.on_awaited = None


def gather_into(whole: Future, parts: list[Future], fail: Callable[[Failure], None]) -> None:
    """Finishes `whole` with every part's value in order, or calls `fail` at the first failure."""
    missing = len(parts)

    def arrive(part: Future) -> None:
        nonlocal missing
        missing -= 1
        if whole.done:
            return
        if part.failure is not None:
            fail(part.failure)
        elif not missing:
            whole.finish([each.value for each in parts])

    for part in parts:
        part.watch(arrive)
    if not parts:
        whole.finish([])


class CoroutineTask:
    """A running `async` method. `deliver` takes its result or its `Failure`."""

    __slots__ = (
        "call",
        "chare",
        "context",
        "coroutine",
        "deliver",
        "has_caller",
        "is_allreduce",
        "is_past_sync",
        "method",
        "on_sync",
        "token",
        "waiting",
    )

    def __init__(
        self,
        coroutine: Any,
        chare: ChareBase,
        method: str,
        deliver: Callable[[Any], None],
        has_caller: bool = False,
        is_allreduce: bool = False,
        token: int | None = None,
    ) -> None:
        self.coroutine = coroutine
        self.chare = chare
        self.method = method
        self.deliver = deliver
        self.has_caller = has_caller  # A caller is waiting for a reply.
        self.is_allreduce = is_allreduce  # The task is one member's part in an allreduce.
        self.token = token  # This identifies the call that it answers.
        self.waiting: Future | None = None
        self.call: Record = ()  # It stays empty in a coroutine that no call has started.
        self.on_sync: Callable[[], None] | None = None  # It runs when the task reaches `at_sync`.
        self.is_past_sync = False  # Its method began at the end of a sync, and has met none since.
        # As under asyncio, it starts with a copy of its creator's context variables.
        self.context = copy_context()
