"""Creates anonymous files in memory. conda's builds of Python lack `os.memfd_create`."""

import ctypes
import os

_CLOSE_ON_EXEC = 1


def create_memfd(title: str) -> int:
    """Returns the descriptor of a new anonymous file, whose title shows only in /proc."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(title.encode(), _CLOSE_ON_EXEC)
    if descriptor < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return descriptor
