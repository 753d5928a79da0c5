"""Connects a supervised rank to its watchdog. In any other process, it does nothing."""

import atexit
import contextlib
import faulthandler
import io
import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

from chares.runtime.errors import InputError
from chares.runtime.run_directory.nfs import exists_now
from chares.runtime.supervisor import watchdog

VARIABLE = "CHARES_SUPERVISION"


class AttemptConfig(NamedTuple):
    """The settings that the supervisor gives the ranks of one attempt."""

    folder: Path  # This is the attempt's own folder, which is removed when the attempt is over.
    directory: Path | None  # The supervisor has locked it. It is None if the job cannot restart.
    restarts: int
    ends_at: float | None
    input: str  # Rank 0 finds the command's standard input at this path and offset, on `host`.
    host: str
    saves_early: bool  # Earlier attempts were lost before their first save was due.

    def encode(self) -> str:
        return json.dumps(self._asdict(), default=str)

    @staticmethod
    def decode(text: str) -> "AttemptConfig":
        fields = json.loads(text)
        paths = {name: Path(fields[name]) for name in ("folder", "directory") if fields[name]}
        return AttemptConfig(**fields | paths)


config: AttemptConfig | None = None
_pipe = _parent = -1


def report(**fields: object) -> None:
    """Adds fields to the watchdog's record of this rank."""
    if os.getppid() == _parent:  # A process that the rank has forked has another parent.
        with contextlib.suppress(OSError):
            os.write(_pipe, json.dumps(fields).encode() + b"\n")


def report_crashes() -> None:
    """Has the stack sent to the watchdog if this rank crashes. Starting MPI undoes this."""
    if os.getppid() == _parent and not (sys.flags.dev_mode or os.environ.get("PYTHONFAULTHANDLER")):
        faulthandler.disable()
        faulthandler.enable(_pipe, all_threads=False)


def supervised_directory() -> Path | None:
    return config.directory if config else None


def is_superseded() -> bool:
    """Returns whether this rank was given up for dead, and so must not disturb its successor."""
    return config is not None and not exists_now(config.folder / watchdog.HEARTBEAT_FILE)


def _attach() -> None:
    global config, _pipe, _parent
    link = os.environ.pop(watchdog.VARIABLE, "")
    text = os.environ.pop(VARIABLE, "")
    if not link:
        return
    _parent, _pipe = map(int, link.split())
    os.set_inheritable(_pipe, False)
    config = AttemptConfig.decode(text)
    report_crashes()
    # A crash or `os._exit` skips this, which tells a silent exit from the program's own end.
    atexit.register(report, ended="in order")
    if watchdog.own_rank() == "0":
        path, _, offset = config.input.partition(" ")
        _take_input(path, offset, config.host)


def _take_input(path: str, offset: str, host: str) -> None:
    """Opens the command's standard input as this rank's own.

    The launcher does not forward it, because MPICH's dies if there is more than a pipe holds.
    """
    if host == os.uname().nodename:
        with contextlib.suppress(OSError):  # A pipe has no offset.
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
            os.set_blocking(descriptor, True)
            os.dup2(descriptor, 0)
            os.close(descriptor)
            os.lseek(0, int(offset or 0), os.SEEK_SET)
    elif offset:
        sys.stdin = io.TextIOWrapper(io.BufferedReader(_UnreachableInput()))


class _UnreachableInput(io.RawIOBase):
    """Replaces standard input when that is on another host, and explains so on any read."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: object) -> int:
        raise InputError("standard input is on another host than rank 0; read a file instead")


_attach()
