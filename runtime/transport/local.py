"""A job of one rank, which has nobody to talk to and never starts MPI."""

import socket
import time

from chares.runtime.speed import measure_speed
from chares.runtime.transport import Frame, Tuning


class LocalTransport:
    rank = 0
    ranks = 1
    host = socket.gethostname()
    tuning = Tuning()
    origin = time.time() - time.perf_counter()
    clock = glance = staticmethod(time.perf_counter)
    speed = staticmethod(measure_speed)

    def send(self, destination: int, frame: Frame) -> None:
        raise ValueError(f"a job of one rank has no rank {destination}")

    def receive(self) -> tuple[()]:
        return ()

    def push(self, waits: bool) -> None:
        pass

    def wait(self, until: float) -> None:
        time.sleep(min(max(until - self.clock(), 0), 60))

    def close(self, until: float) -> bool:
        return True

    def abort(self, status: int) -> None:
        raise SystemExit(status)
