"""Combines an array's results in a fixed binary tree over the indices.

Node `n` of level `l` covers the indices from `n << l`. Two siblings are combined on the rank of
the left one's first element, which spreads the messages; the tree itself ignores the ranks, so
the bits of the result do too. A reduction ends when the root is whole: it counts elements.

Where elements lie in blocks on several hosts, siblings that straddle a host's edge go to that
host's first rank instead. Those ranks form a binomial tree, and each sends its parent one message,
which holds every node of its subtree that it could not combine.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

Combine = Callable[[Any, Any], Any]


class ReductionNode(NamedTuple):
    """The combined value of the elements under one node of the tree."""

    level: int
    number: int
    value: Any

    def width(self, size: int) -> int:
        """Returns how many elements are under the node."""
        return min((self.number + 1) << self.level, size) - (self.number << self.level)


# This holds one reduction's nodes that wait on this rank for their siblings, by level and number.
Waiting = dict[tuple[int, int], Any]


def climb(
    node: ReductionNode,
    waiting: Waiting,
    size: int,
    meeting_place: Callable[[int, int], int | None],
    combine: Combine,
) -> tuple[int | None, ReductionNode] | None:
    """Combines a node with its waiting siblings, as far up the tree as this rank can.

    `meeting_place` takes the range of indices that two siblings cover, and gives the other rank on
    which they meet, or None for this one. The result is one of three things: a rank with the node
    that must be sent there; None with the finished root; or just None if the node must wait here.
    """
    level, number, value = node
    while 1 << level < size:
        sibling = number ^ 1
        if (level, sibling) in waiting:
            other = waiting.pop((level, sibling))
            value = combine(value, other) if number < sibling else combine(other, value)
        elif sibling << level < size:
            first = (number & sibling) << level
            if (rank := meeting_place(first, min(first + (2 << level), size))) is not None:
                return rank, ReductionNode(level, number, value)
            waiting[level, number] = value
            return None
        level, number = level + 1, number >> 1
    return None, ReductionNode(level, number, value)


def subtrees(first: int, values: list[Any], combine: Combine) -> Iterator[ReductionNode]:
    """Combines the values of consecutive elements, and yields the largest complete subtrees."""
    level = 0
    while values:
        if first & 1:
            yield ReductionNode(level, first, values[0])
            first, values = first + 1, values[1:]
        if len(values) & 1:
            yield ReductionNode(level, first + len(values) - 1, values[-1])
        pairs = iter(values)
        level = level + 1
        first = first >> 1
        values = list(map(combine, pairs, pairs))


def parent_host(host: int) -> int:
    return host & (host - 1)


def end_of_subtree(host: int, hosts: int) -> int:
    """A host's subtree is the hosts from itself up to this one."""
    return min(host + (host & -host), hosts) if host else hosts
