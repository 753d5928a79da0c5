"""Moves chares between ranks: one by name, or many by their measured load or at a sync point."""

import math
import operator
import sys
from collections.abc import Awaitable, Generator

from chares.proxy import Proxy, address_of
from chares.runtime.balancers import Balancer, refine
from chares.runtime.chare_base import PING, ChareBase, label
from chares.runtime.job.rank import current
from chares.runtime.placement import GROUPS, MAIN_ID
from chares.runtime.services import TIMEOUT_SECONDS
from chares.runtime.sync_points import SyncOptions


def migrate(proxy: Proxy, /, rank: int, *, timeout: float = TIMEOUT_SECONDS) -> Awaitable[None]:
    """Moves one chare, with the calls that wait for it. It starts now, awaited or not.

    A chare in the middle of an `async` method stays until the method returns. After `timeout`
    seconds, a `TimeoutError` names the methods that are still running.
    """
    here = current()
    collection, index = address_of(proxy, "migrate")
    name = collection.label(index)
    ranks = here.scheduler.ranks
    if collection.kind in GROUPS or collection.id == MAIN_ID:
        raise ValueError(f"cannot migrate {name}: the main chare and groups keep their ranks")
    if index is None:
        raise TypeError("migrate moves one chare; pick an element, or use chares.balance()")
    if not 0 <= operator.index(rank) < ranks:
        raise ValueError(f"cannot migrate {name} to rank {rank}: the job has 0 to {ranks - 1}")
    moved = here.migration.ask(
        0, "migrate", collection, index, operator.index(rank), float(timeout)
    )
    assert here.scheduler.runner.latest is not None
    caller = here.scheduler.runner.latest[0]
    if (caller._chares_collection.id, caller._chares_index) == (collection.id, index):
        return _OwnMigration(name)
    # The ping fails if the chare is already destroyed. If it is destroyed later, it needs no move.
    both = here.scheduler.gather([here.scheduler.call((collection, index, PING)), moved])

    async def wait() -> None:
        await both

    return here.migration.spawn(wait(), f"chares.migrate({name}, {rank})")


def balance(balancer: Balancer = refine, *, force: bool = False) -> Awaitable[int]:
    """Moves chares to even out the time that the ranks have measured. Returns how many moved.

    Unless `force` is set, nothing moves if the time saved would not cover the moves.
    """
    if not callable(balancer):
        raise TypeError(f"a balancer is a function, such as chares.greedy, not {balancer!r}")
    load_balancing = current().load_balancing
    return load_balancing.spawn(load_balancing.balance(balancer, force), "chares.balance()")


def set_load(chare: ChareBase, seconds: float) -> None:
    """Tells the next `balance` how long a chare will take, in place of the time that it has taken.

    A chare calls this on itself, where its past is no guide to its future.
    """
    if not isinstance(chare, ChareBase):
        raise TypeError(f"set_load takes the chare itself, as in set_load(self, 2.5): {chare!r}")
    if not 0 <= seconds < math.inf:
        raise ValueError(f"a load is a finite number of seconds, from 0 up, not {seconds!r}")
    chare._chares_load = float(seconds)


def pin(chare: ChareBase, pinned: bool = True) -> None:
    """Keeps a chare on its rank, or frees it again. A chare calls this on itself."""
    if not isinstance(chare, ChareBase):
        raise TypeError(f"pin takes the chare itself, as in pin(self): {chare!r}")
    addresses = current().scheduler.chare_table.pinned
    address = chare._chares_collection.id, chare._chares_index
    if not pinned:
        addresses.discard(address)
    elif chare._chares_collection.kind not in GROUPS:
        addresses.add(address)


async def at_sync(
    chare: ChareBase, /, *, every_seconds: float = 60, timeout: float = TIMEOUT_SECONDS
) -> None:
    """Waits until the job is quiet. Meanwhile the chare may be moved, and the job may be saved.

    After a move, the calling method starts again on the new rank. So it must keep its progress in
    attributes. A checkpoint is due `every_seconds` after the last.
    """
    here = current().scheduler
    task, frame = here.runner.task, sys._getframe(1)
    if task is None or task.chare is not chare:
        raise TypeError(f"at_sync takes the chare itself, as in at_sync(self): {chare!r}")
    if chare._chares_collection.kind in GROUPS or chare._chares_collection.id == MAIN_ID:
        raise TypeError(
            f"{label(chare)} cannot use at_sync, as the main chare and groups never move; "
            "main can await chares.balance() and chares.checkpoint()"
        )
    if not (every_seconds >= 0 and timeout >= 0):
        raise ValueError(f"at_sync cannot use {every_seconds=} and {timeout=}")
    from chares.loop_check import comes_before_work, problem_of

    if problem := problem_of(frame, getattr(type(chare), task.method) if task.call else None):
        raise TypeError(
            f"{label(chare)}.{task.method} starts again after at_sync has moved it, so {problem}"
        )
    was_past_sync, task.is_past_sync = task.is_past_sync, False
    if was_past_sync and comes_before_work(frame.f_code, frame.f_lineno):
        return  # This is the sync that has just ended. Another would leave it behind its peers.
    await here.sync_points.wait(SyncOptions(float(every_seconds), float(timeout)))


class _OwnMigration:
    """What `migrate` returns to the chare that is to move.

    Awaiting it would never end, so it raises.
    """

    def __init__(self, label: str) -> None:
        self._label = label

    def __await__(self) -> Generator[None, None, None]:
        raise RuntimeError(
            f"{self._label} cannot await its own migration, which waits for this method to "
            "return; call chares.migrate(self.proxy, rank) without await"
        )
