"""Plans an image model's stages: read, pre-train each RBM, train and evaluate."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np

from chares import InputError
from chares.learners.data import model_file
from chares.learners.data.images import Images, Scale
from chares.learners.data.images.model_input import SCALE_FIELD
from chares.learners.data.images.reader import ImagePiece
from chares.learners.data.model_file import StoredModel
from chares.learners.data.store import from_json
from chares.learners.engine import training_loop
from chares.learners.engine.input_changes import PiecewiseReading
from chares.learners.engine.pipeline import ROLE_TITLES, Pipeline, PlanContext
from chares.learners.engine.registry import models_of, recipes
from chares.learners.engine.report import ReportBasics, scores_from_json
from chares.learners.engine.stages import Build, Ingredients, Stage, remove_stage, settings_of
from chares.learners.engine.task_pool import FileTask, Task, TaskWorker
from chares.learners.metrics.classification import match_spellings
from chares.learners.vision import application, held_out, image_set
from chares.learners.vision.application import PartialImageScore
from chares.learners.vision.image_set import ImageSet
from chares.learners.vision.layered import LayeredModel
from chares.learners.vision.layers.boltzmann import BoltzmannLayer
from chares.learners.vision.model import ImageModel, with_preprocessing
from chares.learners.vision.settings import VisionReport, VisionSettings
from chares.learners.vision.training import TrainStage

# A task of scoring has about this many multiplications, and at most this many images.
_TASK_PRODUCTS, _TASK_IMAGES = 2e9, 1024
# The first release's caches hold development and test images that were each scaled by themselves.
_SCALING = {"the scaling of images": "as in training"}
_IMAGES = "album"  # This file holds a stage's image set. Checkpoints name it.


class VisionPipeline(Pipeline):
    def __init__(self, recipe: VisionSettings, context: PlanContext) -> None:
        self.recipe, self.context, sources = recipe, context, recipe.sources()
        self._digests = {x: {ROLE_TITLES[x]: context.fingerprint(y)} for x, y in sources.items()}
        data = self._digests["data"] | context.upstream
        self._reads: dict[str, Stage] = {}
        for role, source in sources.items():
            kind, ingredients = "read", data
            if role != "data":
                kind, ingredients = f"read {role}", data | self._digests[role] | _SCALING
            action, after = partial(self._read, role), [self._reads.get("data")]
            summary = f"the images of {source}"
            self._reads[role] = context.stage(kind, ingredients, action, summary, after, variant="")
        self.reads = list(self._reads.values())
        if fold := recipe.fold:
            ingredients, summary = data | {"the fold": repr(fold)}, f"the images without {fold}"
            self._reads["fold"] = context.stage(
                "split", ingredients, self._split, summary, self.reads, variant=str(fold)
            )
        self._stopping = recipe.early_stopping(self._scored_as("dev") if recipe.dev else "")
        self._plan_training(data | settings_of(recipe, "parallel", "shards", "seed"))
        self.evaluate_dev = self._scoring("evaluate dev", "dev")
        self.evaluate = self._scoring("evaluate", "test")

    def _plan_training(self, trained: Ingredients) -> None:
        recipe, fold, learners = self.recipe, self.recipe.fold, self.recipe.learners()
        trained = trained | {"the jitter": repr(recipe.data.jitter)}
        self._trainings: list[Stage] = []
        for number, learner in enumerate(learners, 1):
            epochs, is_last = recipe.epochs_of(learner), number == len(learners)
            if is_last:
                trained = trained | {"learner=": repr(learner), "epochs=": str(epochs)}
                trained["votes="] = str(recipe.data.votes)
            else:
                trained = trained | {f"RBM {number}": repr(learner)}
                trained[f"the epochs of RBM {number}"] = str(epochs)
            # RBMs see no labels, so the held-out classifiers share those of the whole model.
            is_shared = fold and fold.is_by_content and recipe.classifies and not is_last
            read = self._reads["fold" if fold and not is_shared else "data"]
            if fold and not is_shared:
                trained["the fold"] = repr(fold)
            below = self._trainings[-1] if self._trainings else None
            stage = self.context.stage(
                "train" if is_last else f"pre-train {number}",
                trained,
                TrainStage(self.recipe, self, learner, read.folder / _IMAGES, below),
                f"{learner} under {type(recipe.parallel).__name__}, epochs={epochs}",
                [*self.reads, read, below],
                self._stopping if is_last else {},
            )
            self._trainings.append(stage)
        self.train = self._trainings[-1]

    def _scored_as(self, role: str) -> str:
        source = self.recipe.sources()[role]
        return f"{self.context.fingerprint(source)} {source.votes} {source.jitter}"

    def _scoring(self, kind: str, role: str) -> Stage | None:
        if not (source := self.recipe.sources().get(role)):
            return None

        async def evaluate(build: Build, stage: Stage) -> object:
            return asdict(self.recipe.total(await self.score(build, role, self.model_path)))

        ingredients = self.train.ingredients | {ROLE_TITLES[role]: self._scored_as(role)} | _SCALING
        ingredients["metric="] = self.recipe.metric_digest()
        summary = f"the model's scores on {source}"
        return self.context.stage(
            kind, ingredients, evaluate, summary, [self.train], self._stopping
        )

    def images(self, role: str) -> ImageSet:
        return ImageSet.open(self._reads[role].folder / _IMAGES)

    @property
    def scale(self) -> Scale | None:
        scale: Scale | None = self._reads["data"].result()["scale"]
        return scale

    def start(self) -> LayeredModel | None:
        """Returns the RBMs that go under the learner's layers, if there are any."""
        if (start := self.recipe.start) is None:
            return None
        model: ImageModel = models_of([start], self.context.built)[start.identity]
        if not isinstance(model, LayeredModel) or {type(x) for x in model.layers} != {
            BoltzmannLayer
        }:
            raise InputError(f"start= takes an RBM or a DeepBelief, and {start.title} is neither")
        return model

    def _source(self, role: str) -> Images:
        """All the images are read at the shape and scale of the training data, or of `start=`."""
        source = self.recipe.sources()[role]
        if role != "data":
            source = source.shaped(self.images("data").shape).scaled(self.scale or "unit")
        elif start := self.start():
            source = source.shaped(start.shape)
            if scale := start.preprocessing.reading_scale:
                source = source.scaled(scale)
        return source if self.recipe.classifies else source.for_prediction()

    async def prepare(self, build: Build, replan: Callable[[], Sequence[Stage]]) -> None:
        """The first release's cache does not say at what scale it read the images.

        So they are read again. Its models get the scale, or are dropped if it misread the data.
        """
        read = self._reads["data"]
        if not read.is_done() or isinstance(read.result(), dict):
            return
        pieces, before = self._source("data").split(build.spool), self.images("data")
        is_same = len(before.pixels) == sum(len(piece.images) for piece in pieces)
        if self.recipe.classifies and before.labels:
            is_same &= set(before.labels.values) == {x for y in pieces for x in y.labels or ()}
        for stage in self._trainings:
            if not is_same:
                remove_stage(stage.folder)
            elif pieces[0].scale and (path := stage.folder / "model").exists():
                with_preprocessing(ImageModel.load(path), scale=pieces[0].scale).save(path)
        if not is_same:
            await training_loop.discard_outdated(build, [self.context.name], [])
        (read.folder / "result.json").unlink()

    async def _read(self, role: str, build: Build, stage: Stage) -> object:
        source = self._source(role)
        with PiecewiseReading(stage, self.recipe.sources()[role], build.spool):
            pieces = source.split(build.spool)
            if self.recipe.classifies:
                application.check_labelled(source)
            parts = [stage.folder / f"part-{number}" for number in range(len(pieces))]
            pairs = zip(pieces, map(str, parts), strict=True)
            tasks = [_Decode(self.context.name, role, *each) for each in pairs]
            await build.pool.write_missing(tasks, stage.kind)
        image_set.join(stage.folder / _IMAGES, parts)
        for part in parts:
            part.unlink()
        return {"scale": pieces[0].scale}

    async def _split(self, build: Build, stage: Stage) -> bool:
        images, fold = self.images("data"), self.recipe.fold
        assert fold is not None
        is_held_out = held_out.folds_of(images, fold) == fold.index
        if is_held_out.all():  # The images are all copies of one.
            is_held_out[:] = False
        image_set.write_subset(stage.folder / _IMAGES, images, np.flatnonzero(~is_held_out))
        if not fold.is_by_content:
            image_set.write_subset(stage.folder / "held-out", images, np.flatnonzero(is_held_out))
        return True

    def check_reads(self, build: Build) -> None:
        if not self.recipe.classifies:
            return
        for role, source in self.recipe.sources().items():
            application.check_labelled(source)
            known, labels = self.images("data").labels, self.images(role).labels
            assert known is not None
            assert labels is not None
            if len(known.values) < 2:
                only = f"only the label {known.values[0]!r}"
                raise InputError(f"{source} has {only}, and a classifier needs two")
            if set(known.values).isdisjoint(match_spellings(labels, known.values).values):
                raise InputError(
                    f"{source} has labels such as {labels.values[0]!r}, and none of the training "
                    f"data's, such as {known.values[0]!r}"
                )

    async def score(self, build: Build, role: str, model: Path) -> list[PartialImageScore]:
        """The role "fold" stands for the training images that the recipe leaves out."""
        path = self._reads[role].folder / ("held-out" if role == "fold" else _IMAGES)
        images = len(ImageSet.open(path).pixels)
        products = ImageModel.load(model).multiplications()
        size = 64 * math.ceil(min(_TASK_PRODUCTS / products, _TASK_IMAGES) / 64)
        source_role = "data" if role == "fold" else role
        task = partial(_Score, self.context.name, source_role, str(model), str(path))
        return await build.pool.map([task(at, at + size) for at in range(0, images, size)])

    async def score_held_out(self, build: Build) -> list[PartialImageScore]:
        return await self.score(build, "fold", self.model_path)

    def write_held_out(self, folder: Path) -> None:
        held_out.write_seen(folder, self.images("data"))

    def dev_score(self) -> float:
        assert self.evaluate_dev is not None
        return self.recipe.measure.read(scores_from_json(self.evaluate_dev.result()))

    def shard_count(self) -> int:
        traffic = self.train.result()["training"]["traffic"]
        return int(traffic.get("columns") or len(traffic["batches"]))

    def describe_chares(self) -> list[str]:
        return [self.recipe.parallel.describe()]

    def model_to_publish(self, below: Mapping[object, StoredModel]) -> StoredModel:
        """The cached model has no scale if it learned from bytes or from 0 to 1, so that it keeps
        the checksum by which stopped runs above it know it."""
        stored = model_file.read(self.model_path)
        stored.fields.setdefault(SCALE_FIELD, "unit")
        return stored

    def report(self, basics: ReportBasics) -> VisionReport:
        stages = [each.result()["training"] for each in self._trainings]
        scored = {"dev": self.evaluate_dev, "test": self.evaluate}
        fields = {role: stage and stage.result() for role, stage in scored.items()}
        fields |= {"stages": stages, "curve": stages[-1]["curve"]}
        return from_json(VisionReport, self.train.result() | fields | basics)


def _settings_named(name: str) -> VisionSettings:
    recipe = recipes[name]
    assert isinstance(recipe, VisionSettings)
    return recipe


@dataclass(frozen=True)
class _Decode(FileTask):
    name: str
    role: str
    piece: ImagePiece
    output: str

    def run(self, worker: TaskWorker) -> None:
        source = _settings_named(self.name).sources()[self.role]
        image_set.write_part(Path(self.output), source.load(self.piece))


@dataclass(frozen=True)
class _Score(Task[PartialImageScore]):
    name: str
    role: str
    model: str
    images: str
    first: int
    stop: int

    def run(self, worker: TaskWorker) -> PartialImageScore:
        recipe = _settings_named(self.name)
        model = worker.cached(self.model, lambda: ImageModel.load(self.model))
        some = ImageSet.open(Path(self.images)).part(self.first, self.stop)
        source = recipe.sources()[self.role]
        return application.score(model, source, some.pixels, some.labels, recipe.scoring)
