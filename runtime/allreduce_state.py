"""The bookkeeping that an allreduce keeps for each member, and the member's answers to its peers.

Members find each other by sending requests. A member that is destroyed, or that has failed in the
requester's step, answers that it is absent. The bookkeeping moves with its member. A checkpoint
does not hold it, since no round is under way then.

As in MPI, a communicator is an ordered set of members. It is known by an integer id.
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
from chares.runtime.placement import SPARSE, ChareCollection
from chares.runtime.protocols.allreduce import FailedCall, MemberCall, likeliest

# A round is identified by its communicator, and by how many rounds that has begun. The
# messages that then combine large arrays have a tag as well.
RoundId = tuple[int, ...]
# A message holds its kind, a packed value, and a `Contribution`, a `RoundOutcome` or an absent
# member's error. A member sends `RENUMBERED` to itself, to start its round again.
AllreduceMessage = tuple[int, Any, Any]
CONTRIBUTION, OUTCOME, ABSENT, RENUMBERED = range(4)

_MOST_FAULTS = 1000


class PeerRequest(NamedTuple):
    """One member's request that another should join a round, or say that it is absent."""

    collection: ChareCollection
    index: int  # type: ignore[assignment]
    position: int  # This is the requester's position among the members.
    wanted: int  # This is the position of the member that is asked.
    call: MemberCall | None

    @staticmethod
    def of(fields: Any) -> "PeerRequest":
        collection, index, position, wanted, call = fields
        return PeerRequest(
            ChareCollection(*collection), index, position, wanted, call and MemberCall.of(call)
        )


class AllreduceState:
    """One member's messages, pending requests and recent failures."""

    def __init__(self, member: ChareBase) -> None:
        self._member = member
        # Each round's messages are kept by their senders' positions.
        self.messages: dict[RoundId, dict[int, AllreduceMessage]] = {}
        # By communicator, this has the member's unfinished calls of `allreduce`, in order.
        self.turns: dict[int, list[Future]] = {}
        # For each round that may be renumbered, this has the position of the peer last awaited.
        self.awaited: dict[RoundId, int] = {}
        # These are the requests for rounds that the member has yet to begin.
        self._requests: dict[RoundId, list[PeerRequest]] = {}
        self._skipped: dict[RoundId, Failure] = {}
        self._faults: dict[CollectiveStep, FailedCall] = {}  # The oldest comes first.
        # By communicator, this has the steps whose failures may still affect it. A communicator
        # that is not listed is affected by them all.
        self._recent: dict[int, list[CollectiveStep]] = {}
        # This counts the calls that the member has had, by their kind.
        self._counts: dict[tuple[str, str], int] = {}
        # By communicator and kind, this has the count of the last call that got a value.
        self._last_counts: dict[tuple[int, str, str], int] = {}

    def parts(self) -> tuple[Any, ...]:
        """Returns what must move with the member. `turns` is empty in any member that can move."""
        failures = self._skipped, [*self._faults.values()], self._recent
        return self.messages, self._requests, *failures, self._counts, self._last_counts

    def load_parts(self, parts: tuple[Any, ...]) -> None:
        (
            self.messages,
            requests,
            self._skipped,
            faults,
            recent,
            self._counts,
            self._last_counts,
        ) = parts
        self._requests = {at: list(map(PeerRequest.of, each)) for at, each in requests.items()}
        self._faults = {fault.call.step: fault for fault in map(FailedCall.of, faults)}
        self._recent = {
            communicator: list(map(CollectiveStep._make, steps))
            for communicator, steps in recent.items()
        }

    def count_call(self, step: CollectiveStep) -> int:
        count = self._counts[step.kind] = self._counts.get(step.kind, 0) + 1
        return count

    def call_among(self, communicator: int, step: CollectiveStep, count: int) -> MemberCall:
        """Numbers a call from the communicator's last round, which all its members saw."""
        return MemberCall(step, count - self._last_counts.get((communicator, *step.kind), 0))

    def begin_round(self, communicator: int) -> RoundId:
        at = self._next_round(communicator)
        vars(self._member).setdefault("_rounds", {})[communicator] = at[1]
        self._requests.pop(at, None)
        return at

    def on_round_succeeded(
        self, communicator: int, running: RunningStep | None, brought: Sequence[FailedCall]
    ) -> None:
        """Forgets the failures that were brought to a round, once it has given a value.

        Failures of the same caller's later calls to the method are kept, since calls can overlap.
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
        self, at: RoundId, request: PeerRequest, message: AllreduceMessage | None
    ) -> None:
        if at in self._skipped:
            _tell_absent(request, at, self._skipped[at])
            return
        if message is not None:
            self.put(at, request.position, message)
        if at >= self._next_round(at[0]):
            self._requests.setdefault(at, []).append(request)
            self.skip_failed_rounds(at[0])

    def note_end(self, fault: FailedCall | None) -> None:
        if fault is not None:
            self._faults[fault.call.step] = fault
            if len(self._faults) > _MOST_FAULTS:
                del self._faults[next(iter(self._faults))]
            for steps in self._recent.values():
                steps.append(fault.call.step)
                del steps[:-_MOST_FAULTS]
        for communicator in {communicator for communicator, _ in self._requests}:
            self.skip_failed_rounds(communicator)

    def skip_failed_rounds(self, communicator: int) -> None:
        """Skips the next rounds, for as long as they belong to steps in which the member failed."""
        while self._faults and communicator not in self.turns:
            at = self._next_round(communicator)
            calls = [each.call for each in self._requests.get(at, ()) if each.call]
            faults = (self._fault_in(communicator, call) for call in calls)
            fault = next((each for each in faults if each is not None), None)
            if fault is None or self._is_behind(fault.call.step):
                return
            self._skip_round(at, fault.error)

    def skip_round_at_deadlock(self) -> bool:
        """Ends a stuck round with the likeliest recent failure. Returns whether there was one."""
        for at, requests in self._requests.items():
            faults = [each for each in self.recent_faults(at[0]) if each.is_async]
            if faults and at == self._next_round(at[0]) and at[0] not in self.turns:
                self._skip_round(at, likeliest(faults, requests[0].call).error)
                return True
        return False

    def may_be_renumbered(self, at: RoundId) -> bool:
        """A key that is inserted again counts its rounds from 1, though its peers have had more."""
        return at[1] == 1 and self._member._chares_collection.kind == SPARSE

    def catch_up_at_deadlock(self) -> bool:
        """Moves a stuck first round on to the one that the peers are in. Returns whether it did."""
        for at, position in self.awaited.items():
            if later := [
                number for communicator, number in self._requests if communicator == at[0]
            ]:
                vars(self._member)["_rounds"][at[0]] = min(later) - 1
                self.put(at, position, (RENUMBERED, None, None))
                return True
        return False

    def close(self) -> None:
        for at, requests in self._requests.items():
            for request in requests:
                _tell_absent(request, at, None)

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
        """Returns whether an earlier call of the step's method is running, and may yet join."""
        tasks = scheduler.current().runner.tasks_of(self._member)
        running = filter(None, (task.context.get(running_step) for task in tasks))
        return any(_precedes(x.step, step) and x.step not in step.with_outer() for x in running)

    def _skip_round(self, at: RoundId, error: Failure) -> None:
        for request in self._requests[at]:
            _tell_absent(request, at, error)
        self._skipped[self.begin_round(at[0])] = error
        self.messages.pop(at, None)


class AllreduceParticipant(CollectiveChare):
    """A chare that can call `allreduce`. Its state counts the rounds, in `_rounds`."""

    __slots__ = ()

    def _chares_allreduce_request(
        self, at: RoundId, request: Any, message: AllreduceMessage | None
    ) -> None:
        allreduce_state_of(self).on_request(at, PeerRequest.of(request), message)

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


def _tell_absent(request: PeerRequest, at: RoundId, error: Failure | None) -> None:
    target = request.collection, request.index, ALLREDUCE_MESSAGE
    scheduler.current().send(target, (at, request.wanted, (ABSENT, None, error)), None)
