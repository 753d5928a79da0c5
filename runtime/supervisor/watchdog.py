"""The parent process of one rank, which records how that rank ends.

It is run as `python watchdog.py FOLDER TIMEOUT PERIOD COMMAND…`.

An MPI launcher misreports how a rank ended, and a thread in the rank falls silent whenever a method
holds the GIL. A parent process has neither fault. It keeps a record of its rank in FOLDER, with a
heartbeat that goes on unless the rank is stopped. It kills the rank once the launcher is gone, or
the supervisor's own heartbeat in FOLDER stops. It imports nothing of ours, so it is small and
starts at once.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import select
import signal
import sys
import time

TYPE_CHECKING = False  # This saves importing `typing`, which would delay every rank's start.
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

VARIABLE = "CHARES_WATCHDOG"
HEARTBEAT_FILE = "pulse"
_RECORD_BYTES, _STACK_CHARACTERS = 8192, 4000
_SHARED_MEMORY = r"(?m)/dev/shm/(?:mpich_|sm_segment|ucx_shm)\S*$"
_LINGER_SECONDS = 5


def parent_death_hook(number: int = signal.SIGKILL) -> Callable[[], None]:
    """Returns a function for a forked child to call. It then gets the signal if we die."""
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    parent = os.getpid()

    def die_with_parent() -> None:
        prctl(1, int(number))  # The option 1 is PR_SET_PDEATHSIG.
        if os.getppid() != parent:
            os._exit(1)

    return die_with_parent


def own_rank() -> str:
    return os.environ.get("PMI_RANK") or os.environ.get("OMPI_COMM_WORLD_RANK") or "0"


def heartbeat_seconds(timeout: float) -> float:
    return min(timeout / 4, 1)


def write_record(path: str, record: dict[str, Any]) -> None:
    """Writes a record in place and at a fixed size, so that it still works on a full disk."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
        file.write(json.dumps(record).encode().ljust(_RECORD_BYTES))


def read_record(path: str, uncached: bool = False) -> dict[str, Any] | None:
    """Returns a record, or None if it is missing or was caught in the middle of a write."""
    with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
        if uncached:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        record: dict[str, Any] = json.load(file)
        return record
    return None


def has_exited_normally(record: dict[str, Any]) -> bool:
    """Returns whether the rank has come to the end of its program, and exited."""
    return bool(record.get("exit", -1) >= 0 and record.get("ended") == "in order")


def unlink_all(paths: Iterable[str]) -> None:
    for path in paths:
        with contextlib.suppress(OSError):
            os.unlink(path)


class Stopwatch:
    """Measures time, leaving out any for which this process was suspended, as by Ctrl-Z."""

    def __init__(self) -> None:
        self._read_at = time.monotonic()
        self._seconds = 0.0

    def read(self) -> float:
        earlier = self._read_at
        self._read_at = time.monotonic()
        self._seconds += min(self._read_at - earlier, 2)
        return self._seconds


class Watchdog:
    """Starts one rank, and keeps its record until it exits or is no longer wanted."""

    def __init__(self, folder: str, timeout: float, period: float, command: list[str]) -> None:
        self._path = f"{folder}/{own_rank()}"
        self._heartbeat_path = f"{folder}/{HEARTBEAT_FILE}"
        self._timeout = timeout
        self._period = period
        self._launcher = os.getppid()
        self._heartbeat: dict[str, Any] = {}
        self._stopwatch = Stopwatch()
        self._heartbeat_at = 0.0
        self._stopped, self._unread = False, b""

        self._from_rank, to_watchdog = os.pipe()
        self._wakeup_reader, wakeup_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup_writer)
        for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
            # The rank acts on a request to stop, and we do not.
            signal.signal(number, lambda *_: None)
        # The launcher may have made this process a group's leader already.
        with contextlib.suppress(OSError):
            os.setpgid(0, 0)
        self._child = _spawn(command, to_watchdog)
        self._record: dict[str, Any] = {"host": os.uname().nodename, "beat": 0, "memory": []}

    def watch(self) -> None:
        written, beat_at = None, 0.0
        while "exit" not in self._record and self._is_wanted():
            if self._stopwatch.read() >= beat_at and not self._stopped:
                beat_at = self._stopwatch.read() + heartbeat_seconds(self._timeout)
                self._record["beat"] += 1
            if self._record != written:
                written = dict(self._record)
                self._write()
            self._wait_for_news()
        if "exit" not in self._record:
            self._note_shared_memory()
        self._write()
        if not has_exited_normally(self._record):
            # If this process left first, the launcher would kill the others before they tidy.
            until = self._stopwatch.read() + _LINGER_SECONDS
            while self._is_wanted() and self._stopwatch.read() < until:
                time.sleep(self._period)
            unlink_all(self._record["memory"])
        _kill_the_rest_of_the_group()

    def _write(self) -> None:
        with contextlib.suppress(OSError):  # The supervisor takes a failed write for silence.
            write_record(self._path, self._record)

    def _is_wanted(self) -> bool:
        # The file is opened first, since an NFS client would otherwise answer from its cache.
        heartbeat = read_record(self._heartbeat_path)
        if heartbeat is None and not os.path.exists(self._heartbeat_path):
            return False
        if heartbeat and heartbeat != self._heartbeat:
            self._heartbeat = heartbeat
            self._heartbeat_at = self._stopwatch.read()
        silent = self._stopwatch.read() - self._heartbeat_at > max(self._timeout, 10)
        return not silent and os.getppid() == self._launcher

    def _wait_for_news(self) -> None:
        joining = self._record.get("joining")
        ready = select.select(
            [self._from_rank, self._wakeup_reader], [], [], 0.005 if joining else self._period
        )
        if self._wakeup_reader in ready[0]:
            os.read(self._wakeup_reader, 1024)
        if joining:
            self._note_shared_memory()
        pid, status = os.waitpid(self._child, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
        while select.select([self._from_rank], [], [], 0)[0]:
            *lines, self._unread = (self._unread + os.read(self._from_rank, 1 << 16)).split(b"\n")
            for line in lines:
                self._parse_line(line)
        if pid and (os.WIFEXITED(status) or os.WIFSIGNALED(status)):
            self._record["exit"] = os.waitstatus_to_exitcode(status)
        elif pid:
            self._stopped = os.WIFSTOPPED(status)

    def _parse_line(self, line: bytes) -> None:
        """Adds a line from the rank to the record. It is JSON, or part of a crash's stack."""
        if line.startswith(b"{"):
            self._record |= json.loads(line)
            return
        earlier = "" if line.startswith(b"Fatal") else self._record.get("stack", "")
        self._record["stack"] = f"{earlier}{line.decode(errors='replace')}\n"[:_STACK_CHARACTERS]

    def _note_shared_memory(self) -> None:
        """Records MPI's files in /dev/shm, which it leaves behind if it is killed."""
        with (
            contextlib.suppress(OSError),
            open(f"/proc/{self._child}/maps", errors="replace") as maps,
        ):
            found = {*self._record["memory"], *re.findall(_SHARED_MEMORY, maps.read())}
            self._record["memory"] = sorted(filter(os.path.exists, found))[:16]


def _kill_the_rest_of_the_group() -> None:
    """Kills the rank and whatever it started, but not the watchdog, which would get the blame."""
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            if pid != os.getpid() and os.getpgid(pid) == os.getpid():
                os.kill(pid, signal.SIGKILL)


def _spawn(command: list[str], to_watchdog: int) -> int:
    parent = os.getpid()
    die_with_parent = parent_death_hook()
    if child := os.fork():
        return child
    die_with_parent()
    os.set_inheritable(to_watchdog, True)
    os.execve(command[0], command, os.environ | {VARIABLE: f"{parent} {to_watchdog}"})


if __name__ == "__main__":
    Watchdog(sys.argv[1], float(sys.argv[2]), float(sys.argv[3]), sys.argv[4:]).watch()
    os._exit(0)  # The job's end waits for this process, which has nothing to clean up.
