"""An allreduce among chares, which outlives its members' failures and their destruction.

The members form the binary tree of `reduce`, in which the first member of a subtree that is present
stands for it. A member finds its neighbours by asking for them. One that was destroyed, or has
failed in the asker's step, answers that it is absent, and the asker tries the next.
"""

import functools
from collections.abc import Awaitable, Hashable
from dataclasses import dataclass, field
from typing import Any

from chares.chare import Chare
from chares.proxy import Proxy, address_of, array_of
from chares.runtime import scheduler
from chares.runtime.codec import Parcel, decode, encode
from chares.runtime.conditions import Condition
from chares.runtime.errors import Failure, capture, rebuild
from chares.runtime.futures import Future, Task
from chares.runtime.protocols import allreduce as protocol
from chares.runtime.protocols.allreduce import Error, Fault, Offer, Outcome
from chares.runtime.records import RESUME
from chares.runtime.resident import label
from chares.runtime.steps import Step, Stepped, current_step
from chares.runtime.values import pack_result

# A round is named by a number for its members, and how many rounds those have had.
Round = tuple[int, int]

_MOST_FAULTS = 1000


@dataclass(frozen=True)
class _Absent:
    error: Error | None = None  # A destroyed member has none.


@dataclass
class _Mailbox:
    """It moves with its member. No checkpoint needs it, since no round is under way at one."""

    letters: dict[Round, dict[Proxy, Offer | Outcome | _Absent]] = field(default_factory=dict)
    askers: dict[Round, list[tuple[Proxy, Step | None]]] = field(default_factory=dict)
    missed: dict[Round, Error] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    # By team: the step of the last round that gave a value, and the calls that wait their turn.
    settled: dict[int, Step] = field(default_factory=dict)
    turns: dict[int, list[Future]] = field(default_factory=dict)

    def recent_faults(self, team: int) -> list[Fault]:
        last = self.settled.get(team)
        return [x for x in self.faults if not (last and x.step.rank == last.rank and x.step < last)]


class Member(Chare, Stepped):
    """A chare that can call `allreduce`. Its state counts the rounds, in `_rounds`."""

    __slots__ = ()

    def _chares_ask(self, at: Round, asker: Proxy, step: Step | None, offer: Offer | None) -> None:
        mailbox = _mailbox(self)
        if at in mailbox.missed:
            self._chares_tell(asker, at, _Absent(mailbox.missed[at]))
            return
        if offer is not None:
            self._chares_put(at, asker, offer)
        if at >= _next_round(self, at[0]):
            mailbox.askers.setdefault(at, []).append((asker, step))
            _miss_failed_rounds(self, at[0])

    def _chares_put(self, at: Round, sender: Proxy, letter: Offer | Outcome | _Absent) -> None:
        _mailbox(self).letters.setdefault(at, {})[sender] = letter

    def _chares_tell(self, peer: Proxy, at: Round, letter: Outcome | _Absent) -> None:
        site = *address_of(peer, "allreduce"), "_chares_put"
        scheduler.current().send(site, (at, self.proxy, letter), {})

    def _chares_on_end(self, step: Step, error: Exception | None, is_async: bool) -> None:
        mailbox = _mailbox(self)
        if error is not None:
            mailbox.faults.append(Fault(step, _encoded(error, self, step.method), is_async))
            del mailbox.faults[:-_MOST_FAULTS]
        for team in dict.fromkeys(team for team, _ in mailbox.askers):
            _miss_failed_rounds(self, team)

    def _chares_on_destruction(self) -> None:
        for at, askers in _mailbox(self).askers.items():
            for asker, _ in askers:
                self._chares_tell(asker, at, _Absent())

    def _chares_on_deadlock(self) -> bool:
        """Calls from different callers have different steps, and only this connects them."""
        mailbox = _mailbox(self)
        for at, askers in mailbox.askers.items():
            faults = [each for each in mailbox.recent_faults(at[0]) if each.is_async]
            if faults and at == _next_round(self, at[0]) and at[0] not in mailbox.turns:
                _miss(self, at, protocol.likeliest(faults, askers[0][1]).error)
                return True
        return False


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
    among = array_of(element.proxy) if among is None else among
    among = among if isinstance(among, Hashable) else tuple(among)
    members, positions, team = _team_of(among, len(among))
    if element.proxy not in positions:
        raise ValueError(f"{element.proxy!r} is not among the chares of this allreduce")
    call = _Call(element, reducer, members, positions[element.proxy], team, current_step.get())
    outcome: Outcome = await call.start(value)
    if error := outcome.error_for(call.step):
        raise rebuild(Failure(*error))
    return outcome.value


@dataclass
class _Call:
    """One member's call of `allreduce`."""

    member: Member
    reducer: Any
    members: tuple[Proxy, ...]
    position: int
    team: int
    step: Step | None

    def start(self, value: object) -> Awaitable[Outcome]:
        """It runs apart from its caller, as if it owed a reply, so that `destroy` waits for it."""
        here, done = scheduler.current(), Future("chares.allreduce()")
        try:  # The reducer may change its arguments, so it gets a copy, as in `reduce`.
            packed = pack_result((self.member._chares_family, None, "allreduce"), value)
        except TypeError as error:
            packed = capture(error, f"{label(self.member)}'s allreduce")
        turns = _mailbox(self.member).turns.setdefault(self.team, [])
        turns.append(Future("an earlier allreduce"))
        method = here.runner.method

        def deliver(result: object) -> None:
            # A failure need not be heard, since it may say that the caller was cancelled too.
            done.finish(result, result if type(result) is Failure else None)

        task = Task(self._run(packed, turns, turns[-1]), self.member, method, deliver, True)
        here.runner.add(task)
        here.queue.append((RESUME, task))
        return done

    async def _run(self, packed: object, turns: list[Future], turn: Future) -> Outcome:
        mailbox = _mailbox(self.member)
        if turns[0] is not turn:
            await turn
        while True:
            offer = self._offer(packed, mailbox.recent_faults(self.team))
            outcome = await self._take_part(offer)
            if not protocol.must_join_again(outcome, self.step, offer.faults):
                break
        if self.step and not outcome.error:
            mailbox.settled[self.team] = self.step
            mailbox.missed = {at: x for at, x in mailbox.missed.items() if at[0] != self.team}
        del turns[0]
        if turns:
            turns[0].finish()
        else:
            del mailbox.turns[self.team]
            _miss_failed_rounds(self.member, self.team)
        return outcome

    def _offer(self, packed: object, faults: list[Fault]) -> Offer:
        if type(packed) is Failure:
            return protocol.offer_of(None, (packed.data, packed.buffers), self.step, faults)
        # Only a member that has failed may need its value again.
        value = decode(packed, shared=bool(faults)) if type(packed) is Parcel else packed
        return protocol.offer_of(value, None, self.step, faults)

    async def _take_part(self, offer: Offer) -> Outcome:
        at, children, outcome = _begin_round(self.member, self.team), [], None
        for level in range((len(self.members) - 1).bit_length()):
            first = (self.position >> level ^ 1) << level
            is_child = first < self.position
            for position in range(first, min(first + (1 << level), len(self.members))):
                peer = self.members[position]
                letter = await self._hear(peer, at, offer if is_child else None)
                if isinstance(letter, _Absent):
                    offer.error = offer.error or letter.error
                    continue
                if isinstance(letter, Outcome):
                    outcome = letter
                else:
                    offer = self._merged(offer, letter)
                    children.append(peer)
                break
            if outcome:
                break
        outcome = outcome or protocol.decide(offer)
        for child in reversed(children):
            self.member._chares_tell(child, at, outcome)
        _mailbox(self.member).letters.pop(at, None)
        return outcome

    async def _hear(self, peer: Proxy, at: Round, offer: Offer | None) -> Offer | Outcome | _Absent:
        """Asks for a neighbour, and returns the one letter that it sends in this round."""
        letters = _mailbox(self.member).letters.setdefault(at, {})
        if peer not in letters:
            site = *address_of(peer, "allreduce"), "_chares_ask"
            try:
                await scheduler.current().call(site, (at, self.member.proxy, self.step, offer), {})
            except ReferenceError:
                return _Absent()
        while peer not in letters:
            await Condition(lambda: peer in letters, f"{peer!r} in allreduce number {at[1]}")
        return letters.pop(peer)

    def _merged(self, own: Offer, other: Offer) -> Offer:
        try:
            merged = protocol.merge(own, other, self.reducer)
            encode(merged.value, copy=False)  # The others would wait for ever if it could not go.
        except Exception as error:
            own.error = _encoded(error, self.member, "allreduce")
            return protocol.merge(own, other, self.reducer)
        return merged


def _mailbox(member: Member) -> _Mailbox:
    mailboxes = scheduler.current().roster.mailboxes
    if (key := (member._chares_family.id, member._chares_index)) not in mailboxes:
        mailboxes[key] = _Mailbox()
    mailbox: _Mailbox = mailboxes[key]
    return mailbox


def _next_round(member: Member, team: int) -> Round:
    return team, vars(member).get("_rounds", {}).get(team, 0) + 1


def _begin_round(member: Member, team: int) -> Round:
    at = _next_round(member, team)
    vars(member).setdefault("_rounds", {})[team] = at[1]
    _mailbox(member).askers.pop(at, None)
    return at


def _miss_failed_rounds(member: Member, team: int) -> None:
    """Stays out of the next rounds, for as long as they are of steps in which it has failed."""
    mailbox = _mailbox(member)
    while mailbox.faults and team not in mailbox.turns:
        at = _next_round(member, team)
        steps = {step for _, step in mailbox.askers.get(at, ())}
        fault = next((each for each in mailbox.faults if each.step in steps), None)
        if fault is None or _is_behind(member, fault.step):
            return
        _miss(member, at, fault.error)


def _is_behind(member: Member, step: Step) -> bool:
    """Whether an earlier call of that method is still running, and so may yet join the round."""
    tasks = scheduler.current().runner.tasks_of(member)
    running = filter(None, (task.context.get(current_step) for task in tasks))
    return any(x < step and x.rank == step.rank and x.method == step.method for x in running)


def _miss(member: Member, at: Round, error: Error) -> None:
    mailbox = _mailbox(member)
    for asker, _ in mailbox.askers[at]:
        member._chares_tell(asker, at, _Absent(error))
    mailbox.missed[_begin_round(member, at[0])] = error
    mailbox.letters.pop(at, None)


def _encoded(error: Exception, member: Member, method: str) -> Error:
    failure = scheduler.current().runner.failure(error, member, method)
    return failure.data, failure.buffers


@functools.lru_cache(maxsize=4)
def _team_of(among: Any, count: int) -> tuple[tuple[Proxy, ...], dict[Proxy, int], int]:
    """Returns the members, their positions, and a number for them that is the same on every rank.

    It is cached, since every element needs it. A group's `count` can differ after a restart.
    """
    members = tuple(among)
    return members, {member: at for at, member in enumerate(members)}, abs(hash(members))
