"""Applies each fold's model to the examples that it was trained without."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from chares.learners.classifier.calibrating import (
    HeldOutScores,
    calibration_of,
    completing_fields,
    sampling_step,
)
from chares.learners.classifier.models import Model, score_answers, score_shard
from chares.learners.classifier.settings import settings_named
from chares.learners.classifier.stages import ClassifierStages
from chares.learners.classifier.thresholds import ENOUGH_TO_TUNE
from chares.learners.data.blocks import Label, Labels
from chares.learners.data.shards import Shard, open_folds, open_shard
from chares.learners.data.store import Json
from chares.learners.engine.task_pool import Task, TaskPool, TaskWorker
from chares.learners.linear.scorer import Scorer
from chares.learners.metrics.scoring import PartialScore
from chares.native.arrays import Longs


@dataclass(frozen=True)
class FoldOfShard:
    shard: str
    labels: list[Label]
    folds_file: str
    fold: int

    def open(self) -> tuple[Shard, Longs]:
        """Returns the shard, and those of its examples or sentences that the fold holds out."""
        shard = open_shard(Path(self.shard))
        return shard, np.flatnonzero(shard.of_units(open_folds(Path(self.folds_file))) == self.fold)


@dataclass(frozen=True)
class ScoreFold(Task[PartialScore]):
    name: str
    model: Model
    held: FoldOfShard

    def run(self, worker: TaskWorker) -> PartialScore:
        shard, units = self.held.open()
        scoring = settings_named(self.name).scoring
        return score_shard(self.model, scoring, shard, self.held.labels, units)


@dataclass(frozen=True)
class FoldScorer:
    pool: TaskPool
    stages: ClassifierStages
    model: Model
    shards: list[Path]
    folds_file: Path
    fold: int

    async def partial_scores(self) -> list[PartialScore]:
        return await self.pool.map([ScoreFold(self.stages.name, self.model, x) for x in self._held])

    def scores(self, is_sample: bool) -> HeldOutScores:
        """Returns each example's scores. It runs here, as sending the model would take longer."""
        assert isinstance(self.model, Scorer)
        examples = int(np.count_nonzero(open_folds(self.folds_file) == self.fold))
        sizes, parts = (examples, len(self.model.labels), self.model.multiple), []
        step = sampling_step(*sizes) if is_sample else 1
        if is_sample and self.stages.recipe.tune_thresholds:  # Each label needs its examples.
            step = max(examples // ENOUGH_TO_TUNE, 1)
        for held in self._held:
            shard, rows = held.open()
            assert shard.labels is not None
            if is_sample and shard.costs is not None:  # An example of no weight must sway nothing.
                rows = rows[shard.costs[rows] > 0]
            truth = Labels(held.labels, shard.labels[rows[::step]])
            found = self.model.candidates(shard.rows.take(rows[::step]))
            parts.append(HeldOutScores(truth, found))
        return HeldOutScores.joined(parts)

    @property
    def _held(self) -> list[FoldOfShard]:
        fold = list(self.stages.shape.labels), str(self.folds_file), self.fold
        return [FoldOfShard(str(shard), *fold) for shard in self.shards]


async def calibration(
    stages: ClassifierStages, folds: AsyncIterator[FoldScorer]
) -> dict[str, Json]:
    """Returns the fields to add to the model of all the data."""
    found = HeldOutScores.joined([fold.scores(is_sample=True) async for fold in folds])
    return completing_fields(stages, found)


async def partial_scores(
    stages: ClassifierStages, folds: AsyncIterator[FoldScorer]
) -> list[list[PartialScore]]:
    """Scores each fold. If the metric needs probabilities, the other folds calibrate them."""
    recipe = stages.recipe
    if not (recipe.calibrates and recipe.needs_probabilities):
        return [await fold.partial_scores() async for fold in folds]
    found, model = [], None
    async for fold in folds:
        found.append(fold.scores(is_sample=False))
        model = fold.model
    assert isinstance(model, Scorer)
    parts = []
    for own in found:
        others = HeldOutScores.joined([each for each in found if each is not own])
        model = replace(model, calibration=calibration_of(others, model.labels, model.multiple))
        given = own.truth, model.choose(*own.candidates), None, own.candidates
        parts.append([score_answers(model, recipe.scoring, *given)])
    return parts
