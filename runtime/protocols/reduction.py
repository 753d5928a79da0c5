"""Combines an array's results in a fixed binary tree over the indices.

Node `n` of level `l` covers the indices from `n << l`. Two siblings are combined on the rank of
the left one's first element, which spreads the messages; the tree itself ignores the ranks, so
the bits of the result do too. A reduction ends when the root is whole: it counts elements.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

Combine = Callable[[Any, Any], Any]


class ReductionNode(NamedTuple):
    level: int
    number: int
    value: Any


# One reduction's nodes that wait on this rank for their siblings, by level and number.
Waiting = dict[tuple[int, int], Any]


def climb(
    node: ReductionNode,
    waiting: Waiting,
    size: int,
    is_here: Callable[[int], bool],
    combine: Combine,
) -> tuple[int | None, ReductionNode] | None:
    """Takes a node as far up as this rank can.

    Returns the element on whose rank it goes on, `None` and the root, or `None` alone to wait.
    """
    level, number, value = node
    while 1 << level < size:
        sibling = number ^ 1
        if (level, sibling) in waiting:
            other = waiting.pop((level, sibling))
            value = combine(value, other) if number < sibling else combine(other, value)
        elif sibling << level < size:
            meeting = (number & sibling) << level
            if not is_here(meeting):
                return meeting, ReductionNode(level, number, value)
            waiting[level, number] = value
            return None
        level, number = level + 1, number >> 1
    return None, ReductionNode(level, number, value)


def subtrees(first: int, values: list[Any], combine: Combine) -> Iterator[ReductionNode]:
    """The whole subtrees over consecutive elements, combined a level at a time."""
    level = 0
    while values:
        if first & 1:
            yield ReductionNode(level, first, values[0])
            first, values = first + 1, values[1:]
        if len(values) & 1:
            yield ReductionNode(level, first + len(values) - 1, values[-1])
        pairs = iter(values)
        level, first, values = level + 1, first >> 1, list(map(combine, pairs, pairs))
