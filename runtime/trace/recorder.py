"""Writes one rank's events to its files, a small buffer at a time."""

import json
import threading
from pathlib import Path

from chares.runtime.job.console import tell
from chares.runtime.placement import ChareCollection
from chares.runtime.run_directory.nfs import refresh
from chares.runtime.trace.events import LAYOUT, RUN, MethodName
from chares.runtime.transport import Frame, Transport, size_of

_BUFFER_BYTES = 1 << 18


class TraceRecorder:
    """Buffers one rank's events. The stack dumper's thread may call `flush` and `running` too."""

    def __init__(self, transport: Transport) -> None:
        self._rank, self.clock = transport.rank, transport.peek_clock
        self._numbers: dict[tuple[object, ...], int] = {}
        self._events = bytearray()
        self._lock = threading.Lock()
        self._names: list[object] = [{"host": transport.host, "origin": transport.origin}]
        self._folder: Path | None = None
        self._has_failed = False

    def begin(self, folder: Path) -> None:
        """Starts writing. Events wait in memory until rank 0 has chosen this folder."""
        self._folder = refresh(folder)
        self.flush()

    def name(self, collection: ChareCollection, method: str) -> int:
        key = collection.class_name, method, collection.kind, collection.shape
        if (number := self._numbers.get(key)) is None:
            name = MethodName(
                collection.id >= 0, collection.kind, collection.class_name, collection.shape, method
            )
            with self._lock:
                if key not in self._numbers:
                    self._names.append(name)
                number = self._numbers.setdefault(key, len(self._numbers))
        return number

    def span(
        self, start: float, end: float, kind: int, name: int = 0, other: int = 0, amount: int = 0
    ) -> None:
        self._events.extend(LAYOUT.pack(start, end, kind, name, other, amount))
        if len(self._events) > _BUFFER_BYTES:
            self.flush()

    def instant(self, kind: int, name: int, other: int, amount: int) -> None:
        now = self.clock()
        self.span(now, now, kind, name, other, amount)

    def frame(self, kind: int, is_signal: bool, other: int, frame: Frame) -> None:
        self.instant(kind, is_signal, other, size_of(frame))

    def running(self, start: float, name: int, resumes: bool, index: int) -> None:
        """Records the method that is under way, since it may never return to get an event."""
        self.flush()
        self._write("running", "wb", LAYOUT.pack(start, self.clock(), RUN, name, resumes, index))

    def flush(self) -> None:
        if self._folder is None:
            return
        with self._lock:
            events = self._events[:]
            del self._events[: len(events)]
            # The names are written first, so that no event on disk lacks its name.
            self._write("names", "ab", "".join(f"{json.dumps(x)}\n" for x in self._names).encode())
            self._names.clear()
            self._write("events", "ab", events)

    def _write(self, suffix: str, mode: str, data: bytes | bytearray) -> None:
        if self._folder is None or self._has_failed or not data:
            return
        path = self._folder / f"{self._rank}.{suffix}"
        try:
            with path.open(mode) as file:
                file.write(data)
        except OSError as error:
            self._has_failed = True
            tell(f"chares: warning: cannot write {path} ({error.strerror}); its trace ends here")
