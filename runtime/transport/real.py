"""What the transports that run on a real machine have in common."""

import os
import time

from chares.runtime.transport import Tuning

_SECONDS = 0.015  # several of the kernel's time slices


class RealTransport:
    host = os.uname().nodename
    tuning = Tuning()
    origin = time.time() - time.perf_counter()
    clock = peek_clock = staticmethod(time.perf_counter)

    def speed(self) -> tuple[float, float]:
        """The best rate of a fixed loop, which noise cannot inflate, and the share of a core."""
        began, used = time.perf_counter(), time.thread_time()
        best, now = _SECONDS, began
        while now - began < _SECONDS:
            sum(number * number for number in range(1000))
            earlier, now = now, time.perf_counter()
            best = min(best, now - earlier)
        return 1 / best, min((time.thread_time() - used) / (now - began), 1)
