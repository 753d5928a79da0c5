"""Says which calls belong to one step, so that a collective can tell whom a failure concerns.

A broadcast is one step. So are the calls of one method that a rank makes to different chares
before it hears another reply, as it does through a slice or in `gather`.
"""

from collections import Counter
from collections.abc import Coroutine
from contextvars import ContextVar
from types import CoroutineType
from typing import Any, NamedTuple

from chares.runtime.futures import Site
from chares.runtime.resident import Resident


class Step(NamedTuple):
    """One rank's steps sort in the order of its calls."""

    rank: int
    batch: int  # It counts the runs of calls that no reply has interrupted.
    repeat: int  # It counts the batch's calls of this method on this chare.
    method: str


STEP = "_chares_step"  # The step travels as a keyword argument of this name.

current_step: ContextVar[Step | None] = ContextVar("chares step", default=None)


class Stepped(Resident):
    """A chare that takes part in collectives. Each call to it that has a reply carries a step."""

    __slots__ = ()

    def _chares_on_end(self, step: Step, error: Exception | None, is_async: bool) -> None:
        """Is told when a method has raised, and when an `async` one has returned."""
        raise NotImplementedError

    def _chares_on_destruction(self) -> None:
        raise NotImplementedError

    def _chares_on_deadlock(self) -> bool:
        """Returns whether it has released anyone who was waiting for it."""
        raise NotImplementedError


class Steps:
    """Numbers one rank's steps."""

    def __init__(self, rank: int) -> None:
        self._rank, self._batch = rank, 0
        self._replies: int | None = None  # that had arrived when the open batch began
        self._calls: Counter[Site] = Counter()

    def of_call(self, site: Site, replies: int) -> Step:
        is_broadcast = site[1] is None
        if is_broadcast or replies != self._replies:
            self._batch += 1
            self._calls.clear()
        self._replies = None if is_broadcast else replies
        self._calls[site] += 1
        return Step(self._rank, self._batch, self._calls[site], site[2])


def call_in_step(chare: Any, method: str, args: list[Any], kwargs: dict[str, Any]) -> object:
    step = kwargs.pop(STEP)
    try:
        result = getattr(chare, method)(*args, **kwargs)
    except Exception as error:
        chare._chares_on_end(step, error, False)
        raise
    return _await_in_step(chare, step, result) if type(result) is CoroutineType else result


async def _await_in_step(chare: Stepped, step: Step, coroutine: Coroutine[Any, Any, Any]) -> Any:
    current_step.set(step)
    try:
        result = await coroutine
    except Exception as error:
        current_step.set(None)
        chare._chares_on_end(step, error, True)
        raise
    current_step.set(None)
    chare._chares_on_end(step, None, True)
    return result
