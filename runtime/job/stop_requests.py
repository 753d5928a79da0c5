"""Decides when a job must stop: on a signal, or before its time limit."""

import contextlib
import functools
import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator

from chares.runtime.errors import Stopped, Terminated
from chares.runtime.job import slurm, supervisor_client
from chares.runtime.job.settings import JobSettings
from chares.runtime.processes import find_process

_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP
# One request can arrive twice: `timeout` signals a process and then its group, and a scheduler
# signals a rank as well as the launcher that passes it on. So a signal counts as a second request
# only if it comes this much later.
_DUPLICATE_SECONDS: dict[int, float] = {signal.SIGINT: 0.02, signal.SIGTERM: 0.1}
# A program may never call `checkpoint`, so a stop waits only this long for its first call.
_FIRST_CHANCE_SECONDS = 10


@contextlib.contextmanager
def on_signals(act: Callable[[int], None]) -> Iterator[None]:
    """Calls `act` on a request to stop, unless the program has a handler of its own for it.

    A second Ctrl-C raises `KeyboardInterrupt`, and a second SIGTERM raises `Terminated`.
    """
    owner = os.getpid()
    first_received = dict[int, float]()
    earlier = {number: signal.getsignal(number) for number in _SIGNALS}
    usual = signal.SIG_DFL, signal.SIG_IGN, signal.default_int_handler
    is_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in _SIGNALS if is_main and earlier[number] in usual]
    # The job runs under nohup.
    if signal.SIGHUP in taken and earlier[signal.SIGHUP] == signal.SIG_IGN:
        taken.remove(signal.SIGHUP)

    def handle(number: int, _: object) -> None:
        if os.getpid() != owner:  # This is a process that a method has forked.
            signal.signal(number, earlier[signal.Signals(number)])
            signal.raise_signal(number)
            return
        now = time.monotonic()
        first = first_received.setdefault(number, now)
        if now > first + _DUPLICATE_SECONDS.get(number, math.inf):
            if number == signal.SIGINT:
                raise KeyboardInterrupt
            # A launcher that has lost a rank sends these to the others.
            if not supervisor_client.config:
                raise Terminated
        act(number)

    for number in taken:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, earlier[number])


def stopping_message(number: int | None) -> str:
    hint = "; press Ctrl-C again to exit at once" if number == signal.SIGINT else ""
    return f"Stopping at the next checkpoint{hint}"


def job_deadline() -> float:
    """Returns the Unix time at which the job must start to exit, to meet its time limit."""
    limit = JobSettings.read().time_limit
    if limit == 0:
        return math.inf
    end = _slurm_end() if limit is None else _process_start() + limit
    if end is None:
        return math.inf
    return end - min(max(0.02 * (end - _process_start()), 0.3), 20)


class StopDeadline:
    """Decides when to give up waiting for a checkpoint."""

    def __init__(self, ends_at: float) -> None:
        self.ends_at, self.asked_at = ends_at, math.inf

    def exhausted(self, *, had_chance: bool, saved: bool) -> tuple[int, str] | None:
        """Returns an exit status and a reason if it is time to give up, or else None."""
        now = time.time()
        if now >= self.ends_at and saved:
            return (
                Stopped.STATUS,
                "the time limit came before the next checkpoint; the last is kept",
            )
        if now >= self.ends_at:  # The status is not 75, or a script would requeue the job for ever.
            return 1, "the time limit came before the job's first chance to save; raise the limit"
        if not had_chance and now >= self.asked_at + _FIRST_CHANCE_SECONDS:
            return (
                Stopped.STATUS,
                "stopped without saving, as the job had reached no checkpoint yet",
            )
        return None


class TimeLimitPlanner:
    """Predicts, at each chance to save, whether another will come before the time limit."""

    def __init__(self, ends_at: float, now: float) -> None:
        self._ends_at, self._began = ends_at, now
        # The time before the first chance is set-up, and does not count as a gap between chances.
        self._chance_at, self._gap = math.inf, 0.0
        self._save: float | None = None

    def is_last_chance(self, now: float) -> bool:
        self._gap = max(now - self._chance_at, self._gap)
        self._chance_at = now
        # The margin allows for a slow step, a slow save and the exit.
        needed = 1.5 * self._gap + 2 * (self._save or 0) + 0.3
        return now + needed >= self._ends_at

    def needs_timed_save(self, now: float) -> bool:
        """Returns whether to save now only to learn how long the last save will take."""
        return self._save is None and now - self._began > self._ends_at - now

    def note_save(self, began: float, now: float) -> None:
        self._save = max(now - began, self._save or 0)
        self._chance_at = now


@functools.cache
def _slurm_end() -> float | None:
    return slurm.end_time()


@functools.cache
def _process_start() -> float:
    """Returns the Unix time at which this process started."""
    process = find_process(os.getpid())
    assert process is not None
    booted_at = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    return booted_at + process.start_ticks / os.sysconf("SC_CLK_TCK")
