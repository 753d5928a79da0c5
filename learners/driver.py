"""The one main chare of every spec: it takes each plan through the stages that are not done.

The stages around training resume from their files. Only the fits need checkpoints.
"""

import dataclasses
import errno
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import chares
from chares.learners import classifying, console
from chares.learners.crew import recipes, working_on
from chares.learners.data.source import clear_spool
from chares.learners.data.store import copy_file, write_json
from chares.learners.embedding import building
from chares.learners.embedding.plan import EmbeddingRecipe, plan_embedding
from chares.learners.spec.plan import Plan, model_path, plan_classifier, report_path
from chares.learners.spec.recipe import ClassifierRecipe, Recipe
from chares.learners.stepper import Stepper

# Raise this when the saved state of the driver, a strategy or a learner changes its meaning.
STATE_VERSION = "learners 1"


class DiskFullError(chares.InputError):
    exit_status = 1


def build(named: Mapping[str, Recipe], directory: Path, resumable: bool = True) -> dict[str, Any]:
    """Brings the models up to date, on every rank that has been launched. Returns their reports.

    An embedding comes after any that it starts from.
    """
    with working_on(named):
        reports: dict[str, Any] = chares.run(
            Driver, directory=directory, version=STATE_VERSION, resumable=resumable
        )
    return reports


class Driver(Stepper):
    async def main(self) -> Any:
        directory = chares.directory()
        spool = directory / "spool"
        try:
            clear_spool(spool)
            outcome = await self.work(directory, spool)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise DiskFullError(
                f"cannot write in {directory} ({error.strerror}); make room, and run the same "
                "command to go on"
            ) from None
        shutil.rmtree(spool, ignore_errors=True)
        return outcome

    async def work(self, directory: Path, spool: Path) -> Any:
        reports: dict[str, Any] = {}
        # Each at once, since the plans after it depend on its very weights.
        for name, recipe in recipes.items():
            if isinstance(recipe, EmbeddingRecipe):
                embedding = plan_embedding(name, recipe, directory, spool)
                _note_if_done(embedding)
                reports[name] = await building.build(self, embedding, spool)
                _publish(embedding, reports[name])
        plans = [
            plan_classifier(name, recipe, directory, spool)
            for name, recipe in recipes.items()
            if isinstance(recipe, ClassifierRecipe)
        ]
        for plan in plans:
            _note_if_done(plan)
            reports[plan.name] = await classifying.build(self, plan, spool)
        # Only now, so that a fault anywhere leaves every previous classifier as it was.
        for plan in plans:
            _publish(plan, reports[plan.name])
        return reports


def _note_if_done(plan: Plan) -> None:
    if all(stage.result() is not None for stage in plan.stages()):
        console.note(f"{plan.name} is up to date")


def _publish(plan: Plan, report: Any) -> None:
    copy_file(plan.train.folder / "model", model_path(plan.directory, plan.name))
    write_json(report_path(plan.directory, plan.name), dataclasses.asdict(report))
    plan.remove_outdated()
