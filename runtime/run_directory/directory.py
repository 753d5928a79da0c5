"""Chooses, creates and removes a run's directory, and locks it for one job at a time."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path

from chares.runtime.checkpoints.store import CheckpointStore
from chares.runtime.errors import InputError
from chares.runtime.job import supervisor_client
from chares.runtime.job.settings import JobSettings
from chares.runtime.run_directory import locks, nfs, ownership, temporary
from chares.runtime.run_directory.control_files import ControlFiles
from chares.runtime.trace.events import remove_trace

# The ranks of a job that was just killed may take a moment to follow their launcher.
_LOCK_SECONDS = 2

# The marker says that jobs have used the directory. It is empty until their files are private.
_MARKER = ".chares-run"
_FOLDERS = "cache", "checkpoints", "models", "spool", "trace"
_FILES = "metrics.jsonl", "status.json", "report.html", "trace.json"

# A simulated job runs in this folder of the directory, and leaves a real job's files alone.
SIMULATED = "simulated"


def directory_for(program: str | PathLike[str] | None) -> Path:
    if chosen := JobSettings.read().dir:
        return chosen
    program = program or getattr(sys.modules["__main__"], "__file__", None) or "interactive"
    path = Path(program).absolute()
    return path.parent / ".chares" / path.stem


def create(path: Path) -> None:
    """Makes a run's directory, which only its owner can enter. One that exists keeps its mode."""
    if path.name == SIMULATED:
        ownership.make_private(path.parent)
    ownership.make_private(path)


def refresh_run(path: Path) -> Path:
    """Makes this host see all that earlier jobs, on any host, have left in the directory."""
    nfs.refresh(path)
    with contextlib.suppress(OSError):  # Whatever uses the directory next will explain.
        for name in os.listdir(path):
            if name in (*_FOLDERS, SIMULATED) or name.startswith(".chares-supervisor-"):
                nfs.refresh(path / name, depth=2)
    return path


def remove(path: Path) -> None:
    """Deletes what jobs have made in the directory, and then the directory if that is all."""
    refresh_run(path)
    if not any(path.glob(".chares-*")) and not (path / SIMULATED / _MARKER).exists():
        return
    # A supervisor that takes no lock on the directory has a temporary folder in it.
    temporary.remove_abandoned(path)
    if temporary.temporary_folders(path):
        return
    with contextlib.suppress(OSError):
        if (unlock := locks.try_lock(path)) is None:
            return
        try:
            _empty(path)
        finally:
            unlock()
    ownership.remove_if_empty(path)
    if path.parent.name == ".chares":
        ownership.remove_if_empty(path.parent)


def _empty(path: Path) -> None:
    if not (path / SIMULATED).is_symlink():
        remove(path / SIMULATED)
    if (path / _MARKER).exists():
        CheckpointStore.of(path).discard()
        ownership.remove_models(path)
        ownership.remove_cache(path)
        ownership.remove_spool(path)
        remove_trace(path)
        ownership.remove_own(path, *_FILES)
    # The lock goes last, since another job can start as soon as it is gone.
    for each in sorted(
        ownership.entries(path, ownership.CONTROL), key=lambda x: x.name == locks.LOCK
    ):
        if each.is_dir():
            nfs.remove_tree(each)
        else:
            each.unlink()


class RunDirectory:
    """A job's hold on its directory. Claiming it, before the first write, creates and locks it."""

    def __init__(self, path: Path) -> None:
        self.path, self.is_claimed = path, False
        supervised = supervisor_client.supervised_directory()
        self.is_supervised = supervised is not None and supervised.resolve() == path.resolve()
        self._unlock: Callable[[], None] | None = None

    def claim(self) -> None:
        if not self.is_claimed and not self.is_supervised:
            with self.explained():
                self._unlock = self._acquire()
                ControlFiles(self.path).clear()
                for stale in self.path.glob(".chares-supervisor-*"):
                    with contextlib.suppress(OSError):
                        nfs.remove_tree(stale)
                temporary.remove_abandoned(self.path)
        self.is_claimed = True

    def release(self) -> None:
        self.is_claimed = False
        if self._unlock is not None:
            self._unlock()
            self._unlock = None

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"cannot use {self.path} as the run's directory ({error.strerror}); "
                "choose another with --dir"
            ) from None

    def _acquire(self) -> Callable[[], None]:
        nfs.refresh(self.path)
        if (self.path / _MARKER).exists():
            for name in _FILES[:2]:  # These are the two that every job writes.
                ownership.refuse_foreign(self.path / name)
        elif taken := [name for name in (*_FOLDERS, *_FILES) if (self.path / name).exists()]:
            raise ownership.in_the_way(self.path / taken[0])
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            is_last_try = time.monotonic() >= deadline
            create(self.path)
            if (unlock := locks.try_lock(self.path)) is not None:
                refresh_run(self.path)
                self._mark()
                return unlock
            if is_last_try:
                break
            time.sleep(0.05)
        raise InputError(
            f"{self.path} is in use by another job; wait for it, end it with chares stop, "
            "or choose another directory with --dir"
        )

    def _mark(self) -> None:
        """Makes private any files that an earlier release left readable. It does so only once."""
        marker = self.path / _MARKER
        marker.touch()
        if marker.stat().st_size:
            return
        # A full disk, or a file system that has no modes, is no reason to refuse the job.
        with contextlib.suppress(OSError):
            made = [self.path]
            if self.path.parent.name != ".chares":  # The user may have made this one.
                made = ownership.copies_of_data(self.path)
                made += CheckpointStore.of(self.path).newest_first()
            for each in made:
                if not each.is_symlink():
                    each.chmod(each.stat().st_mode & ~0o077)
            marker.write_text("private\n")
