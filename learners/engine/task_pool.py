"""The task pool, which runs the stages' stateless tasks on whichever rank is free."""

import functools
import itertools
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, cast

import chares
from chares.learners import console
from chares.learners.data.store import unwritten

_CHECKPOINT_SECONDS = 60

T = TypeVar("T")
ResultT = TypeVar("ResultT", covariant=True)


class Task(ABC, Generic[ResultT]):
    """A subclass is a frozen dataclass of values that can be sent, which a `Path` cannot."""

    @abstractmethod
    def run(self, worker: "TaskWorker") -> ResultT: ...


class FileTask(Task[None]):
    """It writes one file, and is skipped if that is there. That is how its stage resumes."""

    output: str


@chares.saved_as("chares:TaskWorker")
class TaskWorker(chares.Chare):
    """Each rank has one."""

    def __init__(self) -> None:
        self._cache: tuple[object, object] = None, None

    def __getstate__(self) -> dict[str, object]:
        """A checkpoint needs nothing of it, since all that it holds is a cache."""
        return {}

    def run(self, task: Task[T]) -> T:
        return task.run(self)

    def cached(self, key: object, make: Callable[[], T]) -> T:
        """Keeps one thing, such as a model, that the tasks of a stage all need."""
        if self._cache[0] != key:
            self._cache = None, None  # The old value is freed before the new one is made.
            self._cache = key, make()
        return cast(T, self._cache[1])


@chares.saved_as("chares:TaskPool")
@dataclass
class TaskPool:
    workers: Any = field(default_factory=lambda: chares.create_group(TaskWorker))
    # These are the key and the results so far of `map_resumably`, which a checkpoint keeps.
    kept: tuple[str, dict[int, Any]] | None = None

    async def on_every_rank(self, task: Task[T]) -> list[T]:
        results: list[T] = await self.workers.run(task)
        return results

    async def write_missing(self, tasks: Sequence[FileTask], title: str | None) -> None:
        missing = itertools.compress(tasks, unwritten(task.output for task in tasks))
        await self.map(list(missing), title)

    async def map_resumably(self, tasks: Sequence[Task[T]], title: str, key: str) -> list[T]:
        """Runs tasks whose results are small. After a restart, the same `key` resumes them."""
        if self.kept is None or self.kept[0] != key:
            self.kept = key, {}
        results = self.kept[1]
        missing = [number for number in range(len(tasks)) if number not in results]

        def keep(position: int, result: T) -> None:
            results[missing[position]] = result

        await self.map([tasks[number] for number in missing], title, keep)
        self.kept = None
        return [results[number] for number in range(len(tasks))]

    async def map(
        self,
        tasks: Sequence[Task[T]],
        title: str | None = None,
        consume: Callable[[int, T], None] | None = None,
    ) -> list[T]:
        """Returns the results in order or, given `consume`, hands them to it in order as they come.

        If tasks fail, the error is that of the first in order, as it would be on one rank. Work
        with a `title` shows its progress, and the job can stop in the middle of it.
        """
        results: list[T] = []
        finished: dict[int, T] = {}
        errors: dict[int, Exception] = {}
        # Rank 0 hands out work only between tasks of its own, so each other rank holds a spare one.
        workers = list(self.workers)
        others = range(1, len(workers))
        idle, busy = deque([*others, 0, *others]), Counter[int]()
        slots, taken = len(idle), 0

        def next_worker(left: int) -> int | None:
            """None of the last few tasks is a spare, since it would wait while a rank is free."""
            return next((each for each in idle if left >= len(workers) or not busy[each]), None)

        def has_worker(left: int) -> bool:
            return next_worker(left) is not None

        async def run(number: int, worker: int, update: Callable[[float], None]) -> None:
            nonlocal taken
            try:
                finished[number] = await workers[worker].run(tasks[number])
            except Exception as error:
                errors[number] = error
            try:
                while taken in finished:
                    (consume or results.insert)(taken, finished.pop(taken))
                    taken += 1
            except Exception as error:
                errors[taken] = error
            update(taken + len(finished))
            idle.append(worker)
            busy[worker] -= 1

        no_progress = nullcontext(lambda _: None)
        with console.progress(title, len(tasks)) if title and tasks else no_progress as update:
            for number in range(len(tasks)):
                left = len(tasks) - number
                await chares.until(functools.partial(has_worker, left))
                if errors:
                    break
                # Saving waits for the tasks in flight, and would leave the last to run alone.
                if title and taken and left >= len(workers):
                    await chares.checkpoint(every_seconds=_CHECKPOINT_SECONDS)
                idle.remove(worker := cast(int, next_worker(left)))
                busy[worker] += 1
                chares.gather(run(number, worker, update))
            await chares.until(lambda: len(idle) == slots or taken in errors)
            if errors:
                raise errors[taken]
        return results
