"""The things that a coroutine can wait for, other than a call."""

import functools
import inspect
import math
import os
import sys
from collections.abc import Awaitable, Callable, Hashable
from contextvars import copy_context
from typing import TYPE_CHECKING, Any

from chares.proxy import Proxy, address_of
from chares.runtime import scheduler
from chares.runtime.chare_base import PING
from chares.runtime.conditions import Condition
from chares.runtime.futures import Future
from chares.runtime.job import rank
from chares.runtime.marshalling import name_of_function
from chares.runtime.placement import MAIN_ID
from chares.runtime.services import TIMEOUT_SECONDS

if TYPE_CHECKING:
    import concurrent.futures

    Waitable = Awaitable[Any] | concurrent.futures.Future[Any]


def gather(*awaitables: "Waitable") -> Future:
    """Returns the results of calls and coroutines, in order. The first failure raises at once."""
    hint = "; to pass a list of them, write gather(*calls)"
    return scheduler.current().gather([_future_of(each, "gather", hint) for each in awaitables])


async def wait_for(call: "Waitable", seconds: float | None) -> Any:
    """Returns the result of a call, a task, a coroutine or a `concurrent.futures.Future`.

    If it has not come within `seconds`, this cancels it and raises `TimeoutError`.
    """
    if seconds is not None and not seconds >= 0:
        raise ValueError(f"cannot wait for {seconds} seconds")
    here, future = scheduler.current(), _future_of(call, "wait_for", "")
    if seconds is not None and seconds < math.inf and not future.done:
        timer = here.sleep(seconds)
        timer.source = future.awaited()
        future.watch(lambda _: None if timer.done else timer.finish())
        try:
            await timer
        except GeneratorExit:
            if scheduler.running is here:  # Otherwise the job is over.
                here.cancellation.let_go(future)
            raise
        finally:
            here.timers.drop(timer)
        if future.cancel():
            raise TimeoutError(f"{timer.source} did not finish within {seconds:g} s")
    return await future


def to_thread(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
    """Starts blocking work on a thread, so that this rank's other methods can run meanwhile."""
    work = functools.partial(copy_context().run, function, *args, **kwargs)
    return scheduler.current().threads.run(work, f"{name_of_function(function)} on a thread")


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


def _future_of(waitable: Any, taker: str, hint: str) -> Future:
    here = scheduler.current()
    if isinstance(waitable, Future):
        return waitable
    if (module := sys.modules.get("concurrent.futures")) and isinstance(waitable, module.Future):
        return here.threads.follow(waitable, "a concurrent.futures.Future")
    if not inspect.isawaitable(waitable):
        raise TypeError(
            f"{taker} takes calls and coroutines, not a {type(waitable).__name__}{hint}"
        )
    assert here.runner.latest is not None
    here.steps.prepare_children(here.runner.task)
    coroutine = waitable if inspect.iscoroutine(waitable) else _awaiting(waitable)
    return here.spawn(coroutine, *here.runner.latest)


async def _awaiting(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


def _describe(condition: Callable[[], object]) -> str:
    if not inspect.isfunction(condition):
        return str(condition)
    code = condition.__code__
    return f"the condition at {os.path.basename(code.co_filename)}, line {code.co_firstlineno}"
