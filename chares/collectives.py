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
from chares.runtime.codec import Parcel, decode
from chares.runtime.conditions import Condition
from chares.runtime.failures import Failure, rebuild
from chares.runtime.futures import Future, Task
from chares.runtime.mailbox import (
    ABSENT,
    OFFER,
    OUTCOME,
    Asker,
    Letter,
    Participant,
    Round,
    mailbox_of,
)
from chares.runtime.protocols import allreduce as protocol
from chares.runtime.protocols.allreduce import Call, Offer, Outcome
from chares.runtime.records import RESUME
from chares.runtime.resident import PUT
from chares.runtime.steps import running_step
from chares.runtime.values import pack_result, unpack_result


class Member(Chare, Participant):
    """The part of `Endpoint` that an allreduce needs."""

    __slots__ = ()


async def allreduce(element: Member, reducer: Any, value: Any, /, *, among: Any = None) -> Any:
    """Combines a value from each element of an array, group or slice, and gives all the result.

    Every element calls it, equally often. Calls may overlap: the n-th that each element starts
    among the same chares belong together. The tree is that of `reduce`, and so are the bits.
    Destroyed elements are skipped. If an element's method raises instead of calling it, the
    others get that exception from it.
    """
    if not isinstance(element, Member) or not callable(reducer):
        raise TypeError(
            "allreduce takes self, which must be a chares.Endpoint, and then a reducer such as "
            f"chares.SUM; found {type(element).__name__} and {reducer!r}"
        )
    proxy = element.proxy
    among = array_of(proxy) if among is None else among
    among = among if isinstance(among, Hashable) else tuple(among)
    members, positions, team = _team_of(among, len(among))
    if (position := positions.get(proxy)) is None:
        raise ValueError(f"{proxy!r} is not among the chares of this allreduce")
    packed = await _Participation(element, reducer, members, position, team).start(value)
    if type(packed) is Failure:
        raise rebuild(packed)
    return _copy_of(packed)


class _Participation:
    """One member's call of `allreduce`."""

    def __init__(
        self, member: Member, reducer: Any, members: tuple[Proxy, ...], position: int, team: int
    ) -> None:
        self._member, self._reducer, self._members = member, reducer, members
        self._position, self._team, self._running = position, team, running_step.get()
        self._call: Call | None = None
        self._scheduler, self._mailbox = scheduler.current(), mailbox_of(member)

    def start(self, value: object) -> Awaitable[object]:
        """Runs apart from its caller, as if it owed a reply, so that `destroy` waits for it."""
        done, runner = Future("chares.allreduce()"), self._scheduler.runner
        turns = self._mailbox.turns.setdefault(self._team, [])
        turns.append(Future("an earlier allreduce"))
        # The reducer may change its arguments, so it gets a copy, as in `reduce`.
        rounds = self._run(self._packed(value, copy=True), turns, turns[-1])
        task = Task(
            rounds, self._member, runner.method, done.finish, has_caller=True, is_round=True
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
            self._call = self._mailbox.call_among(self._team, running.step, running.count)
        while True:
            offer = protocol.offer_of(error, self._call, self._mailbox.recent_faults(self._team))
            # Only a member that has failed may need its value again.
            own = self._packed(_copy_of(packed), copy=False) if offer.faults else packed
            result, outcome = await self._take_part(own, offer)
            if not protocol.must_join_again(outcome, self._call, offer):
                break
        if not outcome.error:
            self._mailbox.settle(self._team, running, offer.faults)
        del turns[0]
        if turns:
            turns[0].finish()
        else:
            del self._mailbox.turns[self._team]
            self._mailbox.miss_failed_rounds(self._team)
        return outcome.error_for(self._call) or result

    async def _take_part(self, packed: object, offer: Offer) -> tuple[object, Outcome]:
        at, children, outcome = self._mailbox.begin_round(self._team), [], None
        size, own = len(self._members), self._position
        for level in range((size - 1).bit_length()):
            first = (own >> level ^ 1) << level  # of the sibling subtree
            for position in range(first, min(first + (1 << level), size)):
                letter = (OFFER, packed, offer) if position < own else None
                kind, value, contents = await self._hear(position, at, letter)
                if kind == ABSENT:
                    offer = protocol.merge(offer, Offer(contents))
                    continue
                if kind == OUTCOME:
                    packed, outcome = value, Outcome(*contents)
                else:
                    children.append(position)
                    packed, offer = self._merged(packed, offer, value, Offer(*contents))
                break
            if outcome:
                break
        outcome = outcome or protocol.decide(offer)
        last = OUTCOME, None if outcome.error else packed, outcome
        for position in reversed(children):
            site = *address_of(self._members[position], "allreduce"), PUT
            self._scheduler.send(site, (at, own, last), None)
        self._mailbox.letters.pop(at, None)
        return packed, outcome

    async def _hear(self, position: int, at: Round, letter: Letter | None) -> Letter:
        """Asks for a neighbour, and returns the one letter that it sends in this round."""
        member, peer = self._member, self._members[position]
        letters = self._mailbox.letters.setdefault(at, {})
        if position not in letters:
            address = member._chares_family, member._chares_index
            asker = Asker(*address, self._position, position, self._call)
            site = *address_of(peer, "allreduce"), "_chares_ask"
            try:
                await self._scheduler.call(site, (at, asker, letter))
            except ReferenceError:
                return ABSENT, None, None
        while position not in letters:
            key = at, position
            await Condition(lambda: position in letters, lambda: f"{peer!r} in allreduce", key)
        return letters.pop(position)

    def _merged(self, own: object, offer: Offer, value: object, other: Offer) -> tuple[Any, Offer]:
        offer = protocol.merge(offer, other)
        if offer.error:
            return None, offer
        try:
            packed = self._packed(self._reducer(unpack_result(own), unpack_result(value)), False)
        except Exception as error:
            packed = self._scheduler.runner.failure(error, self._member, "allreduce")
        return (None, offer._replace(error=packed)) if type(packed) is Failure else (packed, offer)

    def _packed(self, value: object, copy: bool) -> object:
        try:
            return pack_result((self._member._chares_family, None, "allreduce"), value, copy=copy)
        except TypeError as error:
            return self._scheduler.runner.failure(error, self._member, "allreduce")


def _copy_of(packed: object) -> object:
    return decode(packed, shared=True) if type(packed) is Parcel else packed


@functools.lru_cache(maxsize=4)
def _team_of(among: Any, count: int) -> tuple[tuple[Proxy, ...], dict[Proxy, int], int]:
    """Returns the members, their positions, and a number for them that is the same on every rank.

    It is cached, since every element needs it. A group's `count` can differ after a restart.
    """
    members = tuple(among)
    return members, {member: at for at, member in enumerate(members)}, abs(hash(members))
