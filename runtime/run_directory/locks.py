"""The lock file that shows a folder to be in use.

The kernel holds the lock, and drops it however its process ends. Where the file system has no
locks, or keeps them to one host, a run's directory is leased instead.
"""

import contextlib
import errno
import fcntl
import functools
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from chares.runtime.run_directory.leases import is_leased, try_lease
from chares.runtime.run_directory.nfs import refresh, refresh_names

LOCK = ".chares-lock"

_NO_LOCKS = errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP
# With these options of NFS and of Lustre, a lock is granted and no other host knows of it.
_LOCAL_LOCKS = re.compile(r"\b(nolock|local_lock=(all|flock)|localflock)\b")
_MOUNTS = Path("/proc/self/mountinfo")


def is_in_use(folder: Path) -> bool:
    try:
        with (refresh(folder) / LOCK).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        pass
    return is_leased(folder)


@contextlib.contextmanager
def in_use(folder: Path) -> Iterator[None]:
    """Locks a new folder. The file gets its name once it is locked, so it is never seen free."""
    unnamed = folder / f"{LOCK}-new"
    with unnamed.open("wb") as file:
        with contextlib.suppress(OSError):  # Some file systems have no locks.
            fcntl.flock(file, fcntl.LOCK_EX)
            unnamed.rename(folder / LOCK)
        yield


def try_lock(folder: Path) -> Callable[[], None] | None:
    """Locks a folder and returns the function that unlocks it, or None if it is in use."""
    lock = os.open(refresh(folder) / LOCK, os.O_RDWR | os.O_CREAT, 0o666)
    with contextlib.ExitStack() as unless_locked:
        unless_locked.callback(os.close, lock)
        try:
            if _lock_for_all_hosts(lock):
                # The last holder may have deleted the file, along with the folder.
                if not os.path.samestat(os.fstat(lock), (refresh_names(folder) / LOCK).stat()):
                    return None
                unless_locked.pop_all()
                return functools.partial(_unlock, lock)
            lease = try_lease(folder)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.ENOENT, errno.ESTALE):
                return None
            raise
    return lease.release if lease else None


def _lock_for_all_hosts(lock: int) -> bool:
    """Returns False if no lock here reaches other hosts. Raises if another process has it."""
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in _NO_LOCKS:
            return False
        raise
    device = os.fstat(lock).st_dev
    with contextlib.suppress(OSError):
        for fields in map(str.split, _MOUNTS.read_text(errors="replace").splitlines()):
            if fields[2] == f"{os.major(device)}:{os.minor(device)}":
                return not _LOCAL_LOCKS.search(fields[-1])
    return True


def _unlock(lock: int) -> None:
    with contextlib.suppress(OSError):  # Its file may be stale.
        fcntl.flock(lock, fcntl.LOCK_UN)  # This also frees it in any process that was forked.
    os.close(lock)
