"""Starts an executor's ranks, and serves each of their workers from a thread of its own."""

import atexit
import contextlib
import functools
import json
import os
import secrets
import socket
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor, Future
from pathlib import Path
from typing import Any

import chares
from chares.driver import pickling
from chares.executor import nanny
from chares.executor.connection import Connection, hang_up
from chares.executor.messages import BatchPacker, settle
from chares.executor.task_queue import Task, TaskQueue
from chares.job import checked_rank_count, usual_rank_count
from chares.runtime.codec import encode
from chares.runtime.job.settings import JobSettings
from chares.runtime.run_directory.directory import RunDirectory, create
from chares.runtime.supervisor.hosts import chosen_hosts, is_here

_MOST_FAILED_STARTS = 3
# Python 3.12 starts no thread at exit, so a program must not get there before its ranks are served.
_MUST_START_EARLY = sys.version_info[:2] == (3, 12)
_GREETING_SECONDS, _EXIT_SECONDS = 30, 5


class Pool:
    """It goes on, whether or not its executor is kept, until its queue is over."""

    def __init__(
        self, ranks: int | None, initializer: Callable[..., object], arguments: tuple[Any, ...]
    ) -> None:
        self.ranks = checked_rank_count(usual_rank_count() if ranks is None else ranks)
        hosts = chosen_hosts(JobSettings.read())
        self.queue = TaskQueue(self.ranks)
        self._packer = BatchPacker(self.queue)
        self._initializer = functools.partial(initializer, *arguments)
        self._workers: dict[int, _Worker] = {}
        self._attempt, self._process = 0, os.getpid()
        self._failed_attempts = 0
        self._this_thread = threading.local()
        self._lock = threading.Lock()
        self._keys = (
            secrets.token_hex(nanny.KEY_BYTES // 2),
            secrets.token_hex(nanny.KEY_BYTES // 2),
        )
        with contextlib.ExitStack() as stack:
            folder = self._listen(stack, has_other_hosts=not all(map(is_here, hosts)))
            self._supervisor = _started(self._supervise, folder, stack.pop_all())
        atexit.register(self._finish_at_exit)
        while _MUST_START_EARLY and not (
            len(self._workers) >= self.ranks or self._attempt or self.queue.is_over
        ):
            self._supervisor.join(0.005)

    def join(self) -> None:
        if vars(self._this_thread):
            raise RuntimeError("a future's callback cannot wait for the executor; pass wait=False")
        try:
            self._supervisor.join()
        except KeyboardInterrupt:
            self.interrupt()
            raise

    def interrupt(self) -> None:
        self.queue.close(cancels=True)
        self._abort(BrokenExecutor("the executor was interrupted"))

    def _listen(self, stack: contextlib.ExitStack, has_other_hosts: bool) -> Path:
        """Opens the sockets, and returns a private folder that tells the ranks about them."""
        home = chares.directory("executor") if has_other_hosts else None
        if home is not None:
            with RunDirectory(home).explained():
                create(home)
        folder = stack.enter_context(chares.temporary_directory(home))
        name, port = f"\0chares-{secrets.token_hex(16)}", None
        listeners = [socket.create_server(name, family=socket.AF_UNIX, backlog=socket.SOMAXCONN)]
        if has_other_hosts:
            listeners.append(socket.create_server(("", 0), backlog=socket.SOMAXCONN))
            port = listeners[1].getsockname()[1]
        for listener in listeners:
            stack.enter_context(listener)
            stack.callback(hang_up, listener)
            _started(self._accept, listener)
        address = nanny.Address(os.uname().nodename, name, port, *self._keys)
        (folder / nanny.ADDRESS).write_text(json.dumps(address))
        return folder

    def _supervise(self, folder: Path, resources: contextlib.ExitStack) -> None:
        worker = pickling.python_command("chares.executor.worker")
        command = pickling.python_command(nanny.__name__, str(folder), *worker)
        reason, self._this_thread.is_the_pools = "its ranks have ended", True
        with resources:
            try:
                chares.supervise(command, self.ranks, directory=folder / "run", takes_input=False)
            except BaseException as error:
                reason = str(error)
            if not self.queue.is_over:
                self._abort(BrokenExecutor(f"the executor cannot go on: {reason}"))
        with self._lock:
            self._replace(list(self._workers), None)
        atexit.unregister(self._finish_at_exit)

    def _finish_at_exit(self) -> None:
        if os.getpid() == self._process:
            # Ctrl-C does not reach the ranks, and it may be what has ended the program.
            last_error = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
            if isinstance(last_error, KeyboardInterrupt):
                self.interrupt()
            self.queue.close()
            self.join()

    def _abort(self, error: BaseException) -> None:
        self.queue.abort(error)
        for worker in list(self._workers.values()):
            worker.connection.hang_up()

    def _accept(self, listener: socket.socket) -> None:
        try:
            while True:
                _started(self._serve, listener.accept()[0])
        except (OSError, RuntimeError) as error:
            # Either the pool has ended, or this process has no descriptor or thread left.
            hang_up(listener)
            if not self.queue.is_over:
                self._abort(BrokenExecutor(f"the executor cannot serve its ranks: {error}"))

    def _serve(self, accepted: socket.socket) -> None:
        worker = _Worker(connection := Connection(accepted))
        self._this_thread.is_the_pools = True
        try:
            accepted.settimeout(_GREETING_SECONDS)
            if secrets.compare_digest(
                connection.file.read(nanny.KEY_BYTES), self._keys[0].encode()
            ):
                greeting = nanny.Greeting(*json.loads(connection.file.readline()))
                accepted.settimeout(None)
                nanny.tune(accepted)
                if self._admit(worker, greeting):
                    accepted.sendall(self._keys[1].encode())
                    self._keep_busy(worker)
        except (OSError, EOFError):
            pass  # The worker has died, and its tasks wait until the next one says how.
        except BaseException as error:
            broken = BrokenExecutor(f"the executor has failed: {type(error).__name__}: {error}")
            broken.__cause__ = error
            self._abort(broken)
        finally:
            connection.close()
            worker.has_left.set()

    def _admit(self, worker: "_Worker", greeting: nanny.Greeting) -> bool:
        """Settles the tasks of the workers that this one replaces, and says if it is needed."""
        with self._lock:
            if greeting.attempt < self._attempt:
                return False
            if greeting.attempt > self._attempt:
                # If a task was running, it may have ended ranks that were merely slow to start.
                lost = list(self._workers.values())
                self._replace(list(self._workers), None)
                is_start = not all(x.is_ready for x in lost) and not any(x.batch for x in lost)
                self._failed_attempts = self._failed_attempts + 1 if is_start else 0
            elif earlier := self._workers.get(greeting.rank):
                self._replace([greeting.rank], greeting.death)
                worker.failed_starts = 0 if earlier.is_ready else earlier.failed_starts + 1
            self._attempt, self._workers[greeting.rank] = greeting.attempt, worker
        if worker.failed_starts >= _MOST_FAILED_STARTS:
            self._abort(BrokenExecutor(f"rank {greeting.rank} cannot start: it {greeting.death}"))
        elif self._failed_attempts >= _MOST_FAILED_STARTS:
            self._abort(BrokenExecutor("the ranks cannot start: they were lost each time"))
        return not self.queue.is_over

    def _replace(self, ranks: Iterable[int], cause: str | None) -> None:
        for worker in map(self._workers.pop, ranks):
            worker.is_lost = True
            worker.connection.hang_up()
            self.queue.wake()
            worker.has_left.wait()
            if worker.batch is not None:
                self.queue.note_death(worker.batch, cause)

    def _keep_busy(self, worker: "_Worker") -> None:
        start = Task(Future(), _initialize, (self._initializer,), {})
        start.start()
        self._run(worker, [start])
        if error := start.future.exception():
            broken = BrokenExecutor(f"the initializer failed: {type(error).__name__}: {error}")
            broken.__cause__ = error
            self._abort(broken)
        worker.is_ready = True
        while batch := self.queue.take(lambda: worker.is_lost):
            worker.batch = batch
            self._run(worker, batch)
            worker.batch = None
            self.queue.give_back(batch, ends_batch=True)
        # A worker that is told to go has a moment to flush its files.
        worker.connection.send(encode(None))
        worker.connection.socket.settimeout(_EXIT_SECONDS)
        worker.connection.file.read()

    def _run(self, worker: "_Worker", batch: list[Task]) -> None:
        """Removes each task from the batch once it is finished, or has been given back."""
        if (message := self._packer.pack(batch, worker.variables)) is None:
            return
        worker.connection.send(message)
        kind = batch[0].kind
        while batch:
            outcomes, unstarted, seconds = worker.connection.receive()
            finished, batch[: len(outcomes)] = batch[: len(outcomes)], []
            self.queue.note_seconds(kind, seconds)
            if unstarted:
                returned, batch[-unstarted:] = batch[-unstarted:], []
                self.queue.give_back(returned, ends_batch=False)
            settle(finished, outcomes)


class _Worker:
    """What the driver knows of one worker."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.batch: list[Task] | None = None
        self.variables: dict[str, int] = {}  # It has the digest of each variable that it was sent.
        self.is_ready = self.is_lost = False
        self.failed_starts = 0
        self.has_left = threading.Event()


def _initialize(initializer: Callable[[], object]) -> None:
    initializer()  # Its result may be anything, and stays where it is.


def _started(function: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, name="chares executor", daemon=True)
    thread.start()
    return thread
