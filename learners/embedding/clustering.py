"""Word classes: k-means over the directions of some vectors."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from chares import InputError
from chares.learners.data.source import Input
from chares.learners.data.store import write_arrays
from chares.learners.embedding.vectors import Vectors
from chares.learners.engine.recipe import Recipe
from chares.learners.engine.report import Report
from chares.learners.engine.stages import Built, Plan, Stage, make_stage, settings_of
from chares.learners.settings import whole_number
from chares.native.arrays import Floats, Ints

_MOST_CLASSES, _CELLS = 100_000, 1 << 20
_SETTLED = 0.005  # the share of the words that may still be changing class
_SMALLEST_POOL, _MOST_SPREAD, _TRIALS = 4096, 1024, 8
_NEAREST = 1e-9  # so that something can be drawn even when all the rows are alike


@dataclass(frozen=True, init=False)
class KMeans:
    """Sorts the words into each of these numbers of classes, to give coarse ones and fine ones."""

    counts: tuple[int, ...]

    def __init__(self, *counts: int) -> None:
        checked = (whole_number("KMeans", each, 2, _MOST_CLASSES) for each in counts or [256])
        object.__setattr__(self, "counts", tuple(dict.fromkeys(checked)))


@dataclass(frozen=True, kw_only=True)
class ClustersRecipe(Recipe):
    data: Any  # vectors, or an embedding
    learner: KMeans

    def inputs(self) -> list[Input]:
        return []

    def upstream(self) -> list[Any]:
        return [self.data]


@dataclass(frozen=True, kw_only=True)
class ClustersPlan(Plan):
    recipe: ClustersRecipe
    built: Mapping[str, Built]

    def stages(self) -> list[Stage]:
        return [self.train]


@dataclass(frozen=True, kw_only=True)
class ClustersReport(Report):
    words: int
    classes: list[int]

    def _lines(self) -> list[str]:
        return [f"{self.words:,} words in {' and '.join(f'{x:,}' for x in self.classes)} classes"]


def plan_clusters(
    name: str,
    recipe: ClustersRecipe,
    directory: Path,
    upstream: dict[str, str],
    built: Mapping[str, Built],
) -> ClustersPlan:
    settings = settings_of(recipe, "learner", "epochs", "seed")
    train = make_stage(directory, name, "train", upstream, settings)
    return ClustersPlan(
        name=name, directory=directory, train=train, evaluate=None, recipe=recipe, built=built
    )


def write_classes(vectors: Vectors, count: int, epochs: int, seed: int, path: Path) -> None:
    if count > len(vectors):
        raise InputError(f"{count:,} classes are too many for {len(vectors):,} vectors")
    units = vectors._units(np.arange(len(vectors)))
    write_arrays(path, {"classes": k_means(units, count, epochs, seed)})


def k_means(units: Floats, count: int, epochs: int, seed: int) -> Ints:
    """The centres start among the first rows, which are the commonest words and the best known."""
    pool = units[: max(10 * count, _SMALLEST_POOL)]
    centres = pool[_far_apart(pool, count, np.random.default_rng([seed, count]))]
    classes = np.full(len(units), -1, np.int32)
    for _ in range(epochs):
        parts = np.array_split(units, len(units) * count // _CELLS + 1)
        before, classes = classes, np.concatenate([(x @ centres.T).argmax(axis=1) for x in parts])
        if (before != classes).mean() <= _SETTLED:
            break
        sums = np.stack([np.bincount(classes, axis, count) for axis in units.T], axis=1)
        lengths = np.linalg.norm(sums, axis=1, keepdims=True)
        np.divide(sums, lengths, out=centres, where=lengths > 0)  # an empty class stays put
    return classes.astype(np.int32)


def _far_apart(pool: Floats, count: int, random: np.random.Generator) -> list[int]:
    """Greedy k-means++: of a few rows drawn by their distance from those chosen so far, each is
    the one that leaves the least distance. Past a limit on that work, the rest are drawn evenly."""
    chosen, distances = [], np.full(len(pool), 2.0)
    for _ in range(min(count, _MOST_SPREAD)):
        trials = random.choice(len(pool), _TRIALS, p=distances / distances.sum())
        left = np.clip(1 - pool[trials] @ pool.T, _NEAREST, distances)
        best = left.sum(axis=1).argmin()
        chosen.append(int(trials[best]))
        distances = left[best]
    others = random.permutation(np.setdiff1d(np.arange(len(pool)), chosen))
    return [*chosen, *others[: count - len(chosen)].tolist()]
