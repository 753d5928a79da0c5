"""Combines an array's results in a fixed binary tree over the indices.

Node `n` of level `l` covers the indices from `n << l`. Two siblings are combined on the rank of
the left one's first element, which spreads the messages; the tree itself ignores the ranks, so
the bits of the result do too. A reduction ends when the root is whole: it counts elements.
"""

from collections.abc import Callable
from typing import Any, NamedTuple


class Node(NamedTuple):
    level: int
    number: int
    value: Any


class Reductions:
    """The nodes that wait on this rank for their siblings."""

    def __init__(self, rank: int) -> None:
        self._rank = rank
        self._waiting: dict[tuple[int, int, int], Any] = {}

    def add(
        self,
        reduction: int,
        node: Node,
        size: int,
        rank_of: Callable[[int], int],
        combine: Callable[[Any, Any], Any],
    ) -> tuple[int | None, Node] | None:
        """Climbs as far as this rank can.

        Returns the rank to send a node to, `None` and the root, or `None` alone to wait.
        """
        level, number, value = node
        while 1 << level < size:
            sibling = number ^ 1
            if sibling << level < size:
                meeting = rank_of(min(number, sibling) << level)
                if meeting != self._rank:
                    return meeting, Node(level, number, value)
                if (reduction, level, sibling) not in self._waiting:
                    self._waiting[reduction, level, number] = value
                    return None
                other = self._waiting.pop((reduction, level, sibling))
                value = combine(value, other) if number < sibling else combine(other, value)
            level, number = level + 1, number >> 1
        return None, Node(level, number, value)
