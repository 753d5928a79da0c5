"""Decides how a round of an allreduce ends, so that no round mixes the values of two steps.

Each member's n-th round is matched with the others' n-th. If a member's method fails before it
joins a round, its next step would wrongly take that place. So each member brings its call and its
recent failures to the round. If one member has failed in a step that another is still in, the round
gives no value: the member that is in that step gets the error, and the member that has moved on
joins the next round.

Calls from one caller say which step they belong to. Calls from different callers are matched by
counting: the n-th calls to a method since the members' last round in it are one step.

These tuples travel as they are, without the codec, and so arrive as plain tuples.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from chares.runtime.collective_steps import ChareIdentity, CollectiveStep
from chares.runtime.failures import Failure


class MemberCall(NamedTuple):
    """One member's call in a step."""

    step: CollectiveStep
    # Calls to the method are counted from the last that got a value from these members, which is 0.
    number: int

    @staticmethod
    def of(fields: Sequence[Any]) -> "MemberCall":
        return MemberCall(CollectiveStep(*fields[0]), fields[1])


class FailedCall(NamedTuple):
    """A call that raised an exception in a member."""

    call: MemberCall
    member: ChareIdentity
    error: Failure
    is_async: bool
    # If set, the member has gone on to a later batch of calls. The others may have been called by
    # another method in the failed one, as a leader's followers are.
    concerns_batch: bool = False
    # If set, the member has since joined a round in the same method, for the same kind of caller.
    is_retried: bool = False

    @staticmethod
    def of(fields: Sequence[Any]) -> "FailedCall":
        return FailedCall(MemberCall.of(fields[0]), *fields[1:])

    def concerns(self, other: MemberCall) -> bool:
        """Returns whether another call belongs to the step that failed."""
        own, step = self.call.step, other.step
        if own.caller == step.caller:
            same = step._replace(method=own.method) if self.concerns_batch else step
            return own in same.with_outer()
        if step.caller == self.member:
            return (
                self.is_retried
                and bool(step.cause)
                and own in CollectiveStep(*step.cause).with_outer()
            )
        return (
            self.is_async
            and (self.is_retried or own.kind == step.kind)
            and self.call.number == other.number
            and own.nested == step.nested[: len(own.nested)]
        )


class Contribution(NamedTuple):
    """The errors, calls and failures that a subtree's members bring to a round with their value."""

    error: Failure | None
    calls: tuple[MemberCall, ...] = ()
    faults: tuple[FailedCall, ...] = ()


class RoundOutcome(NamedTuple):
    """How a round ended. With no error, it gave a value."""

    error: Failure | None
    failed_calls: dict[MemberCall, Failure]

    def error_for(self, call: MemberCall | None) -> Failure | None:
        return self.failed_calls.get(call, self.error) if call else self.error


def contribution_of(
    error: Failure | None, call: MemberCall | None, faults: Iterable[FailedCall]
) -> Contribution:
    step = call.step if call else None
    brought = [
        each._replace(
            concerns_batch=each.is_async and not _share_batch(step, each.call.step),
            is_retried=step is not None and step.kind == each.call.step.kind,
        )
        for each in faults
        if not (call and each.concerns(call))
    ]
    return Contribution(error, (call,) if call else (), tuple(brought))


def merge(left: Contribution, right: Contribution) -> Contribution:
    calls = left.calls if left.calls == right.calls else tuple({*left.calls, *right.calls})
    return Contribution(left.error or right.error, calls, left.faults + right.faults)


def decide(whole: Contribution) -> RoundOutcome:
    failed: dict[MemberCall, Failure] = {}
    for fault in map(FailedCall.of, whole.faults):
        for call in filter(fault.concerns, map(MemberCall.of, whole.calls)):
            failed.setdefault(call, fault.error)
    return RoundOutcome(failed[_earliest(failed)] if failed else whole.error, failed)


def must_join_again(outcome: RoundOutcome, call: MemberCall | None, own: Contribution) -> bool:
    """Returns whether the round belonged to an earlier step, in which this member had failed."""
    failed = list(map(MemberCall.of, outcome.failed_calls))
    is_ahead = any(fault.concerns(each) for fault in own.faults for each in failed)
    return is_ahead and (call is None or call.step != _earliest(failed).step)


def likeliest(faults: list[FailedCall], call: MemberCall | None) -> FailedCall:
    """Picks the fault that most likely kept a member out of that call's round."""
    step = call.step if call else None
    return next((each for each in faults if _share_batch(step, each.call.step)), faults[-1])


def _earliest(calls: Collection[MemberCall]) -> MemberCall:
    if len({each.step.caller for each in calls}) == 1:
        return min(calls)
    return min(calls, key=lambda each: (each.number, each.step.nested, each.step))


def _share_batch(one: CollectiveStep | None, other: CollectiveStep) -> bool:
    return one is not None and (one.rank, one.batch) == (other.rank, other.batch)
