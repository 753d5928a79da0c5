"""`as_completed` yields results as they finish."""

import inspect
from collections import deque
from collections.abc import AsyncIterator, Awaitable
from typing import Any

import chares


async def as_completed(*awaitables: Awaitable[Any]) -> AsyncIterator[tuple[int, Any]]:
    """Yields the position and result of each call or coroutine, as it finishes.

    If one has failed, its exception is raised in its turn. If the loop is left before that, the
    failure ends the job.
    """
    for awaitable in awaitables:
        if not (inspect.isawaitable(awaitable) or hasattr(awaitable, "add_done_callback")):
            raise TypeError(
                f"as_completed takes calls and coroutines, not a {type(awaitable).__name__}; "
                "to pass a list of them, write as_completed(*calls)"
            )
    finished: deque[int] = deque()

    async def watch(position: int) -> Any:
        try:
            each = awaitables[position]
            return await (each if inspect.isawaitable(each) else chares.wait_for(each, None))
        finally:
            finished.append(position)

    outcomes = [chares.gather(watch(position)) for position in range(len(awaitables))]
    for _ in outcomes:
        await chares.until(lambda: finished)
        position = finished.popleft()
        [result] = await outcomes[position]
        yield position, result
