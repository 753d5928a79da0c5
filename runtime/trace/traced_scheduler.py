"""The scheduler of a traced job. It is a class of its own, so that other jobs pay nothing."""

from collections.abc import Callable
from typing import Any

from chares.runtime.failures import Failure
from chares.runtime.futures import CallTarget
from chares.runtime.records import Record
from chares.runtime.scheduler import Scheduler
from chares.runtime.trace.events import CALL, PAUSE, index_to_trace
from chares.runtime.trace.recorder import TraceRecorder
from chares.runtime.transport import Transport


class TracedScheduler(Scheduler):
    """A scheduler that also records each call and each pause."""

    trace: TraceRecorder

    def __init__(
        self,
        transport: Transport,
        on_signal: Callable[[Record], None],
        on_fatal: Callable[[Failure], None],
    ) -> None:
        super().__init__(transport, on_signal, on_fatal, TraceRecorder(transport))
        self._held_at = 0.0

    def send(
        self,
        target: CallTarget,
        args: tuple[Any, ...],
        kwargs: dict[str, Any] | None,
        token: int | None = None,
        reducer: str | None = None,
        priority: float = 0,
    ) -> None:
        self.note_call(target)
        super().send(target, args, kwargs, token, reducer, priority)

    def hold(self) -> None:
        if self.held is None:
            self._held_at = self.trace.clock()
        super().hold()

    def release(self) -> None:
        if self.held is not None:
            self.trace.span(self._held_at, self.trace.clock(), PAUSE)
        super().release()

    def note_call(self, target: CallTarget) -> None:
        (collection, index, method), trace, caller = target, self.trace, self.runner.chare
        is_runtimes = self.runner.task and self.runner.task.chare._chares_collection.id < 0
        if collection.id >= 0 and caller is not None and not is_runtimes:
            source = trace.name(caller._chares_collection, self.runner.method)
            trace.instant(CALL, trace.name(collection, method), source, index_to_trace(index))
