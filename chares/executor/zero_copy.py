"""Sends a large buffer on a Unix socket by lending its pages, so that only the reader copies it."""

import contextlib
import ctypes
import fcntl
import os
import socket

import numpy as np

_PIPE_BYTES = 1 << 20
_vmsplice = ctypes.CDLL(None).vmsplice
_vmsplice.restype = ctypes.c_ssize_t


def send_all(own: socket.socket, data: bytes | memoryview) -> None:
    """Does as `sendall` does, and likewise lets the caller change the data once it returns.

    The end of the data is copied as usual. It is more than the socket holds, so by the time that it
    has been accepted, the reader has had all the pages that were lent.
    """
    lent = 0
    if len(data) > _PIPE_BYTES and own.family == socket.AF_UNIX:
        end = len(data) - 2 * own.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF)
        lent = _lend(own, np.frombuffer(data, np.uint8).ctypes.data, end) if end > 0 else 0
    own.sendall(memoryview(data)[lent:])


def _lend(own: socket.socket, address: int, size: int) -> int:
    """Returns how many bytes it has sent, which is fewer if a container forbids `vmsplice`."""
    sent, (reader, writer) = 0, os.pipe()
    try:
        with contextlib.suppress(PermissionError):  # A user's pipes have a limit on their sizes.
            fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        while sent < size:
            part = (ctypes.c_size_t * 2)(address + sent, size - sent)  # This is a `struct iovec`.
            if (held := _vmsplice(writer, part, ctypes.c_size_t(1), 0)) <= 0:
                break
            sent += held
            while held:
                held -= os.splice(reader, own.fileno(), held)
        return sent
    finally:
        os.close(reader)
        os.close(writer)
