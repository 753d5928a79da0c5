"""The part of the driver that the families share: its crew, and the fits that it steps."""

import time
from collections.abc import Callable
from typing import Any, Protocol

import chares
from chares.learners.crew import Crew

# The fits are saved this often, unless that would take more than this share of the time.
_CHECKPOINT_SECONDS, _CHECKPOINT_SHARE = 10, 0.02


class Live(Protocol):
    """Training that is under way."""

    def is_done(self) -> bool: ...

    async def step(self, *context: Any, **more: Any) -> None:
        """A bounded amount of work, after which a checkpoint can be taken."""

    def progress(self) -> tuple[float, str]: ...


class Stepper(chares.Chare):
    def __init__(self) -> None:
        self.crew = Crew()
        self.fittings: dict[str, Any] = {}  # saved state that can be discarded, by its plan's name

    async def solve(
        self, fitting: Live, update: Callable[[float, str], None], *context: Any
    ) -> None:
        interval = float(_CHECKPOINT_SECONDS)
        while not fitting.is_done():
            await fitting.step(*context)
            update(*fitting.progress())
            before = time.perf_counter()
            await chares.checkpoint(every_seconds=interval)
            interval = max(interval, (time.perf_counter() - before) / _CHECKPOINT_SHARE)

    async def abandon(self, name: str) -> None:
        if name in self.fittings:
            await self.fittings.pop(name).discard()
