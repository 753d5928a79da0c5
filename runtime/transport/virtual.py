"""The base class of the two simulators' transports."""


class VirtualTransport:
    """A transport that never blocks. Its network gives the rank another turn when one is due."""

    asleep_until = 0.0
    allows_threads = False
    is_simulated = True
    pending = ()

    def speed(self) -> tuple[float, float]:
        return 1.0, 1.0

    def linger(self) -> tuple[()]:
        return ()

    def push(self, waits: bool) -> None:
        pass

    def wait(self, until: float) -> None:
        self.asleep_until = until

    def close(self, until: float) -> bool:
        return True

    def abort(self, status: int) -> None:
        raise SystemExit(status)
