"""The attributes of a proxy, each of which calls one method."""

import math
import numbers
from typing import Any, NoReturn

from chares.reducers import Reducer
from chares.runtime import run_scope
from chares.runtime.chare_base import class_of
from chares.runtime.collective_steps import CollectiveChare, in_step, running_step
from chares.runtime.futures import CallTarget, Future, describe
from chares.runtime.marshalling import pack_arguments
from chares.runtime.reductions import COLLECT


class ProxyMethod:
    """A method of one chare, or of every element of an array or group."""

    __slots__ = ("_run", "_target")
    _priority: float = 0

    def __init__(self, run: run_scope.RunScope, target: CallTarget) -> None:
        self._run, self._target = run, target

    def __call__(self, /, *args: Any, **kwargs: Any) -> Future:
        """Sends the call now, and returns a future. Many elements give a list in index order."""
        return (self._run.scheduler or self._refuse()).call(self._target, args, kwargs, COLLECT)

    def send(self, /, *args: Any, **kwargs: Any) -> None:
        """Sends a call that has no reply. If the method raises, the job ends."""
        (self._run.scheduler or self._refuse()).send(self._target, args, kwargs)

    def reduce(self, reducer: Reducer, /, *args: Any, **kwargs: Any) -> Future:
        """Calls every element, and combines the results in a fixed tree over the indices."""
        if self._target[1] is not None:
            raise TypeError(
                f"{describe(self._target)} is on one chare; reduce needs an array or group"
            )
        return self._call(args, kwargs, name_of_reducer(reducer))

    def options(self, *, priority: float = 0) -> "ProxyMethod":
        """Returns this method with a priority. Lower runs sooner, and other calls have 0."""
        return GeneralMethod(self._run, self._target, checked_priority(priority))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ProxyMethod):
            return NotImplemented
        is_same_call = self._target == other._target and self._priority == other._priority
        return self._run is other._run and is_same_call

    def parts(self) -> list[object]:
        """Returns the proxy, the method's name and the priority, which the codec sends."""
        collection, index, method = self._target
        proxy = self._run.proxy_classes[class_of(collection)](collection, index)
        return [proxy, method, self._priority]

    def __hash__(self) -> int:
        return hash(self._target)

    def __repr__(self) -> str:
        return f"<method {describe(self._target)}>"

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any], reducer: str) -> Future:
        return (self._run.scheduler or self._refuse()).call(self._target, args, kwargs, reducer)

    def _refuse(self) -> NoReturn:
        self._run.refuse_call(describe(self._target))


class GeneralMethod(ProxyMethod):
    """A method that has a priority, or whose chare can call `allreduce` and so needs its steps."""

    __slots__ = ("_has_steps", "_priority")

    def __init__(self, run: run_scope.RunScope, target: CallTarget, priority: float = 0) -> None:
        self._run, self._target, self._priority = run, target, priority
        self._has_steps = issubclass(class_of(target[0]), CollectiveChare)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Future:
        return self._call(args, kwargs, COLLECT)

    def send(self, /, *args: Any, **kwargs: Any) -> None:
        here, target = self._run.scheduler or self._refuse(), self._target
        running = running_step.get()
        if running is not None and running.is_target(target):
            packed = pack_arguments(target, args, kwargs, may_wait=True)
            here.send(target, in_step(running.step, packed, target), None, priority=self._priority)
        else:
            here.send(target, args, kwargs, priority=self._priority)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any], reducer: str) -> Future:
        here, target = self._run.scheduler or self._refuse(), self._target
        if not self._has_steps:
            return here.call(target, args, kwargs, reducer, self._priority)
        packed = pack_arguments(target, args, kwargs, may_wait=True)
        step, future = here.steps.begin_call(target, here.runner.task, here.runner.chare)
        token = future.work = next(here.replies.tokens)
        here.send(target, in_step(step, packed, target), None, token, reducer, self._priority)
        here.replies.expected[token] = future
        return future


def name_of_reducer(reducer: object) -> str:
    if not isinstance(reducer, Reducer):
        raise TypeError(
            "reduce takes a reducer first: chares.SUM or its like, or a function of two values "
            f"decorated with @chares.reducer; found {reducer!r}"
        )
    return reducer.name


def checked_priority(priority: Any) -> float:
    if type(priority) not in (int, float):
        if isinstance(priority, bool) or not isinstance(priority, numbers.Real):
            raise TypeError(f"a priority is a number, and lower runs sooner; found {priority!r}")
        priority = int(priority) if isinstance(priority, numbers.Integral) else float(priority)
    if not -math.inf < priority < math.inf:
        raise ValueError(f"a priority must be finite, not {priority}")
    return priority  # type: ignore[no-any-return]
