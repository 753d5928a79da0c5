"""Temporary folders that a later process removes if their own process was killed."""

import contextlib
import os
import re
import stat
import time
from collections.abc import Iterator
from pathlib import Path

import xxhash

from chares.runtime.run_directory.locks import LOCK, in_use, is_in_use
from chares.runtime.run_directory.nfs import refresh, remove_tree

_NAME = re.compile(r"\.chares-temp-[0-9a-f]{8}-\w{8}")
# Some shared file systems keep a lock to the host that took it, so a free lock proves nothing
# about another host's folder. That must also have been left unchanged for this long.
_IDLE_SECONDS = 24 * 3600


@contextlib.contextmanager
def temporary_directory(parent: str | os.PathLike[str] | None = None, /) -> Iterator[Path]:
    """Yields a new folder that only its owner can read, and then deletes it with all that it holds.

    It is in `parent`, or else in the system's temporary folder. If the process is killed, the next
    call for the same parent deletes it.
    """
    import tempfile

    home = Path(tempfile.gettempdir() if parent is None else parent).absolute()
    remove_abandoned(refresh(home))
    folder = Path(tempfile.mkdtemp(prefix=f".chares-temp-{_this_host()}-", dir=home))
    try:
        with in_use(folder):
            yield folder
    finally:
        with contextlib.suppress(OSError):
            remove_tree(folder)


def remove_abandoned(parent: Path) -> None:
    """Deletes this user's temporary folders in `parent` whose processes have ended."""
    for folder in temporary_folders(parent):
        with contextlib.suppress(OSError):  # Another process may be deleting it too.
            if _is_abandoned(folder):
                remove_tree(folder)


def temporary_folders(parent: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        return [parent / name for name in os.listdir(parent) if _NAME.fullmatch(name)]
    return []


def _is_abandoned(folder: Path) -> bool:
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or is_in_use(folder):
        return False
    if f"-{_this_host()}-" in folder.name and (folder / LOCK).exists():
        return True
    changed = max(each.lstat().st_mtime for each in (folder, *folder.iterdir()))
    return time.time() - changed > _IDLE_SECONDS


def _this_host() -> str:
    return xxhash.xxh32_hexdigest(os.fsencode(os.uname().nodename))
