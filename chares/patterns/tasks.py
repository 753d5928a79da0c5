"""`as_completed` yields results as they finish, and `map` applies a function on all ranks."""

import functools
import inspect
import itertools
import sys
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any

import chares
from chares.chare import Chare
from chares.saved_names import saved_as


async def as_completed(*awaitables: Awaitable[Any]) -> AsyncIterator[tuple[int, Any]]:
    """Yields the position and result of each call or coroutine, as it finishes.

    If one has failed, its exception is raised in its turn. If the loop is left before that, the
    failure ends the job.
    """
    for awaitable in awaitables:
        if not inspect.isawaitable(awaitable):
            raise TypeError(
                f"as_completed takes calls and coroutines, not a {type(awaitable).__name__}; "
                "to pass a list of them, write as_completed(*calls)"
            )
    finished: deque[int] = deque()

    async def watch(position: int) -> Any:
        try:
            return await awaitables[position]
        finally:
            finished.append(position)

    outcomes = [chares.gather(watch(position)) for position in range(len(awaitables))]
    for _ in outcomes:
        await chares.until(lambda: finished)
        position = finished.popleft()
        [result] = await outcomes[position]
        yield position, result


async def map(
    function: Callable[..., Any], /, *iterables: Iterable[Any], chunk: int | None = None
) -> list[Any]:
    """Applies a function to each item on whichever rank is free, and returns the results in order.

    The function travels by name. Items go out `chunk` at a time, or else in shrinking chunks.
    """
    module = getattr(getattr(function, "__objclass__", function), "__module__", None)
    name = getattr(function, "__qualname__", "")
    if _find(module, name) is not function:
        raise TypeError(
            f"map sends its function by name, so define it with def at the top level: {function!r}"
        )
    if not iterables or (chunk is not None and chunk < 1):
        raise ValueError("map needs something to map over, and a chunk of at least 1")
    items = list(zip(*iterables, strict=False))
    results: list[Any] = [None] * len(items)
    workers = chares.create_group(_MapWorker)
    taken = 0
    # This rank hands out work only between its own chunks, so each other rank is given two at a
    # time.
    others = [worker for rank, worker in enumerate(workers) if rank != chares.rank()]
    failures: dict[int, Exception] = {}

    async def keep_busy(worker: Any) -> None:
        nonlocal taken
        while taken < len(items) and not failures:
            start = taken
            taken += chunk or max((len(items) - taken) // (16 * len(workers)), 1)
            part = slice(start, taken)
            try:
                results[part] = await worker.apply(module, name, items[part])
            except Exception as error:
                failures[start] = error

    await chares.gather(*(keep_busy(each) for each in [*others, workers[chares.rank()], *others]))
    await chares.destroy(workers)
    if failures:
        raise failures[min(failures)]
    return results


@saved_as("chares.patterns.tasks:_Worker")
class _MapWorker(Chare):
    """The group element that runs chunks of `map` on one rank."""

    def apply(self, module: str, name: str, items: list[tuple[Any, ...]]) -> list[Any]:
        function = _find(module, name)
        if function is None:
            raise LookupError(
                f"the function {name} is not defined on rank {chares.rank()}; define or import "
                "it at the top level of the program, before chares.run"
            )
        return list(itertools.starmap(function, items))


def _find(module: str | None, name: str) -> Any:
    home = sys.modules.get(module or "")
    return functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), home)
