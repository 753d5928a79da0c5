"""Reads a running job's host file again and again, and reports each finished edit."""

import os
import time
from pathlib import Path

from chares.runtime.errors import InputError
from chares.runtime.job.console import tell
from chares.runtime.job.settings import MOST_RANKS
from chares.runtime.supervisor.hosts import Hosts, read_host_file

# An editor may remove the file, or write it in pieces. So an edit counts once it has stood so long.
SETTLE_SECONDS = 1.0
_READ_SECONDS = 0.25


class HostFile:
    """Compares the hosts that the file lists, so comments, order and times make no difference."""

    def __init__(self, path: Path, listed: Hosts) -> None:
        self.name, self._path = str(path), path.absolute()
        self._listed = listed
        # Each of these two holds either the hosts, or what is wrong with the file.
        self._latest: Hosts | str = listed
        self._settled: Hosts | str = listed
        self._changed_at = self._read_at = 0.0

    @property
    def is_being_edited(self) -> bool:
        return self._latest != self._settled

    def poll(self, now: float) -> Hosts | None:
        """Returns the hosts if they have changed. A fault in the file is reported once."""
        if now < self._read_at:
            return None
        self._read_at = now + _READ_SECONDS
        latest = self._read()
        if latest != self._latest:
            self._latest, self._changed_at = latest, now
        if not self.is_being_edited or now < self._changed_at + SETTLE_SECONDS:
            return None
        self._settled = latest
        if isinstance(latest, str):
            tell(f"chares: warning: {latest}; the job keeps its hosts")
        elif latest != self._listed:
            self._listed = latest
            return latest
        return None

    def wait(self) -> Hosts | None:
        """Does as `poll` does, but gives an edit that is under way a short time to settle."""
        self._read_at, until = 0.0, time.monotonic() + 2 * SETTLE_SECONDS
        listed = self.poll(time.monotonic())
        while self.is_being_edited and time.monotonic() < until:
            time.sleep(_READ_SECONDS)
            listed = self.poll(time.monotonic())
        return listed

    def _read(self) -> Hosts | str:
        if os.path.exists(self._path) and not os.path.isfile(self._path):  # A pipe would block.
            return f"the host file {self._path} is no longer a regular file"
        try:
            listed = read_host_file(self._path)
        except InputError as error:
            return str(error)
        if sum(listed.values()) > MOST_RANKS >= sum(self._listed.values()):
            return f"{self._path} has more than {MOST_RANKS:,} slots"
        return listed
