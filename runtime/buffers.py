"""Allocates memory for the arrays in messages.

The C library gives a large block back to the kernel when it is freed, and faulting in a new one
takes longer than filling it. So the last few blocks are kept for messages of the same size.
"""

import weakref
from collections import deque

import numpy as np
from numpy.typing import NDArray

Buffer = NDArray[np.uint8]

_KEPT_SIZES = range(1 << 22, (1 << 27) + 1)
_spares: deque[Buffer] = deque(maxlen=3)


def allocate(size: int) -> Buffer:
    if size not in _KEPT_SIZES:
        return np.empty(size, np.uint8)
    while _spares:
        block = _spares.pop()
        if len(block) == size:
            break
    else:
        block = np.empty(size, np.uint8)
    # NumPy would make the block the base of every view. With a memoryview between them, each view
    # keeps the buffer alive instead.
    buffer = np.frombuffer(block.data, np.uint8)
    weakref.finalize(buffer, _spares.append, block).atexit = False
    return buffer


def drop_spares() -> None:
    _spares.clear()
