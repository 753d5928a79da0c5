"""Fits a model's probabilities and thresholds to its scores on examples that it has not seen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from chares.learners.classifier import models
from chares.learners.classifier.settings import ClassifierSettings, settings_named
from chares.learners.classifier.stages import ClassifierStages, Extracted
from chares.learners.data import model_file
from chares.learners.data.blocks import Label, Labels, open_block
from chares.learners.data.label_sets import members
from chares.learners.data.store import Json
from chares.learners.engine.stages import Build, Stage
from chares.learners.engine.task_pool import Task, TaskWorker
from chares.learners.linear.calibration import Calibration, calibrate
from chares.learners.linear.model import Scorer
from chares.learners.metrics.classification import match_spellings
from chares.native.arrays import Doubles, Floats

_MOST_SCORES = 1 << 17  # A few parameters need no more than this.
_FEWEST_EXAMPLES = 2000
_FEWEST_OF_A_LABEL = 5  # With fewer held-out examples, a label gets no threshold of its own.
_CANDIDATES = 200  # About so many thresholds are tried, shared among the labels.


@dataclass(frozen=True)
class HeldOutScores:
    truth: Labels
    scores: Floats

    @staticmethod
    def joined(parts: Sequence["HeldOutScores"]) -> "HeldOutScores":
        truth = Labels.joined([each.truth for each in parts])
        return HeldOutScores(truth, np.concatenate([each.scores for each in parts]))

    def indicators(self, labels: list[Label], multiple: bool) -> Doubles:
        """Returns an array like the scores, which is 1 where a label is right."""
        truth, columns = match_spellings(self.truth, labels, multiple), Labels.of(labels).numbers()
        used, codes = np.unique(truth.codes, return_inverse=True)
        table = np.zeros((len(used), len(labels)))
        for row, value in enumerate(truth.values[at] for at in used):
            right = members(value) if multiple else [value]
            table[row, [columns[each] for each in right if each in columns]] = 1
        return table[codes]


def sampling_step(examples: int, classes: int) -> int:
    """Returns `n`, where calibration needs only one in every `n` held-out examples."""
    return max(examples // max(_MOST_SCORES // classes, _FEWEST_EXAMPLES), 1)


def calibration_of(found: HeldOutScores, labels: list[Label], multiple: bool) -> Calibration:
    truth = found.indicators(labels, multiple)
    is_known = truth.any(axis=1) | multiple  # A label that the model lacks says nothing of others.
    return calibrate(found.scores[is_known], truth[is_known], multiple)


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
        is_met = found.indicators(stages.shape.classes, False).sum(axis=0) >= _FEWEST_OF_A_LABEL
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
        return HeldOutScores(truth, model.scores(model.rows_of(block).take(chosen)))


async def on_dev(stages: ClassifierStages, build: Build, stage: Stage) -> dict[str, Json]:
    """Returns the fields to add to the model, given its scores on the development data."""
    recipe, dev = stages.recipe, Extracted.by(stages.extracts["dev"])
    labels, multiple = stages.shape.classes, recipe.task == "multilabel"
    step = 1 if recipe.tune_thresholds else sampling_step(dev.rows, len(labels))
    tasks = [ScoreDevBlock(stages.name, str(stages.model_path), x, step) for x in dev.blocks]
    found = HeldOutScores.joined(await build.pool.map(tasks))
    fields = fitted_fields(stages, found) if recipe.calibrates else {}
    if recipe.tune_thresholds and multiple:
        columns = zip(found.scores.T, found.indicators(labels, True).T, strict=True)
        fields["thresholds"] = [_best_for_f1(*each) for each in columns]
    elif recipe.tune_thresholds:
        fields["thresholds"] = _best_for_metric(recipe, found, labels)
    return fields


def _scorer(path: str, recipe: ClassifierSettings) -> Scorer:
    model = models.revive(model_file.read(Path(path), mapped=True), recipe)
    assert isinstance(model, Scorer)
    return model


def _best_for_f1(scores: Floats, truth: Doubles) -> float:
    """Returns the threshold that gives one label its best F1, or 0 if none is better than that."""
    cuts = np.append(0, _cuts_below(scores, truth > 0))
    ordered, right = np.sort(scores), np.sort(scores[truth > 0])
    given, found = (len(x) - x.searchsorted(cuts, side="right") for x in (ordered, right))
    return float(cuts[np.argmax(found / np.maximum(given + len(right), 1))])


def _best_for_metric(
    recipe: ClassifierSettings, found: HeldOutScores, labels: list[Label]
) -> list[float]:
    """Moves each label's threshold in turn. Of two labels, only the second needs one."""
    scoring, measure, thresholds = recipe.scoring, recipe.measure, np.zeros(len(labels))
    truth, right = match_spellings(found.truth, labels), found.indicators(labels, False) > 0

    def score(best: Labels) -> float:
        total = scoring.combine([scoring.partial_score(truth, best)])
        return measure.as_score(measure.read(total))

    for label in [1] if len(labels) == 2 else np.flatnonzero(right.any(axis=0)).tolist():
        others = found.scores - thresholds
        others[:, label] = -np.inf
        margins, rivals = found.scores[:, label] - others.max(axis=1), others.argmax(axis=1)
        cuts = _cuts_below(margins, right[:, label])
        step = math.ceil(len(cuts) / max(_CANDIDATES // (len(labels) - 1), 20)) or 1
        tried = sorted([0.0, *cuts[::step].tolist()], key=abs)  # A tie goes to the smaller move.
        scores = [score(Labels(labels, np.where(margins > x, label, rivals))) for x in tried]
        thresholds[label] = tried[int(np.argmax(scores))]
    return list(thresholds.tolist())


def _cuts_below(scores: NDArray[np.floating], is_right: NDArray[np.bool_]) -> Doubles:
    """Returns the points halfway from each right example's score down to a wrong one's.

    No other threshold can be the best, since it could be moved to put right more examples.
    """
    right, wrong = np.unique(scores[is_right]), np.unique(scores[~is_right])
    if not len(wrong):
        return right[:1] - np.ones(min(len(right), 1))
    below, firsts = np.unique(wrong.searchsorted(right), return_index=True)
    lower = np.where(below > 0, wrong[below - 1], right[firsts] - 1)
    return (right[firsts].astype(np.float64) + lower) / 2
