"""Constraints over the answers of classifiers, which are solved exactly.

Every call of a classifier checks `open_questions`, so that is here, where it loads nothing more.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_open: ContextVar[Any] = ContextVar("questions", default=None)
open_questions = _open.get


@contextmanager
def asking(questions: object) -> Iterator[None]:
    """Sends each call of a classifier to these `Questions`. With None, it is answered at once."""
    token = _open.set(questions)
    try:
        yield
    finally:
        _open.reset(token)
