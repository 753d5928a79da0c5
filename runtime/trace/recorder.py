"""Writes one rank's events to its files, a small buffer at a time."""

import json
from pathlib import Path

from chares.runtime.job.console import tell
from chares.runtime.placement import Family
from chares.runtime.trace.events import LAYOUT, Name
from chares.runtime.transport import Frame, Transport

# The second is about what a rank that is killed loses.
_BUFFER_BYTES, _BUFFER_SECONDS = 1 << 18, 0.25


class Recorder:
    def __init__(self, transport: Transport) -> None:
        self._rank, self.clock = transport.rank, transport.glance
        self._numbers: dict[tuple[object, ...], int] = {}
        self._events, self._flush_at = bytearray(), 0.0
        self._names: list[object] = [{"host": transport.host, "origin": transport.origin}]
        self._folder: Path | None = None
        self._has_failed = False

    def begin(self, folder: Path) -> None:
        """Rank 0 names the folder once it knows whether the job resumes. Events wait until then."""
        self._folder = folder
        self.flush()

    def name(self, family: Family, method: str) -> int:
        key = family.class_name, method, family.kind, family.shape
        if (number := self._numbers.get(key)) is None:
            number = self._numbers[key] = len(self._numbers)
            name = Name(family.id >= 0, family.kind, family.class_name, family.shape, method)
            self._names.append(name)
        return number

    def span(
        self, start: float, end: float, kind: int, name: int = 0, other: int = 0, amount: int = 0
    ) -> None:
        self._events += LAYOUT.pack(start, end, kind, name, other, amount)
        if end > self._flush_at or len(self._events) > _BUFFER_BYTES:
            self._flush_at = end + _BUFFER_SECONDS
            self.flush()

    def instant(self, kind: int, name: int, other: int, amount: int) -> None:
        now = self.clock()
        self.span(now, now, kind, name, other, amount)

    def frame(self, kind: int, is_signal: bool, other: int, frame: Frame) -> None:
        self.instant(kind, is_signal, other, len(frame[0]) + sum(map(len, frame[1])))

    def flush(self) -> None:
        if self._folder is None:
            return
        names = "".join(f"{json.dumps(each)}\n" for each in self._names).encode()
        # Names first, so that no event on disk lacks its name.
        for suffix, data in (("names", names), ("events", self._events)):
            if data and not self._has_failed:
                self._append(self._folder / f"{self._rank}.{suffix}", data)
        self._names.clear()
        self._events.clear()

    def _append(self, path: Path, data: bytes | bytearray) -> None:
        try:
            with path.open("ab") as file:
                file.write(data)
        except OSError as error:
            self._has_failed = True
            tell(f"chares: warning: cannot write {path} ({error.strerror}); its trace ends here")
