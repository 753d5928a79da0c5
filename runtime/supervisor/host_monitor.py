"""Keeps a job's membership up to date, by probing hosts and by following the host file."""

import os
import sys
import threading
import time
from collections.abc import Collection
from pathlib import Path

from chares.runtime.errors import InputError, unshared_directory_error
from chares.runtime.job.console import count, tell
from chares.runtime.job.settings import JobSettings
from chares.runtime.supervisor.attempt import Attempt
from chares.runtime.supervisor.host_file import HostFile
from chares.runtime.supervisor.hosts import Hosts, chosen_hosts
from chares.runtime.supervisor.launcher import probe
from chares.runtime.supervisor.membership import Membership

Problems = dict[str, str | None]  # This is what `probe` returns.

_PROBE_SECONDS = 5, 30  # A probe's timeout is kept within these bounds.
# A new host may still be booting, so it is probed again at intervals that double within these.
_RETRY_SECONDS = 2, 60


class HostMonitor:
    """Probes the hosts between launches, and asks a running job to resize when they change."""

    def __init__(self, settings: JobSettings, ranks: int, folder: Path, timeout: float) -> None:
        listed = chosen_hosts(settings)
        self.membership = Membership(listed, ranks, is_count_given=settings.ranks is not None)
        path = settings.hostfile
        self._file = HostFile(path, listed) if path and os.path.isfile(path) else None
        self._folder = folder
        self._timeout = min(max(timeout, _PROBE_SECONDS[0]), _PROBE_SECONDS[1])
        self._probe: _BackgroundProbe | None = None
        self._refused: set[str] = set()  # These new hosts have failed a probe, and we have said so.
        self._retry_at, self._retry_seconds = 0.0, _RETRY_SECONDS[0]
        self._has_news = False

    def check_at_start(self) -> None:
        for host, problem in probe(self.membership.hosts, self._folder, _PROBE_SECONDS[1]).items():
            if problem is None:
                raise unshared_directory_error(host, self._folder.parent)
            raise InputError(f"cannot start {sys.executable} on the host {host}: {problem}")

    def follow(self, attempt: Attempt) -> None:
        """Reads the host file while the ranks run. It never waits, since they need a heartbeat."""
        if self._file is None:
            return
        if "had_chance" in attempt.records[0]:
            self.membership.untried -= attempt.counts.keys()
        if listed := self._file.poll(time.monotonic()):
            if not attempt.is_resizable():
                name, self._file = self._file.name, None
                tell(f"chares: warning: {name} has changed, but this job cannot be resized")
                return
            self._relist(listed)
        self._probe_in_background()
        # One restart serves for the whole edit, so its new hosts are probed first.
        if self._has_news and not self._unprobed():
            self._has_news = False
            self._tell_ranks(attempt, self._file.name)

    def catch_up(self, attempt: Attempt) -> None:
        """Takes in the last edits to the host file, once the attempt's ranks have ended."""
        self.close()
        if self._file is not None and attempt.is_resizable():
            if listed := self._file.wait():
                self._relist(listed)
            self._probe_new(self._unprobed())
        self._has_news = False

    def drop_dead_hosts(self) -> bool:
        """Probes the hosts after a loss, and leaves out those that fail. Returns if any did."""
        problems = probe(self.membership.hosts, self._folder, self._timeout)
        self._leave_out(problems)
        if not self.membership.hosts:
            self._probe_new(self.membership.waiting)
        return bool(problems)

    def drop_untried_hosts(self, attempt: Attempt) -> bool:
        """Leaves out the attempt's new hosts, if the job has others. Returns whether it did."""
        untried = self.membership.untried & attempt.counts.keys()
        if not untried or untried == self.membership.hosts.keys():
            return False
        self._leave_out(dict.fromkeys(sorted(untried), "the job has not run since it was added"))
        return True

    def retry_lost_hosts(self) -> None:
        lost = [host for host in self.membership.listed if host in self.membership.lost]
        problems = probe(lost, self._folder, self._timeout)
        self.membership.admit([host for host in lost if host not in problems])
        self._leave_out(problems)

    def close(self) -> None:
        if self._probe is not None:
            self._probe.cancel()
            self._probe = None

    def _relist(self, listed: Hosts) -> None:
        self.membership.relist(listed)
        self._refused &= self.membership.waiting
        self._retry_seconds = _RETRY_SECONDS[0]
        self._has_news = True
        self.close()

    def _unprobed(self) -> set[str]:
        return self.membership.waiting - self._refused

    def _probe_in_background(self) -> None:
        if self._probe is None:
            is_due = time.monotonic() >= self._retry_at
            if hosts := self._unprobed() or (self.membership.waiting if is_due else None):
                self._probe = _BackgroundProbe(sorted(hosts), self._folder, self._timeout)
        elif self._probe.problems is not None:
            self._note_answers(self._probe.hosts, self._probe.problems)
            self.close()

    def _probe_new(self, hosts: Collection[str]) -> None:
        if hosts := sorted(hosts):
            self._note_answers(hosts, probe(hosts, self._folder, self._timeout))

    def _note_answers(self, hosts: list[str], problems: Problems) -> None:
        if answered := [host for host in hosts if host not in problems]:
            self.membership.admit(answered)
            self._has_news = True
        _report({host: why for host, why in problems.items() if host not in self._refused})
        self._refused = (self._refused | problems.keys()) & self.membership.waiting
        self._retry_at = time.monotonic() + self._retry_seconds
        self._retry_seconds = min(2 * self._retry_seconds, _RETRY_SECONDS[1])

    def _leave_out(self, problems: Problems) -> None:
        _report(problems)
        self.membership.lose(problems)

    def _tell_ranks(self, attempt: Attempt, name: str) -> None:
        membership = self.membership
        if membership.is_on_unlisted_hosts:
            tell(f"chares: warning: no host in {name} can be used; the job keeps its hosts")
        if not membership.suits(attempt.counts):
            hosts = count(len(membership.counts()), "host")
            plan = f"{count(membership.ranks, 'rank')} on {hosts}"
            tell(f"Following {name}: the job will have {plan} after its next checkpoint")
            attempt.ask_to_resize(membership.ranks)
        elif attempt.cancel_resize():
            tell(f"Following {name}: the job will stay as it is")


class _BackgroundProbe:
    """Probes hosts in a thread. Its `problems` are None until it has finished."""

    def __init__(self, hosts: list[str], folder: Path, timeout: float) -> None:
        self.hosts = hosts
        self.problems: Problems | None = None
        self._cancelled = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(folder, timeout), daemon=True)
        self._thread.start()

    def cancel(self) -> None:
        """Returns once the probe's processes have ended."""
        self._cancelled.set()
        self._thread.join()

    def _run(self, folder: Path, timeout: float) -> None:
        try:
            self.problems = probe(self.hosts, folder, timeout, self._cancelled)
        except (InputError, OSError, RuntimeError) as error:  # The launcher could not be started.
            self.problems = dict.fromkeys(self.hosts, str(error))


def _report(problems: Problems) -> None:
    for host, problem in problems.items():
        why = problem or "it cannot see the run's directory"
        tell(f"chares: going on without the host {host}: {why}")
