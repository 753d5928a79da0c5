"""The scheduler of a traced job. It is a class of its own, so that other jobs pay nothing."""

from collections.abc import Callable
from typing import Any

from chares.runtime.failures import Failure
from chares.runtime.futures import Site
from chares.runtime.placement import Family
from chares.runtime.records import Record
from chares.runtime.scheduler import Scheduler
from chares.runtime.trace.events import CALL, PAUSE
from chares.runtime.trace.recorder import Recorder
from chares.runtime.transport import Transport


class TracedScheduler(Scheduler):
    trace: Recorder

    def __init__(
        self,
        transport: Transport,
        on_signal: Callable[[Record], None],
        on_fatal: Callable[[Failure], None],
    ) -> None:
        super().__init__(transport, on_signal, on_fatal, Recorder(transport))
        self._held_at = 0.0

    def create(self, family: Family, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._note_call((family, None, "__init__"))
        super().create(family, args, kwargs)

    def send(
        self,
        site: Site,
        args: tuple[Any, ...],
        kwargs: dict[str, Any] | None,
        token: int | None = None,
        reducer: str | None = None,
    ) -> None:
        self._note_call(site)
        super().send(site, args, kwargs, token, reducer)

    def hold(self) -> None:
        if self.parked is None:
            self._held_at = self.trace.clock()
        super().hold()

    def release(self) -> None:
        if self.parked is not None:
            self.trace.span(self._held_at, self.trace.clock(), PAUSE)
        super().release()

    def _note_call(self, site: Site) -> None:
        (family, index, method), trace, caller = site, self.trace, self.runner.chare
        is_runtimes = self.runner.task and self.runner.task.chare._chares_family.id < 0
        if family.id >= 0 and caller is not None and not is_runtimes:
            source = trace.name(caller._chares_family, self.runner.method)
            trace.instant(CALL, trace.name(family, method), source, -1 if index is None else index)
