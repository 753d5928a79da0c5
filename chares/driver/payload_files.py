"""Writes a payload to a file or a socket, and reads it back."""

import io
import struct
from collections.abc import Callable

import numpy as np

from chares.runtime.buffers import Buffer
from chares.runtime.codec import Payload

_COUNTS = struct.Struct("<QQ")


def _new_buffer(size: int) -> Buffer:
    return np.empty(size, np.uint8)


def write_payload(write: Callable[[bytes | memoryview], object], payload: Payload) -> None:
    sizes = np.array(list(map(len, payload.buffers)), "<u8").tobytes()
    write(_COUNTS.pack(len(payload.data), len(payload.buffers)) + sizes + payload.data)
    for buffer in payload.buffers:
        write(buffer.data)


def read_payload(
    file: io.BufferedIOBase, allocate: Callable[[int], Buffer] = _new_buffer
) -> Payload:
    """Raises `EOFError` if the file ends first."""

    def read(size: int) -> bytes:
        if len(data := file.read(size)) < size:
            raise EOFError
        return data

    size, count = _COUNTS.unpack(read(_COUNTS.size))
    buffers = list(map(allocate, struct.unpack(f"<{count}Q", read(8 * count))))
    data = read(size)
    for buffer in buffers:
        if file.readinto(buffer.data) < len(buffer):
            raise EOFError
    return Payload(data, buffers)
