"""Calls the members of a section, or a sparse array's elements, with one message for each rank.

A rank turns that message into a call on each of its members, which all share one copy of the
arguments. Those are ordinary calls, which wait in a pause and follow a chare that moves, and their
replies come back to this rank. It then answers for them all.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from chares.runtime.chare_base import INSERT
from chares.runtime.collective_steps import CollectiveStep
from chares.runtime.failures import Failure, capture_failure
from chares.runtime.futures import CallTarget, Future, describe
from chares.runtime.keys import Index, sorted_keys
from chares.runtime.marshalling import Arguments, pack_result, unpack_result
from chares.runtime.placement import GROUP, ChareCollection
from chares.runtime.plain_values import copies_of
from chares.runtime.protocols.reduction import ReductionNode, Waiting, climb
from chares.runtime.records import (
    CALL,
    SECTION_CALL,
    SPARSE_BROADCAST,
    Prioritized,
    Record,
    prioritized,
)
from chares.runtime.reductions import COLLECT, MERGE, WAIT, combine_results

if TYPE_CHECKING:
    from chares.runtime.scheduler import Scheduler

# A member is a collection, an index, and whether the chare's calls carry their step.
Member = tuple[ChareCollection, Index, bool]

# An element that was destroyed before its part of a broadcast could run answers with this. No
# other packed result is a dict.
SKIPPED: dict[None, None] = {}


class Multicast:
    """Sends this rank's multicasts, and carries out those that it receives."""

    def __init__(self, scheduler: "Scheduler") -> None:
        self._scheduler = scheduler

    # These run on the caller's rank.

    def send_to_section(
        self,
        members: Sequence[Member],
        method: str,
        arguments: Arguments,
        token: int | None,
        reducer: str | None,
        priority: float,
    ) -> None:
        scheduler, target = self._scheduler, (members[0][0], None, method)
        by_rank: defaultdict[int, list[tuple[int, int, Index, int]]] = defaultdict(list)
        rank_of = scheduler.placement.rank_of
        repeats: dict[Member, int] = {}
        for position, (collection, index, has_steps) in enumerate(members):
            repeat = 0
            if has_steps:
                repeat = repeats[members[position]] = repeats.get(members[position], 0) + 1
            by_rank[rank_of(collection, index)].append((position, collection[0], index, repeat))
        if (last := max(by_rank)) >= scheduler.ranks:
            raise scheduler.gone_error((*members[by_rank[last][0][0]][:2], method))
        scheduler.traffic.count(scheduler.runner.chare, members, arguments, None)
        parts: list[Future] = []
        for rank, own in by_rank.items():
            reply_token = None if token is None else self._expect(target, parts)
            record = SECTION_CALL, len(members), own, method, arguments, token, reducer, reply_token
            scheduler.post(rank, record, priority)
        if method not in scheduler.aggregator.methods_called:
            scheduler.aggregator.flush_for(method)
        if token is not None and reducer is not None:
            self._finish_after(parts, token, partial(_of_section, target, reducer, len(members)))

    def send_to_sparse(
        self,
        target: CallTarget,
        arguments: Arguments,
        token: int | None,
        reducer: str | None,
        priority: float,
    ) -> None:
        (collection, _, method), parts = target, list[Future]()
        reply_token = None if token is None else self._expect(target, parts)
        record = SPARSE_BROADCAST, collection.id, None, method, arguments, token, reducer
        self._scheduler.post(None, (*record, reply_token), priority)
        if token is not None and reducer is not None:
            self._finish_after(parts, token, partial(_of_sparse, target, reducer))

    def _expect(self, target: CallTarget, parts: list[Future]) -> int:
        replies = self._scheduler.replies
        token = next(replies.tokens)
        parts.append(replies.expected.setdefault(token, Future(target)))
        return token

    def _finish_after(
        self, parts: list[Future], token: int, result_of: Callable[[Any], Any]
    ) -> None:
        def finish(answers: Future) -> None:
            if (future := replies.expected.pop(token, None)) is not None:
                replies.finish(future, answers.failure or result_of(answers.value))

        replies = self._scheduler.replies
        self._scheduler.gather(parts).watch(finish)

    # These run on the members' ranks.

    def on_section_call(self, record: Record) -> None:
        _, size, members, method, arguments, token, reducer, reply_token = record
        if token is None and type(arguments) is tuple and type(record) is not Prioritized:
            # This is the commonest case. The arguments are plain, and each member gets a copy.
            self._scheduler.queue.extendleft(
                [
                    (CALL, number, index, method, own, None)
                    for (_, number, index, _), own in zip(
                        members[::-1], copies_of(arguments), strict=False
                    )
                ]
            )
            return
        plain = _for_members(arguments, token)
        step = plain.pop("step", None)
        calls = []
        for _, number, index, repeat in members:
            own = plain
            if step and repeat:
                own = plain | {"step": CollectiveStep(*step)._replace(repeat=repeat)}
            calls.append((number, index, own))
        part = None
        if token is not None:
            answer = partial(self._scheduler.reply, reply_token)
            places = [position for position, *_ in members]
            part = _PartialResults(self._target(members[0][1], method), places, answer)
            if reducer not in (COLLECT, WAIT):
                part.combine_by(reducer, size)
        self._queue_calls(record, calls, part)

    def on_sparse_broadcast(self, record: Record) -> None:
        _, number, _, method, arguments, token, reducer, reply_token = record
        scheduler = self._scheduler
        if (members := scheduler.chare_table.members.get(number)) is None:
            scheduler.undelivered.add(record)
            return
        may_skip = _for_members(arguments, token) | {"may_skip": True}
        # With a priority, it may be ahead of an insertion. It must then wait, and not be skipped.
        is_ahead = type(record) is Prioritized
        coming = may_skip | {"may_skip": not is_ahead}
        keys = dict.fromkeys(self._insertions(number, is_ahead), coming)
        keys |= dict.fromkeys(members, may_skip)
        part = None
        if token is not None:
            ranks = scheduler.chare_table.collections[number]._replace(kind=GROUP)
            reduction = ranks, method, WAIT if reducer == WAIT else MERGE, reply_token
            answer = partial(scheduler.reductions.contribute, reduction, scheduler.rank)
            part = _PartialResults((ranks, None, method), list(keys), answer)
        self._queue_calls(record, [(number, key, own) for key, own in keys.items()], part)

    def _insertions(self, number: int, is_ahead: bool) -> list[Index]:
        """Lists the keys whose insertions were sent before a broadcast, and have yet to run."""
        scheduler = self._scheduler
        waiting = [*(scheduler.held or ()), *(scheduler.queue.copy() if is_ahead else ())]
        return [x[2] for x in waiting if x[0] == CALL and x[1] == number and x[3] == INSERT]

    def _queue_calls(
        self,
        multicast: Record,
        calls: list[tuple[int, Index, dict[str, Any]]],
        part: "_PartialResults | None",
    ) -> None:
        replies, method = self._scheduler.replies, multicast[3]
        records: list[Record] = []
        for at, (number, index, arguments) in enumerate(calls):
            token = None if part is None else replies.collect(partial(part.add, at))
            record: Record = CALL, number, index, method, arguments, token
            if type(multicast) is Prioritized:
                record = prioritized(record, (*multicast.order, at))
            records.append(record)
        self._scheduler.priorities.put_back(records)
        if part is not None and not calls:
            part.answer()

    def _target(self, number: int, method: str) -> CallTarget:
        unknown = ChareCollection(number, GROUP, 0, "a section")
        return self._scheduler.chare_table.collections.get(number, unknown), None, method


class _PartialResults:
    """Gathers the results of one rank's members, by their positions or keys."""

    def __init__(
        self, target: CallTarget, places: list[Index], answer: Callable[[object], None]
    ) -> None:
        self._target, self._places, self._answer = target, places, answer
        self._missing = len(places)
        self._results: dict[Any, Any] = {}
        self._store: Callable[[Index, Any], None] = self._results.__setitem__

    def combine_by(self, reducer: str, size: int) -> None:
        """Has each result combined as soon as its sibling is here, so that few are ever kept."""
        self._store = lambda position, value: _add_node(
            self._results, ReductionNode(0, position, value), self._target, reducer, size
        )

    def add(self, at: int, packed: object) -> None:
        if self._missing < 0:
            return
        self._missing -= 1
        try:
            if type(packed) is Failure:
                self._fail(packed)
            elif type(packed) is not dict:
                self._store(self._places[at], unpack_result(packed))
        except Exception as error:
            self._fail(capture_failure(error, f"the reply from {describe(self._target)}"))
        if self._missing == 0:
            self.answer()

    def answer(self) -> None:
        if failures := [each for each in self._results.values() if type(each) is Failure]:
            self._fail(failures[0])
            return
        try:
            self._answer(pack_result(self._target, self._results, copy=False))
        except TypeError as error:
            self._fail(capture_failure(error, f"the reduction of {describe(self._target)}"))

    def _fail(self, failure: Failure) -> None:
        self._missing = -1
        self._answer(failure)


def _for_members(arguments: Arguments, token: int | None) -> dict[str, Any]:
    wrapped = arguments if type(arguments) is dict else {"arguments": arguments}
    return wrapped | {"caller": token}


def _add_node(
    nodes: Waiting, node: ReductionNode, target: CallTarget, reducer: str, size: int
) -> None:
    """Adds a node to those that wait for their siblings. A whole tree leaves only its root."""
    combine = partial(combine_results, target, reducer)
    if root := climb(node, nodes, size, lambda first, end: None, combine):
        nodes[root[1].level, root[1].number] = root[1].value


def _of_section(target: CallTarget, reducer: str, size: int, parts: list[dict[Any, Any]]) -> Any:
    results = itertools.chain.from_iterable(part.items() for part in parts)
    if reducer in (COLLECT, WAIT):
        return list(map(dict(results).get, range(size)))
    nodes: Waiting = {}
    for place, value in results:
        _add_node(nodes, ReductionNode(place[0], place[1], value), target, reducer, size)
    return nodes.popitem()[1]


def _of_sparse(target: CallTarget, reducer: str, parts: list[dict[Index, Any]]) -> Any:
    if reducer == WAIT:
        return None
    results, keys = parts[0], sorted_keys(parts[0])
    if reducer == COLLECT:
        return {key: results[key] for key in keys}
    if not keys:
        error = ValueError(f"cannot reduce {describe(target)}: the array has no elements")
        return capture_failure(error, "the reduction")
    nodes = {(0, position): results[key] for position, key in enumerate(keys)}
    return _of_section(target, reducer, len(keys), [nodes])
