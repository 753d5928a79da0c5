"""Orders the calls that have a priority around the rank's first-in first-out queue.

The queue holds everything of the priority 0, and a heap holds the rest. A call is taken from the
heap when its turn comes: before the queue's calls if its priority is negative, and otherwise once
the queue is empty.
"""

import heapq
import itertools
import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence

from chares.runtime.chare_base import CANCEL, DESTROY, PING
from chares.runtime.keys import Index
from chares.runtime.marshalling import unpack_arguments
from chares.runtime.records import (
    BROADCAST,
    CALL,
    CALLS,
    PRIORITIZED,
    SECTION_CALL,
    SPARSE_BROADCAST,
    Prioritized,
    Record,
    callers_token,
    prioritized,
)

# These methods follow the calls that were made before them, whatever their priority.
FOLLOWING_METHODS = frozenset({CANCEL, DESTROY, PING})
_MULTICASTS = SPARSE_BROADCAST, SECTION_CALL


class PriorityQueue:
    """The heap of one rank's prioritized calls."""

    def __init__(self, queue: deque[Record]) -> None:
        # The counter keeps two parts of one broadcast from being compared.
        self.heap: list[tuple[tuple[float, ...], int, Prioritized]] = []
        self._queue = queue
        self._numbers = itertools.count()
        # By collection and then by index, this counts the calls in the heap. The index None counts
        # broadcasts, and the collection None counts multicasts.
        self._counts: dict[int | None, Counter[Index]] = {}

    def received(self, record: Record) -> Record:
        """Gives a record that has come with a priority its place in the order."""
        if record[0] != PRIORITIZED:
            return record
        return prioritized(record[2], (record[1], next(self._numbers)))

    def extend(self, records: Iterable[Record]) -> None:
        for record in map(self.received, records):
            if type(record) is Prioritized:
                self._push(record)
            else:
                self._queue.append(record)

    def put_back(self, records: Sequence[Record]) -> None:
        """Returns records that have had to wait, ahead of the later ones of the same priority."""
        for record in reversed(records):
            if type(record) is Prioritized:
                self._push(record)
            else:
                self._queue.appendleft(record)

    def add_last(self, record: Record) -> None:
        self.extend([(PRIORITIZED, math.inf, record)])

    def promote(self) -> None:
        """Puts whatever must run next at the head of the queue. The heap must not be empty."""
        if self._queue:
            head = self._queue[0]
            if head[0] not in CALLS or head[1] < 0:  # The runtime's own work is never kept waiting.
                return
            if self.heap[0][0][0] > 0:
                if head[3] in FOLLOWING_METHODS and head[0] != SECTION_CALL:
                    self._promote_calls_before(head)
                return
        record = heapq.heappop(self.heap)[2]
        self._uncount(record)
        self._queue.appendleft(record)

    def remove(self, is_chosen: Callable[[Record], bool]) -> list[Record]:
        """Takes some calls out of the heap, and returns them in their order."""
        chosen = sorted(entry for entry in self.heap if is_chosen(entry[2]))
        self.heap[:] = [entry for entry in self.heap if not is_chosen(entry[2])]
        heapq.heapify(self.heap)
        for _, _, record in chosen:
            self._uncount(record)
        return [record for _, _, record in chosen]

    def _promote_calls_before(self, head: Record) -> None:
        kind, number, index, method, *_ = head
        counts = self._counts.get(number, ())

        def comes_before(record: Record) -> bool:
            if record[0] not in (CALL, BROADCAST) or record[1] != number:
                return False
            if method == CANCEL:  # Only the call that it cancels must be there to be closed.
                return bool((callers_token(record),) == unpack_arguments(head[4], True)[0])
            return BROADCAST in (kind, record[0]) or record[2] == index

        if None in self._counts:  # Their calls go back to the heap, and `head` is then seen again.
            self._queue.extendleft(reversed(self.remove(lambda each: each[0] in _MULTICASTS)))
        elif kind == SPARSE_BROADCAST:
            pass  # It is about to become a call on each element, and each of those is seen here.
        elif counts and (kind == BROADCAST or index in counts or None in counts):
            self._queue.extendleft(reversed(self.remove(comes_before)))

    def _push(self, record: Prioritized) -> None:
        heapq.heappush(self.heap, (record.order, next(self._numbers), record))
        number, index = _counted_as(record)
        if number not in self._counts:
            self._counts[number] = Counter()
        self._counts[number][index] += 1

    def _uncount(self, record: Record) -> None:
        number, index = _counted_as(record)
        counts = self._counts[number]
        counts[index] -= 1
        if not counts[index]:
            counts.pop(index)
            if not counts:
                del self._counts[number]


def _counted_as(record: Record) -> tuple[int | None, Index]:
    if record[0] in (CALL, BROADCAST):
        return record[1], record[2] if record[0] == CALL else None
    return None if record[0] in _MULTICASTS else -1, None
