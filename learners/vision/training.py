"""Trains one stage of an image model: an RBM, or the whole network."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from chares import saved_as
from chares.learners.data.images import Scale
from chares.learners.engine.epoch_loop import EpochAction, EpochLoop, Validation
from chares.learners.engine.stages import Build, Stage
from chares.learners.metrics.unlabelled import squared_error
from chares.learners.strategies.chunked_problems import MeteredTrainer
from chares.learners.vision.application import PartialImageScore
from chares.learners.vision.image_set import ImageSet
from chares.learners.vision.layered import LayeredModel
from chares.learners.vision.learner import ImageLearner, ImageProblem, StageSetup
from chares.learners.vision.model import ImageModel, with_preprocessing
from chares.learners.vision.settings import StageTraining, VisionSettings
from chares.native.arrays import Floats


class _Inputs(Protocol):
    """Training needs this much of the pipeline that plans it."""

    @property
    def scale(self) -> Scale | None: ...

    def start(self) -> LayeredModel | None: ...

    async def score(self, build: Build, role: str, model: Path) -> list[PartialImageScore]: ...


@saved_as("chares:VisionLoop")
class VisionLoop(EpochLoop[ImageProblem, MeteredTrainer]):
    def advice(self) -> str:
        return f"lower the rate from {self.problem.rate:g}{self.trainer.advice()}"


class TrainStage(EpochAction[VisionLoop]):
    """Trains the learner's layers on top of the model of the stage `below`."""

    def __init__(
        self,
        recipe: VisionSettings,
        pipeline: _Inputs,
        learner: ImageLearner,
        images: Path,
        below: Stage | None,
    ) -> None:
        self._recipe, self._pipeline, self._learner = recipe, pipeline, learner
        self._images, self._below = images, below

    async def create(self, build: Build, stage: Stage) -> VisionLoop:
        problem = self._write_initial_model(build, stage)
        strategy: Any = self._recipe.parallel  # The recipe has checked that it takes this problem.
        [trainer] = await strategy.start([problem], self._recipe.shards)
        return VisionLoop(problem, trainer, problem.epochs, problem.chunks)

    async def attach(self, build: Build, stage: Stage, training: VisionLoop) -> None:
        if not (stage.folder / "first").exists():  # The cache may have been deleted.
            self._write_initial_model(build, stage)

    def _write_initial_model(self, build: Build, stage: Stage) -> ImageProblem:
        recipe, path = self._recipe, stage.folder / "first"
        if self._below:
            below: LayeredModel | None = LayeredModel.load(self._below.folder / "model")
        else:
            below = self._pipeline.start()
        setup = StageSetup(
            images=ImageSet.open(self._images),
            below=below,
            images_path=build.relative(self._images),
            initial_model_path=build.relative(path),
            epochs=recipe.epochs_of(self._learner),
            jitter=recipe.data.jitter,
            random=np.random.default_rng([recipe.seed, len(below.layers) if below else 0]),
        )
        model, problem = self._learner.begin_stage(setup)
        with_preprocessing(model, jitter=setup.jitter, votes=recipe.data.votes).save(path)
        return problem

    def validation(self, build: Build, stage: Stage, loop: VisionLoop) -> Validation | None:
        recipe, is_last = self._recipe, stage.kind == "train"
        metric = recipe.measure if is_last else squared_error

        async def score() -> float:
            path = stage.folder / f"epoch-{loop.chunk}"
            self._model(build, loop, await loop.tables()).save(path)
            parts = await self._pipeline.score(build, "dev", path)
            path.unlink()
            return metric.read(recipe.total(parts))

        return Validation(metric, score, recipe.patience, selects=is_last) if recipe.dev else None

    async def write_model(self, build: Build, stage: Stage, loop: VisionLoop) -> dict[str, object]:
        model = self._model(build, loop, await loop.final_tables())
        images = ImageSet.open(self._images)
        model.save(stage.folder / "model")
        (stage.folder / "first").unlink()
        training = StageTraining(stage.kind, loop.curve, loop.trainer.traffic())
        warnings = []
        if self._learner.classifies and images.labels:
            shares = np.bincount(images.labels.codes) / len(images.pixels)
            if not loop.curve[-1].loss < 0.97 * loop.problem.loss_of_guessing(shares[shares > 0]):
                advice = f"it needs more epochs, or else {loop.advice()}"
                warnings.append(f"{stage.part} has learned next to nothing; {advice}")
        sizes = {"images": len(images.pixels), "summary": model.summary()}
        return {**sizes, "training": asdict(training), "warnings": warnings}

    def _model(self, build: Build, loop: VisionLoop, tables: list[Floats]) -> ImageModel:
        model = loop.problem.trained(build.directory, tables)
        return with_preprocessing(model, scale=self._pipeline.scale)
