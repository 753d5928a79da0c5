"""The one main chare of every spec: it takes each plan through the stages that are not done.

The stages around training resume from their files. Only the fits need checkpoints.
"""

import dataclasses
import errno
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

import chares
from chares.learners import preparation
from chares.learners.crew import Crew, recipes, working_on
from chares.learners.data.store import copy_file, write_json
from chares.learners.fitting import Fitting, finish_training, finish_validation, unfinished
from chares.learners.metrics.confusion import Scores
from chares.learners.preparation import Prepared, note
from chares.learners.report import CrossValidation, Report, Training, count
from chares.learners.spec.plan import Plan, compile_plan, model_path, report_path
from chares.learners.spec.recipe import Recipe

# The fits are saved this often, unless that would take more than this share of the time.
_CHECKPOINT_SECONDS, _CHECKPOINT_SHARE = 10, 0.02
_MOST_PASSES = 10_000
# Raise this when the saved state of the driver, a strategy or a learner changes its meaning.
_STATE_VERSION = "learners 1"


class DiskFullError(chares.InputError):
    exit_status = 1


def build(named: Mapping[str, Recipe], directory: Path) -> dict[str, Report]:
    """Brings the models up to date, on every rank that has been launched."""
    with working_on(named):
        reports: dict[str, Report] = chares.run(Driver, directory=directory, version=_STATE_VERSION)
    return reports


class Driver(chares.Chare):
    def __init__(self) -> None:
        self.crew = Crew()
        self.fittings: dict[str, Fitting] = {}

    async def main(self) -> dict[str, Report]:
        try:
            return await self._build_all(chares.directory())
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise DiskFullError(
                f"cannot write in {chares.directory()} ({error.strerror}); make room, and run the "
                "same command to go on"
            ) from None

    async def _build_all(self, directory: Path) -> dict[str, Report]:
        spool = directory / "spool"
        shutil.rmtree(spool, ignore_errors=True)
        plans = [compile_plan(name, recipe, directory, spool) for name, recipe in recipes.items()]
        reports = {plan.name: await self._build(plan, spool) for plan in plans}
        # Only now, so that a fault anywhere leaves every previous model as it was.
        for plan in plans:
            copy_file(plan.train.folder / "model", model_path(directory, plan.name))
            write_json(report_path(directory, plan.name), dataclasses.asdict(reports[plan.name]))
            plan.remove_outdated()
        shutil.rmtree(spool, ignore_errors=True)
        return reports

    async def _build(self, plan: Plan, spool: Path) -> Report:
        if all(stage.result() is not None for stage in plan.stages()):
            note(f"{plan.name} is up to date")
        prepared = await preparation.prepare(self.crew, plan, spool)
        if unfinished(plan):
            await self._fit(plan, prepared)
        await self._evaluate(plan, spool)
        report = Report(
            plan.name,
            str(model_path(plan.directory, plan.name)),
            **dataclasses.asdict(prepared.shape),
            training=Training(**plan.train.result()),
            cv=CrossValidation(**plan.validate.result()) if plan.validate else None,
            test=Scores.from_json(plan.evaluate.result()) if plan.evaluate else None,
        )
        _warn_if_short(report)
        return report

    async def _fit(self, plan: Plan, prepared: Prepared) -> None:
        recipe, fitting = plan.recipe, self.fittings.get(plan.name)
        if fitting and not fitting.serves(plan):
            await self.fittings.pop(plan.name).fits.discard()
            fitting = None
        wanted = recipe.shards or recipe.parallel.default_shards(
            prepared.shape, chares.rank_count()
        )
        shards = await preparation.deal(self.crew, prepared, fitting.shards if fitting else wanted)
        most_passes = recipe.epochs or _MOST_PASSES

        with chares.progress("train", 1) as update:
            began, interval = time.perf_counter(), float(_CHECKPOINT_SECONDS)
            fitting = self.fittings[plan.name] = fitting or Fitting.start(plan, prepared, shards)
            while not fitting.is_done():
                fitting.standings = await fitting.fits.step(most_passes)
                update(*fitting.progress())
                before = time.perf_counter()
                await chares.checkpoint(every_seconds=interval)
                interval = max(interval, (time.perf_counter() - before) / _CHECKPOINT_SHARE)
            if plan.train.result() is None:
                await finish_training(plan, prepared, fitting, began)
        if plan.validate and plan.validate.result() is None:
            await finish_validation(self.crew, plan, prepared, fitting, shards)
        del self.fittings[plan.name]

    async def _evaluate(self, plan: Plan, spool: Path) -> None:
        if not plan.evaluate or not plan.extract_test or plan.evaluate.result() is not None:
            return
        test = await preparation.extract(self.crew, plan, plan.extract_test, "test", spool)
        preparation.begin(plan, plan.evaluate)
        tasks = [(str(plan.train.folder / "model"), block) for block in test.blocks]
        scores = Scores.of(await self.crew.share_out("score_block", tasks, "evaluate"))
        plan.evaluate.finish(dataclasses.asdict(scores))


def _warn_if_short(report: Report) -> None:
    advice = "scale real features to about -1 to 1, lower C, or allow more passes with epochs="
    training = report.training
    if not training.converged:
        note(
            f"warning: {report.name} stopped short of its tolerance after "
            f"{count(training.passes, 'pass')}, with a gap of {training.gap:.2g}; {advice}"
        )
    elif report.cv and not report.cv.converged:
        note(f"warning: a fold of {report.name} stopped short of its tolerance; {advice}")
