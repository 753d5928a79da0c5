"""Takes an image model through the stages of its plan that are not done."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np

from chares import InputError
from chares.learners.data import model_file
from chares.learners.data.images import Images, Scale
from chares.learners.data.images.model_input import SCALE_FIELD
from chares.learners.data.images.reader import ImagePiece
from chares.learners.data.model_file import StoredModel
from chares.learners.data.store import from_json
from chares.learners.engine.hand import recipes
from chares.learners.engine.input_changes import PiecewiseReading
from chares.learners.engine.stacking import Shelf
from chares.learners.engine.stages import Stage, remove_stage
from chares.learners.engine.task_pool import TaskPool
from chares.learners.engine.training import Stepper
from chares.learners.metrics.confusion import Scores, respelt
from chares.learners.strategies.downpour.rules import DownpourDefaults
from chares.learners.vision import image_set, scoring
from chares.learners.vision.course import VisionLoop
from chares.learners.vision.image_set import ImageSet
from chares.learners.vision.layered import LayeredModel
from chares.learners.vision.layers.boltzmann import Machine
from chares.learners.vision.learner import ImageLearner, ImageProblem, StageSetup
from chares.learners.vision.model import ImageModel
from chares.learners.vision.plan import VisionPlan
from chares.learners.vision.report import StageTraining, VisionReport
from chares.learners.vision.scoring import Marks

_TASK_PRODUCTS, _TASK_IMAGES = 2e9, 1024  # of scoring


async def build(driver: Stepper, plan: VisionPlan, spool: Path) -> VisionReport:
    recipe, stages = plan.recipe, [*plan.pretrain, plan.train]
    if any(each.result() is None for each in plan.stages()) or not _knows_scale(plan):
        start = _start(plan)
        await _read(driver, plan, "data", _training_source(plan, start), spool)
        images, scale = ImageSet.open(plan.album("data")), _scale(plan)
        for role, source in list(recipe.sources().items())[1:]:  # now, so that no training is lost
            await _read(
                driver, plan, role, source.shaped(images.shape).scaled(scale or "unit"), spool
            )
        _check(plan, images)
        below: ImageModel | None = start
        for stage, learner in zip(stages, recipe.learners(), strict=True):
            if stage.result() is None:
                await _train(driver, plan, stage, learner, below)
            below = ImageModel.load(stage.folder / "model")
    await driver.abandon(plan.name)
    if plan.evaluate and plan.evaluate.result() is None:
        plan.begin(plan.evaluate)
        model, roles = plan.train.folder / "model", list(plan.reads)[1:]
        marks = {role: await _score(driver.crew, plan, role, model) for role in roles}
        plan.evaluate.finish({role: dataclasses.asdict(each) for role, each in marks.items()})
    trainings = [each.result()["training"] for each in stages]
    fields = plan.train.result() | {"stages": trainings, "curve": trainings[-1]["curve"]}
    scores = plan.evaluate.result() if plan.evaluate else {}
    return from_json(VisionReport, plan.naming | fields | scores)


def with_scale(plan: VisionPlan) -> StoredModel:
    """Returns the model to publish. That in the cache has no scale if it learned from bytes or
    from 0 to 1, so that it keeps the checksum by which stopped runs above it know it."""
    stored = model_file.read(plan.train.folder / "model")
    stored.fields.setdefault(SCALE_FIELD, "unit")
    return stored


def _start(plan: VisionPlan) -> ImageModel | None:
    if (start := plan.recipe.start) is None:
        return None
    model: ImageModel = Shelf(recipes, plan.built).models([start])[start.identity]
    if not isinstance(model, LayeredModel) or {type(x) for x in model._layers} != {Machine}:
        raise InputError(f"start= takes an RBM or a DeepBelief, and {start.title} is neither")
    return model


def _training_source(plan: VisionPlan, start: ImageModel | None) -> Images:
    if start is None:
        return plan.recipe.data
    source = plan.recipe.data.shaped(start.shape)
    return source.scaled(start._reading_scale) if start._reading_scale else source


def _scale(plan: VisionPlan) -> Scale | None:
    scale: Scale | None = plan.reads["data"].result()["scale"]
    return scale


def _knows_scale(plan: VisionPlan) -> bool:
    """The first release's cache does not say at what scale it read the images."""
    return isinstance(plan.reads["data"].result(), dict)


async def _read(driver: Stepper, plan: VisionPlan, role: str, source: Images, spool: Path) -> None:
    stage, is_labelled = plan.reads[role], plan.recipe.classifies
    if isinstance(stage.result(), dict):
        return
    folder = plan.begin(stage)
    with PiecewiseReading(stage, plan.recipe.sources()[role], spool):
        pieces = (source if is_labelled else source.for_prediction()).split(spool)
        if is_labelled:
            scoring.check_labelled(source)
        if stage.result() is not None:
            await _update_models(driver, plan, pieces)
        parts = [folder / f"part-{number}" for number in range(len(pieces))]
        tasks = [(plan.name, role, x, str(y)) for x, y in zip(pieces, parts, strict=True)]
        await driver.crew.write_missing("decode_images", tasks, stage.kind)
    image_set.join(plan.album(role), parts)
    stage.finish({"scale": pieces[0].scale})
    for part in parts:
        part.unlink()


async def _update_models(driver: Stepper, plan: VisionPlan, pieces: list[ImagePiece]) -> None:
    """Adds the scale to the first release's cached models, or drops them if it misread the data."""
    before, labels = ImageSet.open(plan.album("data")), {x for y in pieces for x in y.labels or ()}
    is_same = len(before.pixels) == sum(len(piece.images) for piece in pieces)
    if plan.recipe.classifies and before.labels:
        is_same &= set(before.labels.values) == labels
    if not is_same:
        await driver.abandon(plan.name)
    for stage in (*plan.pretrain, plan.train):
        if not is_same:
            remove_stage(stage.folder)
        elif pieces[0].scale and (path := stage.folder / "model").exists():
            dataclasses.replace(ImageModel.load(path), _scale=pieces[0].scale).save(path)


def _check(plan: VisionPlan, images: ImageSet) -> None:
    if plan.recipe.classifies:
        for source in plan.recipe.sources().values():
            scoring.check_labelled(source)
        if images.labels and len(images.labels.values) < 2:
            only = f"only the label {images.labels.values[0]!r}"
            raise InputError(f"{plan.recipe.data} has {only}, and a classifier needs two")
        for role, source in plan.recipe.sources().items():
            labels = ImageSet.open(plan.album(role)).labels
            assert labels is not None
            assert images.labels is not None
            known = images.labels.values
            if set(known).isdisjoint(respelt(labels, known).values):
                raise InputError(
                    f"{source} has labels such as {labels.values[0]!r}, and none of the training "
                    f"data's, such as {known[0]!r}"
                )


async def _train(
    driver: Stepper, plan: VisionPlan, stage: Stage, learner: ImageLearner, below: ImageModel | None
) -> None:
    name, recipe, folder = plan.name, plan.recipe, plan.begin(stage)
    images = ImageSet.open(plan.album("data"))
    course = await driver.resumed(name, stage)
    if course is None or not (folder / "first").exists():  # as when the cache has been deleted
        problem, habits = _write_first(plan, stage, learner, below, images)
    if course is None:
        pour = await recipe.parallel.pour(problem, habits, recipe.shards)
        span = problem.epochs, problem.chunks
        course = VisionLoop(folder.name, stage.kind, problem, pour, *span)

    async def save(path: Path) -> ImageModel:
        tables = list(map(course.finite, await course.graph.tables()))
        model: ImageModel = course.problem.trained(plan.directory, tables)
        model = dataclasses.replace(model, _scale=_scale(plan))
        model.save(path)
        return model

    async def check() -> tuple[str, float]:
        await save(path := folder / f"epoch-{course.chunk}")
        marks = await _score(driver.crew, plan, "dev", path)
        path.unlink()
        if isinstance(marks, Scores):
            return "accuracy", marks.accuracy
        return "squared error", marks.squared_error

    await driver.follow(name, course, stage.kind, check if recipe.dev else None)
    model = await save(folder / "model")
    training = dataclasses.asdict(StageTraining(stage.kind, course.curve, course.graph.traffic()))
    figures = {"images": len(images.pixels), "summary": model._summary(), "training": training}
    stage.finish(
        figures | {"warnings": _warnings(name, course, images) if learner.classifies else []}
    )
    (folder / "first").unlink()


def _write_first(
    plan: VisionPlan, stage: Stage, learner: ImageLearner, below: Any, images: ImageSet
) -> tuple[ImageProblem, DownpourDefaults]:
    """Writes the model that the stage starts from."""
    recipe, first, jitter = plan.recipe, stage.folder / "first", plan.recipe.data.jitter
    random = np.random.default_rng([recipe.seed, len(below._layers) if below else 0])
    album_path, path = (str(x.relative_to(plan.directory)) for x in (plan.album("data"), first))
    setup = StageSetup(images, below, (album_path, path), recipe.epochs_of(learner), jitter, random)
    outset = learner.outset(setup)
    dataclasses.replace(outset.model, _jitter=jitter, _votes=recipe.data.votes).save(first)
    return outset.exercise, dataclasses.replace(outset.habits, is_reported=True)


async def _score(crew: TaskPool, plan: VisionPlan, role: str, model: Path) -> Marks:
    images, products = (
        len(ImageSet.open(plan.album(role)).pixels),
        ImageModel.load(model)._products(),
    )
    size = 64 * math.ceil(min(_TASK_PRODUCTS / products, _TASK_IMAGES) / 64)
    files = plan.name, role, str(model), str(plan.album(role))
    tasks: list[Any] = [(*files, [start, start + size]) for start in range(0, images, size)]
    return scoring.total(await crew.share_out("score_images", tasks))


def _warnings(name: str, course: VisionLoop, images: ImageSet) -> list[str]:
    assert images.labels is not None
    shares = np.bincount(images.labels.codes) / len(images.pixels)
    if course.curve[-1].loss < 0.97 * course.problem.loss_of_guessing(shares):
        return []
    return [f"{name} has learned next to nothing; it needs more epochs, or else {course.advice()}"]
