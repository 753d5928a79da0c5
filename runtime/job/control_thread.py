"""A thread on rank 0 that writes the job's status, reads requests, and watches the time limit."""

import contextlib
import faulthandler
import math
import signal
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import xxhash

from chares.runtime.job import exit_handling, stop_requests, supervisor_client
from chares.runtime.job.console import tell
from chares.runtime.run_directory.control_files import ControlFiles, new_status, state_after
from chares.runtime.run_directory.directory import RunDirectory

STOP, RESIZE, TIME = "stop", "resize", "time"

_LISTEN_SECONDS, _STATUS_SECONDS = 0.05, 0.5

# This holds what `chares.progress` last showed in this process.
latest_progress: dict[str, Any] = {}


class ControlThread:
    """Tells the coordinator, at each `chares.checkpoint`, whether the job must save and stop."""

    def __init__(self, directory: RunDirectory) -> None:
        self._directory, self._config = directory, supervisor_client.config
        self._supervised = supervisor_client.supervised_directory()
        self._control_files = ControlFiles(self._supervised or directory.path)
        self._signals = _signal_files(directory.path)
        self._status = new_status("running", self._control_files.directory)
        if self._config and self._supervised:
            supervisor = (self._control_files.status() or self._status).supervisor
            self._status = self._status._replace(
                restarts=self._config.restarts, supervisor=supervisor
            )
        self.token = self._status.token
        self.ranks: list[dict[str, Any]] = []
        self._state = "running"
        self._error: str | None = None
        if self._config is None:
            ends_at = stop_requests.job_deadline()
        else:
            ends_at = self._config.ends_at or math.inf
        self._deadline = stop_requests.StopDeadline(ends_at)
        self._planner = stop_requests.TimeLimitPlanner(ends_at, time.time())
        self._request: str | None = None
        self._is_asked_to_resize = False
        self._signal: int | None = None
        self._steps, self._saved = 0, False
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="chares control", daemon=True)

    def start(self) -> None:
        latest_progress.clear()
        self._thread.start()

    def stop(self) -> None:
        self._done.set()
        if self._thread is not threading.current_thread():
            self._thread.join()

    def on_signal(self, number: int) -> None:
        """Records a request to stop. It runs as a signal handler, so it does nothing else."""
        self._signal, self._request = number, STOP

    def on_checkpoint_call(self) -> str | None:
        """Notes that the job could save now. Returns any reason why it must save and stop."""
        self._steps += 1
        if self._steps == 1:
            supervisor_client.report(had_chance=True)
        if self._planner.is_last_chance(time.time()) and self._request != STOP:
            self._request = TIME
        return self._pending_request()

    def wants_a_save(self) -> bool:
        return self._planner.needs_timed_save(time.time())

    def note_save(self, began: float, digest: str | None) -> None:
        self._planner.note_save(began, time.time())
        if digest is not None:
            self._saved = True
            supervisor_client.report(saved=digest)
            if "fraction" in latest_progress:
                note_milestone(f"{latest_progress['title']} {latest_progress['fraction']}")

    def decline_resize(self) -> None:
        self._control_files.take_size()
        self._signals.take_size()
        self._is_asked_to_resize = False

    def write_status(self) -> bool:
        progress = {"steps": self._steps, **latest_progress.copy()}
        status = self._status._replace(
            state=self._state, ranks=self.ranks, progress=progress, error=self._error
        )
        places = {self._supervised, self._directory.path if self._directory.is_claimed else None}
        written = [ControlFiles(place).write_status(status) for place in places if place]
        return all(written)

    def record_end(self, state: str, error: str | None) -> None:
        """Writes the final status, except in a directory where a supervisor will write it."""
        self.stop()
        if self._supervised:
            self.write_status()
        self._supervised, self.ranks = None, []
        self._state, self._error = state, error
        if not self._directory.is_supervised:
            self.write_status()

    def _pending_request(self) -> str | None:
        return self._request or (RESIZE if self._is_asked_to_resize else None)

    def _serve(self) -> None:
        write_at = 0.0
        while not self._done.wait(_LISTEN_SECONDS) and not supervisor_client.is_superseded():
            self._read_requests()
            if time.monotonic() >= write_at and self.ranks:
                write_at = time.monotonic() + _STATUS_SECONDS
                self.write_status()
            given_up = self._deadline.exhausted(had_chance=self._steps > 0, saved=self._saved)
            if given_up and not self._config:  # A supervisor enforces the deadline itself.
                self._give_up(*given_up)

    def _read_requests(self) -> None:
        if self._supervised or self._directory.is_claimed:
            if self._control_files.is_asked_to_stop() or self._signals.is_asked_to_stop():
                if self._request != TIME:
                    self._request = STOP
            else:
                # A supervisor that follows a host file may withdraw its request.
                self._is_asked_to_resize = bool(
                    self._control_files.asked_size() or self._signals.asked_size()
                )
        states = {None: "running", RESIZE: "resizing"}
        self._state = states.get(self._pending_request(), "stopping")
        if self._request == STOP and self._deadline.asked_at == math.inf:
            self._deadline.asked_at = time.time()
            if not self._config:
                tell(stop_requests.stopping_message(self._signal))

    def _give_up(self, status: int, reason: str) -> None:
        tell(f"chares: {reason}")
        self._done.set()
        if self._signal == signal.SIGINT and len(self.ranks) == 1:
            # This acts as a second Ctrl-C, which a notebook survives.
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        else:
            self.record_end(state_after(status), reason)
            exit_handling.abort(status)


def note_milestone(name: str) -> None:
    supervisor_client.report(
        milestone=xxhash.xxh3_64_hexdigest(name.encode(errors="surrogatepass"))
    )


def _signal_files(directory: Path) -> ControlFiles:
    """Returns the control files in which a signalled rank leaves its request to stop.

    A launcher that has lost a host signals the other ranks. That must not stop the job that
    recovers, so under a supervisor a rank's request lasts only as long as its attempt. The
    supervisor's own request to resize is left there too.
    """
    return ControlFiles(supervisor_client.config.folder if supervisor_client.config else directory)


@contextlib.contextmanager
def listening_for_requests(control_thread: ControlThread | None, directory: Path) -> Iterator[None]:
    """Handles signals while a rank runs. Ranks other than 0 pass them on as `chares stop` would."""

    def pass_on(_: int) -> None:
        with contextlib.suppress(OSError):
            _signal_files(directory).ask_to_stop()

    with (
        stop_requests.on_signals(control_thread.on_signal if control_thread else pass_on),
        contextlib.ExitStack() as stack,
    ):
        if not faulthandler.is_enabled():  # A crash in the user's C code then shows its stack.
            faulthandler.enable(2, all_threads=False)
            stack.callback(faulthandler.disable)
        if control_thread is not None:
            control_thread.start()
            stack.callback(control_thread.stop)
        yield
