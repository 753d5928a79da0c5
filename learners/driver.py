"""The one main chare of every spec: it takes each plan through the stages that are not done.

The stages around training resume from their files. Only the fits need checkpoints.
"""

import dataclasses
import errno
import shutil
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import chares
from chares.learners import console, preparation
from chares.learners.crew import Crew, recipes, working_on
from chares.learners.data.lexicon import open_keys, open_numbers
from chares.learners.data.store import copy_file, write_json
from chares.learners.fitting import Fitting, assemble
from chares.learners.metrics.scoring import figures_from_json, figures_of
from chares.learners.preparation import Prepared
from chares.learners.report import CrossValidation, Report, Training, count
from chares.learners.spec.plan import Plan, compile_plan, model_path, report_path
from chares.learners.spec.recipe import Recipe

# The fits are saved this often, unless that would take more than this share of the time.
_CHECKPOINT_SECONDS, _CHECKPOINT_SHARE = 10, 0.02
# Raise this when the saved state of the driver, a strategy or a learner changes its meaning.
STATE_VERSION = "learners 1"
ADVICE = "scale real features to about -1 to 1, lower C, or try another solver"


class DiskFullError(chares.InputError):
    exit_status = 1


def build(
    named: Mapping[str, Recipe], directory: Path, resumable: bool = True
) -> dict[str, Report]:
    """Brings the models up to date, on every rank that has been launched."""
    with working_on(named):
        reports: dict[str, Report] = chares.run(
            Driver, directory=directory, version=STATE_VERSION, resumable=resumable
        )
    return reports


class Driver(chares.Chare):
    def __init__(self) -> None:
        self.crew = Crew()
        self.fittings: dict[str, Fitting] = {}

    async def main(self) -> Any:
        directory = chares.directory()
        spool = directory / "spool"
        try:
            shutil.rmtree(spool, ignore_errors=True)
            plans = [compile_plan(*named, directory, spool) for named in recipes.items()]
            outcome = await self.work(plans, spool)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise DiskFullError(
                f"cannot write in {directory} ({error.strerror}); make room, and run the same "
                "command to go on"
            ) from None
        shutil.rmtree(spool, ignore_errors=True)
        return outcome

    async def work(self, plans: list[Plan], spool: Path) -> Any:
        reports = {plan.name: await self._build(plan, spool) for plan in plans}
        # Only now, so that a fault anywhere leaves every previous model as it was.
        for plan in plans:
            copy_file(plan.train.folder / "model", model_path(plan.directory, plan.name))
            write_json(
                report_path(plan.directory, plan.name), dataclasses.asdict(reports[plan.name])
            )
            plan.remove_outdated()
        return reports

    async def solve(
        self, plan: Plan, prepared: Prepared, update: Callable[[float, str], None]
    ) -> None:
        fitting, interval = self.fittings[plan.name], float(_CHECKPOINT_SECONDS)
        while not fitting.is_done():
            await fitting.step(plan, prepared)
            update(*fitting.progress())
            before = time.perf_counter()
            await chares.checkpoint(every_seconds=interval)
            interval = max(interval, (time.perf_counter() - before) / _CHECKPOINT_SHARE)

    async def abandon(self, name: str) -> None:
        if name in self.fittings:
            await self.fittings.pop(name).discard()

    async def _build(self, plan: Plan, spool: Path) -> Report:
        if all(stage.result() is not None for stage in plan.stages()):
            console.note(f"{plan.name} is up to date")
        prepared = await preparation.prepare(self.crew, plan, spool)
        await self._fit(plan, prepared)
        await self._evaluate(plan, spool)
        shape, trained = prepared.shape, plan.train.result()
        training = Training(**trained["training"])
        cv = CrossValidation.from_json(plan.validate.result()) if plan.validate else None
        warnings = _shortfalls(plan, training, cv) + [
            f"{plan.name}: {x}" for x in trained["faults"]
        ]
        for warning in warnings:
            console.warn(warning)
        is_classifier = plan.recipe.learner.traits.task == "classification"
        labels = list(prepared.extracted.labels) if is_classifier else []
        return Report(
            plan.name,
            str(model_path(plan.directory, plan.name)),
            *(shape.examples, shape.features, shape.nonzeros, len(labels)),
            labels,
            training,
            cv,
            figures_from_json(plan.evaluate.result()) if plan.evaluate else None,
            plan.recipe.learner.doubts(shape) + warnings,
        )

    async def _fit(self, plan: Plan, prepared: Prepared) -> None:
        stages = [each for each in (plan.train, plan.validate) if each and each.result() is None]
        if not stages:
            return
        name, purpose = plan.name, [stage.folder.name for stage in stages]
        if name in self.fittings and not set(purpose) <= set(self.fittings[name].purpose):
            await self.abandon(name)
        if name not in self.fittings:
            folds: list[int | None] = []
            for stage in stages:
                preparation.begin(plan, stage)
                folds += [None] if stage is plan.train else range(plan.recipe.cv or 0)
            self.fittings[name] = Fitting.of(plan, prepared, purpose, folds)
        fitting = self.fittings[name]
        await fitting.start(self.crew, plan, prepared)

        began = time.perf_counter()
        with console.progress("train", 1) as update:
            await self.solve(plan, prepared, update)
            if plan.train in stages:
                await _finish_training(plan, prepared, fitting, began)
        if plan.validate in stages:
            cv = await fitting.validate(self.crew, plan, prepared)
            plan.validate.begin()
            plan.validate.finish(dataclasses.asdict(cv))
        del self.fittings[name]

    async def _evaluate(self, plan: Plan, spool: Path) -> None:
        if not plan.evaluate or not plan.extract_test or plan.evaluate.result() is not None:
            return
        test = await preparation.extract(self.crew, plan, plan.extract_test, "test", spool)
        preparation.begin(plan, plan.evaluate)
        tasks = [(str(plan.train.folder / "model"), block) for block in test.blocks]
        figures = figures_of(await self.crew.share_out("score_block", tasks, "evaluate"))
        plan.evaluate.finish(dataclasses.asdict(figures))


async def _finish_training(plan: Plan, prepared: Prepared, fitting: Fitting, began: float) -> None:
    solutions, standings = await fitting.solutions(None)
    learner = plan.recipe.learner
    model = assemble(learner, prepared.shape, solutions)
    model = dataclasses.replace(
        model,
        lexicon=open_keys(prepared.lexicon),
        weights=model.weights.take(open_numbers(prepared.lexicon), axis=0),
        signature=plan.signature,
    )
    training = Training(
        strategy=fitting.strategy,
        shards=fitting.shards,
        passes=fitting.earlier_passes + max(standing.passes for standing in standings),
        objective=sum(standing.objective for standing in standings),
        criterion=fitting.criterion,
        gap=max(*(standing.gap for standing in standings), 0.0),
        converged=all(standing.converged for standing in standings),
        seconds=time.perf_counter() - began,
    )
    model.save(plan.train.begin() / "model")
    faults = learner.faults(model.weights, prepared.shape)
    plan.train.finish({"training": dataclasses.asdict(training), "faults": faults})


def _shortfalls(plan: Plan, training: Training, cv: CrossValidation | None) -> list[str]:
    advice = "allow more passes with epochs=, " * bool(plan.recipe.epochs) + ADVICE
    if not training.converged:
        return [
            f"{plan.name} stopped short of its tolerance after {count(training.passes, 'pass')}, "
            f"with a {training.criterion} of {training.gap:.2g}; {advice}"
        ]
    if cv and not cv.converged:
        return [f"a fold of {plan.name} stopped short of its tolerance; {advice}"]
    return []
