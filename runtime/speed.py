"""Measures how fast this process computes, to compare with the other ranks."""

import time

_SECONDS = 0.015  # several of the kernel's time slices


def measure_speed() -> tuple[float, float]:
    """The best rate of a fixed loop, which noise cannot inflate, and the share of a core had."""
    began, used = time.perf_counter(), time.thread_time()
    best, now = _SECONDS, began
    while now - began < _SECONDS:
        sum(number * number for number in range(1000))
        earlier, now = now, time.perf_counter()
        best = min(best, now - earlier)
    return 1 / best, min((time.thread_time() - used) / (now - began), 1)
