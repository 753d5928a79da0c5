"""An allreduce among chares, which outlives its members' failures and their destruction.

The members form the binary tree of `reduce`, in which the first member of a subtree that is present
stands for it. A member asks for each neighbour, and tries the next if that one is absent.
"""

import functools
from collections.abc import Awaitable, Hashable
from typing import Any

from chares.chare import Chare
from chares.proxy import Proxy, address_of, array_of
from chares.runtime import scheduler
from chares.runtime.allreduce_state import (
    ABSENT,
    CONTRIBUTION,
    OUTCOME,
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
from chares.runtime.marshalling import pack_result, unpack_result
from chares.runtime.protocols import allreduce as protocol
from chares.runtime.protocols.allreduce import Contribution, MemberCall, RoundOutcome
from chares.runtime.records import RESUME


class AllreduceMember(Chare, AllreduceParticipant):
    """The part of `Endpoint` that an allreduce needs."""

    __slots__ = ()


async def allreduce(
    element: AllreduceMember, reducer: Any, value: Any, /, *, among: Any = None
) -> Any:
    """Combines a value from each element of an array, group or slice, and gives all the result.

    Every element calls it, equally often. Calls may overlap: the n-th that each element starts
    among the same chares belong together. The tree is that of `reduce`, and so are the bits.
    Destroyed elements are skipped. If an element's method raises instead of calling it, the
    others get that exception from it.
    """
    if not isinstance(element, AllreduceMember) or not callable(reducer):
        raise TypeError(
            "allreduce takes self, which must be a chares.Endpoint, and then a reducer such as "
            f"chares.SUM; found {type(element).__name__} and {reducer!r}"
        )
    proxy = element.proxy
    among = array_of(proxy) if among is None else among
    among = among if isinstance(among, Hashable) else tuple(among)
    members, positions, communicator = _communicator_of(among, len(among))
    if (position := positions.get(proxy)) is None:
        raise ValueError(f"{proxy!r} is not among the chares of this allreduce")
    packed = await _AllreduceCall(element, reducer, members, position, communicator).start(value)
    if type(packed) is Failure:
        raise rebuild_exception(packed)
    return _copy_of(packed)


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
        self._position, self._communicator, self._running = (
            position,
            communicator,
            running_step.get(),
        )
        self._call: MemberCall | None = None
        self._scheduler, self._allreduce_state = scheduler.current(), allreduce_state_of(member)

    def start(self, value: object) -> Awaitable[object]:
        """Runs apart from its caller, as if it owed a reply, so that `destroy` waits for it."""
        done, runner = Future("chares.allreduce()"), self._scheduler.runner
        turns = self._allreduce_state.turns.setdefault(self._communicator, [])
        turns.append(Future("an earlier allreduce"))
        # The reducer may change its arguments, so it gets a copy, as in `reduce`.
        rounds = self._run(self._packed(value, copy=True), turns, turns[-1])
        task = CoroutineTask(
            rounds, self._member, runner.method, done.finish, has_caller=True, is_allreduce=True
        )
        runner.add(task)
        self._scheduler.queue.append((RESUME, task))
        return done

    async def _run(self, packed: object, turns: list[Future], turn: Future) -> object:
        """Returns the packed result, or a failure."""
        if turns[0] is not turn:
            await turn
        error = packed if type(packed) is Failure else None
        if running := self._running:
            self._call = self._allreduce_state.call_among(
                self._communicator, running.step, running.count
            )
        while True:
            contribution = protocol.contribution_of(
                error, self._call, self._allreduce_state.recent_faults(self._communicator)
            )
            # Only a member that has failed may need its value again.
            own = self._packed(_copy_of(packed), copy=False) if contribution.faults else packed
            result, outcome = await self._run_round(own, contribution)
            if not protocol.must_join_again(outcome, self._call, contribution):
                break
        if not outcome.error:
            self._allreduce_state.on_round_succeeded(
                self._communicator, running, contribution.faults
            )
        del turns[0]
        if turns:
            turns[0].finish()
        else:
            del self._allreduce_state.turns[self._communicator]
            self._allreduce_state.skip_failed_rounds(self._communicator)
        return outcome.error_for(self._call) or result

    async def _run_round(
        self, packed: object, contribution: Contribution
    ) -> tuple[object, RoundOutcome]:
        at, children, outcome = self._allreduce_state.begin_round(self._communicator), [], None
        size, own = len(self._members), self._position
        for level in range((size - 1).bit_length()):
            first = (own >> level ^ 1) << level  # of the sibling subtree
            for position in range(first, min(first + (1 << level), size)):
                message = (CONTRIBUTION, packed, contribution) if position < own else None
                kind, value, contents = await self._exchange(position, at, message)
                if kind == ABSENT:
                    contribution = protocol.merge(contribution, Contribution(contents))
                    continue
                if kind == OUTCOME:
                    packed, outcome = value, RoundOutcome(*contents)
                else:
                    children.append(position)
                    packed, contribution = self._merged(
                        packed, contribution, value, Contribution(*contents)
                    )
                break
            if outcome:
                break
        outcome = outcome or protocol.decide(contribution)
        last = OUTCOME, None if outcome.error else packed, outcome
        for position in reversed(children):
            target = *address_of(self._members[position], "allreduce"), ALLREDUCE_MESSAGE
            self._scheduler.send(target, (at, own, last), None)
        self._allreduce_state.messages.pop(at, None)
        return packed, outcome

    async def _exchange(
        self, position: int, at: RoundId, message: AllreduceMessage | None
    ) -> AllreduceMessage:
        """Asks for a neighbour, and returns the one letter that it sends in this round."""
        member, peer = self._member, self._members[position]
        messages = self._allreduce_state.messages.setdefault(at, {})
        if position not in messages:
            address = member._chares_collection, member._chares_index
            peer_request = PeerRequest(*address, self._position, position, self._call)
            target = *address_of(peer, "allreduce"), "_chares_allreduce_request"
            try:
                await self._scheduler.call(target, (at, peer_request, message))
            except ReferenceError:
                return ABSENT, None, None
        while position not in messages:
            key = at, position
            await Condition(lambda: position in messages, lambda: f"{peer!r} in allreduce", key)
        return messages.pop(position)

    def _merged(
        self, own: object, contribution: Contribution, value: object, other: Contribution
    ) -> tuple[Any, Contribution]:
        contribution = protocol.merge(contribution, other)
        if contribution.error:
            return None, contribution
        try:
            packed = self._packed(self._reducer(unpack_result(own), unpack_result(value)), False)
        except Exception as error:
            packed = self._scheduler.runner.failure(error, self._member, "allreduce")
        return (
            (None, contribution._replace(error=packed))
            if type(packed) is Failure
            else (packed, contribution)
        )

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
    """Returns the members, their positions, and a number for them that is the same on every rank.

    It is cached, since every element needs it. A group's `count` can differ after a restart.
    """
    members = tuple(among)
    return members, {member: at for at, member in enumerate(members)}, abs(hash(members))
