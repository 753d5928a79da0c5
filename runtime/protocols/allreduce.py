"""Decides how a round of an allreduce ends, so that no round mixes the values of two steps.

A member's n-th round meets the others' n-th. If its method fails before it joins a round, its next
step would take that place. So each member brings its step and its recent failures to the round.
If one member has failed in a step that another is still in, the round gives no value: the member
that is in that step gets the error, and the member that has moved on joins the next round.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from chares.runtime.steps import Step

Error = tuple[Any, ...]  # It holds the parts of an encoded exception.


@dataclass(frozen=True)
class Fault:
    """A call that raised an exception in a member."""

    step: Step
    error: Error
    is_async: bool
    # If set, the member has gone on to a later batch of calls. The others may have been called by
    # another method in the failed one, as a leader's followers are.
    concerns_batch: bool = False

    def concerns(self, step: Step) -> bool:
        if self.concerns_batch:
            step = step._replace(method=self.step.method)
        return step == self.step


@dataclass
class Offer:
    """What the members of a subtree bring to a round."""

    value: Any = None
    error: Error | None = None  # It takes the value's place.
    steps: set[Step] = field(default_factory=set)
    faults: list[Fault] = field(default_factory=list)


@dataclass
class Outcome:
    value: Any
    error: Error | None
    failed_steps: dict[Step, Error]

    def error_for(self, step: Step | None) -> Error | None:
        return self.failed_steps.get(step, self.error) if step else self.error


def offer_of(value: Any, error: Error | None, step: Step | None, faults: list[Fault]) -> Offer:
    brought = [
        replace(each, concerns_batch=each.is_async and not _share_batch(step, each.step))
        for each in faults
        if each.step != step
    ]
    return Offer(value, error, {step} if step else set(), brought)


def merge(left: Offer, right: Offer, combine: Callable[[Any, Any], Any]) -> Offer:
    """The error of the lowest index wins, so that errors repeat as exactly as results do."""
    error = left.error or right.error
    value = None if error else combine(left.value, right.value)
    return Offer(value, error, left.steps | right.steps, left.faults + right.faults)


def decide(whole: Offer) -> Outcome:
    failed: dict[Step, Error] = {}
    for fault in whole.faults:
        for step in filter(fault.concerns, whole.steps):
            failed.setdefault(step, fault.error)
    error = failed[min(failed)] if failed else whole.error
    return Outcome(None if error else whole.value, error, failed)


def must_join_again(outcome: Outcome, step: Step | None, own_faults: list[Fault]) -> bool:
    """Whether the round was that of an earlier step, in which this member had failed."""
    failed = outcome.failed_steps
    is_ahead = any(fault.concerns(each) for fault in own_faults for each in failed)
    return is_ahead and step != min(failed)


def likeliest(faults: list[Fault], step: Step | None) -> Fault:
    """Picks the fault that most likely kept a member out of a round of that step."""
    return next((each for each in faults if _share_batch(step, each.step)), faults[-1])


def _share_batch(one: Step | None, other: Step) -> bool:
    return one is not None and (one.rank, one.batch) == (other.rank, other.batch)
