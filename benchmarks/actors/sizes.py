"""Sets the amounts of work that the three programs all do."""

import numpy as np
import psutil

ROUND_TRIPS, ONE_WAY_CALLS = 20_000, 200_000
POSITIONS = np.ones((20, 3))
UNTIMED_TRIPS = 2  # A virtual machine is slow to give a process memory for the first time.
ARRAY_TRIPS, ARRAY = 8, np.ones(64 << 20, np.uint8)
ALLREDUCES, GRADIENT = 20, np.ones(3_000_000)
REDUCTIONS, REDUCED = 300, 1000
CREATED = 100_000


def resident_mib() -> float:
    return psutil.Process().memory_info().rss / 2**20
