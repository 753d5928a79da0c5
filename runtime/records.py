"""Defines the records in a rank's queue. A record is a tuple of atoms, tuples and payloads."""

from typing import Any

Record = tuple[Any, ...]

# A record starts with one of these kinds. Each comment lists the fields that follow the kind.
CALL = 0  # collection id, index, method, arguments, token or None
BROADCAST = 1  # collection id, indices or None for all here, method, arguments, token, reducer
SPARSE_BROADCAST = 2  # collection id, None, method, arguments, token, reducer, reply token
SECTION_CALL = 3  # the section's size, members here, method, arguments, token, reducer, reply token
CREATE = 4  # collection, arguments
REPLY = 5  # token, result
PARTIAL_RESULTS = 6  # reduction, nodes
PROBE = 7  # the rank that wants to know how long this queue is
PRIORITIZED = 8  # priority, record; it never enters the queue as it is
RESUME = 9  # task; never leaves the rank
TEST_CONDITIONS = 10  # chare's id, key, waiters, whether a pass starts; never leaves the rank
CALLBACK = 11  # function; never leaves the rank, and any thread may append it

# These kinds call methods. Each has the method and the arguments in the same places.
CALLS = CALL, BROADCAST, SPARSE_BROADCAST, SECTION_CALL


class Prioritized(tuple[Any, ...]):
    """A call that has a priority, on its receiver's rank. It keeps its place wherever it waits."""

    # It is the priority, the number of the call's arrival, and its place in any multicast.
    order: tuple[float, ...]


def prioritized(record: Record, order: tuple[float, ...]) -> Prioritized:
    made = Prioritized(record)
    made.order = order
    return made


def to_send(record: Record) -> Record:
    """Returns a waiting record in the form in which it can go to another rank."""
    return (PRIORITIZED, record.order[0], record) if type(record) is Prioritized else record


def callers_token(call: Record) -> int | None:
    """Returns the token that cancels a call. The members of a multicast share their caller's."""
    token: int | None = call[4].get("caller", call[5]) if type(call[4]) is dict else call[5]
    return token


def narrowed(broadcast: Record, indices: tuple[Any, ...]) -> Record:
    """Returns a copy of a broadcast that is for these elements alone."""
    record = BROADCAST, broadcast[1], indices, *broadcast[3:]
    return prioritized(record, broadcast.order) if type(broadcast) is Prioritized else record
