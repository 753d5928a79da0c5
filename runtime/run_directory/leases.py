"""Leases replace locks on a file system whose locks are missing or do not reach other hosts.

Each process that wants a folder makes a file of its own there, and has the folder if it then finds
no other that is live. A thread touches the file every second. On its holder's host, a lease ends
with the process. Seen from another host, it ends when it has not been touched for a while.
"""

import contextlib
import os
import re
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import xxhash

from chares.runtime.processes import find_process
from chares.runtime.run_directory.nfs import refresh

_NAME = re.compile(r"\.chares-lease-(?P<place>[0-9a-f]{16})-(?P<pid>\d+)-(?P<start>\d+)-\w+")
_RENEW_SECONDS, _EXPIRY_SECONDS = 1.0, 30.0


class Lease:
    """This process's lease file in a folder, which a thread renews until it is released."""

    def __init__(self, folder: Path) -> None:
        pid = os.getpid()
        self.path = folder / f".chares-lease-{_place()}-{pid}-{_start(pid)}-{os.urandom(4).hex()}"
        self.path.touch(exist_ok=False)
        self._released = threading.Event()
        threading.Thread(target=self._renew, name="chares lease", daemon=True).start()

    def release(self) -> None:
        self._released.set()
        self.path.unlink(missing_ok=True)

    def _renew(self) -> None:
        while not self._released.wait(_RENEW_SECONDS):
            with contextlib.suppress(OSError):
                os.utime(self.path)


def try_lease(folder: Path) -> Lease | None:
    """Takes a lease on a folder, or returns None if another process has one.

    A lease on another host is watched until it is renewed or expires, so that a job can follow one
    that was lost with its host.
    """
    with contextlib.ExitStack() as unless_won:
        own = Lease(folder)
        unless_won.callback(own.release)
        earlier = set(_leases(folder))
        first_seen = dict[Path, float]()
        # Both times are the file server's, so the hosts' clocks need not agree.
        while rivals := dict(_live(folder, refresh(own.path).stat().st_mtime, own.path)):
            for path, touched in rivals.items():
                if _place() in path.name or first_seen.setdefault(path, touched) != touched:
                    return None
            time.sleep(_RENEW_SECONDS / 4)
        unless_won.pop_all()
    for path in earlier - {own.path}:  # These have all ended. Any that came since will give way.
        with contextlib.suppress(OSError):
            path.unlink()
    return own


def is_leased(folder: Path) -> bool:
    return any(_live(folder, time.time()))


def _leases(folder: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        return [folder / name for name in os.listdir(folder) if _NAME.fullmatch(name)]
    return []


def _live(folder: Path, now: float, own: Path | None = None) -> Iterator[tuple[Path, float]]:
    """Yields the others' leases that have not ended, each with the time of its last renewal."""
    for path in _leases(folder):
        with contextlib.suppress(OSError):  # It has just been released.
            touched = refresh(path).stat().st_mtime
            holder = _NAME.fullmatch(path.name)
            assert holder is not None
            if holder["place"] == _place():
                is_live = _start(int(holder["pid"])) == holder["start"]
            else:
                is_live = now - touched < _EXPIRY_SECONDS
            if is_live and path != own:
                yield path, touched


def _place() -> str:
    """Returns an id for this boot and container, within which process ids can be looked up."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    space = os.readlink("/proc/self/ns/pid")
    return xxhash.xxh3_64_hexdigest(os.fsencode(f"{os.uname().nodename} {boot} {space}"))


def _start(pid: int) -> str | None:
    """Returns a running process's start time, which tells it from a later one with its id."""
    process = find_process(pid)
    return None if process is None else str(process.start_ticks)
