"""A chare on every rank that does the stages' stateless tasks, and the sharing out of those."""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import chares
from chares.learners import console
from chares.learners.data import blocks, lexicon, shards
from chares.learners.data.blocks import Block, Label, Labels, Summary
from chares.learners.data.extract import extract_piece
from chares.learners.data.store import write_arrays
from chares.learners.embedding import corpus, graph
from chares.learners.linear.model import LinearModel
from chares.learners.metrics.scoring import Part, score
from chares.learners.spec.recipe import ClassifierRecipe, Recipe
from chares.native.arrays import Floats

_CHECKPOINT_SECONDS = 60

# Every rank imports the spec, so a task names its recipe and finds it here.
recipes: dict[str, Recipe] = {}


@contextmanager
def working_on(named: Mapping[str, Recipe]) -> Iterator[None]:
    recipes.update(named)
    try:
        yield
    finally:
        for name in named:
            del recipes[name]


class Hand(chares.Chare):
    """A task that writes a file is skipped if the file is there, which resumes its stage."""

    def __init__(self) -> None:
        self._load_model = functools.lru_cache(maxsize=1)(lambda path: LinearModel.load(Path(path)))

    def extract(self, name: str, role: str, piece: Any, path: str) -> Summary:
        if not os.path.exists(path):
            blocks.write_block(Path(path), _extract(name, role, piece, None, labelled=True))
        return blocks.summarise(blocks.open_block(Path(path)))

    def merge_keys(
        self, block_paths: list[str], low: bytes, high: bytes | None, least: int, path: str
    ) -> None:
        counted = lexicon.merge_partition(list(map(Path, block_paths)), low, high, least)
        lexicon.write_keys(Path(path), *counted)

    def number_keys(self, lexicon_path: str, block_path: str, path: str) -> int:
        """Returns how many of the block's non-zeros the lexicon keeps."""
        keys, counts = blocks.counted_keys(Path(block_path))
        ids = lexicon.ids_in(lexicon.open_keys(Path(lexicon_path)), keys)
        if not os.path.exists(path):
            places = lexicon.open_numbers(Path(lexicon_path))
            write_arrays(Path(path), {"ids": np.where(ids >= 0, places[ids], ids)})
        return int(counts[ids >= 0].sum())

    def deal(
        self,
        number: int,
        count: int,
        numbered: list[list[str]],
        labels: list[Label],
        columns: int | None,
        path: str,
    ) -> None:
        """Given the number of `columns`, it deals those, and otherwise the rows."""
        pairs = [(Path(block), Path(ids)) for block, ids in numbered]
        if columns is None:
            shards.write_rows(Path(path), number, count, pairs, labels)
        else:
            shards.write_columns(Path(path), number, count, pairs, labels, columns)

    def score_fold(
        self, model: LinearModel, labels: list[Label], shard_path: str, fold: int, folds: int
    ) -> Part:
        shard = shards.open_shard(Path(shard_path))
        held = np.flatnonzero(shard.held_out(fold, folds))
        if shard.labels is not None:
            return score(model, shard.rows.take(held), Labels(labels, shard.labels[held]))
        assert shard.targets is not None
        return score(model, shard.rows.take(held), shard.targets[held])

    def score_block(self, model_path: str, block_path: str) -> Part:
        return _score(self._load_model(model_path), blocks.open_block(Path(block_path)))

    def score_piece(self, model_path: str, name: str, piece: Any) -> Part:
        model = self._load_model(model_path)
        return _score(model, _extract(name, "test", piece, model, labelled=True))

    def apply(self, model_path: str, name: str, piece: Any) -> Floats:
        model = self._load_model(model_path)
        return model.scores(model.rows_of(_extract(name, "test", piece, model, labelled=False)))

    def count_words(self, *task: Any) -> None:
        corpus.count_words(*task)

    def encode_words(self, *task: Any) -> None:
        corpus.encode_words(*task)

    def read_edges(self, *task: Any) -> None:
        graph.read_edges(*task)

    def walk(self, *task: Any) -> None:
        graph.walk(*task)


@dataclass
class Crew:
    hands: Any = field(default_factory=lambda: chares.create_group(Hand))
    # The stages' progress is in their files. Saving this count is what shows it to a supervisor,
    # which gives up on a job that keeps failing with nothing new in its checkpoints.
    chances: int = 0

    async def write_missing(
        self, method: str, tasks: Sequence[tuple[Any, ...]], title: str
    ) -> None:
        """Each task writes the file that it names last, unless that is there."""
        missing = [task for task in tasks if not os.path.exists(task[-1])]
        await self.share_out(method, missing, title)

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
        `title` is a stage that resumes from its files, so the job can stop in the middle of it.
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
                    self.chances += 1
                    await chares.checkpoint(every_seconds=_CHECKPOINT_SECONDS)
                chares.gather(run(number, idle.popleft(), update))
            await chares.until(lambda: len(idle) == hands or taken in errors)
            if errors:
                raise errors[taken]
        return results


def _extract(
    name: str, role: str, piece: Any, model: LinearModel | None, *, labelled: bool
) -> Block:
    recipe = recipes[name]
    assert isinstance(recipe, ClassifierRecipe)
    features = recipe.features_with(model.upstream) if model else recipe.features
    labelling = recipe.labelling(role) if labelled else None
    return extract_piece(getattr(recipe, role), piece, features, recipe.label, labelling)


def _score(model: LinearModel, block: Block) -> Part:
    return score(model, model.rows_of(block), block.labels or block.targets)
