"""Defines the records in a rank's queue. A record is a tuple of atoms, tuples and payloads."""

from typing import Any

Record = tuple[Any, ...]

# A record starts with one of these kinds. Each comment lists the fields that follow the kind.
CALL = 0  # collection id, index, method, arguments, token or None
BROADCAST = (
    1  # collection id, indices or None for all here, method, arguments, token or None, reducer
)
CREATE = 2  # collection, arguments
REPLY = 3  # token, result
PARTIAL_RESULTS = 4  # reduction, nodes
RESUME = 5  # task; never leaves the rank
TEST_CONDITIONS = 6  # chare's id, key, waiters, whether the pass starts here; never leaves the rank
CALLBACK = 7  # function; never leaves the rank, and any thread may append it


def narrowed(broadcast: Record, indices: tuple[int, ...]) -> Record:
    """Returns a copy of a broadcast that is for these elements alone."""
    return BROADCAST, broadcast[1], indices, *broadcast[3:]
