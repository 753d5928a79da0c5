"""Finds word classes by spherical k-means, which clusters the directions of vectors."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from chares import InputError
from chares.learners.data.model_file import StoredModel
from chares.learners.data.source import Input
from chares.learners.data.store import map_arrays, write_arrays
from chares.learners.embedding.recipe import Embedding
from chares.learners.embedding.vectors import Vectors
from chares.learners.engine.part import Part
from chares.learners.engine.pipeline import Built, Pipeline, PlanContext
from chares.learners.engine.recipe import Recipe
from chares.learners.engine.registry import models_of, recipes
from chares.learners.engine.report import Report, ReportBasics
from chares.learners.engine.stages import Build, Stage, settings_of
from chares.learners.engine.task_pool import FileTask, TaskWorker
from chares.learners.features.lookup import Lookup
from chares.learners.features.upstream import Upstream
from chares.learners.settings import whole_number
from chares.native.arrays import Floats, Ints

_MOST_CLASSES, _CELLS = 100_000, 1 << 20
_EPOCHS = 20
_SETTLED = 0.005  # It stops once no more than this share of the words change class.
_SMALLEST_POOL, _MOST_SPREAD, _TRIALS = 4096, 1024, 8
_NEAREST = 1e-9  # With this least distance, a row can be drawn even if all are alike.


@dataclass(frozen=True, init=False)
class KMeans:
    """Clusters the words once for each of the given numbers of classes, from coarse to fine."""

    counts: tuple[int, ...]

    def __init__(self, *counts: int) -> None:
        checked = (whole_number("KMeans", each, 2, _MOST_CLASSES) for each in counts or [256])
        object.__setattr__(self, "counts", tuple(dict.fromkeys(checked)))


@dataclass(frozen=True, kw_only=True)
class ClustersReport(Report):
    words: int
    classes: list[int]

    def training_lines(self) -> list[str]:
        return [f"{self.words:,} words in {' and '.join(f'{x:,}' for x in self.classes)} classes"]


@dataclass(frozen=True, kw_only=True)
class ClustersRecipe(Recipe[Lookup]):
    report_type = ClustersReport
    data: Vectors | Embedding
    learner: KMeans

    @classmethod
    def arguments(cls, learner: object) -> set[str]:
        return {"epochs"}

    @classmethod
    def convert(cls, given: dict[str, Any], folder: Path) -> dict[str, Any]:
        if not isinstance(data := given["data"], Vectors | Embedding):
            raise TypeError(f"KMeans takes an embedding or Vectors.load(path), not {data!r}")
        return given

    def inputs(self) -> list[Input]:
        return []

    def upstream(self) -> list[Upstream]:
        return [self.data]

    def pipeline(self, context: PlanContext) -> Pipeline:
        return _ClustersPipeline(self, context)

    def revive(self, stored: StoredModel) -> Lookup:
        return Lookup.revive(stored)


class Clusters(Part[Lookup, ClustersReport], learner=KMeans, recipe=ClustersRecipe):
    """The part that `learn` returns for `KMeans`."""

    def __call__(self, word: str | int) -> tuple[str, ...]:
        """Returns its class for each count, as in `("7/64", "310/512")`, if it has a vector."""
        return self.trained()(word)


class _ClustersPipeline(Pipeline):
    def __init__(self, recipe: ClustersRecipe, context: PlanContext) -> None:
        self.context, self._counts = context, recipe.learner.counts
        ingredients = context.upstream | settings_of(recipe, "learner", "epochs", "seed")
        summary = f"{recipe.learner} over {recipe.data.title}"
        self.train = context.stage("train", ingredients, self._train, summary)

    async def _train(self, build: Build, stage: Stage) -> int:
        name, built, counts = self.context.name, self.context.built, self._counts
        paths = {count: stage.folder / f"classes-{count}" for count in counts}
        tasks = [_Cluster(name, built, x, str(paths[x])) for x in sorted(counts, reverse=True)]
        await build.pool.write_missing(tasks, "cluster")
        [vectors] = models_of(recipes[name].upstream(), built).values()
        firsts = np.cumsum([0, *counts], dtype=np.int32)
        codes = [map_arrays(paths[x])[0]["classes"] + firsts[at] for at, x in enumerate(counts)]
        keys = vectors.encoded_words.take(np.tile(np.arange(len(vectors)), len(counts)))
        names = [f"{number}/{count}" for count in counts for number in range(count)]
        Lookup(keys, np.concatenate(codes), names).save(self.model_path)
        return len(vectors)

    def report(self, basics: ReportBasics) -> ClustersReport:
        words = self.train.result()
        return ClustersReport(**basics, warnings=[], words=words, classes=[*self._counts])


@dataclass(frozen=True)
class _Cluster(FileTask):
    """Sorts the words into one number of classes."""

    name: str
    built: dict[str, Built]
    count: int
    output: str

    def run(self, worker: TaskWorker) -> None:
        recipe = recipes[self.name]
        [vectors] = models_of(recipe.upstream(), self.built).values()
        if self.count > len(vectors):
            raise InputError(f"{self.count:,} classes are too many for {len(vectors):,} vectors")
        units = vectors.unit_vectors(np.arange(len(vectors)))
        classes = k_means(units, self.count, recipe.epochs or _EPOCHS, recipe.seed)
        write_arrays(Path(self.output), {"classes": classes})


def k_means(units: Floats, count: int, epochs: int, seed: int) -> Ints:
    """Returns each row's class. The centres start among the first rows, which are the commonest
    words and so the best trained."""
    pool = units[: max(10 * count, _SMALLEST_POOL)]
    centres = pool[_initial_centres(pool, count, np.random.default_rng([seed, count]))]
    classes = np.full(len(units), -1, np.int32)
    for _ in range(epochs):
        parts = np.array_split(units, len(units) * count // _CELLS + 1)
        before, classes = classes, np.concatenate([(x @ centres.T).argmax(axis=1) for x in parts])
        if (before != classes).mean() <= _SETTLED:
            break
        sums = np.stack([np.bincount(classes, axis, count) for axis in units.T], axis=1)
        lengths = np.linalg.norm(sums, axis=1, keepdims=True)
        np.divide(sums, lengths, out=centres, where=lengths > 0)  # An empty class keeps its centre.
    return classes.astype(np.int32)


def _initial_centres(pool: Floats, count: int, random: np.random.Generator) -> list[int]:
    """Chooses initial centres by greedy k-means++.

    A few rows are drawn by their distance from the centres so far, and the one that leaves the
    least total distance is chosen. Past `_MOST_SPREAD` centres, the rest are drawn uniformly.
    """
    chosen, distances = [], np.full(len(pool), 2.0)
    for _ in range(min(count, _MOST_SPREAD)):
        trials = random.choice(len(pool), _TRIALS, p=distances / distances.sum())
        left = np.clip(1 - pool[trials] @ pool.T, _NEAREST, distances)
        best = left.sum(axis=1).argmin()
        chosen.append(int(trials[best]))
        distances = left[best]
    others = random.permutation(np.setdiff1d(np.arange(len(pool)), chosen))
    return [*chosen, *others[: count - len(chosen)].tolist()]
