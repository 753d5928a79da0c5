"""The pause: every rank stops starting methods, and the network drains.

Rank 0 grants one pause at a time. Its signals take the same tree as the waves do, so a wave that
starts after one finds every rank held, or every rank released.
"""

from collections import deque
from collections.abc import Awaitable, Callable
from typing import TypeVar

from chares.runtime.futures import Future
from chares.runtime.scheduler import Scheduler
from chares.runtime.services import Service

HOLD, RELEASE = "hold", "release"

T = TypeVar("T")


class Pauser(Service):
    ID = -4

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__(scheduler)
        # On rank 0: the pause under way, then those that wait. The watchman finishes the first.
        self.turns: deque[Future] = deque()

    async def during(self, work: Callable[[], Awaitable[T]]) -> T:
        """Pauses the job while `work` runs on this rank."""
        await self.ask(0, "pause")
        try:
            result = await work()
        except Exception:  # not `finally`, which would also run when a failed job is torn down
            await self.ask(0, "resume")
            raise
        await self.ask(0, "resume")
        return result

    async def pause(self) -> None:
        self.turns.append(drained := Future("the pause"))
        if len(self.turns) == 1:
            self.spread(HOLD)
        await drained

    def resume(self) -> None:
        self.turns.popleft()
        self.spread(RELEASE)
        if self.turns:
            self.spread(HOLD)

    def spread(self, signal: str) -> None:
        scheduler, post = self.scheduler, self.scheduler.post
        if signal == HOLD:
            scheduler.hold()
        else:
            scheduler.release()
        for child in post.tree.children():
            post.signal(child, (signal,))
        if scheduler.rank == 0:
            # Counted as a message, so that a wave already under way proves nothing.
            post.sent += 1
            post.received += 1
