"""Shares work among threads of this process. That helps since a kernel releases Python's lock."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def map_in_threads(function: Callable[[T], R], items: Sequence[T], threads: int) -> Iterator[R]:
    """Yields the results in order, and raises the error of the first item that fails."""
    if min(threads, len(items)) <= 1:
        yield from map(function, items)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:
        waiting = deque[Future[R]]()
        for item in items:  # It keeps only a little ahead, so that results do not pile up.
            waiting.append(pool.submit(function, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def run_in_threads(tasks: Sequence[Generator[None, None, R]], threads: int) -> list[R]:
    """Runs generators to their results. After an error or Ctrl-C, each ends at its next yield."""
    if min(threads, len(tasks)) <= 1:
        return [_finish(task) for task in tasks]
    from concurrent.futures import ThreadPoolExecutor

    abandoned = threading.Event()
    with ThreadPoolExecutor(threads) as pool:
        try:
            return list(pool.map(lambda task: _finish(task, abandoned), tasks))
        finally:
            abandoned.set()


def _finish(task: Generator[None, None, R], abandoned: threading.Event | None = None) -> R:
    while not (abandoned and abandoned.is_set()):
        try:
            next(task)
        except StopIteration as stop:
            result: R = stop.value
            return result
    raise InterruptedError
