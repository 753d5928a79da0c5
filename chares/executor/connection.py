"""Sends and receives values on the socket between a driver and a worker."""

import contextlib
import socket
import threading
import time
from functools import partial
from typing import Any

from chares.driver.payload_files import read_payload, write_payload
from chares.executor.zero_copy import send_all
from chares.runtime.buffers import Buffer, BufferPool
from chares.runtime.codec import Payload, decode

_KEPT_SIZES, _MOST_SPARES = range(1 << 20, (1 << 30) + 1), 256
_SPARE_SECONDS = 1


class Connection:
    def __init__(self, own: socket.socket) -> None:
        self.socket, self.file = own, own.makefile("rb")

    def send(self, payload: Payload) -> None:
        write_payload(partial(send_all, self.socket), payload)

    def receive(self) -> Any:
        """Raises `EOFError` once the other end has gone."""
        return decode(read_payload(self.file, _memory.allocate))

    def hang_up(self) -> None:
        hang_up(self.socket)

    def close(self) -> None:
        self.file.close()
        self.socket.close()


def hang_up(own: socket.socket) -> None:
    """Wakes any thread that is waiting on the socket, which closing it would not."""
    with contextlib.suppress(OSError):
        own.shutdown(socket.SHUT_RDWR)


class _ExpiringPool(BufferPool):
    """Gives its memory back once large messages have stopped coming."""

    _used_at: float | None = None

    def allocate(self, size: int) -> Buffer:
        if size in _KEPT_SIZES:
            is_first, self._used_at = self._used_at is None, time.monotonic()
            if is_first:
                timer = threading.Thread(target=self._expire, name="chares buffers", daemon=True)
                with contextlib.suppress(RuntimeError):  # Python 3.12 starts no thread at exit.
                    timer.start()
        return super().allocate(size)

    def _expire(self) -> None:
        while True:
            time.sleep(_SPARE_SECONDS)
            if time.monotonic() > (self._used_at or 0) + _SPARE_SECONDS:
                self.drop_spares()


_memory = _ExpiringPool(_KEPT_SIZES, _MOST_SPARES)
