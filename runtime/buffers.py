"""Allocates memory for the arrays in messages.

The C library gives a large block back to the kernel when it is freed, and faulting in a new one
takes longer than filling it. So the last few blocks are kept for messages of the same size.
A receiver that knows where it wants a part can instead give the sender a handle to that memory.
"""

import contextlib
import itertools
import weakref
from collections import deque

import numpy as np
from numpy.typing import NDArray

Buffer = NDArray[np.uint8]


class BufferPool:
    """Any thread may use one. A size that it does not have makes it drop all that it has."""

    def __init__(self, kept_sizes: range, most_spares: int) -> None:
        self._kept_sizes = kept_sizes
        self._spares: deque[Buffer] = deque(maxlen=most_spares)

    def allocate(self, size: int) -> Buffer:
        if size not in self._kept_sizes:
            return np.empty(size, np.uint8)
        block = self._spare_of(size)
        if block is None:
            self.drop_spares()
            block = np.empty(size, np.uint8)
        # NumPy would make the block the base of every view. With a memoryview between them, each
        # view keeps the buffer alive instead.
        buffer = np.frombuffer(block.data, np.uint8)
        weakref.finalize(buffer, self._spares.append, block).atexit = False
        return buffer

    def drop_spares(self) -> None:
        self._spares.clear()

    def _spare_of(self, size: int) -> Buffer | None:
        with contextlib.suppress(IndexError):
            for _ in range(len(self._spares)):
                if len(block := self._spares.pop()) == size:
                    return block
                self._spares.appendleft(block)
        return None


_of_this_rank = BufferPool(range(1 << 22, (1 << 27) + 1), 3)
allocate, drop_spares = _of_this_rank.allocate, _of_this_rank.drop_spares


class AddressedBuffer(np.ndarray[tuple[int], np.dtype[np.uint8]]):
    """A part of a message, which a transport may put straight where its handle says."""

    handle: int


_handles = itertools.count()
_registered = weakref.WeakValueDictionary[int, Buffer]()


def register(buffer: Buffer) -> int:
    """Returns a handle for another rank to send to. It lasts while the buffer is in use."""
    _registered[handle := next(_handles)] = buffer
    return handle


def addressed(buffer: Buffer, handle: int) -> Buffer:
    part = buffer.view(AddressedBuffer)
    part.handle = handle
    return part


def memory_for(size: int, handle: int | None) -> Buffer:
    """Returns the memory for a part that is about to arrive."""
    found = None if handle is None else _registered.pop(handle, None)
    return allocate(size) if found is None else found
