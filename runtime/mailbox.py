"""What a member of an allreduce keeps beside its state, and how it answers its neighbours.

The members find each other by asking. One that has failed in the asker's step, or is destroyed,
answers that it is absent. A mailbox moves with its member. No checkpoint needs one, since no round
is under way at a checkpoint.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from chares.runtime import scheduler
from chares.runtime.failures import Failure
from chares.runtime.futures import Future
from chares.runtime.placement import Family
from chares.runtime.protocols.allreduce import Call, Fault, likeliest
from chares.runtime.resident import PUT, Resident
from chares.runtime.steps import RunningStep, Step, Stepped, identity_of, running_step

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
    call: Call | None

    @staticmethod
    def of(fields: Any) -> "Asker":
        family, index, position, wanted, call = fields
        return Asker(Family(*family), index, position, wanted, call and Call.of(call))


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
        self._counts: dict[tuple[str, str], int] = {}  # by their kind, the calls that it has had
        # By team and kind, the count of the call that last had a value.
        self._last_counts: dict[tuple[int, str, str], int] = {}

    def parts(self) -> tuple[Any, ...]:
        """A member that can move has no call under way, and so no turns."""
        failures = self._missed, [*self._faults.values()], self._recent
        return self.letters, self._askers, *failures, self._counts, self._last_counts

    def adopt(self, parts: tuple[Any, ...]) -> None:
        self.letters, askers, self._missed, faults, recent, self._counts, self._last_counts = parts
        self._askers = {at: list(map(Asker.of, each)) for at, each in askers.items()}
        self._faults = {fault.call.step: fault for fault in map(Fault.of, faults)}
        self._recent = {team: list(map(Step._make, steps)) for team, steps in recent.items()}

    def count_call(self, step: Step) -> int:
        count = self._counts[step.kind] = self._counts.get(step.kind, 0) + 1
        return count

    def call_among(self, team: int, step: Step, count: int) -> Call:
        """Numbers a call from the team's last round, which every member of it saw."""
        return Call(step, count - self._last_counts.get((team, *step.kind), 0))

    def begin_round(self, team: int) -> Round:
        at = self._next_round(team)
        vars(self._member).setdefault("_rounds", {})[team] = at[1]
        self._askers.pop(at, None)
        return at

    def settle(self, team: int, running: RunningStep | None, brought: Sequence[Fault]) -> None:
        """After a round with a value, the faults that were brought to it concern nobody.

        Those of the same caller's later calls of the method still may, as calls can overlap.
        """
        if running is not None:
            self._last_counts[team, *running.step.kind] = running.count
        if brought:
            steps = [each.call.step for each in brought]
            past = {x for x in steps if not (running and _precedes(running.step, x))}
            self._recent[team] = [x for x in self._recent.get(team, self._faults) if x not in past]
        if self._missed:
            self._missed = {at: error for at, error in self._missed.items() if at[0] != team}

    def recent_faults(self, team: int) -> list[Fault]:
        steps = self._recent.get(team, self._faults)
        faults = (self._faults[step] for step in steps if step in self._faults)
        return [each._replace(call=self.call_among(team, *each.call)) for each in faults]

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
            self._faults[fault.call.step] = fault
            if len(self._faults) > _MOST_FAULTS:
                del self._faults[next(iter(self._faults))]
            for steps in self._recent.values():
                steps.append(fault.call.step)
                del steps[:-_MOST_FAULTS]
        for team in {team for team, _ in self._askers}:
            self.miss_failed_rounds(team)

    def miss_failed_rounds(self, team: int) -> None:
        """Stays out of the next rounds, for as long as they are of steps in which it has failed."""
        while self._faults and team not in self.turns:
            at = self._next_round(team)
            calls = [each.call for each in self._askers.get(at, ()) if each.call]
            fault = next(filter(None, (self._fault_in(team, each) for each in calls)), None)
            if fault is None or self._is_behind(fault.call.step):
                return
            self._miss(at, fault.error)

    def miss_at_deadlock(self) -> bool:
        """Lets a failure end a round that can never finish, though its step is not known."""
        for at, askers in self._askers.items():
            faults = [each for each in self.recent_faults(at[0]) if each.is_async]
            if faults and at == self._next_round(at[0]) and at[0] not in self.turns:
                self._miss(at, likeliest(faults, askers[0].call).error)
                return True
        return False

    def close(self) -> None:
        for at, askers in self._askers.items():
            for asker in askers:
                _tell_absent(asker, at, None)

    def _next_round(self, team: int) -> Round:
        return team, vars(self._member).get("_rounds", {}).get(team, 0) + 1

    def _fault_in(self, team: int, call: Call) -> Fault | None:
        """Finds this member's failure in the step of another member's call."""
        for step in call.step.with_outer():
            if step in self._faults:
                return self._faults[step]
        return next((each for each in self.recent_faults(team) if each.concerns(call)), None)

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

    def _chares_count_call(self, step: Step) -> int:
        return mailbox_of(self).count_call(step)

    def _chares_on_end(self, call: RunningStep, error: Exception | None, is_async: bool) -> None:
        fault = None
        if error is not None:
            failure = scheduler.current().runner.failure(error, self, call.step.method)
            fault = Fault(Call(call.step, call.count), identity_of(self), failure, is_async)
        mailbox_of(self).note_end(fault)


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
