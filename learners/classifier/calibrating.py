"""Fits a model's probabilities and thresholds to its scores on examples that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chares.learners.classifier import models
from chares.learners.classifier.settings import ClassifierSettings, settings_named
from chares.learners.classifier.stages import ClassifierStages, Extracted
from chares.learners.classifier.thresholds import FEWEST_OF_A_LABEL, tuned_thresholds
from chares.learners.data import model_file
from chares.learners.data.blocks import Label, Labels, open_block
from chares.learners.data.store import Json
from chares.learners.engine.stages import Build, Stage
from chares.learners.engine.task_pool import Task, TaskWorker
from chares.learners.linear.calibration import MOST_OFFSETS, Calibration, calibrate
from chares.learners.linear.scorer import Candidates, Scorer
from chares.learners.metrics.classification import match_spellings
from chares.learners.metrics.ranking import are_right, true_labels
from chares.native.arrays import Doubles

_MOST_SCORES = 1 << 17  # A few parameters need no more than this.
_FEWEST_FOR_OFFSETS, _FEWEST_FOR_A_SLOPE = 2000, 400


@dataclass(frozen=True)
class HeldOutScores:
    truth: Labels
    candidates: Candidates

    @staticmethod
    def joined(parts: Sequence["HeldOutScores"]) -> "HeldOutScores":
        truth = Labels.joined([each.truth for each in parts])
        return HeldOutScores(truth, Candidates.joined([each.candidates for each in parts]))

    def indicators(self, labels: list[Label], multiple: bool) -> Doubles:
        """Returns an array like the scores, which is 1 where a label is right."""
        truth = true_labels(match_spellings(self.truth, labels, multiple), labels, multiple)
        return are_right(truth, self.candidates.numbers()).astype(np.float64)


def sampling_step(examples: int, classes: int, multiple: bool) -> int:
    """Returns `n`, where calibration needs only one in every `n` held-out examples."""
    has_offsets = multiple or classes <= MOST_OFFSETS
    fewest = _FEWEST_FOR_OFFSETS if has_offsets else _FEWEST_FOR_A_SLOPE
    return max(examples // max(_MOST_SCORES // classes, fewest), 1)


def calibration_of(found: HeldOutScores, labels: list[Label], multiple: bool) -> Calibration:
    truth = found.indicators(labels, multiple)
    is_known = truth.any(axis=1) | multiple  # A label that the model lacks says nothing of others.
    return calibrate(found.candidates.scores[is_known], truth[is_known], multiple)


def fitted_fields(stages: ClassifierStages, found: HeldOutScores) -> dict[str, Json]:
    """Returns the calibration as fields of the model, with any thresholds that follow from it.

    A model of fitted features answers with its likeliest label, unless the user has weighted the
    examples. Any other keeps its learner's own answers, which other programs can reproduce.
    """
    recipe, multiple = stages.recipe, stages.recipe.task == "multilabel"
    calibration = calibration_of(found, stages.shape.classes, multiple)
    fields = calibration.as_field()
    is_weighted = recipe.weight or getattr(recipe.learner, "class_weights", None)
    if recipe.has_fitted_features and any(calibration.offsets) and not (multiple or is_weighted):
        thresholds = -np.array(calibration.offsets) / calibration.slope
        # A label that was hardly met has a low offset, which would keep it from ever being given.
        is_met = found.indicators(stages.shape.classes, False).sum(axis=0) >= FEWEST_OF_A_LABEL
        thresholds[~is_met] = thresholds[is_met].mean() if is_met.any() else 0
        fields["thresholds"] = thresholds.tolist()
    return fields


@dataclass(frozen=True)
class ScoreDevBlock(Task[HeldOutScores]):
    name: str
    model: str
    block: str
    step: int

    def run(self, worker: TaskWorker) -> HeldOutScores:
        model = worker.cached(self.model, lambda: _scorer(self.model, settings_named(self.name)))
        block = open_block(Path(self.block))
        assert block.labels is not None
        chosen = np.arange(0, block.units, self.step)
        truth = Labels(block.labels.values, block.labels.codes[chosen])
        return HeldOutScores(truth, model.candidates(model.rows_of(block).take(chosen)))


async def on_dev(stages: ClassifierStages, build: Build, stage: Stage) -> dict[str, Json]:
    """Returns the fields to add to the model, given its scores on the development data."""
    recipe, dev = stages.recipe, Extracted.by(stages.extracts["dev"])
    classes, multiple = len(stages.shape.classes), recipe.task == "multilabel"
    step = 1 if recipe.tune_thresholds else sampling_step(dev.rows, classes, multiple)
    tasks = [ScoreDevBlock(stages.name, str(stages.model_path), x, step) for x in dev.blocks]
    return completing_fields(stages, HeldOutScores.joined(await build.pool.map(tasks)))


def completing_fields(stages: ClassifierStages, found: HeldOutScores) -> dict[str, Json]:
    """Returns the calibration and the tuned thresholds, as far as the spec asks for them."""
    recipe = stages.recipe
    fields = fitted_fields(stages, found) if recipe.calibrates else {}
    if recipe.tune_thresholds:
        given = found.truth, found.candidates, stages.shape.classes
        fields["thresholds"] = tuned_thresholds(recipe, *given)
    return fields


def _scorer(path: str, recipe: ClassifierSettings) -> Scorer:
    model = models.revive(model_file.read(Path(path), mapped=True), recipe)
    assert isinstance(model, Scorer)
    return model
