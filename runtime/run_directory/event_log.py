"""The run's `metrics.jsonl`, which has one JSON object a line for each figure and each event."""

import contextlib
import json
import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from chares.runtime.run_directory.nfs import refresh
from chares.runtime.run_directory.ownership import private_opener

NAME = "metrics.jsonl"

LogEntry = dict[str, Any]


class EventLog:
    """Appends to the log. A failure to write, as on a full disk, is ignored.

    Appending is not atomic on NFS, so there is one writer at a time: rank 0, or the supervisor
    between attempts. Each write opens the file again, which shows it where the other left off.
    """

    def __init__(self, directory: Path) -> None:
        self.path = directory / NAME
        self._held: deque[LogEntry] = deque(maxlen=1000)

    def hold(self, entry: LogEntry) -> None:
        """Keeps an entry for the next write, since the job may never need a directory."""
        self._held.append(entry)

    def write(self, *entries: LogEntry) -> None:
        text = "".join(f"{json.dumps(each, allow_nan=False)}\n" for each in [*self._held, *entries])
        self._held.clear()
        with (
            contextlib.suppress(OSError),
            open(self.path, "a+b", buffering=0, opener=private_opener) as file,
        ):
            size = file.tell()
            is_torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
            if is_torn:
                text = f"\n{text}"
            file.write(text.encode())


def read(directory: Path) -> Iterator[LogEntry]:
    """Yields the log's entries, skipping any line that a kill or a full disk has cut short."""
    with contextlib.suppress(FileNotFoundError), refresh(directory / NAME).open("rb") as file:
        for line in file:
            try:
                entry = json.loads(line)
            except ValueError:
                continue
            if isinstance(entry, dict) and entry.keys() >= {"time", "event"}:
                yield entry
