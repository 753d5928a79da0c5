"""Ties proxies and shared arrays to the call of `chares.run` that made them.

Every run numbers its chares from the start, so an earlier run's id would name another chare.
"""

from typing import TYPE_CHECKING, Any, NoReturn, Self

if TYPE_CHECKING:
    from chares.runtime.scheduler import Scheduler

# An earlier run's handle is sent and saved with this bit in its id, which no run counts up to.
_ENDED_BIT = 1 << 61


class RunScope:
    """Stands for one call of `chares.run`."""

    __slots__ = ("elements", "proxy_classes", "scheduler")

    def __init__(self) -> None:
        self.scheduler: Scheduler | None = None  # It is set while a rank of this run is working.
        self.proxy_classes: dict[type, Any] = {}
        self.elements: dict[tuple[Any, ...], Any] = {}  # This caches the proxies that indices gave.

    def __deepcopy__(self, _: object) -> Self:
        return self

    def id_to_send(self, number: int) -> int:
        return number if self is latest else number | _ENDED_BIT

    def check(self, subject: str) -> None:
        if self is not latest:
            raise ReferenceError(
                f"{subject} belongs to an earlier chares.run, and ended with it; "
                "return its data from main, and create it again in this run"
            )

    def refuse_call(self, subject: str) -> NoReturn:
        self.check(subject)
        raise ReferenceError(
            f"cannot call {subject}, as no job is running; a proxy works only in the methods of "
            "the chares.run that made it"
        )


latest, _ended = RunScope(), RunScope()


def begin() -> None:
    global latest
    latest = RunScope()


def of_received(number: int) -> RunScope:
    """Returns the run that a handle belongs to, going by the id that it was sent with."""
    return _ended if number & _ENDED_BIT else latest
