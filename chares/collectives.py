"""An allreduce among chares, which still ends if a member fails or is destroyed.

The members form the same binary tree as in `reduce`. Each subtree is represented by its first
member that is present. At each level, a member sends a request to the first member of the sibling
subtree, and tries the next if that one is absent.
"""

import functools
from collections.abc import Awaitable, Hashable
from typing import Any

from chares import reduce_scatter
from chares.chare import Chare
from chares.proxy import Proxy, address_of, array_of
from chares.reduce_scatter import MISMATCH, Links, ReduceScatter, StandIn
from chares.runtime import scheduler
from chares.runtime.allreduce_state import (
    ABSENT,
    CONTRIBUTION,
    OUTCOME,
    RENUMBERED,
    AllreduceMessage,
    AllreduceParticipant,
    PeerRequest,
    RoundId,
    allreduce_state_of,
)
from chares.runtime.chare_base import ALLREDUCE_MESSAGE
from chares.runtime.codec import Payload, decode
from chares.runtime.collective_steps import running_step
from chares.runtime.conditions import Condition
from chares.runtime.failures import Failure, rebuild_exception
from chares.runtime.futures import CoroutineTask, Future
from chares.runtime.keys import hash_of
from chares.runtime.marshalling import pack_result, unpack_result
from chares.runtime.placement import SPARSE
from chares.runtime.protocols import allreduce as protocol
from chares.runtime.protocols.allreduce import Contribution, MemberCall, RoundOutcome
from chares.runtime.records import RESUME


class AllreduceMember(Chare, AllreduceParticipant):
    """The base class that lets an `Endpoint` take part in an allreduce."""

    __slots__ = ()

    def _chares_fail_in_step(self, failure: Failure) -> None:
        raise rebuild_exception(failure)


async def allreduce(
    element: AllreduceMember, reducer: Any, value: Any, /, *, among: Any = None
) -> Any:
    """Combines one value from each element of an array, group or section, and returns it to all.

    Every element must call it equally often. Calls may overlap: the n-th calls that the elements
    start among the same chares belong together. It uses the same tree as `reduce`, and so gives the
    same bits. Destroyed elements are skipped. If an element's method raises instead of calling it,
    it raises that exception in the others.
    """
    if not isinstance(element, AllreduceMember) or not callable(reducer):
        raise TypeError(
            "allreduce takes self, which must be a chares.Endpoint, and then a reducer such as "
            f"chares.SUM; found {type(element).__name__} and {reducer!r}"
        )
    proxy = element.proxy
    if among is None and element._chares_collection.kind == SPARSE:
        raise TypeError("in a sparse array, allreduce needs its members: pass among=array[keys]")
    among = array_of(proxy) if among is None else among
    among = among if isinstance(among, Hashable) else tuple(among)
    members, positions, communicator = _communicator_of(among, len(among))
    if (position := positions.get(proxy)) is None:
        raise ValueError(f"{proxy!r} is not among the chares of this allreduce")
    call = _AllreduceCall(element, reducer, members, position, communicator)
    packed = await call.start(value)
    if type(packed) is Failure:
        raise rebuild_exception(packed)
    return _copy_of(packed) if call.split_dtype is None else unpack_result(packed)


class _AllreduceCall:
    """One member's call of `allreduce`."""

    def __init__(
        self,
        member: AllreduceMember,
        reducer: Any,
        members: tuple[Proxy, ...],
        position: int,
        communicator: int,
    ) -> None:
        self._member, self._reducer, self._members = member, reducer, members
        self._position = position
        self._communicator = communicator
        self._running = running_step.get()
        self._call: MemberCall | None = None
        self._scheduler = scheduler.current()
        self._state = allreduce_state_of(member)
        # It is set while the value is an array that the members mean to split among them.
        self.split_dtype: Any = None

    def start(self, value: Any) -> Awaitable[object]:
        """Starts the call as a task of its own, which `destroy` waits for as if it owed a reply."""
        done = Future("chares.allreduce()")
        runner = self._scheduler.runner
        turns = self._state.turns.setdefault(self._communicator, [])
        turns.append(Future("an earlier allreduce"))
        if reduce_scatter.can_split(self._reducer, value):
            self.split_dtype = value.dtype
        # The reducer may change its arguments, so it gets a copy, as in `reduce`.
        rounds = self._run(self._packed(value, copy=True), turns, turns[-1])
        task = CoroutineTask(
            rounds, self._member, runner.method, done.finish, has_caller=True, is_allreduce=True
        )
        runner.add(task)
        self._scheduler.queue.append((RESUME, task))
        return done

    async def _run(self, packed: Any, turns: list[Future], turn: Future) -> object:
        """Takes part in rounds until one settles this call. Returns its result or failure."""
        if turns[0] is not turn:
            await turn
        error = packed if type(packed) is Failure else None
        if running := self._running:
            self._call = self._state.call_among(self._communicator, running.step, running.count)
        while True:
            contribution = protocol.contribution_of(
                error, self._call, self._state.recent_faults(self._communicator)
            )
            at = self._state.begin_round(self._communicator)
            offer = self._offer(packed, contribution, at)
            ending = await self._run_round(at, offer, contribution)
            self._state.messages.pop(at, None)
            self._state.awaited.pop(at, None)
            if ending is None:
                continue
            result, outcome = ending
            if result == MISMATCH:
                self.split_dtype = None
            elif not protocol.must_join_again(outcome, self._call, contribution):
                break
        if isinstance(result, tuple):
            result = await self._combine_arrays(at, packed, StandIn(*result).tree) or packed
        if not outcome.error:
            self._state.on_round_succeeded(self._communicator, running, contribution.faults)
        del turns[0]
        if turns:
            turns[0].finish()
        else:
            del self._state.turns[self._communicator]
            self._state.skip_failed_rounds(self._communicator)
        return outcome.error_for(self._call) or result

    def _offer(self, packed: Any, contribution: Contribution, at: RoundId) -> object:
        """Returns what this member brings to a round: its value, a copy, or a stand-in."""
        if self.split_dtype is not None:
            return StandIn(packed.data, self._position)
        # The reducer may change the value, which a member needs again if it joins another round.
        if type(packed) is Payload and (contribution.faults or self._state.may_be_renumbered(at)):
            return self._packed(_copy_of(packed), copy=False)
        return packed

    async def _run_round(
        self, at: RoundId, packed: object, contribution: Contribution
    ) -> tuple[object, RoundOutcome] | None:
        """Returns the round's value and outcome, or None if it must start again."""
        children = []
        outcome = None
        size = len(self._members)
        own = self._position
        for level in range((size - 1).bit_length()):
            first = ((own >> level) ^ 1) << level  # This is the sibling subtree's first position.
            for position in range(first, min(first + (1 << level), size)):
                message = (CONTRIBUTION, packed, contribution) if position < own else None
                kind, value, contents = await self._exchange(position, at, message)
                if kind == RENUMBERED:
                    return None
                if kind == ABSENT:
                    contribution = protocol.merge(contribution, Contribution(contents))
                    continue
                if kind == OUTCOME:
                    packed = value
                    outcome = RoundOutcome(*contents)
                else:
                    children.append(position)
                    packed, contribution = self._merged(
                        packed, contribution, value, Contribution(*contents)
                    )
                break
            if outcome:
                break
        outcome = outcome or protocol.decide(contribution)
        packed = None if outcome.error else packed
        for position in reversed(children):
            self._send(position, at, (OUTCOME, packed, outcome))
        return packed, outcome

    async def _combine_arrays(self, at: RoundId, own: Payload, tree: object) -> Failure | None:
        links = Links(
            lambda position, tag, message: self._send(position, (*at, tag), message),
            lambda position, tag: self._receive(position, (*at, tag)),
            lambda error: self._scheduler.runner.failure(error, self._member, "allreduce"),
        )
        part = ReduceScatter(own, self.split_dtype, self._reducer, links)
        return await part.run(tree, self._position)

    async def _exchange(
        self, position: int, at: RoundId, message: AllreduceMessage | None
    ) -> AllreduceMessage:
        """Sends a request to another member, and returns that member's message in this round."""
        member = self._member
        peer = self._members[position]
        if position not in self._state.messages.get(at, ()):
            address = member._chares_collection, member._chares_index
            request = PeerRequest(*address, self._position, position, self._call)
            target = *address_of(peer, "allreduce"), "_chares_allreduce_request"
            try:
                await self._scheduler.call(target, (at, request, message))
            except ReferenceError:
                return ABSENT, None, None
        if self._state.may_be_renumbered(at):
            self._state.awaited[at] = position
        return await self._receive(position, at)  # type: ignore[no-any-return]

    def _send(self, position: int, at: RoundId, message: object) -> None:
        target = *address_of(self._members[position], "allreduce"), ALLREDUCE_MESSAGE
        self._scheduler.send(target, (at, self._position, message), None)

    async def _receive(self, position: int, at: RoundId) -> Any:
        messages, peer = self._state.messages.setdefault(at, {}), self._members[position]
        while position not in messages:
            key = at, position
            await Condition(lambda: position in messages, lambda: f"{peer!r} in allreduce", key)
        message = messages.pop(position)
        if not messages:
            del self._state.messages[at]
        return message

    def _merged(
        self, own: object, contribution: Contribution, value: object, other: Contribution
    ) -> tuple[Any, Contribution]:
        contribution = protocol.merge(contribution, other)
        if contribution.error:
            return None, contribution
        if isinstance(own, tuple) or isinstance(value, tuple):
            return reduce_scatter.joined(own, value), contribution
        try:
            packed = self._packed(self._reducer(unpack_result(own), unpack_result(value)), False)
        except Exception as error:
            packed = self._scheduler.runner.failure(error, self._member, "allreduce")
        if type(packed) is Failure:
            return None, contribution._replace(error=packed)
        return packed, contribution

    def _packed(self, value: object, copy: bool) -> object:
        try:
            return pack_result(
                (self._member._chares_collection, None, "allreduce"), value, copy=copy
            )
        except TypeError as error:
            return self._scheduler.runner.failure(error, self._member, "allreduce")


def _copy_of(packed: object) -> object:
    return decode(packed, shared=True) if type(packed) is Payload else packed


@functools.lru_cache(maxsize=4)
def _communicator_of(among: Any, count: int) -> tuple[tuple[Proxy, ...], dict[Proxy, int], int]:
    """Returns the members, their positions, and a communicator id that all ranks agree on.

    The result is cached, since every element needs it. `count` is part of the cache's key because a
    group's size can differ after a restart.
    """
    members = tuple(among)
    addresses = (address_of(member, "allreduce") for member in members)
    # Python's own hash would not tell some keys apart, such as -1 and -2.
    numbers = tuple((x.id, hash_of(index) if x.kind == SPARSE else index) for x, index in addresses)
    return members, {member: at for at, member in enumerate(members)}, abs(hash(numbers))
