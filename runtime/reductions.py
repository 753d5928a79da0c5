"""Carries the results of a broadcast up the reduction tree to whoever called."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from chares.runtime.codec import ATOMS
from chares.runtime.errors import destroyed_error
from chares.runtime.failures import Failure, capture_failure
from chares.runtime.futures import CallTarget, describe
from chares.runtime.marshalling import pack_result, unpack_result
from chares.runtime.placement import ChareCollection, Placement
from chares.runtime.protocols.reduction import Combine, ReductionNode, Waiting, climb, subtrees

# Results of these types use the quicker `plain_reducers`, in which NumPy's narrow integers would
# overflow.
IMMUTABLE = ATOMS | {np.int64, np.float32, np.float64}

# COLLECT gives a list of every result in index order. WAIT gives None once all have answered.
COLLECT, WAIT = "collect", "wait"
# The services use these. MERGE unites dicts. MAX_AND_SUM takes pairs, and gives the maximum of the
# first items and the sum of the second.
MERGE, MAX_AND_SUM = "merge", "spread"

# Reducers are kept by name, because only the name is sent. `plain_reducers` has quicker forms of
# some, for immutable values.
reducers: dict[str, Combine] = {
    COLLECT: list.__iadd__,
    WAIT: lambda left, right: None,
    MERGE: dict.__or__,
    MAX_AND_SUM: lambda left, right: (max(left[0], right[0]), left[1] + right[1]),
}
plain_reducers: dict[str, Combine] = {}

# A reduction is identified by its collection, its method, its reducer's name and the caller's
# token.
Reduction = tuple[ChareCollection, str, str, int]

# A destroyed element contributes this. It is sent as an empty tuple, since no other packed value is
# a tuple.
_ABSENT = object()


class Reductions:
    """One rank's share of all the reductions that are under way."""

    def __init__(
        self,
        rank: int,
        placement: Placement,
        send: Callable[[int, Reduction, list[ReductionNode]], None],
        reply: Callable[[int, object], None],
    ) -> None:
        self._rank = rank
        self._placement = placement
        self._send = send
        self._reply = reply
        self._waiting: dict[Reduction, Waiting] = {}

    def contribute(self, reduction: Reduction, index: int, packed: object) -> None:
        value = _unpacked(reduction, packed)
        if reduction[2] == COLLECT and type(value) is not Failure:
            value = [value]
        self._add(reduction, [ReductionNode(0, index, value)])

    def skip(self, reduction: Reduction, index: int) -> None:
        self._add(
            reduction, [ReductionNode(0, index, [None] if reduction[2] == COLLECT else _ABSENT)]
        )

    def contribute_plain(self, reduction: Reduction, results: dict[int, Any]) -> None:
        """Adds many immutable results, in order of index, at far less cost than singly."""
        collection, method, reducer, _ = reduction
        nodes: list[ReductionNode] = []
        for first, values in _consecutive_runs(results):
            if reducer == COLLECT:
                values = [[value] for value in values]
            try:
                nodes += [*subtrees(first, values, plain_reducers.get(reducer, reducers[reducer]))]
            except Exception:
                nodes += subtrees(
                    first, values, partial(_combine, (collection, None, method), reducer)
                )
        self._add(reduction, nodes)

    def add_packed(self, reduction: Reduction, nodes: list[ReductionNode]) -> None:
        self._add(
            reduction, [ReductionNode(at, n, _unpacked(reduction, value)) for at, n, value in nodes]
        )

    def reroute_partial_results(self) -> None:
        """After chares have moved, sends each waiting node to where its sibling now goes."""
        stranded, self._waiting = self._waiting, {}
        for reduction, waiting in stranded.items():
            self._add(reduction, [ReductionNode(*place, value) for place, value in waiting.items()])

    def report_stuck_failures(self) -> bool:
        """Reports failures that are stuck behind elements which will never answer."""
        stuck = False
        for reduction, waiting in list(self._waiting.items()):
            failed = [value for value in waiting.values() if type(value) is Failure]
            if failed:
                stuck = True
                del self._waiting[reduction]
                self._reply(reduction[3], failed[0])
        return stuck

    def _add(self, reduction: Reduction, nodes: list[ReductionNode]) -> None:
        collection, method, reducer, token = reduction
        size = self._placement.size(collection)
        rank_of = partial(self._placement.rank_of, collection)
        combine = partial(_combine, (collection, None, method), reducer)
        waiting = self._waiting.pop(reduction, {})
        leaving: defaultdict[int, list[ReductionNode]] = defaultdict(list)
        for node in nodes:
            outcome = climb(node, waiting, size, lambda at: rank_of(at) == self._rank, combine)
            if outcome is None:
                continue
            meeting, (level, number, value) = outcome
            if meeting is not None:
                leaving[rank_of(meeting)].append(
                    ReductionNode(level, number, _packed(reduction, value))
                )
            elif value is _ABSENT and reducer != WAIT:
                error = destroyed_error(f"every element of {collection.label()}", method)
                self._reply(token, capture_failure(error, "the reduction"))
            else:
                self._reply(token, None if value is _ABSENT else _packed(reduction, value))
        if waiting:
            self._waiting[reduction] = waiting
        for rank, parts in leaving.items():
            self._send(rank, reduction, parts)


def _consecutive_runs(results: dict[int, Any]) -> Iterator[tuple[int, list[Any]]]:
    """Yields each run of consecutive indices, as its first index and its values."""
    indices = list(results)
    values = list(results.values())
    cuts = [0, len(indices)]
    if indices[-1] - indices[0] >= len(indices):
        cuts[1:1] = (np.flatnonzero(np.diff(indices) != 1) + 1).tolist()
    for start, stop in itertools.pairwise(cuts):
        yield indices[start], values[start:stop]


def _packed(reduction: Reduction, value: object) -> object:
    if value is _ABSENT or type(value) is Failure:
        return () if value is _ABSENT else value
    try:
        return pack_result((reduction[0], None, reduction[1]), value, copy=False)
    except TypeError as error:
        return capture_failure(error, f"the reducer {reduction[2]}")


def _unpacked(reduction: Reduction, packed: object) -> object:
    try:
        return _ABSENT if type(packed) is tuple else unpack_result(packed)
    except Exception as error:
        return capture_failure(
            error, f"the reduction of {describe((reduction[0], None, reduction[1]))}"
        )


def _combine(target: CallTarget, reducer: str, left: Any, right: Any) -> Any:
    """Applies a reducer. The failure with the lowest index wins, so errors are repeatable too."""
    if type(left) is Failure or right is _ABSENT:
        return left
    if type(right) is Failure or left is _ABSENT:
        return right
    try:
        if reducer not in reducers:
            raise LookupError(
                f"the reducer {reducer} is not defined on this rank; "
                "define it at the top level of the program"
            )
        return reducers[reducer](left, right)
    except Exception as error:
        return capture_failure(error, f"the reduction of {describe(target)}")
