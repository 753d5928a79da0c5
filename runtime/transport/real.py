"""The clock and host name that the local and MPI transports share."""

import os
import time

from chares.runtime.transport import Tuning

_SECONDS = 0.015  # Speed is measured for this long, which is several of the kernel's time slices.


class RealTransport:
    """The base class of the transports that run in real time."""

    host = os.uname().nodename
    is_simulated = False
    tuning = Tuning()
    origin = time.time() - time.perf_counter()
    clock = peek_clock = staticmethod(time.perf_counter)

    def speed(self) -> tuple[float, float]:
        """Returns a fixed loop's best rate, which noise cannot inflate, and our share of a core."""
        began = time.perf_counter()
        used = time.thread_time()
        best, now = _SECONDS, began
        while now - began < _SECONDS:
            sum(number * number for number in range(1000))
            earlier, now = now, time.perf_counter()
            best = min(best, now - earlier)
        return 1 / best, min((time.thread_time() - used) / (now - began), 1)
