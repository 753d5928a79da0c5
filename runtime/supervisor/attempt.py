"""One launch of a job's ranks: starts them, reads their watchdogs' records, and ends them."""

import contextlib
import os
import shutil
import sys
import time

from chares.runtime.job import supervisor_client
from chares.runtime.job.console import NOTEBOOK, TERMINAL, is_in_notebook
from chares.runtime.run_directory.control_files import ControlFiles
from chares.runtime.supervisor import watchdog
from chares.runtime.supervisor.failure_detector import NO_RANK, FailureDetector, JobEnded, RankLost
from chares.runtime.supervisor.hosts import Hosts
from chares.runtime.supervisor.launcher import LauncherProcess
from chares.runtime.supervisor.output_relay import output_relays

# Ranks that cannot save, as on a full disk, drop a request to resize. So it is repeated.
_REPEAT_SECONDS = 30


class Attempt:
    """Runs the launcher once, and keeps the heartbeat that tells the watchdogs to go on."""

    def __init__(
        self,
        arguments: list[str],
        counts: Hosts,
        config: supervisor_client.AttemptConfig,
        timeout: float,
    ) -> None:
        self._folder, self._timeout = config.folder, timeout
        self.counts = counts
        self._is_restartable = config.directory is not None
        self._asked_size: int | None = None
        self._ask_at = 0.0
        self._hosts = [host for host, count in counts.items() for _ in range(count)]
        self.period = max(0.02, len(self._hosts) / 500)
        self._detector = FailureDetector(self._hosts, timeout)
        self.records = self._detector.records
        self._watch = watchdog.Stopwatch()
        self._heartbeat_at = 0.0

        self._folder.mkdir()
        for name in (watchdog.HEARTBEAT_FILE, *map(str, range(len(self._hosts)))):
            watchdog.write_record(str(self._folder / name), {})
        self._outputs = output_relays(len(self._hosts), self._folder)
        self.output = self._outputs[0]
        errors = self._outputs[-1]
        watchdog_arguments = [
            watchdog.__file__,
            str(self._folder),
            str(timeout),
            str(2.5 * self.period),
        ]
        command = [sys.executable, "-I", "-S", *watchdog_arguments, sys.executable, *arguments]
        variables = {supervisor_client.VARIABLE: config.encode()}
        if is_in_notebook():
            variables[NOTEBOOK] = "1"
        elif os.isatty(2):
            variables[TERMINAL] = str(os.get_terminal_size(2).columns or 80)
        try:
            self._launch = LauncherProcess(
                command,
                counts,
                variables,
                self.output.writer("out"),
                errors.writer("err"),
                lambda: (self.output.pattern("out"), errors.pattern("err")),
            )
        finally:
            for each in self._outputs:
                each.start()

    def wait(self) -> None:
        """Sleeps until it is time to read the records again, or until the launcher exits."""
        if self._launch.process.returncode is None:
            self._launch.wait(self.period)
        else:
            time.sleep(self.period)

    def is_resumable(self) -> bool:
        """Returns False if a rank has passed `resumable=False` to `chares.run` or to `launch`."""
        is_restartable = all(record.get("restartable", True) for record in self.records)
        return is_restartable and self.records[0].get("resumable", True)

    def is_resizable(self) -> bool:
        """Returns False if the job cannot resume, or has said that it keeps its ranks."""
        is_willing = all(record.get("resizable", True) for record in self.records)
        return self._is_restartable and self.is_resumable() and is_willing

    def ask_to_resize(self, ranks: int) -> None:
        """Asks the ranks to save and exit at their next checkpoint. The request ends with them."""
        self._asked_size, self._ask_at = ranks, self._watch.read() + _REPEAT_SECONDS
        with contextlib.suppress(OSError):
            ControlFiles(self._folder).ask_to_resize(ranks)

    def cancel_resize(self) -> bool:
        """Withdraws the request to resize. Returns False if there was none."""
        was_asked, self._asked_size = self._asked_size is not None, None
        with contextlib.suppress(OSError):
            ControlFiles(self._folder).take_size()
        return was_asked

    def is_printing(self) -> bool:
        return any(each.is_held_up() for each in self._outputs)

    def poll(self) -> JobEnded | RankLost | None:
        """Returns what has become of the job, or None if it is still running."""
        # The launcher is checked first, so that the records are final if it has exited.
        launcher_status = self._launch.process.poll()
        has_exited = launcher_status is not None
        self._read_records(are_final=has_exited)
        detector = self._detector
        now = self._watch.read()
        if self._asked_size and now >= self._ask_at:
            self.ask_to_resize(self._asked_size)
        outcome = detector.check(now)
        if isinstance(outcome, JobEnded) and all(map(watchdog.has_exited_normally, self.records)):
            # The launcher may still have output to pass on.
            is_done = has_exited or detector.has_lasted("flushed", not self.is_printing(), 0.5, now)
            return outcome if is_done else None
        if (launcher_status or 0) > 0 and not any(self.records):
            return RankLost(NO_RANK)
        if outcome is None and detector.has_lasted("no launcher", has_exited, 5 * self.period, now):
            return RankLost("the MPI launcher ended before its ranks did")
        return outcome

    def end(self, *, gracefully: bool) -> None:
        """Tells the watchdogs to exit, and kills what is then left of the launch on this host."""
        (self._folder / watchdog.HEARTBEAT_FILE).unlink(missing_ok=True)
        self._launch.end(1.5 if gracefully else 0.15)
        self._read_records()
        watchdog.unlink_all(path for record in self.records for path in record.get("memory", ()))
        shutil.rmtree(self._folder, ignore_errors=True)

    def _read_records(self, are_final: bool = False) -> None:
        now = self._watch.read()
        if now >= self._heartbeat_at and (self._folder / watchdog.HEARTBEAT_FILE).exists():
            self._heartbeat_at = now + watchdog.heartbeat_seconds(self._timeout)
            with contextlib.suppress(OSError):
                watchdog.write_record(
                    str(self._folder / watchdog.HEARTBEAT_FILE), {"beat": time.time()}
                )
        started = all(self.records)
        for rank, earlier in enumerate(self.records):
            # An NFS client keeps a file's contents while its size and time are the same, as they
            # are after two writes in one tick of the server's clock. A last write must not be lost.
            is_silent = self._detector.has_missed_heartbeat(rank, now)
            uncached = "exit" not in earlier and (are_final or is_silent)
            record = watchdog.read_record(f"{self._folder}/{rank}", uncached) or earlier
            self._detector.update(rank, record, now)
        if all(self.records) and not started:
            self._launch.note_descendants()
