"""Says which calls belong to one step, so that a collective can tell whom a failure concerns.

A broadcast is one step. So are the calls of one method that a rank makes to different chares
before it hears another reply, as it does through a slice or in `gather`.
"""

from collections.abc import Coroutine
from contextvars import ContextVar
from types import CoroutineType
from typing import Any, NamedTuple

from chares.runtime.codec import Parcel, decode
from chares.runtime.futures import Site
from chares.runtime.resident import Resident
from chares.runtime.values import Arguments


class Step(NamedTuple):
    """One rank's steps sort in the order of its calls."""

    rank: int
    batch: int  # It counts the runs of calls that no reply has interrupted.
    repeat: int  # It counts the batch's calls of this method on this chare.
    method: str


current_step: ContextVar[Step | None] = ContextVar("chares step", default=None)


class Stepped(Resident):
    """A chare that takes part in collectives. Each call to it that has a reply carries a step."""

    __slots__ = ()

    def _chares_on_end(self, step: Step, error: Exception | None, is_async: bool) -> None:
        """Is told when a method has raised, and when an `async` one has returned."""
        raise NotImplementedError


class Steps:
    """Numbers one rank's steps."""

    def __init__(self, rank: int) -> None:
        self._rank, self._batch = rank, 0
        self._replies: int | None = None  # that had arrived when the open batch began
        self._calls: dict[Site, int] = {}

    def of_call(self, site: Site, replies: int) -> Step:
        is_broadcast = site[1] is None
        if is_broadcast or replies != self._replies:
            self._batch += 1
            self._calls.clear()
        self._replies = None if is_broadcast else replies
        repeat = self._calls[site] = self._calls.get(site, 0) + 1
        return Step(self._rank, self._batch, repeat, site[2])


def in_step(step: Step, arguments: Arguments) -> Any:
    """Returns the arguments of a call that carries its step. No other arguments are a dict."""
    return {"step": step, "arguments": arguments}


def call_in_step(chare: Any, method: str, both: dict[str, Any], shared: bool) -> object:
    step, arguments = Step(*both["step"]), both["arguments"]
    try:
        args, kwargs = (
            decode(arguments, shared=shared) if type(arguments) is Parcel else (arguments, {})
        )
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
