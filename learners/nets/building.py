"""Takes an image model through the stages of its plan that are not done."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np

from chares import InputError
from chares.learners import console
from chares.learners.crew import Crew
from chares.learners.hand import recipes
from chares.learners.nets import album, growing, marking
from chares.learners.nets.album import Album
from chares.learners.nets.circuit import Design
from chares.learners.nets.course import Course
from chares.learners.nets.layers.boltzmann import Machine
from chares.learners.nets.learners import Viewer
from chares.learners.nets.marking import Marks
from chares.learners.nets.model import ImageModel
from chares.learners.nets.plan import VisionPlan
from chares.learners.nets.problem import Practice, one_thread
from chares.learners.nets.report import Training, VisionReport
from chares.learners.spec.plan import Stage, model_path
from chares.learners.stacking import Shelf
from chares.learners.stepper import Stepper
from chares.learners.strategies.downpour import Habits
from chares.native.nets import Shape3

_TASK_PRODUCTS, _TASK_IMAGES = 2e9, 1024  # of scoring
# An exchange costs about so many multiplications a weight, and should be a small part of the work.
_EXCHANGE_PRODUCTS, _EXCHANGE_OVERHEAD, _EXCHANGE_SHARE, _LONGEST_INTERVAL = 250, 2e7, 0.1, 16
_ADAGRAD_RATE = 0.01


async def build(driver: Stepper, plan: VisionPlan, spool: Path) -> VisionReport:
    recipe, stages = plan.recipe, [*plan.pretrain, plan.train]
    if any(each.result() is None for each in plan.stages()):
        start = _start(plan)
        await _read(driver.crew, plan, "data", start.shape if start else None, spool)
        images = Album.open(plan.album("data"))
        for role in list(plan.reads)[1:]:  # now, so that a fault costs no training
            await _read(driver.crew, plan, role, images.shape, spool)
        _check(plan, images)
        below = start or growing.blank(images, getattr(recipe.learner, "patch", None))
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
    fields = {"name": plan.name, "model": str(model_path(plan.directory, plan.name))}
    fields |= plan.train.result() | {"stages": [each.result()["stages"] for each in stages]}
    scores = {"dev": None, "test": None} | (plan.evaluate.result() if plan.evaluate else {})
    report = VisionReport.from_json(fields | scores)
    for warning in report.warnings:
        console.warn(warning)
    return report


def _start(plan: VisionPlan) -> ImageModel | None:
    if (start := plan.recipe.start) is None:
        return None
    model: ImageModel = Shelf(recipes, plan.built).models([start])[start._key]
    if not all(isinstance(each, Machine) for each in model._layers):
        raise InputError(f"start= takes an RBM or a DeepBelief, and {start._title} is neither")
    return model


async def _read(crew: Crew, plan: VisionPlan, role: str, shape: Shape3 | None, spool: Path) -> None:
    stage, source = plan.reads[role], plan.recipe.sources()[role]
    if stage.result() is None:
        pieces, folder = (source.shaped(shape) if shape else source).split(spool), plan.begin(stage)
        if plan.recipe.classifies:
            marking.check_labelled(source)
        parts = [folder / f"part-{number}" for number in range(len(pieces))]
        tasks = [(plan.name, role, shape, x, str(y)) for x, y in zip(pieces, parts, strict=True)]
        await crew.write_missing("decode_images", tasks, stage.kind)
        album.join(plan.album(role), parts)
        stage.finish(True)
        for part in parts:
            part.unlink()


def _check(plan: VisionPlan, images: Album) -> None:
    if plan.recipe.classifies:
        for source in plan.recipe.sources().values():
            marking.check_labelled(source)
        if images.labels and len(images.labels.values) < 2:
            only = f"only the label {images.labels.values[0]!r}"
            raise InputError(f"{plan.recipe.data} has {only}, and a classifier needs two")


async def _train(
    driver: Stepper, plan: VisionPlan, stage: Stage, learner: Viewer, below: ImageModel
) -> None:
    name, recipe, folder = plan.name, plan.recipe, plan.begin(stage)
    images = Album.open(plan.album("data"))
    if name in driver.fittings and driver.fittings[name].purpose != folder.name:
        await driver.abandon(name)
    if name not in driver.fittings:
        problem, design = _draft(plan, stage, learner, below, images)
        pour = await recipe.parallel.pour(problem, _habits(learner, design), recipe.shards)
        pour.is_aside = False
        driver.fittings[name] = Course(folder.name, stage.kind, problem, pour)
    course: Course = driver.fittings[name]
    first = ImageModel.load(folder / "first")

    async def save(path: Path) -> ImageModel:
        if not np.isfinite(table := await course.pour.table()).all():
            raise course.diverged(f"epoch {-(-course.chunk // course.problem.chunks)}")
        with one_thread():
            model = growing.trained(first, course.problem.frozen, table)
        model.save(path)
        return model

    async def check() -> Marks:
        await save(path := folder / f"epoch-{course.chunk}")
        marks = await _score(driver.crew, plan, "dev", path)
        path.unlink()
        return marks

    with console.progress(stage.kind, 1) as update:
        await driver.solve(course, update, check if recipe.dev else None)
    model = await save(folder / "model")
    training = dataclasses.asdict(Training(stage.kind, course.epochs, course.pour.traffic()))
    figures = {"images": len(images.pixels), "summary": model._summary(), "stages": training}
    stage.finish(figures | {"warnings": _warnings(name, course, images)})
    (folder / "first").unlink()


def _draft(
    plan: VisionPlan, stage: Stage, learner: Viewer, below: ImageModel, images: Album
) -> tuple[Practice, Design]:
    """Writes the model that the stage starts from."""
    recipe, patch = plan.recipe, below._patch
    random = np.random.default_rng([recipe.seed, len(below._layers)])
    with one_thread():
        draft = learner.grow(below, images, random)
    model = dataclasses.replace(draft.model, _jitter=recipe.data.jitter, _votes=recipe.data.votes)
    model._design.check_size(learner.batch)
    model.save(stage.folder / "first")
    design = model._design.part(draft.frozen)
    patches = math.prod(size // patch for size in images.shape[:2]) if patch else 1
    problem = Practice(
        album=str(plan.album("data").relative_to(plan.directory)),
        first=str((stage.folder / "first").relative_to(plan.directory)),
        frozen=draft.frozen,
        goal=draft.goal,
        shape=design.table_shape,
        examples=len(images.pixels) * patches,
        epochs=recipe.epochs_of(learner),
        batch=learner.batch,
        rate=draft.rate,
        l1=getattr(learner, "l1", 0.0),
        l2=getattr(learner, "l2", 0.0),
        decorrelates=getattr(learner, "decorrelate", False),
        jitter=recipe.data.jitter,
        seed=int(random.integers(2**63)),
    )
    return problem, design


def _habits(learner: Viewer, design: Design) -> Habits:
    exchange = _EXCHANGE_PRODUCTS * design.weights + _EXCHANGE_OVERHEAD
    interval = math.ceil(exchange / _EXCHANGE_SHARE / (3 * design.products * learner.batch))
    return Habits(min(interval, _LONGEST_INTERVAL), _ADAGRAD_RATE)


async def _score(crew: Crew, plan: VisionPlan, role: str, model: Path) -> Marks:
    images, products = (
        len(Album.open(plan.album(role)).pixels),
        ImageModel.load(model)._design.products,
    )
    size = 64 * math.ceil(min(_TASK_PRODUCTS / products, _TASK_IMAGES) / 64)
    files = plan.name, role, str(model), str(plan.album(role))
    tasks: list[Any] = [(*files, [start, start + size]) for start in range(0, images, size)]
    return marking.total(await crew.share_out("score_images", tasks))


def _warnings(name: str, course: Course, images: Album) -> list[str]:
    if course.problem.goal != "labels" or images.labels is None:
        return []
    shares = np.bincount(images.labels.codes) / len(images.pixels)
    if course.epochs[-1].loss < -0.97 * (shares * np.log(shares)).sum():
        return []
    return [f"{name} has learned next to nothing; it needs more epochs, or else {course.advice()}"]
