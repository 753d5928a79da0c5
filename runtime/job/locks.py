"""The lock file that shows a folder to be in use.

The kernel holds the lock, and drops it however its process ends.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

LOCK = ".chares-lock"


def is_in_use(folder: Path) -> bool:
    try:
        with (folder / LOCK).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        pass
    return False


@contextlib.contextmanager
def in_use(folder: Path) -> Iterator[None]:
    """Locks a new folder. The file gets its name once it is locked, so it is never seen free."""
    unnamed = folder / f"{LOCK}-new"
    with unnamed.open("wb") as file:
        with contextlib.suppress(OSError):  # Some file systems have no locks.
            fcntl.flock(file, fcntl.LOCK_EX)
            unnamed.rename(folder / LOCK)
        yield


def try_lock(folder: Path) -> int | None:
    """Returns the descriptor that holds the folder's lock, or None if another process has it."""
    lock = os.open(folder / LOCK, os.O_RDWR | os.O_CREAT, 0o666)
    with contextlib.ExitStack() as unless_locked:
        unless_locked.callback(os.close, lock)
        with contextlib.suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder may have deleted the file, along with the folder.
            if os.path.samestat(os.fstat(lock), (folder / LOCK).stat()):
                unless_locked.pop_all()
                return lock
    return None


def unlock(lock: int) -> None:
    fcntl.flock(lock, fcntl.LOCK_UN)  # This also frees it in any process that was forked.
    os.close(lock)
