"""The files that hold a job's status, and the requests to stop or resize it."""

import contextlib
import json
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from chares.runtime.errors import INTERRUPTED, Stopped, Terminated
from chares.runtime.run_directory.nfs import exists_now, read_latest, refresh_names
from chares.runtime.run_directory.ownership import private_opener

ACTIVE = ("starting", "running", "stopping", "resizing", "recovering")
DUMP_REQUESTS = ".chares-dump"  # It holds a folder for each `chares status --dump` under way.


class JobStatus(NamedTuple):
    """The contents of `status.json`."""

    state: str
    steered_from: str  # The job looks for requests in this directory.
    supervisor: dict[str, Any] | None = None  # This has the supervisor's host and pid.
    restarts: int = 0
    ranks: Sequence[dict[str, Any]] = ()  # Each entry has a rank's number, host and pid.
    progress: Mapping[str, Any] = {}
    error: str | None = None
    token: str = ""  # It is random, and shows whether two hosts see the same file.


def new_status(state: str, directory: Path) -> JobStatus:
    return JobStatus(state, str(directory), token=os.urandom(16).hex())


def state_after(status: int) -> str:
    if status in (Stopped.STATUS, INTERRUPTED, Terminated.STATUS):
        return "stopped"
    return "failed" if status else "finished"


class ControlFiles:
    """Reads and writes the status and the requests in one directory."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._status, self._stop, self._resize = (
            directory / name for name in ("status.json", ".chares-stop", ".chares-resize")
        )

    def write_status(self, status: JobStatus) -> bool:
        """Writes the status. A failure, as on a full disk, only makes it return False."""
        text = json.dumps(status._asdict())
        try:
            _replace(self._status, text)
        except OSError:
            try:  # On a full disk, the old file's blocks may be enough.
                with self._status.open("r+", encoding="ascii") as file:
                    file.write(text)
                    file.truncate()
            except OSError:
                return False
        return True

    def status(self) -> JobStatus | None:
        with contextlib.suppress(OSError, ValueError, TypeError):
            return JobStatus(**json.loads(read_latest(self._status)))
        return None

    def ask_to_stop(self, *, by_command: bool = False) -> None:
        """Leaves a request to stop. A signal's never overwrites that of `chares stop`."""
        refresh_names(self.directory)
        self._stop.touch()
        if by_command:
            with contextlib.suppress(OSError):  # A full disk must not keep the job from stopping.
                self._stop.write_text("chares stop\n")

    def was_stopped_by_command(self) -> bool:
        with contextlib.suppress(OSError):
            return bool(read_latest(self._stop))
        return False

    def ask_to_resize(self, ranks: int) -> None:
        _replace(self._resize, str(ranks))

    def is_asked_to_stop(self) -> bool:
        return exists_now(self._stop)

    def asked_size(self) -> int | None:
        with contextlib.suppress(OSError, ValueError):
            return int(read_latest(self._resize))
        return None

    def take_size(self) -> int | None:
        if (size := self.asked_size()) is not None:
            self._resize.unlink(missing_ok=True)
        return size

    def clear(self) -> None:
        for path in (self._stop, self._resize, *self.directory.glob(".chares-draft-*")):
            path.unlink(missing_ok=True)
        shutil.rmtree(self.directory / DUMP_REQUESTS, ignore_errors=True)


def _replace(path: Path, text: str) -> None:
    draft = path.with_name(f".chares-draft-{os.urandom(16).hex()}")
    try:
        with open(draft, "x", encoding="ascii", opener=private_opener) as file:
            file.write(text)
        with contextlib.suppress(OSError):  # There may be no earlier file, or no modes.
            shutil.copymode(path, draft)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
