"""Deals the extracted blocks into shards, with the values that the fitted features give them.

The folds of a model share its shards, unless a feature is fitted. Each fold then has a weighting
and shards of its own, so that nothing about its held-out examples can reach it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import chares
from chares.learners.classifier.settings import settings_named
from chares.learners.classifier.stages import ClassifierStages, Extracted
from chares.learners.data import lexicon
from chares.learners.data.blocks import Label, Magnitudes, counted_keys, magnitudes_of
from chares.learners.data.shards import open_blocks, open_folds, write_columns, write_rows
from chares.learners.data.store import unwritten, write_arrays
from chares.learners.data.weighting import Weighting
from chares.learners.engine.task_pool import FileTask, Task, TaskPool, TaskWorker
from chares.learners.features.statistics import TrainingSet, fit_weighting
from chares.learners.fingerprints.digests import file_stamp
from chares.native.features import KeyIndex

# Each block comes with the file of its keys' ids.
NumberedBlocks = list[tuple[str, str]]


@dataclass(frozen=True)
class NumberKeys(Task[int]):
    """Writes the lexicon's id for each key of a block. Returns how many non-zeros have one."""

    lexicon: str
    block: str
    output: str

    def run(self, worker: TaskWorker) -> int:
        keys, counts = counted_keys(Path(self.block))
        path = chares.refresh(self.lexicon)
        index = worker.cached([path, file_stamp(path)], lambda: KeyIndex(lexicon.open_keys(path)))
        ids = index.match(keys)
        if not chares.refresh(self.output).exists():
            places = lexicon.open_numbers(path)
            write_arrays(Path(self.output), {"ids": np.where(ids >= 0, places[ids], ids)})
        return int(counts[ids >= 0].sum())


@dataclass(frozen=True)
class FitWeighting(FileTask):
    name: str
    lexicon: str
    numbered: NumberedBlocks
    classes: list[Label]
    least: int
    held_out: tuple[str, int] | None  # It names the file of folds, and the one to leave out.
    output: str

    def run(self, worker: TaskWorker) -> None:
        recipe, path = settings_named(self.name), Path(self.lexicon)
        keys, places = lexicon.open_keys(path), lexicon.open_numbers(path)
        training = TrainingSet(_paths(self.numbered), len(keys), self.classes)
        if self.held_out:
            is_kept = open_folds(Path(self.held_out[0])) != self.held_out[1]
            training = replace(training, is_kept=is_kept)
        weighting = fit_weighting(recipe.features, training, keys, places, self.least)
        if recipe.start:
            weighting = recipe.start.keeping_scales(weighting, keys, places)
        weighting.write(Path(self.output))


@dataclass(frozen=True)
class MeasureBlock(Task[Magnitudes]):
    weighting: str
    numbered: tuple[str, str]

    def run(self, worker: TaskWorker) -> Magnitudes:
        [(_, block, ids)] = open_blocks(_paths([self.numbered]))
        rows = Weighting.open(Path(self.weighting)).of_block(block, ids)
        return magnitudes_of(replace(block, rows=rows))


@dataclass(frozen=True)
class WriteShard(FileTask):
    """Writes one of `count` shards. If the number of `columns` is given, it holds columns."""

    number: int
    count: int
    numbered: NumberedBlocks
    labels: list[Label]
    columns: int | None
    weighting: str | None
    output: str

    def run(self, worker: TaskWorker) -> None:
        shard = Path(self.output), self.number, self.count, _paths(self.numbered), self.labels
        weighting = Weighting.open(Path(self.weighting)) if self.weighting else None
        if self.columns is None:
            write_rows(*shard, weighting)
        else:
            write_columns(*shard, self.columns, weighting)


@dataclass(frozen=True)
class Deal:
    """Names the files that one model trains on."""

    stages: ClassifierStages
    # A fold with fitted features has the folder for its files, the file of folds, and its number.
    fold: tuple[Path, Path, int] | None = None

    @property
    def weighting(self) -> Path | None:
        return self._path("weighting") if self.stages.recipe.has_fitted_features else None

    @property
    def weighting_file(self) -> str | None:
        return str(self.weighting) if self.weighting else None

    def shards(self, count: int, by_columns: bool) -> list[Path]:
        kind = "columns" if by_columns else "shard"
        return [self._path(f"{kind}-{number}-of-{count}") for number in range(count)]

    def fitting_tasks(self) -> list[FileTask]:
        if self.weighting is None:
            return []
        stages, recipe = self.stages, self.stages.recipe
        classes = list(stages.label_counts) if recipe.task == "classification" else []
        held_out = (str(self.fold[1]), self.fold[2]) if self.fold else None
        inputs = str(stages.lexicon_path), numbered_blocks(stages), classes, max(recipe.prune, 1)
        return [FitWeighting(stages.name, *inputs, held_out, str(self.weighting))]

    def writing_tasks(self, count: int, by_columns: bool) -> list[FileTask]:
        shape, weighting = self.stages.shape, self.weighting_file
        columns = shape.features if by_columns else None
        inputs = numbered_blocks(self.stages), list(shape.labels), columns, weighting
        paths = enumerate(self.shards(count, by_columns))
        return [WriteShard(number, count, *inputs, str(path)) for number, path in paths]

    def _path(self, name: str) -> Path:
        if self.fold:
            return self.fold[0] / f"fold-{self.fold[2]}-{name}"
        return self.stages.lexicon.folder / name


def numbered_blocks(stages: ClassifierStages) -> NumberedBlocks:
    blocks = enumerate(stages.extracted.blocks)
    return [(block, str(stages.lexicon.folder / f"ids-{at}")) for at, block in blocks]


async def write_shards(
    pool: TaskPool, wanted: Sequence[tuple[Deal, int, bool]], title: str | None
) -> None:
    """Writes what is missing. Each deal comes with its count of shards, and whether by columns."""
    await pool.write_missing(_distinct(deal.fitting_tasks() for deal, _, _ in wanted), None)
    await pool.write_missing(_distinct(x.writing_tasks(y, z) for x, y, z in wanted), title)


def drop_other_shards(stages: ClassifierStages, counts: set[int]) -> None:
    for path in stages.lexicon.folder.glob("[cs]*-of-*"):
        if int(path.name.rpartition("-")[2]) not in counts:
            path.unlink()


def drop_folds_shards(folder: Path) -> None:
    for path in folder.glob("fold-*"):
        path.unlink()


async def write_dev_shard(pool: TaskPool, deal: Deal) -> tuple[Path, list[Label]]:
    """Writes the development data as one shard, and returns its path and its labels."""
    stages, weighting = deal.stages, deal.weighting_file
    dev, path = Extracted.by(stages.extracts["dev"]), stages.dev_shard
    if any(unwritten([path])):
        numbered = [(block, f"{path}-ids-{at}") for at, block in enumerate(dev.blocks)]
        await pool.write_missing(deal.fitting_tasks(), None)
        await pool.map([NumberKeys(str(stages.lexicon_path), *each) for each in numbered])
        await pool.map([WriteShard(0, 1, numbered, list(dev.labels), None, weighting, str(path))])
    return path, list(dev.labels)


def _distinct(lists: Iterable[list[FileTask]]) -> list[FileTask]:
    return list({task.output: task for tasks in lists for task in tasks}.values())


def _paths(numbered: NumberedBlocks) -> list[tuple[Path, Path]]:
    return [(Path(block), Path(ids)) for block, ids in numbered]
