"""What a member of an allreduce keeps beside its state, and how it answers its neighbours.

The members find each other by asking. One that has failed in the asker's step, or is destroyed,
answers that it is absent. A mailbox moves with its member. No checkpoint needs one, since no round
is under way at a checkpoint.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from chares.runtime import scheduler
from chares.runtime.errors import Failure
from chares.runtime.futures import Future
from chares.runtime.placement import Family
from chares.runtime.protocols.allreduce import Fault, likeliest
from chares.runtime.resident import PUT, Resident
from chares.runtime.steps import Step, Stepped, running_step

# A round is named by a number for its members, and by how many rounds those have begun.
Round = tuple[int, int]
# A letter holds its kind, a packed value, and an `Offer`, an `Outcome` or an absent member's error.
Letter = tuple[int, Any, Any]
OFFER, OUTCOME, ABSENT = range(3)

_MOST_FAULTS = 1000


class Asker(NamedTuple):
    family: Family
    index: int  # type: ignore[assignment]
    position: int  # among the members
    wanted: int  # the position of the member that it asks for
    step: Step | None

    @staticmethod
    def of(fields: Any) -> "Asker":
        family, index, position, wanted, step = fields
        return Asker(Family(*family), index, position, wanted, step and Step(*step))


class Mailbox:
    def __init__(self, member: Resident) -> None:
        self._member = member
        self.letters: dict[Round, dict[int, Letter]] = {}  # by their senders' positions
        self.turns: dict[int, list[Future]] = {}  # by team, the member's calls of `allreduce`
        self._askers: dict[Round, list[Asker]] = {}  # for rounds that it has yet to begin
        self._missed: dict[Round, Failure] = {}
        self._faults: dict[Step, Fault] = {}  # the oldest first
        # By team, the steps of the faults that may yet concern it. A new team has all of them.
        self._recent: dict[int, list[Step]] = {}

    def parts(self) -> tuple[Any, ...]:
        """A member that can move has no call under way, and so no turns."""
        return self.letters, self._askers, self._missed, [*self._faults.values()], self._recent

    def adopt(self, parts: tuple[Any, ...]) -> None:
        self.letters, askers, self._missed, faults, recent = parts
        self._askers = {at: list(map(Asker.of, each)) for at, each in askers.items()}
        self._faults = {fault.step: fault for fault in map(Fault.of, faults)}
        self._recent = {team: list(map(Step._make, steps)) for team, steps in recent.items()}

    def begin_round(self, team: int) -> Round:
        at = self._next_round(team)
        vars(self._member).setdefault("_rounds", {})[team] = at[1]
        self._askers.pop(at, None)
        return at

    def settle(self, team: int, step: Step | None, brought: Sequence[Fault]) -> None:
        """After a round with a value, the faults that were brought to it concern nobody.

        Those of the same caller's later calls of the method still may, as calls can overlap.
        """
        if brought:
            past = {x.step for x in brought if not (step and _precedes(step, x.step))}
            self._recent[team] = [x.step for x in self.recent_faults(team) if x.step not in past]
        if self._missed:
            self._missed = {at: error for at, error in self._missed.items() if at[0] != team}

    def recent_faults(self, team: int) -> list[Fault]:
        steps = self._recent.get(team, self._faults)
        return [self._faults[step] for step in steps if step in self._faults]

    def put(self, at: Round, position: int, letter: Letter) -> None:
        self.letters.setdefault(at, {})[position] = letter
        scheduler.current().runner.conditions.note_change(self._member, (at, position))

    def hear(self, at: Round, asker: Asker, letter: Letter | None) -> None:
        if at in self._missed:
            _tell_absent(asker, at, self._missed[at])
            return
        if letter is not None:
            self.put(at, asker.position, letter)
        if at >= self._next_round(at[0]):
            self._askers.setdefault(at, []).append(asker)
            self.miss_failed_rounds(at[0])

    def note_end(self, fault: Fault | None) -> None:
        if fault is not None:
            self._faults[fault.step] = fault
            if len(self._faults) > _MOST_FAULTS:
                del self._faults[next(iter(self._faults))]
            for steps in self._recent.values():
                steps.append(fault.step)
                del steps[:-_MOST_FAULTS]
        for team in {team for team, _ in self._askers}:
            self.miss_failed_rounds(team)

    def miss_failed_rounds(self, team: int) -> None:
        """Stays out of the next rounds, for as long as they are of steps in which it has failed."""
        while self._faults and team not in self.turns:
            at = self._next_round(team)
            asked = (x.step.with_outer() for x in self._askers.get(at, ()) if x.step)
            fault = next(
                (self._faults[x] for steps in asked for x in steps if x in self._faults), None
            )
            if fault is None or self._is_behind(fault.step):
                return
            self._miss(at, fault.error)

    def miss_at_deadlock(self) -> bool:
        """Calls from different callers have different steps, and only this connects them."""
        for at, askers in self._askers.items():
            faults = [each for each in self.recent_faults(at[0]) if each.is_async]
            if faults and at == self._next_round(at[0]) and at[0] not in self.turns:
                self._miss(at, likeliest(faults, askers[0].step).error)
                return True
        return False

    def close(self) -> None:
        for at, askers in self._askers.items():
            for asker in askers:
                _tell_absent(asker, at, None)

    def _next_round(self, team: int) -> Round:
        return team, vars(self._member).get("_rounds", {}).get(team, 0) + 1

    def _is_behind(self, step: Step) -> bool:
        """Says whether an earlier call of that method is still running, and so may yet join."""
        tasks = scheduler.current().runner.tasks_of(self._member)
        running = filter(None, (task.context.get(running_step) for task in tasks))
        return any(_precedes(x.step, step) and x.step not in step.with_outer() for x in running)

    def _miss(self, at: Round, error: Failure) -> None:
        for asker in self._askers[at]:
            _tell_absent(asker, at, error)
        self._missed[self.begin_round(at[0])] = error
        self.letters.pop(at, None)


class Participant(Stepped):
    """A chare that can call `allreduce`. Its state counts the rounds, in `_rounds`."""

    __slots__ = ()

    def _chares_ask(self, at: Round, asker: Any, letter: Letter | None) -> None:
        mailbox_of(self).hear(at, Asker.of(asker), letter)

    def _chares_put(self, at: Round, position: int, letter: Letter) -> None:
        mailbox_of(self).put(at, position, letter)

    def _chares_on_end(self, step: Step, error: Exception | None, is_async: bool) -> None:
        if error is None:
            mailbox_of(self).note_end(None)
        else:
            failure = scheduler.current().runner.failure(error, self, step.method)
            mailbox_of(self).note_end(Fault(step, failure, is_async))


def mailbox_of(member: Participant) -> Mailbox:
    mailboxes = scheduler.current().roster.mailboxes
    if (key := (member._chares_family.id, member._chares_index)) not in mailboxes:
        mailboxes[key] = Mailbox(member)
    return mailboxes[key]


def _precedes(one: Step, other: Step) -> bool:
    return one < other and (one.rank, one.method) == (other.rank, other.method)


def _tell_absent(asker: Asker, at: Round, error: Failure | None) -> None:
    site = asker.family, asker.index, PUT
    scheduler.current().send(site, (at, asker.wanted, (ABSENT, None, error)), None)
