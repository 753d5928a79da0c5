"""Looks up this host's processes in /proc. Importing psutil for this would delay every launch."""

import contextlib
import os
import signal
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple


class Process(NamedTuple):
    """A running process. Its start time tells it from a later one that is given the same id."""

    pid: int
    start_ticks: int  # These are clock ticks since the host was booted.

    def kill(self) -> None:
        if find_process(self.pid) == self:
            with contextlib.suppress(OSError):
                os.kill(self.pid, signal.SIGKILL)


def find_process(pid: int) -> Process | None:
    """Returns the process that has this id, or None if there is none or it has exited."""
    status = _read_status(pid)
    return None if status is None else status[0]


def descendants(pid: int) -> list[Process]:
    """Returns the running children of a process, their children, and so on."""
    children: defaultdict[int, list[Process]] = defaultdict(list)
    for name in filter(str.isdecimal, os.listdir("/proc")):
        if status := _read_status(int(name)):
            process, parent = status
            children[parent].append(process)
    found = children.pop(pid, [])
    for process in found:  # The list grows as the loop goes on.
        found.extend(children.pop(process.pid, []))
    return found


def _read_status(pid: int) -> tuple[Process, int] | None:
    """Returns a running process and its parent's id. The fields are those of proc_pid_stat(5)."""
    try:
        line = Path(f"/proc/{pid}/stat").read_bytes()
    except OSError:
        return None
    state, parent, *rest = line.rpartition(b")")[2].split()
    return None if state == b"Z" else (Process(pid, int(rest[17])), int(parent))
