"""On rank 0, a thread that posts the job's status, hears requests, and watches the clock."""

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

from chares.runtime.job import ending, stopping, tether
from chares.runtime.job.board import Board, new_status, state_after
from chares.runtime.job.console import tell
from chares.runtime.job.directory import RunDirectory

STOP, RESIZE, TIME = "stop", "resize", "time"

_LISTEN_SECONDS, _POST_SECONDS = 0.05, 0.5

# What `chares.progress` last showed in this process.
shown: dict[str, Any] = {}


class Clerk:
    def __init__(self, directory: RunDirectory) -> None:
        self._directory, self._orders = directory, tether.orders
        self._supervised = tether.steering_directory()
        self._board = Board(self._supervised or directory.path)
        self._signals = _signal_board(directory.path)
        self._status = new_status("running", self._board.directory)
        if self._orders and self._supervised:
            supervisor = (self._board.status() or self._status).supervisor
            self._status = self._status._replace(
                restarts=self._orders.restarts, supervisor=supervisor
            )
        self.token, self.ranks = self._status.token, list[dict[str, Any]]()
        self._state = "running"
        self._error: str | None = None
        ends_at = (self._orders.ends_at or math.inf) if self._orders else stopping.last_moment()
        self._patience, self._pace = stopping.Patience(ends_at), stopping.Pace(ends_at, time.time())
        self._request: str | None = None
        self._signal: int | None = None
        self._steps, self._saved = 0, False
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="chares clerk", daemon=True)

    def start(self) -> None:
        shown.clear()
        self._thread.start()

    def dismiss(self) -> None:
        self._done.set()
        if self._thread is not threading.current_thread():
            self._thread.join()

    def hear(self, number: int) -> None:
        """A signal handler, so it only takes note."""
        self._signal, self._request = number, STOP

    def chance(self) -> str | None:
        """Notes that the job could save now. Returns why it must, and then stop, if it must."""
        self._steps += 1
        if self._steps == 1:
            tether.say(had_chance=True)
        if self._pace.is_last_chance(time.time()) and self._request != STOP:
            self._request = TIME
        return self._request

    def wants_a_save(self) -> bool:
        return self._pace.needs_rehearsal(time.time())

    def note_save(self, began: float, digest: str | None) -> None:
        self._pace.note_save(began, time.time())
        if digest is not None:
            self._saved = True
            tether.say(saved=digest)
            if "fraction" in shown:
                note_milestone(f"{shown['title']} {shown['fraction']}")

    def decline_resize(self) -> None:
        self._board.take_size()
        self._request = None if self._request == RESIZE else self._request

    def post(self) -> bool:
        progress = {"steps": self._steps, **shown.copy()}
        status = self._status._replace(
            state=self._state, ranks=self.ranks, progress=progress, error=self._error
        )
        places = {self._supervised, self._directory.path if self._directory.is_claimed else None}
        posted = [Board(place).post(status) for place in places if place]
        return all(posted)

    def sign_off(self, state: str, error: str | None) -> None:
        """The supervisor, if there is one, has the last word in its own directory."""
        self.dismiss()
        if self._supervised:
            self.post()
        self._supervised, self.ranks = None, []
        self._state, self._error = state, error
        if not self._directory.is_supervised:
            self.post()

    def _serve(self) -> None:
        post_at = 0.0
        while not self._done.wait(_LISTEN_SECONDS) and not tether.is_dismissed():
            self._listen()
            if time.monotonic() >= post_at and self.ranks:
                post_at = time.monotonic() + _POST_SECONDS
                self.post()
            given_up = self._patience.exhausted(had_chance=self._steps > 0, saved=self._saved)
            if given_up and not self._orders:  # a supervisor sees to this itself
                self._give_up(*given_up)

    def _listen(self) -> None:
        if self._supervised or self._directory.is_claimed:
            if self._board.is_asked_to_stop() or self._signals.is_asked_to_stop():
                self._request = TIME if self._request == TIME else STOP
            elif self._request is None and self._board.asked_size():
                self._request = RESIZE
        states = {None: "running", RESIZE: "resizing"}
        self._state = states.get(self._request, "stopping")
        if self._request == STOP and self._patience.asked_at == math.inf:
            self._patience.asked_at = time.time()
            if not self._orders:
                tell(stopping.announcement(self._signal))

    def _give_up(self, status: int, reason: str) -> None:
        tell(f"chares: {reason}")
        self._done.set()
        if self._signal == signal.SIGINT and len(self.ranks) == 1:
            # As a second Ctrl-C, which a notebook survives.
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        else:
            self.sign_off(state_after(status), reason)
            ending.abort(status)


def note_milestone(name: str) -> None:
    tether.say(milestone=xxhash.xxh3_64_hexdigest(name.encode(errors="surrogatepass")))


def _signal_board(directory: Path) -> Board:
    """A launcher that has lost a host signals the other ranks. That must not stop the job that
    recovers, so under a supervisor a rank's request lasts only as long as its attempt."""
    return Board(tether.orders.folder if tether.orders else directory)


@contextlib.contextmanager
def attended(clerk: Clerk | None, directory: Path) -> Iterator[None]:
    """For as long as a rank runs. One with no clerk passes signals on as `chares stop` would."""

    def pass_on(_: int) -> None:
        with contextlib.suppress(OSError):
            _signal_board(directory).ask_to_stop()

    with stopping.on_signals(clerk.hear if clerk else pass_on), contextlib.ExitStack() as stack:
        if not faulthandler.is_enabled():  # A crash in the user's C code then shows its stack.
            faulthandler.enable(2, all_threads=False)
            stack.callback(faulthandler.disable)
        if clerk is not None:
            clerk.start()
            stack.callback(clerk.dismiss)
        yield
