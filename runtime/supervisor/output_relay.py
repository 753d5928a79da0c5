"""Relays what one launch's ranks print to the command's standard output or error."""

import codecs
import contextlib
import math
import os
import resource
import selectors
import sys
import threading
import time
from pathlib import Path
from typing import TextIO

from chares.runtime.job.console import is_in_notebook, note_relayed
from chares.runtime.supervisor.line_merger import LineMerger

_CHUNK = 1 << 16
_SPARE_DESCRIPTORS = 512


class OutputRelay:
    """Copies the ranks' output to a descriptor. If its reader leaves, no rank gets a SIGPIPE."""

    def __init__(self, target: int | TextIO, ranks: int, folder: Path) -> None:
        """A notebook shows what is written to its streams, so it gives one as the `target`."""
        self._target = target
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._ranks = ranks
        self._lines = LineMerger(isinstance(target, int) and os.isatty(target))
        self._sources = selectors.DefaultSelector()
        self._writers: dict[str, int] = {}
        self._folder = folder
        self.error: OSError | None = None
        self._idle_since = time.monotonic()
        self._copier = threading.Thread(target=self._copy, daemon=True)

    def writer(self, stream: str) -> int:
        """Returns the writing end of a new pipe for the launcher's "out" or "err" stream."""
        reader, self._writers[stream] = os.pipe()
        self._sources.register(reader, selectors.EVENT_READ)
        return self._writers[stream]

    def pattern(self, stream: str) -> str:
        """Returns the file pattern for MPICH's launcher: if possible, a named pipe a rank."""
        needed = 2 * self._ranks + _SPARE_DESCRIPTORS
        usual, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(usual, needed), most))
            for rank in range(self._ranks):
                path = self._folder / f"{stream}-{rank}"
                os.mkfifo(path, 0o600)
                self._sources.register(os.open(path, os.O_RDWR), selectors.EVENT_READ)
        except (OSError, ValueError):
            # There are too many files, or the file system has no named pipes.
            return f"/dev/fd/{self._writers[stream]}"
        return f"{str(self._folder).replace('%', '%%')}/{stream}-%r"

    def start(self) -> None:
        """Starts copying, once the launcher has the pipes. It ends when they are all closed."""
        for each in self._writers.values():
            os.close(each)
        self._copier.start()

    def is_held_up(self) -> bool:
        """Returns whether output is still being written, or was a moment ago.

        Waiting for the pipe to close would not do, since a rank's stray child can keep it open.
        """
        return self._copier.is_alive() and time.monotonic() < self._idle_since + 0.5

    def _copy(self) -> None:
        unended = len(self._writers)
        while True:
            patience = min(max(self._lines.due - time.monotonic(), 0), 60) if unended else 0
            ready = self._sources.select(patience)
            if not (ready or unended):
                break
            for key, _ in ready:
                if chunk := os.read(key.fd, _CHUNK):
                    self._lines.add(key.fd, chunk)
                else:
                    unended -= 1
                    os.close(self._sources.unregister(key.fd).fd)
            self._write(self._lines.release(time.monotonic()))
        self._write(self._lines.release(math.inf))
        with contextlib.closing(self._sources):
            for key in self._sources.get_map().values():
                os.close(key.fd)

    def _write(self, text: bytes) -> None:
        if not text:
            return
        self._idle_since = math.inf
        try:
            if isinstance(self._target, int):
                while text:
                    text = text[os.write(self._target, text) :]
            else:
                decoded = self._decoder.decode(text)
                if self._target is sys.stderr:
                    note_relayed(decoded)
                print(decoded, end="", file=self._target, flush=True)
        except OSError as error:
            self.error = error
        self._idle_since = time.monotonic()


def output_relays(ranks: int, folder: Path) -> list[OutputRelay]:
    """Returns a relay each for standard output and error, or just one if they are one file."""
    if is_in_notebook():
        return [OutputRelay(sys.stdout, ranks, folder), OutputRelay(sys.stderr, ranks, folder)]
    if os.path.sameopenfile(1, 2):
        return [OutputRelay(1, ranks, folder)]
    return [OutputRelay(1, ranks, folder), OutputRelay(2, ranks, folder)]
