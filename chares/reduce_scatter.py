"""Combines the large arrays of an allreduce by a reduce-scatter, and then an allgather.

The members first run an ordinary round on stand-ins for their arrays. That settles any failures,
and gives every member the tree in which the arrays are to be combined. The arrays are then cut into
segments. Each segment goes up that tree and back down, but is combined by other members than the
next one is, so that all share the work. This is Rabenseifner's algorithm, on a tree of any shape.
"""

import itertools
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from chares.reducers import MAX, MIN, PRODUCT, SUM
from chares.runtime import buffers
from chares.runtime.buffers import Buffer
from chares.runtime.codec import Payload
from chares.runtime.failures import Failure

# A tree is a member's position, or a pair of trees.
Tree = Any
ByPeer = dict[int, list[Buffer]]  # It has segments, by the position of the member at the other end.

LEAST_BYTES = 1 << 20
_SEGMENT_BYTES = 1 << 19
# NumPy's vector loops then treat each element as they would in the whole array.
_ALIGNMENT = 1 << 12

_UFUNCS: dict[object, np.ufunc] = {
    SUM: np.add,
    PRODUCT: np.multiply,
    MIN: np.minimum,
    MAX: np.maximum,
}
# The reducers may widen other integers, so they cannot combine those in place.
_DTYPES = frozenset(map(np.dtype, "efdqQ"))
# These tag the messages. The last says that a result has been copied out of its message.
_UP, _DOWN, _COPIED = range(3)


class StandIn(NamedTuple):
    """Stands for some members' arrays in a round. It arrives as a plain tuple."""

    layout: bytes  # It is the arrays' common envelope, which has their dtype, shape and order.
    tree: Tree


# If the members' values differ in kind, they must run the round again with the values themselves.
MISMATCH = StandIn(b"", -1)


def can_split(reducer: object, value: object) -> bool:
    if type(value) is not np.ndarray or value.nbytes < LEAST_BYTES:
        return False
    return value.dtype in _DTYPES and any(reducer is each for each in _UFUNCS)


def joined(left: object, right: object) -> StandIn:
    """Returns what stands for two subtrees, of which at least one has a stand-in."""
    if isinstance(left, tuple) and isinstance(right, tuple) and left[0] == right[0] != b"":
        return StandIn(left[0], (left[1], right[1]))
    return MISMATCH


class Links(NamedTuple):
    """How a member reaches the others, by their positions. A tag tells its messages apart."""

    send: Callable[[int, int, object], None]
    receive: Callable[[int, int], Awaitable[Any]]
    failure_of: Callable[[Exception], Failure]


class ReduceScatter:
    """One member's part. The member's own copy of its array becomes the result."""

    def __init__(self, own: Payload, dtype: np.dtype[Any], reducer: object, links: Links) -> None:
        self._buffer, self._dtype = own.buffers[0], dtype
        self._ufunc, self._links = _UFUNCS[reducer], links
        self._failure: Failure | None = None

    async def run(self, tree: Tree, position: int) -> Failure | None:
        """Returns the failure that any member has met, if there was one."""
        segments = self._cut(_height_of(tree))
        held = list(range(len(segments)))
        levels = []
        for depth, side, sibling in reversed(list(_path_to(tree, position))):
            given = [each for each in held if _side_of(each, depth) != side]
            held = [each for each in held if _side_of(each, depth) == side]
            above, below = (_by_holder(sibling, depth + 1, x, segments) for x in (given, held))
            levels.append((above, await self._scatter(above, below, side)))
        for above, results in reversed(levels):
            await self._gather(above, results)
        # Messages are views of the array, so the caller must not have it while any is in use.
        for peer in (peer for _, results in levels for peer in results):
            await self._links.receive(peer, _COPIED)
        return self._failure

    async def _scatter(self, above: ByPeer, below: ByPeer, side: int) -> ByPeer:
        """Gives some segments up, and combines the others. Returns what is to go back down."""
        for peer, segments in above.items():
            self._send(peer, _UP, segments, list(map(buffers.register, segments)))
        results = {}
        for peer, segments in below.items():
            received, handles = await self._receive(peer, _UP)
            results[peer] = list(map(buffers.addressed, segments, handles))
            for own, other in zip(segments, received, strict=False):
                self._combine(*((other, own) if side else (own, other)), own)
        return results

    async def _gather(self, above: ByPeer, results: ByPeer) -> None:
        for peer, segments in results.items():
            self._send(peer, _DOWN, segments, [])
        for peer, segments in above.items():
            received, _ = await self._receive(peer, _DOWN)
            for own, result in zip(segments, received, strict=False):
                own[:] = result  # NumPy copies nothing if the transport has put it there already.
            self._links.send(peer, _COPIED, None)

    def _cut(self, height: int) -> list[Buffer]:
        most = min(1 << height, len(self._buffer) // _SEGMENT_BYTES)
        count = 1 << most.bit_length() - 1
        size = -(-len(self._buffer) // (count * _ALIGNMENT)) * _ALIGNMENT
        return [self._buffer[at * size : (at + 1) * size] for at in range(count)]

    def _send(self, peer: int, tag: int, segments: list[Buffer], handles: list[int]) -> None:
        self._links.send(peer, tag, self._failure or (Payload(b"", segments), handles))

    async def _receive(self, peer: int, tag: int) -> tuple[list[Buffer], list[int]]:
        """Returns a peer's segments and handles, which are empty if it has met a failure."""
        message = await self._links.receive(peer, tag)
        if type(message) is Failure:
            self._failure = self._failure or message
            return [], []
        return message[0].buffers, message[1]

    def _combine(self, left: Buffer, right: Buffer, result: Buffer) -> None:
        try:
            left, right, result = (each.view(self._dtype) for each in (left, right, result))
            self._ufunc(left, right, out=result)
        except Exception as error:  # The program has asked NumPy to raise on an overflow, say.
            self._failure = self._failure or self._links.failure_of(error)


def _side_of(segment: int, depth: int) -> int:
    """Returns which child of a node at that depth combines the segment: 0 is the left."""
    return segment >> depth & 1


def _by_holder(tree: Tree, depth: int, numbers: Iterable[int], segments: list[Buffer]) -> ByPeer:
    """Groups segments by the member that holds each once the subtree has combined it."""
    by_holder = defaultdict(list)
    for number in numbers:
        node, level = tree, depth
        while type(node) is tuple:
            node, level = node[_side_of(number, level)], level + 1
        by_holder[node].append(segments[number])
    return by_holder


def _path_to(tree: Tree, position: int) -> Iterator[tuple[int, int, Tree]]:
    """Yields the depth, the member's side and the other side, for each node from the root down."""
    for depth in itertools.count():
        if type(tree) is not tuple:
            return
        side = int(position >= _first_of(tree[1]))
        yield depth, side, tree[1 - side]
        tree = tree[side]


def _first_of(tree: Tree) -> Any:
    return _first_of(tree[0]) if type(tree) is tuple else tree


def _height_of(tree: Tree) -> int:
    return 1 + max(map(_height_of, tree)) if type(tree) is tuple else 0
