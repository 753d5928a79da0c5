"""The transport of a one-rank job, which has nobody to talk to and never starts MPI."""

import time

from chares.runtime.protocols.tree import Hosts
from chares.runtime.transport import Frame
from chares.runtime.transport.real import RealTransport


class LocalTransport(RealTransport):
    """A transport that has a real clock and no links."""

    rank = 0
    ranks = 1
    hosts = Hosts([RealTransport.host])
    allows_threads = False
    pending = ()

    def send(self, destination: int, frame: Frame) -> None:
        raise ValueError(f"a job of one rank has no rank {destination}")

    def receive(self) -> tuple[()]:
        return ()

    def linger(self) -> tuple[()]:
        return ()

    def push(self, waits: bool) -> None:
        pass

    def wait(self, until: float) -> None:
        time.sleep(min(max(until - self.clock(), 0), 60))

    def close(self, until: float) -> bool:
        return True

    def abort(self, status: int) -> None:
        raise SystemExit(status)
