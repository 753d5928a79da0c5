"""Shares the stages' stateless tasks out among the ranks."""

import itertools
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import chares
from chares.learners import console
from chares.learners.data import lexicon
from chares.learners.data.store import unwritten
from chares.learners.engine.hand import TaskWorker

_CHECKPOINT_SECONDS = 60


@chares.saved_as("chares:TaskPool")
@dataclass
class TaskPool:
    hands: Any = field(default_factory=lambda: chares.create_group(TaskWorker))
    # The purpose and the results so far of tasks that write no files. A checkpoint keeps them.
    kept: tuple[str, dict[int, Any]] | None = None

    async def write_missing(
        self, method: str, tasks: Sequence[tuple[Any, ...]], title: str
    ) -> None:
        """Each task writes the file that it names last, unless that is there."""
        missing = list(itertools.compress(tasks, unwritten(task[-1] for task in tasks)))
        await self.share_out(method, missing, title)

    async def share_out_and_keep(
        self, method: str, tasks: Sequence[tuple[Any, ...]], title: str, purpose: str
    ) -> list[Any]:
        """Runs tasks whose results are small, and resumes those of the same `purpose`."""
        if self.kept is None or self.kept[0] != purpose:
            self.kept = purpose, {}
        results = self.kept[1]
        missing = [number for number in range(len(tasks)) if number not in results]

        def keep(position: int, result: Any) -> None:
            results[missing[position]] = result

        await self.share_out(method, [tasks[number] for number in missing], title, keep)
        self.kept = None
        return [results[number] for number in range(len(tasks))]

    async def merge_keys(
        self, block_paths: list[str], total: int, least: int, folder: Path, title: str
    ) -> list[Path]:
        """Files that, end to end, hold in order the blocks' keys that are counted `least` times."""
        cuts = lexicon.choose_cuts(list(map(Path, block_paths)), total)
        parts = [folder / f"part-{number}" for number in range(len(cuts) + 1)]
        ranges = zip([b"", *cuts], [*cuts, None], parts, strict=True)
        tasks = [(block_paths, low, high, least, str(part)) for low, high, part in ranges]
        await self.write_missing("merge_keys", tasks, title)
        return parts

    async def share_out(
        self,
        method: str,
        tasks: Sequence[tuple[Any, ...]],
        title: str | None = None,
        consume: Callable[[int, Any], None] | None = None,
    ) -> list[Any]:
        """Runs a method of the crew once for each tuple of arguments, on whichever rank is free.

        Results are returned in order or, given `consume`, handed to it in order as they come. If
        tasks fail, the error is that of the first in order, as it would be on one rank. Work with a
        `title` is a stage that can resume, so the job can stop in the middle of it.
        """
        results: list[Any] = []
        finished: dict[int, Any] = {}
        errors: dict[int, Exception] = {}
        # Rank 0 hands out work only between tasks of its own, so each other rank holds a spare one.
        first, *others = self.hands
        idle = deque([*others, first, *others])
        hands, taken = len(idle), 0

        async def run(number: int, hand: Any, update: Callable[[float], None]) -> None:
            nonlocal taken
            try:
                finished[number] = await getattr(hand, method)(*tasks[number])
            except Exception as error:
                errors[number] = error
            try:
                while taken in finished:
                    (consume or results.insert)(taken, finished.pop(taken))
                    taken += 1
            except Exception as error:
                errors[taken] = error
            update(taken + len(finished))
            idle.append(hand)

        unseen = nullcontext(lambda _: None)
        with console.progress(title, len(tasks)) if title and tasks else unseen as update:
            for number in range(len(tasks)):
                await chares.until(lambda: idle)
                if errors:
                    break
                if title and taken:
                    await chares.checkpoint(every_seconds=_CHECKPOINT_SECONDS)
                chares.gather(run(number, idle.popleft(), update))
            await chares.until(lambda: len(idle) == hands or taken in errors)
            if errors:
                raise errors[taken]
        return results
