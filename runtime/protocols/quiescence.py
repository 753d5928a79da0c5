"""Finds the moment when no rank has work and no message is in flight.

Rank 0 sends a wave down the tree. A rank echoes once it is idle and its children have echoed,
adding its own counts. One wave can miss a message that was sent behind it and one received ahead
of it, so all is quiet only when two waves in a row find the same counts, with sent = received.
"""

from typing import NamedTuple


class Counts(NamedTuple):
    sent: int = 0
    received: int = 0
    sleeping: int = 0
    suspended: int = 0

    def plus(self, other: "Counts") -> "Counts":
        return Counts(*(a + b for a, b in zip(self, other, strict=True)))


class Wave:
    """One rank's part in a wave."""

    def __init__(self, children: int) -> None:
        self._missing = children
        self._below = Counts()

    def hear(self, echo: Counts) -> None:
        self._missing -= 1
        self._below = self._below.plus(echo)

    def echo(self, own: Counts) -> Counts | None:
        """The subtree's total, once every child is heard. Ask only while idle."""
        return None if self._missing else self._below.plus(own)


def quiet(earlier: Counts | None, later: Counts) -> Counts | None:
    """If the two waves prove all quiet, the most coroutines that either of them saw."""
    if earlier and earlier.sent == earlier.received == later.sent == later.received:
        return Counts(*map(max, earlier, later))
    return None
