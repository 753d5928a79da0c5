"""What a member of an allreduce keeps beside its state, and how it answers its neighbours.

The members find each other by asking. One that has failed in the asker's step, or is destroyed,
answers that it is absent. A mailbox moves with its member. No checkpoint needs one, since no round
is under way at a checkpoint.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from chares.runtime import scheduler
from chares.runtime.chare_base import ALLREDUCE_MESSAGE, ChareBase
from chares.runtime.collective_steps import (
    CollectiveChare,
    CollectiveStep,
    RunningStep,
    identity_of,
    running_step,
)
from chares.runtime.failures import Failure
from chares.runtime.futures import Future
from chares.runtime.placement import ChareCollection
from chares.runtime.protocols.allreduce import FailedCall, MemberCall, likeliest

# A round is named by a number for its members, and by how many rounds those have begun.
RoundId = tuple[int, int]
# A letter holds its kind, a packed value, and an `Offer`, an `Outcome` or an absent member's error.
AllreduceMessage = tuple[int, Any, Any]
CONTRIBUTION, OUTCOME, ABSENT = range(3)

_MOST_FAULTS = 1000


class PeerRequest(NamedTuple):
    collection: ChareCollection
    index: int  # type: ignore[assignment]
    position: int  # among the members
    wanted: int  # the position of the member that it asks for
    call: MemberCall | None

    @staticmethod
    def of(fields: Any) -> "PeerRequest":
        collection, index, position, wanted, call = fields
        return PeerRequest(
            ChareCollection(*collection), index, position, wanted, call and MemberCall.of(call)
        )


class AllreduceState:
    def __init__(self, member: ChareBase) -> None:
        self._member = member
        self.messages: dict[
            RoundId, dict[int, AllreduceMessage]
        ] = {}  # by their senders' positions
        self.turns: dict[int, list[Future]] = {}  # by team, the member's calls of `allreduce`
        self._peer_requests: dict[
            RoundId, list[PeerRequest]
        ] = {}  # for rounds that it has yet to begin
        self._skipped: dict[RoundId, Failure] = {}
        self._faults: dict[CollectiveStep, FailedCall] = {}  # the oldest first
        # By team, the steps of the faults that may yet concern it. A new team has all of them.
        self._recent: dict[int, list[CollectiveStep]] = {}
        self._counts: dict[tuple[str, str], int] = {}  # by their kind, the calls that it has had
        # By team and kind, the count of the call that last had a value.
        self._last_counts: dict[tuple[int, str, str], int] = {}

    def parts(self) -> tuple[Any, ...]:
        """A member that can move has no call under way, and so no turns."""
        failures = self._skipped, [*self._faults.values()], self._recent
        return self.messages, self._peer_requests, *failures, self._counts, self._last_counts

    def load_parts(self, parts: tuple[Any, ...]) -> None:
        (
            self.messages,
            peer_requests,
            self._skipped,
            faults,
            recent,
            self._counts,
            self._last_counts,
        ) = parts
        self._peer_requests = {
            at: list(map(PeerRequest.of, each)) for at, each in peer_requests.items()
        }
        self._faults = {fault.call.step: fault for fault in map(FailedCall.of, faults)}
        self._recent = {
            communicator: list(map(CollectiveStep._make, steps))
            for communicator, steps in recent.items()
        }

    def count_call(self, step: CollectiveStep) -> int:
        count = self._counts[step.kind] = self._counts.get(step.kind, 0) + 1
        return count

    def call_among(self, communicator: int, step: CollectiveStep, count: int) -> MemberCall:
        """Numbers a call from the team's last round, which every member of it saw."""
        return MemberCall(step, count - self._last_counts.get((communicator, *step.kind), 0))

    def begin_round(self, communicator: int) -> RoundId:
        at = self._next_round(communicator)
        vars(self._member).setdefault("_rounds", {})[communicator] = at[1]
        self._peer_requests.pop(at, None)
        return at

    def on_round_succeeded(
        self, communicator: int, running: RunningStep | None, brought: Sequence[FailedCall]
    ) -> None:
        """After a round with a value, the faults that were brought to it concern nobody.

        Those of the same caller's later calls of the method still may, as calls can overlap.
        """
        if running is not None:
            self._last_counts[communicator, *running.step.kind] = running.count
        if brought:
            steps = [each.call.step for each in brought]
            past = {x for x in steps if not (running and _precedes(running.step, x))}
            self._recent[communicator] = [
                x for x in self._recent.get(communicator, self._faults) if x not in past
            ]
        if self._skipped:
            self._skipped = {
                at: error for at, error in self._skipped.items() if at[0] != communicator
            }

    def recent_faults(self, communicator: int) -> list[FailedCall]:
        steps = self._recent.get(communicator, self._faults)
        faults = (self._faults[step] for step in steps if step in self._faults)
        return [each._replace(call=self.call_among(communicator, *each.call)) for each in faults]

    def put(self, at: RoundId, position: int, message: AllreduceMessage) -> None:
        self.messages.setdefault(at, {})[position] = message
        scheduler.current().runner.conditions.note_change(self._member, (at, position))

    def on_request(
        self, at: RoundId, peer_request: PeerRequest, message: AllreduceMessage | None
    ) -> None:
        if at in self._skipped:
            _tell_absent(peer_request, at, self._skipped[at])
            return
        if message is not None:
            self.put(at, peer_request.position, message)
        if at >= self._next_round(at[0]):
            self._peer_requests.setdefault(at, []).append(peer_request)
            self.skip_failed_rounds(at[0])

    def note_end(self, fault: FailedCall | None) -> None:
        if fault is not None:
            self._faults[fault.call.step] = fault
            if len(self._faults) > _MOST_FAULTS:
                del self._faults[next(iter(self._faults))]
            for steps in self._recent.values():
                steps.append(fault.call.step)
                del steps[:-_MOST_FAULTS]
        for communicator in {communicator for communicator, _ in self._peer_requests}:
            self.skip_failed_rounds(communicator)

    def skip_failed_rounds(self, communicator: int) -> None:
        """Stays out of the next rounds, for as long as they are of steps in which it has failed."""
        while self._faults and communicator not in self.turns:
            at = self._next_round(communicator)
            calls = [each.call for each in self._peer_requests.get(at, ()) if each.call]
            fault = next(filter(None, (self._fault_in(communicator, each) for each in calls)), None)
            if fault is None or self._is_behind(fault.call.step):
                return
            self._skip_round(at, fault.error)

    def skip_round_at_deadlock(self) -> bool:
        """Lets a failure end a round that can never finish, though its step is not known."""
        for at, peer_requests in self._peer_requests.items():
            faults = [each for each in self.recent_faults(at[0]) if each.is_async]
            if faults and at == self._next_round(at[0]) and at[0] not in self.turns:
                self._skip_round(at, likeliest(faults, peer_requests[0].call).error)
                return True
        return False

    def close(self) -> None:
        for at, peer_requests in self._peer_requests.items():
            for peer_request in peer_requests:
                _tell_absent(peer_request, at, None)

    def _next_round(self, communicator: int) -> RoundId:
        return communicator, vars(self._member).get("_rounds", {}).get(communicator, 0) + 1

    def _fault_in(self, communicator: int, call: MemberCall) -> FailedCall | None:
        """Finds this member's failure in the step of another member's call."""
        for step in call.step.with_outer():
            if step in self._faults:
                return self._faults[step]
        return next(
            (each for each in self.recent_faults(communicator) if each.concerns(call)), None
        )

    def _is_behind(self, step: CollectiveStep) -> bool:
        """Says whether an earlier call of that method is still running, and so may yet join."""
        tasks = scheduler.current().runner.tasks_of(self._member)
        running = filter(None, (task.context.get(running_step) for task in tasks))
        return any(_precedes(x.step, step) and x.step not in step.with_outer() for x in running)

    def _skip_round(self, at: RoundId, error: Failure) -> None:
        for peer_request in self._peer_requests[at]:
            _tell_absent(peer_request, at, error)
        self._skipped[self.begin_round(at[0])] = error
        self.messages.pop(at, None)


class AllreduceParticipant(CollectiveChare):
    """A chare that can call `allreduce`. Its state counts the rounds, in `_rounds`."""

    __slots__ = ()

    def _chares_allreduce_request(
        self, at: RoundId, peer_request: Any, message: AllreduceMessage | None
    ) -> None:
        allreduce_state_of(self).on_request(at, PeerRequest.of(peer_request), message)

    def _chares_allreduce_message(
        self, at: RoundId, position: int, message: AllreduceMessage
    ) -> None:
        allreduce_state_of(self).put(at, position, message)

    def _chares_count_call(self, step: CollectiveStep) -> int:
        return allreduce_state_of(self).count_call(step)

    def _chares_on_end(self, call: RunningStep, error: Exception | None, is_async: bool) -> None:
        fault = None
        if error is not None:
            failure = scheduler.current().runner.failure(error, self, call.step.method)
            fault = FailedCall(
                MemberCall(call.step, call.count), identity_of(self), failure, is_async
            )
        allreduce_state_of(self).note_end(fault)


def allreduce_state_of(member: AllreduceParticipant) -> AllreduceState:
    allreduce_states = scheduler.current().chare_table.allreduce_states
    if (key := (member._chares_collection.id, member._chares_index)) not in allreduce_states:
        allreduce_states[key] = AllreduceState(member)
    return allreduce_states[key]


def _precedes(one: CollectiveStep, other: CollectiveStep) -> bool:
    return one < other and (one.rank, one.method) == (other.rank, other.method)


def _tell_absent(peer_request: PeerRequest, at: RoundId, error: Failure | None) -> None:
    target = peer_request.collection, peer_request.index, ALLREDUCE_MESSAGE
    scheduler.current().send(target, (at, peer_request.wanted, (ABSENT, None, error)), None)
