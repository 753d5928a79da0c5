"""Keeps the caches of an NFS client from hiding what other hosts have done. See nfs(5).

A client remembers which names a folder has and lacks, and each file's size and times, for up to a
minute. It asks the server again whenever it opens the folder or the file. So a process that has
heard of another host's work opens the folders on the way to it, before it looks. The writer's part
is only to close its file before it tells anyone. On other file systems, this is all harmless.
"""

import contextlib
import errno
import gc
import os
from pathlib import Path

# A file that is deleted while its host has it open or mapped takes such a name until it is closed.
_SILLY_PREFIX = ".nfs"
_TRIES = 5


def refresh(path: str | os.PathLike[str], /, depth: int = 0) -> Path:
    """Makes this host see the path as other hosts have left it, and returns it.

    For a folder, that includes the names in it, and those `depth` levels of folders further down.
    It raises no error if the path is missing or unreadable.
    """
    path = Path(path)
    with contextlib.suppress(OSError):  # The working directory may be gone.
        folder = "/"
        for name in path.absolute().parts[1:]:
            _reopen(folder)
            folder = os.path.join(folder, name)
    if os.path.isfile(path):  # To open a pipe or a device could wait, or disturb its other end.
        with contextlib.suppress(OSError):
            os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    else:
        _reopen_below(path, depth)
    return path


def refresh_names(folder: Path) -> Path:
    """Refreshes a polled folder more cheaply, by assuming that no folder above it is renamed."""
    if not _reopen(folder) and folder.parent != folder:
        refresh_names(folder.parent)
        _reopen(folder)
    return folder


def exists_now(path: Path) -> bool:
    refresh_names(path.parent)
    return path.exists()


def read_latest(path: Path) -> bytes:
    """Reads a file that another host may replace at any moment, which makes an open one stale."""
    for tries_left in reversed(range(_TRIES)):
        refresh_names(path.parent)
        try:
            return path.read_bytes()
        except OSError as error:
            if error.errno != errno.ESTALE or not tries_left:
                raise
    raise AssertionError("the last try returns or raises")


def remove_tree(folder: str | os.PathLike[str], /) -> None:
    """Deletes a folder with all that it holds, if it is there.

    NFS keeps a deleted file under a hidden name for as long as this host has it open or mapped.
    The folders around such a file stay too, and that is no error.
    """
    import shutil

    try:
        shutil.rmtree(refresh(folder))
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.ENOTEMPTY, errno.ENOENT, errno.ESTALE):
            raise
        if not os.path.lexists(folder):
            return
        gc.collect()  # An array that maps the file may be held only by a cycle.
        shutil.rmtree(folder, ignore_errors=True)
        left = (name for _, _, names in os.walk(folder) for name in names)
        if not all(name.startswith(_SILLY_PREFIX) for name in left):
            raise


def _reopen(folder: str | Path) -> bool:
    """Opens and closes a folder, without listing it. Returns False if it seems to be missing."""
    try:
        os.scandir(folder).close()
    except (OSError, ValueError) as error:
        return getattr(error, "errno", None) not in (errno.ENOENT, errno.ESTALE)
    return True


def _reopen_below(folder: str | Path, depth: int) -> None:
    with contextlib.suppress(OSError, ValueError), os.scandir(folder) as entries:
        if depth == 0:  # Opening the folder was enough.
            return
        for entry in entries:
            if entry.is_dir():
                _reopen_below(entry.path, depth - 1)
