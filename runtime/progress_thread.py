"""Sends what a rank has left unsent while it runs a method: MPI's "asynchronous progress"."""

import threading
import time
from collections.abc import Callable

# Each turn takes the GIL from the rank's methods, so turns are far rarer than batches. They grow
# rarer still while the rank keeps sending by itself.
_SHORTEST_PERIOD, _LONGEST_PERIOD = 0.002, 0.016


class ProgressThread:
    """A thread that, once woken, calls `send_more` at intervals until nothing is left to send."""

    def __init__(self, send_more: Callable[[], bool], frames_sent: Callable[[], int]) -> None:
        self._send_more, self._frames_sent = send_more, frames_sent
        self._needed = threading.Event()
        self._is_stopped = False
        self._thread: threading.Thread | None = None

    def wake(self) -> None:
        if self._needed.is_set():
            return
        self._needed.set()
        if self._thread is None:
            self._thread = threading.Thread(target=self._serve, name="chares progress", daemon=True)
            self._thread.start()

    def stop(self) -> None:
        self._is_stopped = True
        self._needed.set()
        if self._thread is not None:
            self._thread.join()

    def _serve(self) -> None:
        period = _SHORTEST_PERIOD
        while not self._is_stopped:
            self._needed.wait()
            sent = self._frames_sent()
            time.sleep(period)
            is_flood = self._frames_sent() > sent
            period = min(2 * period, _LONGEST_PERIOD) if is_flood else _SHORTEST_PERIOD
            self._needed.clear()  # It is cleared first, so that a wake during the turn is not lost.
            if not self._is_stopped and self._send_more():
                self._needed.set()
