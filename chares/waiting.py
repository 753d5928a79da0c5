"""What a coroutine can wait for, besides a call."""

import inspect
from collections.abc import Awaitable
from typing import Any

from chares.runtime import scheduler
from chares.runtime.futures import Future, Site
from chares.runtime.job import rank
from chares.runtime.job.steward import STEWARDS
from chares.runtime.placement import MAIN_ID

_HOUR = 3600.0


def gather(*awaitables: Awaitable[Any]) -> Awaitable[list[Any]]:
    """The results of calls and coroutines, in order. The first to fail raises at once."""
    here = scheduler.current()
    assert here.latest is not None
    parts = []
    for awaitable in awaitables:
        if isinstance(awaitable, Future):
            parts.append(awaitable)
        elif inspect.iscoroutine(awaitable):
            parts.append(here.spawn(awaitable, here.latest))
        else:
            raise TypeError(
                f"gather takes calls and coroutines, not a {type(awaitable).__name__}; "
                "to pass a list of them, write gather(*calls)"
            )
    return here.gather(parts)


def sleep(seconds: float) -> Awaitable[None]:
    """Lets other methods run for a while. `sleep(0)` lets in those that are ready."""
    if not seconds >= 0:
        raise ValueError(f"cannot sleep for {seconds} seconds")
    return scheduler.current().sleep(seconds)


def quiescence(*, timeout: float = _HOUR) -> Awaitable[None]:
    """Returns when nothing else is running, queued or in flight. Sleepers do not count.

    After `timeout` seconds it raises a `TimeoutError` that names what is still running.
    """
    future = scheduler.current().call((STEWARDS, 0, "quiescence"), (float(timeout),), {})
    future.source = "chares.quiescence()"
    return future


async def checkpoint(every_seconds: float = 0, *, timeout: float = _HOUR) -> None:
    """Marks a point at which `main` can be entered again, and saves every chare if one is due.

    A save is due `every_seconds` after the last. It first waits for quiescence, up to `timeout`.
    """
    here = rank.current()
    task = here.scheduler.task
    if here.conductor is None or task is None or not _is_main(task.site):
        raise RuntimeError("only main can checkpoint, because main is what a restart enters again")
    await here.conductor.checkpoint(every_seconds, timeout)


def _is_main(site: Site) -> bool:
    return site[0].id == MAIN_ID and site[2] == "main"
