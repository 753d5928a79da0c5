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
from chares.runtime.protocols.reduction import (
    Combine,
    ReductionNode,
    Waiting,
    climb,
    end_of_subtree,
    parent_host,
    subtrees,
)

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
        # On a host's first rank, this counts the elements under the nodes that wait.
        self._covered: dict[Reduction, int] = {}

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
                    first, values, partial(combine_results, (collection, None, method), reducer)
                )
        self._add(reduction, nodes)

    def add_packed(self, reduction: Reduction, nodes: list[ReductionNode]) -> None:
        self._add(
            reduction, [ReductionNode(at, n, _unpacked(reduction, value)) for at, n, value in nodes]
        )

    def reroute_partial_results(self) -> None:
        """After chares have moved, sends each waiting node to where its sibling now goes."""
        stranded, self._waiting, self._covered = self._waiting, {}, {}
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
                self._covered.pop(reduction, None)
                self._reply(reduction[3], failed[0])
        return stuck

    def _add(self, reduction: Reduction, nodes: list[ReductionNode]) -> None:
        collection, method, reducer, token = reduction
        size = self._placement.size(collection)
        goes_by_host = self._goes_by_host(collection)
        meeting_place = self._meeting_places(collection, goes_by_host)
        combine = partial(combine_results, (collection, None, method), reducer)
        waiting = self._waiting.pop(reduction, {})
        leaving: defaultdict[int, list[ReductionNode]] = defaultdict(list)
        for node in nodes:
            outcome = climb(node, waiting, size, meeting_place, combine)
            if outcome is None:
                continue
            rank, (_, _, value) = outcome
            if rank is not None:
                leaving[rank].append(outcome[1])
            elif value is _ABSENT and reducer != WAIT:
                error = destroyed_error(f"every element of {collection.label()}", method)
                self._reply(token, capture_failure(error, "the reduction"))
            else:
                self._reply(token, None if value is _ABSENT else _packed(reduction, value))
        if goes_by_host:
            self._pass_to_parent_host(reduction, nodes, waiting, leaving)
        if waiting:
            self._waiting[reduction] = waiting
        for rank, parts in leaving.items():
            packed = [ReductionNode(at, n, _packed(reduction, value)) for at, n, value in parts]
            self._send(rank, reduction, packed)

    def _goes_by_host(self, collection: ChareCollection) -> bool:
        hosts = self._placement.hosts
        return len(hosts) > 1 and hosts.are_contiguous and self._placement.is_in_blocks(collection)

    def _meeting_places(
        self, collection: ChareCollection, goes_by_host: bool
    ) -> Callable[[int, int], int | None]:
        placement, own = self._placement, self._rank
        host = placement.hosts.of_rank[own]
        block = self._elements_on(collection, host, host + 1) if goes_by_host else None

        def meeting_place(first: int, end: int) -> int | None:
            if block is None or (block.start <= first and end <= block.stop):
                rank = placement.rank_of(collection, first)
            else:
                rank = placement.hosts.leaders[host]
            return None if rank == own else rank

        return meeting_place

    def _pass_to_parent_host(
        self,
        reduction: Reduction,
        arrived: list[ReductionNode],
        waiting: Waiting,
        leaving: defaultdict[int, list[ReductionNode]],
    ) -> None:
        """On a host's first rank, sends the waiting nodes on once they cover its whole subtree."""
        collection, hosts = reduction[0], self._placement.hosts
        host, size = hosts.of_rank[self._rank], self._placement.size(collection)
        if host == 0 or hosts.leaders[host] != self._rank:
            return
        covered = self._covered.pop(reduction, 0) + sum(node.width(size) for node in arrived)
        if covered < len(self._elements_on(collection, host, end_of_subtree(host, len(hosts)))):
            self._covered[reduction] = covered
            return
        while waiting:
            place, value = waiting.popitem()
            leaving[hosts.leaders[parent_host(host)]].append(ReductionNode(*place, value))

    def _elements_on(self, collection: ChareCollection, first_host: int, end_host: int) -> range:
        placement = self._placement
        leaders, size = placement.hosts.leaders, placement.size(collection)
        end = leaders[end_host] if end_host < len(leaders) else placement.ranks
        return range(placement.first_on(leaders[first_host], size), placement.first_on(end, size))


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


def combine_results(target: CallTarget, reducer: str, left: Any, right: Any) -> Any:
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
