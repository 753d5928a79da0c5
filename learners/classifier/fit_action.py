"""The action of every stage that trains a classifier: it starts the fits, and uses their models."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Self

import chares
from chares.learners.classifier import reuse, validation
from chares.learners.classifier.calibrating import fitted_fields
from chares.learners.classifier.dealing import (
    drop_folds_shards,
    drop_other_shards,
)
from chares.learners.classifier.fitting import FitGroup, start
from chares.learners.classifier.models import Model, with_lexicon
from chares.learners.classifier.report import TrainingSummary
from chares.learners.classifier.stages import ClassifierStages
from chares.learners.classifier.waves import Waves
from chares.learners.data.store import Json
from chares.learners.engine.registry import models_of
from chares.learners.engine.stages import Build, Stage, TrainingAction
from chares.learners.engine.training import StepResult

_PASSES_TO_CALIBRATE = 500  # The last digits of a model's weights do not change its calibration.


class FitAction(TrainingAction[FitGroup]):
    """Trains a classifier's model, or those of its folds: to validate, calibrate or hold out."""

    def __init__(self, stages: ClassifierStages) -> None:
        self._stages, self._began = stages, 0.0

    async def create(self, build: Build, stage: Stage) -> FitGroup:
        stages = self._stages
        if stage is stages.train and not stages.sets_aside:
            return replace(FitGroup.of(stages, stage, None), waves=Waves.of(stages, 0))
        from chares.learners.classifier import folding

        assign = folding.for_validation if stage is stages.validate else folding.for_holding_out
        if stage is stages.completion:
            assign = folding.for_calibration
        elif stage is stages.train:
            assign = folding.for_setting_aside
        group = FitGroup.of(stages, stage, await assign(build, stages))
        group.pass_limit = _PASSES_TO_CALIBRATE if stage is stages.completion else None
        group.waves = Waves.of(stages, group.folds)
        return group

    @classmethod
    async def attach_all(
        cls, build: Build, started: Sequence[tuple[Self, Stage, FitGroup]]
    ) -> None:
        groups = [(group, action._stages) for action, _, group in started]
        for _, stages in groups:
            drop_other_shards(stages, {group.shards for group, _ in groups})
            for warning in stages.recipe.learner.data_warnings(stages.shape):
                build.warn(warning)
        await start(build, groups)
        for action, _, _ in started:
            action._began = chares.clock()

    def memory(self, training: FitGroup) -> float:
        shape = self._stages.shape
        classes = min(len(shape.classes) or 1, 16 if self._stages.recipe.is_tree else 256)
        return 4 * shape.features * classes * (training.folds or 1)

    async def step(self, build: Build, stage: Stage, training: FitGroup) -> StepResult:
        return await training.step(self._stages)

    async def finish(self, build: Build, stage: Stage, training: FitGroup) -> object:
        stages, seconds = self._stages, chares.clock() - self._began
        result: object = True
        if stage is stages.validate:
            parts = await training.validate(build.pool, stages)
            total = stages.recipe.scoring.combine
            result = {
                "folds": [asdict(total(fold)) for fold in parts],
                "pooled": asdict(total([part for fold in parts for part in fold])),
                "converged": all(each.converged for each in training.final_statuses()),
            }
        elif stage is stages.completion:
            result = await validation.calibration(stages, training.fold_scorers(build.pool, stages))
        elif stage is stages.hold_out:
            for fold in range(training.folds):
                model = await self._model(training, fold)
                model.to_stored().save(stage.folder / f"model-{fold}")
        elif stages.sets_aside:
            [only] = [each async for each in training.fold_scorers(build.pool, stages)]
            fields = fitted_fields(stages, only.scores(is_sample=True))
            model = with_lexicon(
                only.model, stages.lexicon_path, training.deals(stages)[0].weighting
            )
            result = self._save(model, training, seconds, fields)
        else:
            result = self._save(await self._model(training, 0), training, seconds, {})
        await reuse.record_reads(build.pool, stages, stage)
        drop_folds_shards(stage.folder)
        return result

    async def _model(self, training: FitGroup, fold: int) -> Model:
        stages, model = self._stages, await training.model(self._stages, fold)
        return with_lexicon(model, stages.lexicon_path, training.deals(stages)[fold].weighting)

    def _save(
        self, model: Model, training: FitGroup, seconds: float, fields: dict[str, Json]
    ) -> dict[str, object]:
        stages, recipe, statuses = self._stages, self._stages.recipe, training.final_statuses()
        warnings = recipe.learner.model_warnings(model.weights, stages.shape)
        upstream = models_of(recipe.upstream(), stages.context.built).values()
        stored = model.to_stored().holding("upstream", [each.to_stored() for each in upstream])
        stored.fields["signature"] = stages.digests.signature
        stored.fields.update(stages.image_fields() | fields)
        stored.save(stages.model_path)
        summary = TrainingSummary(
            strategy=training.strategy,
            shards=training.shards,
            passes=max(status.passes for status in statuses),
            objective=sum(status.objective for status in statuses),
            criterion=training.criterion,
            gap=max(*(status.gap for status in statuses), 0.0),
            converged=all(status.converged for status in statuses),
            seconds=seconds,
            kept=statuses[0].kept if recipe.stops_early else None,
        )
        return {"training": asdict(summary), "faults": warnings}
