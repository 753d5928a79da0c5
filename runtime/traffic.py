"""Measures who talks to whom: the bytes of the calls between chares that can move, and of replies.

Counting every call would slow them all. So every call is counted at first, and once the same pairs
keep coming up, only a sample is, with each standing for the calls that were skipped.
"""

import random
from collections.abc import Sequence
from typing import Any

from chares.runtime.chare_base import ChareBase
from chares.runtime.keys import Index
from chares.runtime.marshalling import size_of_packed
from chares.runtime.placement import GROUPS, MAIN_ID, Address, ChareCollection

Pair = tuple[Address, Address]  # It is a sender and a receiver.

_CALL_BYTES = 64  # This stands for a call's envelope.
# The stride grows fourfold after this many samples, and this many more for each pair that is known.
_SAMPLES, _SAMPLES_A_PAIR = 1024, 4
_LONGEST_STRIDE = 1024
_MOST_PAIRS = 1 << 17


class TrafficMeter:
    """The traffic from one rank's chares, since a balancer last used it."""

    def __init__(self, rank: int, ranks: int) -> None:
        self.calls_until_sample = 1 if ranks > 1 else 1 << 62  # One rank is never balanced.
        self.bytes: dict[Pair, int] = {}
        self.collections: dict[int, ChareCollection] = {}  # These are the receivers', by id.
        # By token, this has the pair and the weight of each sampled call that awaits a reply.
        self.unanswered: dict[int, tuple[Pair, int]] = {}
        self._random = random.Random(rank)
        self._stride, self._samples = 1, 0

    def count(
        self,
        sender: ChareBase | None,
        receivers: Sequence[tuple[Any, ...]],
        arguments: object,
        token: int | None,
    ) -> None:
        """Counts a call to each receiver, which starts with a collection and an index."""
        position = self.calls_until_sample - 1
        while position < len(receivers):
            self.sample(sender, receivers[position][0], receivers[position][1], arguments, token)
            position += self.calls_until_sample
        self.calls_until_sample = position + 1 - len(receivers)

    def sample(
        self,
        sender: ChareBase | None,
        collection: ChareCollection,
        index: Index,
        arguments: object,
        token: int | None,
    ) -> None:
        """Records one call, and chooses how many calls from now the next sample is."""
        if sender is not None and _can_move(sender._chares_collection) and _can_move(collection):
            pair = (sender._chares_collection[0], sender._chares_index), (collection[0], index)
            if len(self.bytes) < _MOST_PAIRS:
                self.collections[collection[0]] = collection
            self._add(pair, self._stride * (_CALL_BYTES + size_of_packed(arguments)))
            if token is not None and len(self.unanswered) < _MOST_PAIRS:
                self.unanswered[token] = pair, self._stride
        self._samples += 1
        is_known = self._samples > _SAMPLES + _SAMPLES_A_PAIR * len(self.bytes)
        if is_known and self._stride < _LONGEST_STRIDE:
            self._stride, self._samples = 4 * self._stride, 0
        # A fixed stride could fall into step with the program's own pattern.
        self.calls_until_sample = 1 + int(self._random.random() * (2 * self._stride - 1))

    def note_reply(self, token: int, result: object) -> None:
        if sampled := self.unanswered.pop(token, None):
            self._add(sampled[0], sampled[1] * (_CALL_BYTES + size_of_packed(result)))

    def clear(self) -> None:
        self.bytes.clear()
        self.collections.clear()
        self.unanswered.clear()
        self._stride, self._samples, self.calls_until_sample = 1, 0, 1

    def _add(self, pair: Pair, size: int) -> None:
        if known := self.bytes.get(pair):
            self.bytes[pair] = known + size
        elif len(self.bytes) < _MOST_PAIRS and pair[0] != pair[1]:
            self.bytes[pair] = size


def _can_move(collection: ChareCollection) -> bool:
    return collection.id > MAIN_ID and collection.kind not in GROUPS
