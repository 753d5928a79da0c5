"""The supervisor's loop. It decides when to launch again, on which hosts, and when to give up."""

import contextlib
import math
import os
import shutil
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from chares.runtime.checkpoints.store import CheckpointStore
from chares.runtime.errors import Stopped
from chares.runtime.job import exit_handling, stop_requests
from chares.runtime.job.console import count, tell
from chares.runtime.job.settings import JobSettings
from chares.runtime.job.supervisor_client import AttemptConfig
from chares.runtime.run_directory.control_files import ControlFiles, new_status, state_after
from chares.runtime.run_directory.directory import RunDirectory, create
from chares.runtime.run_directory.event_log import EventLog
from chares.runtime.run_directory.locks import in_use
from chares.runtime.run_directory.temporary import temporary_directory
from chares.runtime.supervisor.attempt import Attempt
from chares.runtime.supervisor.failure_detector import NO_RANK, JobEnded, RankLost
from chares.runtime.supervisor.host_monitor import HostMonitor
from chares.runtime.supervisor.stdin_relay import StdinRelay

_TIMEOUT_SECONDS = 60
_MOST_WITHOUT_PROGRESS = 5
# A state that holds a clock or a counter looks like progress at every save, so the rate of losses
# is bounded too. Only a new milestone, which is sure progress, resets this bound.
_MOST_LOSSES, _WITHIN_SECONDS = 50, 600
# A new host may answer a probe and still be unable to run the job. It is given this many tries.
_TRIES_OF_NEW_HOSTS = 2


def supervise(
    arguments: list[str], ranks: int, directory: Path, *, resumable: bool, takes_input: bool = True
) -> JobEnded:
    """Runs Python with these arguments on every rank, until the job is over."""
    with _working_folder(directory, resumable) as folder:
        control_files = ControlFiles(directory) if resumable else None
        return _Supervisor(arguments, ranks, folder, control_files, takes_input).run()


@contextlib.contextmanager
def _working_folder(path: Path, locked: bool) -> Iterator[Path]:
    directory = RunDirectory(path)
    with contextlib.ExitStack() as stack:
        with directory.explained():
            if locked:
                directory.claim()
                stack.callback(directory.release)
                # The next job to claim the directory removes this one, if it is left behind.
                folder = Path(tempfile.mkdtemp(prefix=".chares-supervisor-", dir=path))
                stack.callback(shutil.rmtree, folder, ignore_errors=True)
                stack.enter_context(in_use(folder))
            else:
                create(path)
                folder = stack.enter_context(temporary_directory(path))
        yield folder


class _Supervisor:
    """Launches a job again after each loss or resize, for as long as it makes progress."""

    def __init__(
        self,
        arguments: list[str],
        ranks: int,
        folder: Path,
        control_files: ControlFiles | None,
        takes_input: bool,
    ) -> None:
        settings = JobSettings.read()
        self._arguments = arguments
        self._folder = folder
        self._control_files = control_files
        self._timeout = settings.timeout or _TIMEOUT_SECONDS
        self._monitor = HostMonitor(settings, ranks, folder, self._timeout)
        self._membership = self._monitor.membership
        self._deadline = stop_requests.StopDeadline(stop_requests.job_deadline())
        self._input = StdinRelay(folder, control_files is not None, takes_input)
        self._signal: int | None = None
        self._signal_count = 0
        self._restarts = 0
        self._attempts_without_progress = 0
        self._launch_failures = 0
        self._is_resumable = control_files is not None
        self._saves: set[str] = set()
        self._milestones: set[str | None] = {None}
        self._saves_early = False
        self._losses: deque[float] = deque(maxlen=_MOST_LOSSES)

    def run(self) -> JobEnded:
        outcome = JobEnded(1)
        try:
            with stop_requests.on_signals(self._on_signal):
                self._write_status("starting")
                self._monitor.check_at_start()
                outcome = self._run_until_over()
        except BaseException as error:
            outcome = JobEnded(exit_handling.status_of(error), exit_handling.summary(error))
            if isinstance(error, KeyboardInterrupt):  # A script then exits with its status.
                exit_handling.note_job_failure(error, must_print=True)
            raise
        finally:
            self._monitor.close()
            self._input.close()
            self._write_status(state_after(outcome.status), outcome.error)
        return outcome

    def _run_until_over(self) -> JobEnded:
        while True:
            attempt, outcome = self._attempt()
            if isinstance(outcome, RankLost):
                end = self._recover(attempt, outcome.reason)
            elif outcome == JobEnded(Stopped.STATUS, Stopped.TO_RESIZE):
                self._write_status("resizing")
                self._monitor.catch_up(attempt)
                end = self._stop_between()
            else:
                end = outcome
            if end is not None:
                return end
            self._restarts += 1
            if isinstance(outcome, RankLost):
                self._resize(self._membership.ranks, is_recovery=True)
            else:
                self._resize(len(attempt.records), is_recovery=False)

    def _attempt(self) -> tuple[Attempt, JobEnded | RankLost]:
        sys.stdout.flush()
        with self._input.offered() as offered:
            config = AttemptConfig(
                folder=self._folder / f"attempt-{self._restarts}",
                directory=self._control_files.directory if self._control_files else None,
                restarts=self._restarts,
                ends_at=self._deadline.ends_at if self._deadline.ends_at < math.inf else None,
                input=offered,
                host=os.uname().nodename,
                saves_early=self._saves_early,
            )
            counts = self._membership.counts()
            with RunDirectory(self._folder.parent).explained():
                attempt = Attempt(self._arguments, counts, config, self._timeout)
            observed = None
            try:
                while True:
                    observed = attempt.poll()
                    outcome = observed or self._check_for_stop(attempt)
                    if outcome is not None:
                        break
                    self._monitor.follow(attempt)
                    attempt.wait()
            finally:
                attempt.end(gracefully=observed is not None)
        # A slow reader is given the rest of the output, unless another signal comes.
        signal_count = self._signal_count
        while observed and attempt.is_printing() and self._signal_count == signal_count:
            time.sleep(0.001)
        self._is_resumable &= attempt.is_resumable()
        has_finished = isinstance(observed, JobEnded) and attempt.records[0].get("finished")
        if has_finished and self._control_files:
            CheckpointStore.of(self._control_files.directory).discard_retired()
        self._note_progress(attempt)
        return attempt, self._broken_stream(attempt) or outcome

    def _note_progress(self, attempt: Attempt) -> None:
        if (digest := attempt.records[0].get("saved")) and digest not in self._saves:
            self._saves.add(digest)
            self._attempts_without_progress = 0
        if new := {record.get("milestone") for record in attempt.records} - self._milestones:
            self._milestones |= new
            self._attempts_without_progress = 0
            self._losses.clear()

    def _check_for_stop(self, attempt: Attempt) -> JobEnded | None:
        """Passes a signal on to the ranks. Returns an ending if we cannot wait for them."""
        is_resumable = self._is_resumable and attempt.is_resumable()
        if self._signal is not None and not is_resumable:
            return JobEnded(128 + self._signal)
        if self._is_stopping() and self._deadline.asked_at == math.inf and self._control_files:
            self._deadline.asked_at = time.time()
            tell(stop_requests.stopping_message(self._signal))
            try:
                self._control_files.ask_to_stop()
            except OSError as error:
                return JobEnded(
                    1, f"cannot ask the ranks to save ({error.strerror})", reported=False
                )
        leader = attempt.records[0]
        given_up = self._deadline.exhausted(
            had_chance="had_chance" in leader, saved="saved" in leader or bool(self._saves)
        )
        if given_up and not all("exit" in record for record in attempt.records):
            return JobEnded(*given_up, reported=False)
        return self._broken_stream(attempt)

    def _broken_stream(self, attempt: Attempt) -> JobEnded | None:
        # Ctrl-C also ends the reader of a pipe, and that must not cost the job its save.
        error = None if self._is_stopping() else attempt.output.error
        # The reader has left, as in `chares predict … | head`.
        if isinstance(error, BrokenPipeError):
            return JobEnded(1)
        if error:
            return JobEnded(1, f"cannot write the output ({error.strerror})", reported=False)
        if error := self._input.error:
            return JobEnded(
                1, f"cannot keep a copy of the input ({error.strerror})", reported=False
            )
        return None

    def _recover(self, attempt: Attempt, reason: str) -> JobEnded | None:
        """Prepares to launch again after a loss. Returns an ending if the job cannot go on."""
        # If no rank starts once, one may have been killed early. If it happens twice, the launcher
        # is broken.
        if reason == NO_RANK:
            self._launch_failures += 1
        has_never_started = self._launch_failures > self._restarts
        if has_never_started and (self._restarts > 0 or not self._control_files):
            return JobEnded(1, f"{NO_RANK}; try chares doctor", reported=False)
        if not self._is_resumable:
            return JobEnded(1, f"{reason}; run the command again", reported=False)
        tell(f"chares: {reason}")
        self._write_status("recovering", reason)
        if self._control_files:
            loss = {"time": round(time.time(), 6), "event": "loss", "reason": reason}
            EventLog(self._control_files.directory).write(loss)
        self._attempts_without_progress += 1
        if self._attempts_without_progress > 1:
            self._saves_early = True
        self._losses.append(time.monotonic())
        if stop := self._stop_between():
            return stop
        self._monitor.catch_up(attempt)
        has_fewer_hosts = self._monitor.drop_dead_hosts()
        if not has_fewer_hosts and self._attempts_without_progress >= _TRIES_OF_NEW_HOSTS:
            has_fewer_hosts = self._monitor.drop_untried_hosts(attempt)
        if not self._membership.hosts:
            return JobEnded(1, "no host is left to run on", reported=False)
        if has_fewer_hosts or not self._membership.suits(attempt.counts):
            self._attempts_without_progress = 0
        if self._attempts_without_progress >= _MOST_WITHOUT_PROGRESS:
            why = f"{_MOST_WITHOUT_PROGRESS} tries in a row saved nothing new"
        elif (
            len(self._losses) == _MOST_LOSSES
            and time.monotonic() - self._losses[0] < _WITHIN_SECONDS
        ):
            why = f"the job was lost {_MOST_LOSSES} times in {_WITHIN_SECONDS // 60} minutes"
        else:
            tell(f"Recovering on {count(self._membership.ranks, 'rank')}")
            return None
        return JobEnded(1, f"giving up, as {why}; in the last, {reason}", reported=False)

    def _resize(self, earlier_ranks: int, is_recovery: bool) -> None:
        size = self._control_files.take_size() if self._control_files else None
        if size:
            self._monitor.retry_lost_hosts()
            self._membership.resize(size)
        if size or not is_recovery:
            tell(f"Resizing from {earlier_ranks} to {count(self._membership.ranks, 'rank')}")

    def _stop_between(self) -> JobEnded | None:
        if not self._is_stopping():
            return None
        return JobEnded(Stopped.STATUS, "stopped; run the same command to resume", reported=False)

    def _on_signal(self, number: int) -> None:
        self._signal = number
        self._signal_count += 1

    def _is_stopping(self) -> bool:
        if self._signal is not None:
            return True
        return self._control_files is not None and self._control_files.is_asked_to_stop()

    def _write_status(self, state: str, error: str | None = None) -> None:
        if self._control_files:
            earlier = self._control_files.status() if state != "starting" else None
            status = new_status(state, self._control_files.directory)._replace(
                supervisor={"host": os.uname().nodename, "pid": os.getpid()},
                restarts=self._restarts,
                progress=earlier.progress if earlier else {},
                error=error,
            )
            self._control_files.write_status(status)
