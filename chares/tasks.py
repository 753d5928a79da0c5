"""`submit` runs a function on whichever rank is free, and `map` applies one to many items."""

import inspect
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any

from chares.runtime.codec import Payload, UnsendableError, encode
from chares.runtime.futures import Future
from chares.runtime.job import rank
from chares.runtime.marshalling import name_of_function, pack_task
from chares.waiting import gather

_CHUNKS_A_RANK = 64


def submit(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
    """Starts `function(*args, **kwargs)` as a task, and returns a future for its result.

    The function may be `async`, and may submit tasks of its own.
    """
    packed = pack_task(function, args, kwargs)
    return rank.current().tasks.submit(packed, f"the task {name_of_function(function)}")


async def map(
    function: Callable[..., Any], /, *iterables: Iterable[Any], chunk: int | None = None
) -> list[Any]:
    """Applies a function to each item on whichever rank is free, and returns the results in order.

    Each task takes `chunk` items. If any fail, it raises the exception of the earliest.
    """
    pack_task(function, (), {})
    if not iterables or (chunk is not None and chunk < 1):
        raise ValueError("map needs something to map over, and a chunk of at least 1")
    here, items = rank.current(), list(zip(*iterables, strict=False))
    size = chunk or max(len(items) // (_CHUNKS_A_RANK * here.scheduler.ranks), 1)
    title = f"chares.map({name_of_function(function)})"
    futures: list[Future] = []

    def cancel_from(position: int, failed: Future | None = None) -> None:
        if failed is None or failed.failure is not None:
            later, futures[position:] = futures[position:], []
            for each in reversed(later):
                each.cancel()

    for start in range(0, len(items), size):
        # The items are copied only when their turn comes, as they may be large.
        pack = partial(_pack_chunk, function, items[start : start + size], start, title)
        futures.append(here.tasks.submit(pack, title))
        futures[-1].watch(partial(cancel_from, len(futures)))
    try:
        return [result for future in futures for result in await future]
    finally:
        cancel_from(0)


def _pack_chunk(
    function: Callable[..., Any], items: list[tuple[Any, ...]], start: int, title: str
) -> Payload:
    try:
        return encode([[_apply, function, items], {}])
    except UnsendableError:
        for position, item in enumerate(items, start):
            try:
                encode(item[0] if len(item) == 1 else item, copy=False)
            except UnsendableError as error:
                raise error.named(f"items[{position}]", f"of {title}") from None
        raise


def _apply(function: Callable[..., Any], items: list[tuple[Any, ...]]) -> object:
    # `starmap` would take the function's StopIteration for the end of the items.
    results = [function(*item) for item in items]
    kinds = {type(each) for each in results}
    return _awaited(results) if any(issubclass(x, Awaitable) for x in kinds) else results


async def _awaited(results: list[Any]) -> list[Any]:
    """Waits for all of a chunk's items, so that the earliest failure is the one that is raised."""

    async def outcome(result: Any) -> tuple[Any, Exception | None]:
        try:
            return await result if inspect.isawaitable(result) else result, None
        except Exception as error:
            return None, error

    outcomes = await gather(*(outcome(each) for each in results))
    for _, error in outcomes:
        if error is not None:
            raise error
    return [value for value, _ in outcomes]
