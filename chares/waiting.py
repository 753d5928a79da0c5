"""The things that a coroutine can wait for, other than a call."""

import inspect
import os
from collections.abc import Awaitable, Callable, Hashable
from typing import Any

from chares.proxy import Proxy, address_of
from chares.runtime import scheduler
from chares.runtime.chare_base import PING
from chares.runtime.conditions import Condition
from chares.runtime.futures import Future
from chares.runtime.job import rank
from chares.runtime.placement import MAIN_ID
from chares.runtime.services import TIMEOUT_SECONDS


def gather(*awaitables: Awaitable[Any]) -> Awaitable[list[Any]]:
    """Returns the results of calls and coroutines, in order. The first failure raises at once."""
    here = scheduler.current()
    assert here.runner.latest is not None
    parts = []
    for awaitable in awaitables:
        if isinstance(awaitable, Future):
            parts.append(awaitable)
        elif inspect.isawaitable(awaitable):
            coroutine = awaitable if inspect.iscoroutine(awaitable) else _awaiting(awaitable)
            here.steps.prepare_children(here.runner.task)
            parts.append(here.spawn(coroutine, *here.runner.latest))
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


async def until(condition: Callable[[], object], /, *, key: Hashable = None) -> None:
    """Waits until `condition()` is true. It is tested after methods of this chare have run.

    With a `key`, it is tested only after this chare has called `notify(key)`.
    """
    if not callable(condition):
        raise TypeError(f"until takes a function, as in until(lambda: …), not {condition!r}")
    hash(key)
    while not condition():
        await Condition(condition, lambda: _describe(condition), key)


def notify(key: Hashable, /) -> None:
    """Has this chare's conditions that wait with this `key` tested, once the method has run."""
    runner = scheduler.current().runner
    assert runner.chare is not None
    runner.conditions.note_change(runner.chare, key)


def drain(proxy: Proxy, /) -> Awaitable[None]:
    """Returns when the calls that this chare has sent to a chare, array or group have started.

    A sender that awaits this every so many calls cannot outrun its receiver.
    """
    future = scheduler.current().call((*address_of(proxy, "drain"), PING))
    future.source = "chares.drain()"
    return future


def quiescence(*, timeout: float = TIMEOUT_SECONDS) -> Awaitable[None]:
    """Returns when nothing else is running, queued or in flight. A sleep does not count.

    After `timeout` seconds it raises a `TimeoutError` that names what is still running.
    """
    future = rank.current().quiescence.ask(0, "wait_for_quiet", float(timeout))
    future.source = "chares.quiescence()"
    return future


async def checkpoint(every_seconds: float = 0, *, timeout: float = TIMEOUT_SECONDS) -> None:
    """Marks a point at which `main` can be entered again, and saves every chare if one is due.

    A save is due `every_seconds` after the last. It first waits for quiescence, up to `timeout`.
    """
    here = rank.current()
    task = here.scheduler.runner.task
    is_main = task and (task.chare._chares_collection.id, task.method) == (MAIN_ID, "main")
    if here.coordinator is None or not is_main:
        raise RuntimeError("only main can checkpoint, because main is what a restart enters again")
    await here.coordinator.checkpoint(every_seconds, timeout)


async def _awaiting(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


def _describe(condition: Callable[[], object]) -> str:
    if not inspect.isfunction(condition):
        return str(condition)
    code = condition.__code__
    return f"the condition at {os.path.basename(code.co_filename)}, line {code.co_firstlineno}"
