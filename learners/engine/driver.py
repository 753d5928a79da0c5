"""The driver: the main chare of every build, which runs the stages that are not done.

The stages around training resume from their files. Only training needs checkpoints.
"""

import dataclasses
import errno
import functools
import platform
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

import chares
from chares.learners import console, migration
from chares.learners.data.model_file import PROVENANCE, StoredModel
from chares.learners.data.store import write_json
from chares.learners.engine import run_directory, training_loop
from chares.learners.engine.planner import Planner
from chares.learners.engine.recipe import Recipes
from chares.learners.engine.registry import recipes, working_on
from chares.learners.engine.report import Report
from chares.learners.engine.selection import Plan
from chares.learners.engine.stages import (
    Build,
    Stage,
    TrainingAction,
    remove_stage,
    with_prerequisites,
)
from chares.learners.engine.task_pool import TaskPool
from chares.learners.engine.training import Training

# Raise this when the saved state of the driver, a strategy or a learner changes its meaning.
STATE_VERSION = "learners 1"


class DiskFullError(chares.InputError):
    exit_status = 1


@chares.saved_as("chares:Driver")
class Driver(chares.Chare):
    """A subclass that has other `work` to do keeps its own state beside the trainings."""

    is_format_1 = True  # A driver that was saved in checkpoint format 1 lacks this attribute.

    def __init__(self) -> None:
        self.is_format_1 = False
        self.pool = TaskPool()
        self.trainings: dict[str, Training] = {}

    async def main(self) -> object:
        directory = chares.directory()
        migration.rekey_trainings(self.trainings)
        try:
            spool = run_directory.prepare(directory, recipes)
            planner = Planner(recipes, directory, spool, self.is_format_1)
            build = Build(directory, spool, self.pool, self.trainings, planner.diverged)
            outcome = await self.work(build, planner)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise DiskFullError(
                f"cannot write in {directory} ({error.strerror}); make room, and run the same "
                "command to go on"
            ) from None
        run_directory.remove_spool(directory)
        return outcome

    async def work(self, build: Build, planner: Planner) -> object:
        """Builds every part, and returns their reports."""
        names: list[str] = []
        for wave in planner.waves():
            await read_inputs(build, planner, wave)
            await _reach(build, planner, wave, Plan.training_goals)
            await training_loop.discard_outdated(build, wave, [])
            for name in wave:
                planner.note_if_built(planner.plan(name))
            names += wave
        # The tests come last, since a constraint may ask any other part.
        await _reach(build, planner, names, lambda plan: [plan.pipeline.evaluate])
        for name in sorted({key.partition("/")[0] for key in build.trainings}):
            build.warn(f"the stopped training of {name} is dropped, as this build lacks that part")
        for message in build.diverged.values():
            build.warn(f"a point of the grid was passed over: {message}")
        reports = _publish(build, [planner.plan(name) for name in names])
        return {name: reports[name] for name in recipes}


def build(
    named: Recipes,
    directory: Path,
    resumable: bool = True,
    driver: type[Driver] = Driver,
    version: str = STATE_VERSION,
) -> Any:
    """Brings the models up to date, on every rank that has been launched. Returns their reports."""
    migration.prepare_to_resume(directory)
    with working_on(named):
        return chares.run(driver, directory=directory, version=version, resumable=resumable)


async def read_inputs(build: Build, planner: Planner, names: list[str]) -> None:
    """Discards what the cache cannot vouch for, and then reads all the data of these parts."""
    for name in names:
        plan = planner.plan(name)
        has_patience = plan.recipe.patience != plan.recipe.default_patience
        if has_patience and not any(each.recipe.stops_early for each in plan.candidates):
            build.warn(f"{name}: patience= is unused; it needs dev=, and training in epochs")
        stale = plan.pipeline.stale_folders(stages := plan.stages())
        await plan.pipeline.prepare(build, functools.partial(_possible_stages, planner, name))
        for stage in stages:
            if stage.folder in stale and stage.folder.exists():
                console.note(f"{name}: {stage.kind} starts afresh: {stale[stage.folder]}")
                remove_stage(stage.folder)
        if all(stage.is_done() for stage in stages):
            console.note(f"{name} is up to date")
        run_directory.claim_cache(plan.pipeline.train.home, plan.recipe.origin.file)
    await _reach(build, planner, names, lambda plan: plan.pipeline.reads)
    for name in names:
        planner.plan(name).pipeline.check_reads(build)


async def run_stages(build: Build, goals: Callable[[], Iterable[Stage | None]]) -> None:
    """Runs stages until the goals are done. It asks for those again whenever some have finished,
    since a result can change the stages after it. Training waits until nothing else can run."""
    finished: set[tuple[Path, str]] = set()
    while undone := [each for each in with_prerequisites(goals()) if not each.is_done()]:
        ready = _ready(undone)
        plain = [each for each in ready if not isinstance(each.action, TrainingAction)]
        for stage in plain:
            assert not isinstance(stage.action, TrainingAction)
            if (identity := (stage.folder, repr(stage.evidence))) in finished:
                raise RuntimeError(f"{stage.folder} was removed as soon as it was done")
            finished.add(identity)
            stage.begin()
            stage.finish(await stage.action(build, stage))
        if not plain:
            await training_loop.discard_outdated(build, {each.part for each in ready}, undone)
            await training_loop.train_together(build, ready)


def _ready(undone: list[Stage]) -> list[Stage]:
    """Returns the stages that wait for no other, however indirectly."""
    folders = {each.folder for each in undone}
    return [
        stage
        for stage in undone
        if folders.isdisjoint(each.folder for each in with_prerequisites(stage.after))
    ]


async def _reach(
    build: Build,
    planner: Planner,
    names: list[str],
    goals_of: Callable[[Plan], Iterable[Stage | None]],
) -> None:
    await run_stages(build, lambda: (x for name in names for x in goals_of(planner.plan(name))))


def _possible_stages(planner: Planner, name: str) -> list[Stage]:
    return planner.plan(name).possible_stages()


def _publish(build: Build, plans: list[Plan]) -> dict[str, Report]:
    """Puts the new models to use. All are made first, so that a fault leaves every old one."""
    reports = {plan.name: plan.report() for plan in plans}
    for warning in (each for report in reports.values() for each in report.warnings):
        build.warn(warning)
    models: dict[object, StoredModel] = {}
    for plan in plans:
        models[plan.recipe.origin] = plan.pipeline.model_to_publish(models)
    for plan in plans:
        model, report = models[plan.recipe.origin], reports[plan.name]
        model = dataclasses.replace(model, fields=model.fields | {PROVENANCE: _provenance(plan)})
        path = run_directory.model_path(build.directory, plan.name)
        run_directory.record_declaration(path, model.file_checksum(), plan.recipe.declaration())
        model.save(path)
        write_json(
            run_directory.report_path(build.directory, plan.name), dataclasses.asdict(report)
        )
        for table, row in report.table_rows():
            chares.record(table, **row)
        plan.remove_outdated()
    return reports


def _provenance(plan: Plan) -> dict[str, object]:
    """It has no time, path or host, so that the same model is still the same bytes."""
    versions = {"chares": chares.__version__, "numpy": np.__version__}
    return {
        "settings": plan.chosen.recipe.settings(),
        "shards": plan.pipeline.shard_count(),
        "versions": versions | {"python": platform.python_version()},
    }
