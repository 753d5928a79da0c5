"""The one main chare of every spec: it takes each plan through the stages that are not done.

The stages around training resume from their files. Only the fits need checkpoints.
"""

import dataclasses
import errno
import functools
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any

import chares
from chares.learners import console
from chares.learners.classifier import building as classifying
from chares.learners.classifier import publishing, reuse
from chares.learners.classifier.plan import ClassifierPlan
from chares.learners.classifier.reporting import report_of
from chares.learners.data.model_file import StoredModel, stored_checksum
from chares.learners.data.store import copy_file, write_json
from chares.learners.embedding import building as embedding
from chares.learners.embedding import sorting
from chares.learners.embedding.clustering import ClustersPlan
from chares.learners.embedding.plan import EmbeddingPlan
from chares.learners.engine import run_directory
from chares.learners.engine import run_directory as run_folders
from chares.learners.engine.hand import recipes, working_on
from chares.learners.engine.planner import Planner
from chares.learners.engine.recipe import Recipe
from chares.learners.engine.recording import record_scores
from chares.learners.engine.report import Report
from chares.learners.engine.stages import Plan, model_path, report_path
from chares.learners.engine.training import Stepper
from chares.learners.language import building as language
from chares.learners.language.plan import LanguagePlan
from chares.learners.vision import building as vision
from chares.learners.vision.plan import VisionPlan

# Raise this when the saved state of the driver, a strategy or a learner changes its meaning.
STATE_VERSION = "learners 1"

_BUILDERS: dict[type[Plan], Callable[[Stepper, Any, Path], Awaitable[Report]]] = {
    EmbeddingPlan: embedding.build,
    ClustersPlan: sorting.build,
    LanguagePlan: language.build,
    VisionPlan: vision.build,
}


class DiskFullError(chares.InputError):
    exit_status = 1


def build(named: Mapping[str, Recipe], directory: Path, resumable: bool = True) -> dict[str, Any]:
    """Brings the models up to date, on every rank that has been launched. Returns their reports."""
    with working_on(named):
        reports: dict[str, Any] = chares.run(
            Driver, directory=directory, version=STATE_VERSION, resumable=resumable
        )
    return reports


@chares.saved_as("chares:Driver")
class Driver(Stepper):
    # A driver that was saved in checkpoint format 1 has no attribute of this name.
    is_format_1 = True

    def __init__(self) -> None:
        super().__init__()
        self.is_format_1 = False

    async def main(self) -> Any:
        directory = chares.directory()
        try:
            spool = run_folders.prepare(directory, recipes)
            outcome = await self.work(directory, spool)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise DiskFullError(
                f"cannot write in {directory} ({error.strerror}); make room, and run the same "
                "command to go on"
            ) from None
        run_folders.remove_spool(directory)
        return outcome

    async def work(self, directory: Path, spool: Path) -> Any:
        planner, reports = Planner(recipes, directory, spool, self.is_format_1), dict[str, Any]()
        await self._share_learners(planner)
        for wave in planner.waves():
            classifiers = [name for name in wave if name in planner.surveys]
            for name in wave:
                if name in classifiers:
                    current = functools.partial(_classifier_plan, planner, name)
                    reuse.discard_doubtful(current, recipes, self.fittings, spool)
                _note_if_done(plan := planner.plan(name))
                run_directory.claim_cache(plan.train.home, recipes[name].key.file)
                if name in classifiers:
                    continue
                reports[name] = await _BUILDERS[type(plan)](self, plan, spool)
                for warning in reports[name].warnings:
                    console.warn(warning)
                scaled = vision.with_scale(plan) if isinstance(plan, VisionPlan) else None
                _publish(plan, reports[name], scaled)
                planner.note(plan)
            replan = functools.partial(_classifier_plans, planner, classifiers)
            for plan in await classifying.build(self, replan, spool):
                planner.note(plan)

        # Last, since a constraint may ask any other part.
        names = [name for wave in planner.waves() for name in wave if name not in reports]
        plans = _classifier_plans(planner, names)
        for each in plans:
            await classifying.evaluate(self, each, each.evaluate, "test", spool)
            reports[each.name] = report_of(each, planner.given_classifiers(each.name))
        probed: dict[object, StoredModel] = {}
        for each in plans:
            if model := publishing.with_probes(each, probed):
                probed[each.recipe.key] = model
        # Only now, so that a fault anywhere leaves every previous classifier as it was.
        for each in plans:
            _publish(each, reports[each.name], probed.get(each.recipe.key))
        return {name: reports[name] for name in recipes}

    async def _share_learners(self, planner: Planner) -> None:
        """Tells every rank the keys by which tasks and checkpoints name the user's own learners."""
        for name, survey in planner.surveys.items():
            recipe: Any = recipes[name]
            keys = [(x.title, [x.key, survey.learners[x.key]]) for x in recipe.custom_learners]
            if keys:
                await self.crew.hands.know_learners(name, keys)


def _classifier_plan(planner: Planner, name: str) -> ClassifierPlan:
    [plan] = _classifier_plans(planner, [name])
    return plan


def _classifier_plans(planner: Planner, names: list[str]) -> list[ClassifierPlan]:
    return [plan for plan in map(planner.plan, names) if isinstance(plan, ClassifierPlan)]


def _note_if_done(plan: Plan) -> None:
    if all(stage.result() is not None for stage in plan.stages()):
        console.note(f"{plan.name} is up to date")


def _publish(plan: Plan, report: Report, model: StoredModel | None = None) -> None:
    """Puts the trained model to use, or in its place a `model` that was made from it."""
    trained, path = plan.train.folder / "model", model_path(plan.directory, plan.name)
    checksum = model.file_checksum() if model else stored_checksum(trained)
    run_directory.record_declaration(path, checksum, recipes[plan.name].declaration())
    if model:
        model.save(path)
    else:
        copy_file(trained, path)
    write_json(report_path(plan.directory, plan.name), dataclasses.asdict(report))
    record_scores(report)
    plan.remove_outdated()
