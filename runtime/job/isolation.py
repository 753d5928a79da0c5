"""Tracks whether this thread is inside `chares.isolated`, where a job ignores its surroundings."""

import contextlib
import threading
from collections.abc import Iterator

_thread = threading.local()


def is_isolated() -> bool:
    return getattr(_thread, "is_isolated", False)


@contextlib.contextmanager
def isolating() -> Iterator[None]:
    before = is_isolated()
    _thread.is_isolated = True
    try:
        yield
    finally:
        _thread.is_isolated = before
