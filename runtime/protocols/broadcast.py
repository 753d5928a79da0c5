"""Keeps one rank's broadcasts and direct batches in the order that it sent them.

A direct batch takes one hop and a broadcast goes down a tree, so either can overtake the other.
Each is stamped with how many of the other kind went before it, and waits for them on arrival.
"""

from collections import defaultdict, deque
from typing import Generic, TypeVar

T = TypeVar("T")


class OrderStamps:
    """Gives each outgoing batch or broadcast the count of the other kind that went before it."""

    def __init__(self) -> None:
        self.broadcasts = 0  # This is the stamp of a batch.
        self._batches: defaultdict[int, int] = defaultdict(int)
        self._since_broadcast: dict[int, int] = {}

    def note_batch(self, destination: int) -> None:
        count = self._batches[destination] + 1
        self._batches[destination] = self._since_broadcast[destination] = count

    def for_broadcast(self) -> dict[int, int]:
        """Returns the count of batches for each rank that has had one since the last broadcast."""
        self.broadcasts += 1
        stamp = self._since_broadcast
        self._since_broadcast = {}
        return stamp


class ReorderBuffer(Generic[T]):
    """Holds one sender's batches and broadcasts until all that were sent before have arrived."""

    def __init__(self) -> None:
        self.batches_done = self.broadcasts_done = 0
        self.batches: deque[tuple[int, T]] = deque()
        self.broadcasts: deque[tuple[int, T]] = deque()

    def admits(self, broadcasts_before: int) -> bool:
        """Counts a batch and returns True, if it need not wait and releases nothing else."""
        if broadcasts_before > self.broadcasts_done or self.batches or self.broadcasts:
            return False
        self.batches_done += 1
        return True

    def batch(self, broadcasts_before: int, contents: T) -> list[T]:
        self.batches.append((broadcasts_before, contents))
        return self._release()

    def broadcast(self, batches_before: int, contents: T) -> list[T]:
        self.broadcasts.append((batches_before, contents))
        return self._release()

    def _release(self) -> list[T]:
        released = []
        while True:
            if self.batches and self.batches[0][0] <= self.broadcasts_done:
                self.batches_done += 1
                released.append(self.batches.popleft()[1])
            elif self.broadcasts and self.broadcasts[0][0] <= self.batches_done:
                self.broadcasts_done += 1
                released.append(self.broadcasts.popleft()[1])
            else:
                return released
