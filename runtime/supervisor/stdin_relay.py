"""Relays the command's standard input to rank 0, in every launch of the ranks."""

import contextlib
import os
import stat
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

_CHUNK = 1 << 16


class StdinRelay:
    """Lets rank 0 of every attempt read the same input, from its start."""

    def __init__(self, folder: Path, repeats: bool, is_given: bool = True) -> None:
        self._folder, self._repeats, self._is_given = folder, repeats, is_given
        self._copy: int | None = None
        self._reading = threading.Lock()
        self.error: OSError | None = None

    @contextlib.contextmanager
    def offered(self) -> Iterator[str]:
        """Yields a path to open on this host and, unless it is a device, an offset in it."""
        mode = os.fstat(0).st_mode
        path = f"/proc/{os.getpid()}/fd/0"
        if not self._is_given:
            yield os.devnull
        elif stat.S_ISREG(mode) and os.access(path, os.R_OK):
            # Under `sudo -u`, the file may not be readable by its path.
            yield f"{path} {os.lseek(0, 0, os.SEEK_CUR)}"
        elif stat.S_ISREG(mode) or stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
            reader, writer = os.pipe()
            if self._repeats and self._copy is None:
                with tempfile.TemporaryFile(dir=self._folder) as file:
                    self._copy = os.dup(file.fileno())
            threading.Thread(target=self._feed, args=[writer], daemon=True).start()
            try:
                yield f"/proc/{os.getpid()}/fd/{reader} 0"
            finally:
                os.close(reader)
        else:
            yield path

    def close(self) -> None:
        """Releases the copy of the input, which on NFS would keep its folder from being removed.

        The descriptor stays taken, since a thread that is waiting for input may yet write to it.
        """
        if self._copy is not None:
            with open(os.devnull, "r+b") as nothing:
                os.dup2(nothing.fileno(), self._copy, inheritable=False)

    def _feed(self, writer: int) -> None:
        offset = 0
        with contextlib.suppress(BrokenPipeError), open(writer, "wb") as pipe:
            while chunk := self._chunk_at(offset):
                pipe.write(chunk)
                pipe.flush()
                offset += len(chunk)

    def _chunk_at(self, offset: int) -> bytes:
        if self._copy is None:
            return os.read(0, _CHUNK)
        if chunk := os.pread(self._copy, _CHUNK, offset):
            return chunk
        with self._reading:  # An earlier attempt's thread may still be waiting for the next chunk.
            if chunk := os.pread(self._copy, _CHUNK, offset):
                return chunk
            chunk = os.read(0, _CHUNK)
            try:
                with open(self._copy, "ab", closefd=False) as copy:
                    copy.write(chunk)
            except OSError as error:
                # Closing the pipe would pass off a part of the input as the whole, so the thread
                # waits.
                self.error = error
                threading.Event().wait()
            return chunk
