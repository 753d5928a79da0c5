"""Services are the runtime's own groups. They call each other as chares do, even in a pause."""

from collections.abc import Coroutine
from typing import Any, ClassVar

from chares.runtime.chare_base import ChareBase
from chares.runtime.class_names import name_of
from chares.runtime.futures import Future
from chares.runtime.placement import GROUP, ChareCollection
from chares.runtime.reductions import COLLECT, WAIT
from chares.runtime.scheduler import Scheduler

# A wait that may never end is given this long, unless the user says otherwise.
TIMEOUT_SECONDS = 3600.0


class Service(ChareBase):
    """The base class of a group that has one element on each rank from the job's start."""

    ID: ClassVar[int]  # This is the id of its collection, which is negative.

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self._chares_collection = ChareCollection(self.ID, GROUP, 0, name_of(type(self)))
        self._chares_index, self._chares_load = scheduler.rank, 0.0
        scheduler.chare_table.register(self._chares_collection)[scheduler.rank] = self

    def ask(self, rank: int | None, method: str, *args: object) -> Future:
        """Calls this service on one rank. If `rank` is None, it calls all and gives a list."""
        target = self._chares_collection, rank, method
        return self.scheduler.call(target, args, {}, COLLECT)

    def reduce(self, reducer: str, method: str, *args: object) -> Future:
        """Calls this service on all ranks, and combines the answers in a tree."""
        return self.scheduler.call((self._chares_collection, None, method), args, {}, reducer)

    def call_all(self, method: str, *args: object) -> Future:
        return self.reduce(WAIT, method, *args)

    def spawn(self, coroutine: Coroutine[Any, Any, Any], title: str) -> Future:
        return self.scheduler.spawn(coroutine, self, title, title)
