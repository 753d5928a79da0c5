"""Decides how a round of an allreduce ends, so that no round mixes the values of two steps.

A member's n-th round meets the others' n-th. If its method fails before it joins a round, its next
step would take that place. So each member brings its step and its recent failures to the round.
If one member has failed in a step that another is still in, the round gives no value: the member
that is in that step gets the error, and the member that has moved on joins the next round.

These tuples travel as they are, without the codec, and so arrive as plain tuples.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from chares.runtime.errors import Failure
from chares.runtime.steps import Step


class Fault(NamedTuple):
    """A call that raised an exception in a member."""

    step: Step
    error: Failure
    is_async: bool
    # If set, the member has gone on to a later batch of calls. The others may have been called by
    # another method in the failed one, as a leader's followers are.
    concerns_batch: bool = False

    @staticmethod
    def of(fields: Sequence[Any]) -> "Fault":
        return Fault(Step(*fields[0]), *fields[1:])

    def concerns(self, step: Step) -> bool:
        if self.concerns_batch:
            step = step._replace(method=self.step.method)
        return self.step in step.with_outer()


class Offer(NamedTuple):
    """What the members of a subtree bring to a round, besides their value."""

    error: Failure | None
    steps: tuple[Step, ...] = ()
    faults: tuple[Fault, ...] = ()


class Outcome(NamedTuple):
    error: Failure | None
    failed_steps: dict[Step, Failure]

    def error_for(self, step: Step | None) -> Failure | None:
        return self.failed_steps.get(step, self.error) if step else self.error


def offer_of(error: Failure | None, step: Step | None, faults: Iterable[Fault]) -> Offer:
    brought = [
        each._replace(concerns_batch=each.is_async and not _share_batch(step, each.step))
        for each in faults
        if not (step and each.concerns(step))
    ]
    return Offer(error, (step,) if step else (), tuple(brought))


def merge(left: Offer, right: Offer) -> Offer:
    steps = left.steps if left.steps == right.steps else tuple({*left.steps, *right.steps})
    return Offer(left.error or right.error, steps, left.faults + right.faults)


def decide(whole: Offer) -> Outcome:
    failed: dict[Step, Failure] = {}
    for fault in map(Fault.of, whole.faults):
        for step in filter(fault.concerns, map(Step._make, whole.steps)):
            failed.setdefault(step, fault.error)
    return Outcome(failed[min(failed)] if failed else whole.error, failed)


def must_join_again(outcome: Outcome, step: Step | None, own: Offer) -> bool:
    """Says whether the round was that of an earlier step, in which this member had failed."""
    failed = outcome.failed_steps
    is_ahead = any(fault.concerns(Step(*each)) for fault in own.faults for each in failed)
    return is_ahead and step != min(failed)


def likeliest(faults: list[Fault], step: Step | None) -> Fault:
    """Picks the fault that most likely kept a member out of a round of that step."""
    return next((each for each in faults if _share_batch(step, each.step)), faults[-1])


def _share_batch(one: Step | None, other: Step) -> bool:
    return one is not None and (one.rank, one.batch) == (other.rank, other.batch)
