"""The part of the driver that the families share: its crew, and the fits that it steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import chares
from chares.learners import console
from chares.learners.engine.stages import Stage
from chares.learners.engine.task_pool import TaskPool

# The fits are saved this often, unless that would take more than this share of the time.
_CHECKPOINT_SECONDS, _CHECKPOINT_SHARE = 10, 0.02
_LEAST_ADVANCE = 0.001  # of the training, from one point of its curves to the next

Figures = dict[str, float | None]


@dataclass(frozen=True)
class StepResult:
    """What one step got through."""

    amount: float
    unit: str  # such as "words"
    curves: dict[str, list[Figures]]  # the new points of each
    is_notable: bool  # so that they are recorded, however small the step was


class Live(Protocol):
    """Training that is under way."""

    def is_done(self) -> bool: ...

    async def step(self, *context: Any, **more: Any) -> StepResult:
        """A bounded amount of work, after which a checkpoint can be taken."""

    def progress(self) -> tuple[float, str]: ...


class Stepper(chares.Chare):
    def __init__(self) -> None:
        self.crew = TaskPool()
        self.fittings: dict[str, Any] = {}  # saved state that can be discarded, by its plan's name

    async def solve(
        self, fitting: Live, update: Callable[[float, str], None], *context: Any
    ) -> None:
        interval, amount, began, recorded = float(_CHECKPOINT_SECONDS), 0.0, chares.clock(), -1.0
        while not fitting.is_done():
            before = chares.clock()
            stride = await fitting.step(*context)
            (done, state), now = fitting.progress(), chares.clock()
            amount += stride.amount
            update(done, f"{state}, {_rounded(amount / (now - began))} {stride.unit}/s")
            if stride.is_notable or done >= recorded + _LEAST_ADVANCE:
                recorded = done
                _record(stride, now - before)
            before = chares.clock()
            await chares.checkpoint(every_seconds=interval)
            interval = max(interval, (chares.clock() - before) / _CHECKPOINT_SHARE)

    async def resumed(self, name: str, stage: Stage) -> Any:
        """That part's course, if there is one for this stage. One for another is abandoned."""
        if name in self.fittings and self.fittings[name].purpose != stage.folder.name:
            await self.abandon(name)
        return self.fittings.get(name)

    async def follow(self, name: str, course: Live, title: str, *context: Any) -> None:
        self.fittings[name] = course
        with console.progress(title, 1) as update:
            await self.solve(course, update, name, *context)

    async def abandon(self, name: str) -> None:
        if name in self.fittings:
            await self.fittings.pop(name).discard()


def _record(stride: StepResult, seconds: float) -> None:
    rate = {f"{stride.unit}_per_second": round(stride.amount / seconds, 1)}
    for series, points in stride.curves.items():
        for point in points:
            chares.record(series, **point, **(rate if point is points[-1] else {}))


def _rounded(rate: float) -> str:
    size, suffix = next((x for x in [(1e9, "G"), (1e6, "M"), (1e3, "k")] if rate >= x[0]), (1, ""))
    return f"{float(f'{rate / size:.3g}'):g}{suffix}"
