"""The process that runs an executor's tasks, a batch at a time."""

import contextlib
import faulthandler
import os
import socket
import sys
import threading
import time
from collections import deque
from types import CoroutineType
from typing import Any

import chares
from chares import job
from chares.driver.pickling import Pickled
from chares.executor import messages
from chares.executor.connection import Connection
from chares.executor.nanny import WORKER_VARIABLE
from chares.executor.task_queue import BATCH_SECONDS
from chares.runtime.codec import ATOMS, encode


def main() -> None:
    descriptor, rank, ranks = map(int, os.environ.pop(WORKER_VARIABLE).split())
    job.place_in_pool = rank, ranks
    faulthandler.enable(all_threads=False)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    os.set_inheritable(descriptor, False)
    connection = Connection(socket.socket(fileno=descriptor))
    worker = _Worker(connection, f"a task on rank {rank}")
    with contextlib.suppress(EOFError, ConnectionError):
        while message := connection.receive():
            worker.run(message)
            del message


class _Worker:
    """If a batch takes far longer than was expected, a second thread sends the results so far and
    gives back the tasks that have not started. So none of those waits for a slow one."""

    def __init__(self, connection: Connection, title: str) -> None:
        self._connection, self._title = connection, title
        self._unstarted: deque[Any] = deque()
        self._outcomes: deque[object] = deque()
        self._began, self._size = 0.0, 0
        self._lock, self._has_batch = threading.Lock(), threading.Event()
        threading.Thread(target=self._watch, name="chares batch timer", daemon=True).start()

    def run(self, message: list[Any]) -> None:
        unstarted, outcomes = self._unstarted, self._outcomes
        tasks = messages.unpack_batch(message)
        with self._lock:
            self._began, self._size = time.perf_counter(), len(tasks)
            unstarted += tasks
            if len(tasks) > 1:
                self._has_batch.set()
        del tasks
        while True:
            try:
                task = unstarted.popleft()
            except IndexError:
                break
            try:
                function, args, kwargs = task.load() if type(task) is Pickled else task
                result = function(*args, **kwargs)
                if type(result) is CoroutineType:
                    result = _run_in_a_job(result)
                if type(result) not in ATOMS:
                    result = messages.outcome_of_result(result, function, copy=bool(unstarted))
            except BaseException as error:
                result = messages.outcome_of_error(error, self._title)
            outcomes.append(result)
        with self._lock:
            self._has_batch.clear()
            self._report()

    def _watch(self) -> None:
        while self._has_batch.wait():
            time.sleep(2 * BATCH_SECONDS)
            with self._lock, contextlib.suppress(OSError):
                if (
                    self._has_batch.is_set()
                    and time.perf_counter() > self._began + 4 * BATCH_SECONDS
                ):
                    self._has_batch.clear()
                    self._report()

    def _report(self) -> None:
        given_back = 0
        with contextlib.suppress(IndexError):
            while True:
                self._unstarted.pop()
                given_back += 1
        self._size -= given_back
        outcomes = [self._outcomes.popleft() for _ in range(len(self._outcomes))]
        if outcomes or given_back:
            seconds = (time.perf_counter() - self._began) / max(self._size, 1)
            report = encode([outcomes, given_back, seconds], copy=False)
            self._connection.send(report)


def _run_in_a_job(coroutine: "CoroutineType[Any, Any, Any]") -> object:
    """An `async` function runs as `main` of a job of one rank, so it can use tasks and chares."""

    class Main(chares.Chare):
        async def main(self) -> object:
            return await coroutine

    return chares.run(Main, resumable=False)
