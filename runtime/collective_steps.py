"""Says which calls belong to one step, so that a collective can tell whom a failure concerns.

A broadcast or a call to a section is one step. So are the calls of one method that a coroutine
makes to different chares, by itself or through the coroutines that it gathers, until it has awaited
one of their results. A chare's calls to itself belong to the step that it is in.
"""

import itertools
from collections.abc import Callable, Coroutine, Generator
from contextvars import ContextVar
from types import CoroutineType
from typing import Any, NamedTuple

from chares.runtime.chare_base import ChareBase
from chares.runtime.futures import CallTarget, CoroutineTask, Future
from chares.runtime.keys import Index
from chares.runtime.marshalling import Arguments, PendingArguments, unpack_arguments

# A chare is identified by its class's name, its collection's id and its index.
ChareIdentity = tuple[str, int, Index]


def identity_of(chare: ChareBase | None) -> ChareIdentity:
    if chare is None:
        return "", -1, 0
    return chare._chares_collection.class_name, chare._chares_collection.id, chare._chares_index


class CollectiveStep(NamedTuple):
    """Identifies one step. The steps of one caller sort in the order of its calls."""

    rank: int
    batch: int
    repeat: int  # It counts the batch's calls of this method on this chare.
    method: str
    caller: ChareIdentity
    cause: tuple[Any, ...] = ()  # It is the step that the caller is in, if it is in one.
    # This has a repeat count and a method for each enclosing call of the chare to itself.
    nested: tuple[tuple[int, str], ...] = ()

    @property
    def kind(self) -> tuple[str, str]:
        """Returns the method and the caller's class, by which a member counts its calls."""
        return self.method, self.caller[0]

    def with_outer(self) -> list["CollectiveStep"]:
        """Lists this step, and those that it is nested in."""
        outer = (self._replace(nested=self.nested[:depth]) for depth in range(len(self.nested)))
        return [self, *outer]


class CollectiveChare(ChareBase):
    """A chare that takes part in collectives. Each call to it that has a reply carries a step."""

    __slots__ = ()

    def _chares_count_call(self, step: CollectiveStep) -> int:
        """Returns how many calls of the step's kind the chare has had, including this one."""
        raise NotImplementedError

    def _chares_on_end(self, call: "RunningStep", error: Exception | None, is_async: bool) -> None:
        """Runs after a method has raised, and after an `async` method has returned."""
        raise NotImplementedError


class RunningStep:
    """The step that a running method belongs to."""

    __slots__ = ("chare", "count", "own_calls", "step")

    def __init__(self, step: CollectiveStep, chare: ChareBase, count: int) -> None:
        self.step, self.chare = step, chare
        self.count = count  # A chare's calls to itself share the count of the enclosing call.
        self.own_calls: dict[str, int] = {}

    def is_target(self, target: CallTarget) -> bool:
        return (
            target[1] == self.chare._chares_index
            and target[0].id == self.chare._chares_collection.id
        )


class _CallBatch:
    """The calls that one caller has made without waiting for any of their results."""

    __slots__ = ("answered", "calls", "number")

    def __init__(self, number: int) -> None:
        self.number = number
        self.calls: dict[CallTarget, int] = {}
        self.answered: set[str] = set()  # The caller has seen a result of each of these methods.


class _OpenBatches(NamedTuple):
    """A task's open batches. The coroutines that it gathers add to those, and never close them."""

    task: int  # It is the task's id.
    latest: _CallBatch  # A method that has no batch joins this one.
    batches: dict[str, _CallBatch]


running_step: ContextVar[RunningStep | None] = ContextVar("chares step", default=None)
_caller: ContextVar[_OpenBatches | None] = ContextVar("chares caller", default=None)


class _BatchFuture(Future):
    """The result of a call in a batch. It tells the batch once somebody has seen it."""

    __slots__ = ("_batch", "_method")

    def __init__(self, target: CallTarget, batch: _CallBatch) -> None:
        Future.__init__(self, target)
        self._batch, self._method = batch, target[2]

    def __await__(self) -> Generator[Future, None, Any]:
        if self.done:
            self._note_seen(self)
        return Future.__await__(self)

    def watch(self, watcher: Callable[[Future], None]) -> None:
        Future.watch(self, self._note_seen)
        Future.watch(self, watcher)

    def waiter_count(self) -> int:
        return len(self.watchers) // 2

    def _note_seen(self, _: Future) -> None:
        self._batch.answered.add(self._method)


class StepNumbering:
    """Numbers one rank's steps."""

    def __init__(self, rank: int) -> None:
        self._rank = rank
        self._numbers = itertools.count()
        self._plain_caller: _OpenBatches | None = None

    def begin_call(
        self, target: CallTarget, task: CoroutineTask | None, chare: ChareBase | None
    ) -> tuple[CollectiveStep, Future]:
        """Returns the step of a call that the chare is making, and a future for its result."""
        method = target[2]
        running = running_step.get()
        if running is not None and running.is_target(target):
            repeat = running.own_calls[method] = running.own_calls.get(method, 0) + 1
            nested = *running.step.nested, (repeat, method)
            return running.step._replace(nested=nested), Future(target)
        cause = running.step._replace(cause=()) if running else ()
        origin = identity_of(chare), cause
        if target[1] is None:
            return CollectiveStep(self._rank, next(self._numbers), 1, method, *origin), Future(
                target
            )
        caller = _caller.get() if task else self._plain_caller
        if caller is None or (caller.task == id(task) and _is_closed(caller, target)):
            caller = self._renew(caller, task)
            caller.batches.pop(method, None)
        batch = caller.batches.setdefault(method, caller.latest)
        repeat = batch.calls[target] = batch.calls.get(target, 0) + 1
        return CollectiveStep(self._rank, batch.number, repeat, method, *origin), _BatchFuture(
            target, batch
        )

    def prepare_children(self, parent: CoroutineTask | None) -> None:
        """Gives the coroutines that a task is about to gather one batch to inherit."""
        caller = _caller.get()
        if parent and (caller is None or (caller.task == id(parent) and _has_answers(caller))):
            self._renew(caller, parent)

    def _renew(self, old: _OpenBatches | None, task: CoroutineTask | None) -> _OpenBatches:
        """Closes the answered batches in a new record, as slow children still use the old one."""
        batches = old.batches.items() if old else ()
        unanswered = {method: batch for method, batch in batches if method not in batch.answered}
        latest = old.latest if old and not old.latest.answered else _CallBatch(next(self._numbers))
        caller = _OpenBatches(id(task), latest, unanswered)
        if task:
            _caller.set(caller)
        else:
            self._plain_caller = caller
        return caller


def _has_answers(caller: _OpenBatches) -> bool:
    batches = caller.batches.items()
    return bool(caller.latest.answered) or any(name in each.answered for name, each in batches)


def _is_closed(caller: _OpenBatches, target: CallTarget) -> bool:
    """Returns whether a call must start a new batch.

    An answer from another method closes a batch only for a chare that has had its call already.
    """
    if (batch := caller.batches.get(target[2])) is None:
        return bool(caller.latest.answered)
    return target[2] in batch.answered or (bool(batch.answered) and target in batch.calls)


def in_step(step: CollectiveStep, arguments: Arguments, target: CallTarget) -> Any:
    """Returns the arguments of a call that carries its step."""
    running = running_step.get()
    count = running.count if running is not None and running.is_target(target) else 0

    def wrapped(ready: Arguments) -> dict[str, Any]:
        return {"step": step, "count": count, "arguments": ready}

    if isinstance(arguments, PendingArguments):
        return arguments._replace(wrap=wrapped)
    return wrapped(arguments)


def call_in_step(chare: Any, method: str, call: dict[str, Any], shared: bool) -> object:
    step = CollectiveStep(*call["step"])
    running = RunningStep(step, chare, call["count"] or chare._chares_count_call(step))
    token = running_step.set(running)
    try:
        args, kwargs = unpack_arguments(call, shared)
        result = getattr(chare, method)(*args, **kwargs)
    except Exception as error:
        chare._chares_on_end(running, error, False)
        raise
    finally:
        running_step.reset(token)
    return _await_in_step(chare, running, result) if type(result) is CoroutineType else result


async def _await_in_step(
    chare: CollectiveChare, running: RunningStep, coroutine: Coroutine[Any, Any, Any]
) -> Any:
    running_step.set(running)
    try:
        result = await coroutine
    except Exception as error:
        running_step.set(None)
        chare._chares_on_end(running, error, True)
        raise
    running_step.set(None)
    chare._chares_on_end(running, None, True)
    return result
