"""Balances the load at intervals, as `--balance-every` asks. It runs on rank 0."""

import math

from chares.runtime.balancers import Balancer
from chares.runtime.futures import Future
from chares.runtime.placement import MAIN_ID
from chares.runtime.services.load_balancing import LoadBalancingService

# Before the next balance, the job runs at least this many times as long as the last one took.
_SPACING = 10


class BalanceTimer:
    """Chooses the moment for each periodic balance.

    A chare in an async method cannot move, and in most programs every chare is in one except when
    `main` wakes. So a balance that is due waits for that moment, for up to one more interval.
    """

    def __init__(
        self, load_balancing: LoadBalancingService, balancer: Balancer, seconds: float
    ) -> None:
        self._load_balancing, self._balancer, self._seconds = load_balancing, balancer, seconds
        self._scheduler = load_balancing.scheduler
        self._due = self._scheduler.clock() + seconds
        self._watched: Future | None = None

    def tick(self) -> float:
        """Starts a balance if one is due, and returns the time of the next tick."""
        now = self._scheduler.runner.now
        if now < self._due:
            return self._due
        if self._watched is None:
            self._watched = self._awaited_by_main() or Future("nothing")
            self._watched.watch(self._start)
            self._due = now + max(self._seconds, 0.01)
        else:
            self._start(self._watched)
        return self._due

    def _awaited_by_main(self) -> Future | None:
        for task in self._scheduler.runner.tasks:
            if (
                task.chare._chares_collection.id == MAIN_ID
                and task.waiting
                and not task.waiting.done
            ):
                return task.waiting
        return None

    def _start(self, watched: Future) -> None:
        if watched is self._watched:
            self._watched, self._due = None, math.inf
            self._scheduler.hold()
            self._load_balancing.spawn(self._balance(), "the periodic balance")

    async def _balance(self) -> None:
        began = self._scheduler.clock()
        await self._load_balancing.balance(self._balancer, force=False)
        now = self._scheduler.clock()
        self._due = now + max(self._seconds, _SPACING * (now - began))
