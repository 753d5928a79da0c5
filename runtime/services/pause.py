"""A pause, in which every rank stops starting the user's methods and the network drains.

Chares move only in a pause. The quiescence detector on rank 0 grants one pause at a time.
"""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from chares.runtime.services.quiescence import QuiescenceService

T = TypeVar("T")


async def while_paused(quiescence: QuiescenceService, work: Callable[[], Awaitable[T]]) -> T:
    """Pauses the whole job while `work` runs on this rank."""
    await quiescence.ask(0, "begin_pause")
    try:
        result = await work()
    except Exception:  # A `finally` would also run when a failed job is torn down.
        await quiescence.ask(0, "end_pause")
        raise
    await quiescence.ask(0, "end_pause")
    return result
