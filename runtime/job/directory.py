"""The run's directory: where it is, and the lock that keeps it to one job."""

import os
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from chares.runtime.errors import InputError
from chares.runtime.job.settings import Settings

if TYPE_CHECKING:
    from filelock import BaseFileLock

# The ranks of a job that was just killed may take a moment to follow their launcher.
_LOCK_SECONDS = 5

# Jobs delete things in these folders, so they must be ours: the marker says that they are.
_MARKER = ".chares-run"
_MANAGED = ("cache", "checkpoints", "discarded", "models", "spool")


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


class RunDirectory:
    """Made and locked on first use, so that a program which saves nothing leaves nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock: BaseFileLock | None = None

    def claim(self) -> None:
        if self._lock is not None:
            return
        from filelock import FileLock, Timeout

        in_the_way = [name for name in _MANAGED if (self.path / name).exists()]
        if in_the_way and not (self.path / _MARKER).exists():
            raise InputError(
                f"{self.path / in_the_way[0]} was not made by chares, and a job would overwrite "
                "it; choose another directory with --dir"
            )
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            (self.path / _MARKER).touch()
            lock = FileLock(self.path / ".chares-lock")
            lock.acquire(timeout=_LOCK_SECONDS)
        except Timeout:
            raise InputError(
                f"{self.path} is in use by another job; wait for it, or choose another with --dir"
            ) from None
        except OSError as error:
            raise InputError(
                f"cannot use {self.path} as the run's directory ({error.strerror}); "
                "choose another with --dir"
            ) from None
        self._lock = lock

    def release(self) -> None:
        if self._lock is not None:
            self._lock.release()
