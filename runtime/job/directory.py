"""The run's directory: where it is, and the lock that keeps it to one job."""

import contextlib
import fcntl
import os
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from chares.runtime.errors import InputError
from chares.runtime.job import tether
from chares.runtime.job.board import Board
from chares.runtime.job.settings import Settings

# The ranks of a job that was just killed may take a moment to follow their launcher.
_LOCK_SECONDS = 2

# Jobs delete things in these folders, so they must be ours: the marker says that they are.
_MARKER, _LOCK = ".chares-run", ".chares-lock"
_MANAGED = (
    *("cache", "checkpoints", "discarded", "models", "spool", "trace"),
    *("metrics.jsonl", "report.html", "status.json", "trace.json"),
)

# A simulated job runs in this folder of the directory, and leaves a real job's files alone.
SIMULATED = "simulated"


def directory_for(program: str | os.PathLike[str] | None) -> Path:
    if chosen := Settings.read().dir:
        return chosen
    program = program or getattr(sys.modules["__main__"], "__file__", None) or "interactive"
    path = Path(program).absolute()
    return path.parent / ".chares" / path.stem


def discard(folder: Path) -> None:
    """Renames before deleting, so that a kill cannot leave half of the folder in use."""
    discarded = folder.with_name("discarded")
    shutil.rmtree(discarded, ignore_errors=True)
    if folder.exists():
        shutil.rmtree(folder.rename(discarded))


def is_in_use(path: Path) -> bool:
    try:
        with (path / _LOCK).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        pass
    return False


@contextlib.contextmanager
def in_use(path: Path) -> Iterator[None]:
    with (path / _LOCK).open("wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def remove(path: Path) -> None:
    folders = [path, *path.glob(".chares-passing-*")]  # of supervisors that took no lock on it
    if (path / _MARKER).exists() and not any(map(is_in_use, folders)):
        shutil.rmtree(path, ignore_errors=True)
        if path.parent.name == ".chares":
            with contextlib.suppress(OSError):  # other runs are in it
                path.parent.rmdir()


class RunDirectory:
    """The kernel holds the lock, and drops it however its process ends."""

    def __init__(self, path: Path) -> None:
        self.path, self.is_claimed = path, False
        supervised = tether.steering_directory()
        self.is_supervised = supervised is not None and supervised.resolve() == path.resolve()
        self._lock: int | None = None

    def claim(self) -> None:
        if not self.is_claimed and not self.is_supervised:
            with self.explained():
                self._lock = self._acquire()
                Board(self.path).clear()
                for stale in self.path.glob(".chares-supervisor-*"):
                    shutil.rmtree(stale, ignore_errors=True)
        self.is_claimed = True

    def release(self) -> None:
        self.is_claimed = False
        if self._lock is not None:
            fcntl.flock(self._lock, fcntl.LOCK_UN)  # also for any process that was forked
            os.close(self._lock)
            self._lock = None

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"cannot use {self.path} as the run's directory ({error.strerror}); "
                "choose another with --dir"
            ) from None

    def _acquire(self) -> int:
        in_the_way = [name for name in _MANAGED if (self.path / name).exists()]
        if in_the_way and not (self.path / _MARKER).exists():
            raise InputError(
                f"{self.path / in_the_way[0]} was not made by chares, and a job would overwrite "
                "it; choose another directory with --dir"
            )
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / _MARKER).touch()
        lock = os.open(self.path / _LOCK, os.O_RDWR | os.O_CREAT, 0o666)
        for _ in range(1 + 20 * _LOCK_SECONDS):
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return lock
            time.sleep(0.05)
        os.close(lock)
        raise InputError(
            f"{self.path} is in use by another job; wait for it, end it with chares stop, "
            "or choose another directory with --dir"
        )
