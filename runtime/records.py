"""What a rank's queue holds. A record is a tuple of atoms, tuples and parcels."""

from typing import Any

Record = tuple[Any, ...]

# The kinds of record, and what follows the kind in each.
CALL = 0  # family id, index, method, arguments, token or None
BROADCAST = 1  # family id, indices or None for all here, method, arguments, token or None, reducer
CREATE = 2  # family, arguments
REPLY = 3  # token, result
PARTIAL_RESULTS = 4  # reduction, node
RESUME = 5  # task; never leaves the rank
TEST_CONDITIONS = 6  # chare's id, key, waiters, whether the pass starts here; never leaves the rank


def narrowed(broadcast: Record, indices: tuple[int, ...]) -> Record:
    """The same broadcast, for these elements alone."""
    return BROADCAST, broadcast[1], indices, *broadcast[3:]
