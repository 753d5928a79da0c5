"""Takes classifiers through the stages of their plans that are not done, all at the same time."""

import dataclasses
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import chares
from chares.learners import console
from chares.learners.classifier import fitting, folding, image_input, preparation, reuse
from chares.learners.classifier.assembling import assemble, with_lexicon
from chares.learners.classifier.fitting import FitGroup
from chares.learners.classifier.plan import ClassifierPlan
from chares.learners.classifier.preparation import Prepared
from chares.learners.classifier.report import TrainingSummary
from chares.learners.engine.hand import recipes
from chares.learners.engine.input_changes import unchanged
from chares.learners.engine.stacking import Shelf
from chares.learners.engine.stages import Stage
from chares.learners.engine.training import Stepper, StepResult
from chares.learners.fingerprints.digests import digest
from chares.learners.tagging.model import TaggerModel

# Stages run together until their weights would come to this much for each rank.
_BYTES_AT_ONCE, _STAGES_AT_ONCE = 1 << 30, 64


@dataclass(frozen=True, eq=False)
class Job:
    """A stage that has fits."""

    plan: ClassifierPlan
    stage: Stage
    prepared: Prepared

    @property
    def key(self) -> str:
        return f"{self.plan.name}/{self.stage.folder.name}"

    @property
    def series(self) -> str:
        parts = self.plan.name, self.stage.point, self.stage.kind * (self.stage.kind != "train")
        return ", ".join(filter(None, parts))


async def build(
    driver: Stepper, plans: Callable[[], list[ClassifierPlan]], spool: Path
) -> list[ClassifierPlan]:
    """It asks for the `plans` again after the trials of a grid, which choose the stages to come."""
    for plan in plans():
        await preparation.extract(driver.crew, plan, spool)
    for plan in plans():
        prepared = await preparation.prepare(driver.crew, plan)
        learners = [point.recipe.learner for point in plan.rivals or [plan]]
        for doubt in dict.fromkeys(
            x for each in learners for x in each.data_warnings(prepared.shape)
        ):
            console.warn(doubt)
    while True:
        current = plans()
        are_chosen = all(plan.is_chosen() for plan in current)
        jobs = [
            Job(point, stage, await preparation.prepare(driver.crew, point))
            for plan in current
            for point, stage in _wanted(plan)
            if stage.result() is None
        ]
        await _abandon_others(driver, {plan.name for plan in current}, jobs)
        while jobs:
            jobs = await _fit_some(driver, jobs, spool)
        for plan in current:
            for point in [plan, *plan.rivals * (not plan.validate)]:
                if point.train.result() is not None:
                    await evaluate(driver, point, point.evaluate_dev, "dev", spool)
        if are_chosen:
            return current


async def evaluate(
    driver: Stepper, plan: ClassifierPlan, stage: Stage | None, role: str, spool: Path
) -> None:
    if stage is None or stage.result() is not None:
        return
    plan.begin(stage)
    recipe, model = plan.recipe, str(plan.train.folder / "model")
    score = partial(driver.crew.share_out_and_keep, title=stage.kind, purpose=stage.folder.name)
    if role == "test" and recipe.test and recipe.constraints:
        with unchanged(stage, [recipe.test], spool):
            batches = recipe.batches(image_input.split(plan, "test", spool))
            tasks: list[Any] = [(plan.name, model, plan.built, each) for each in batches]
            parts = await score("score_pieces", tasks)
    else:
        blocks = preparation.Extracted.by(plan.extracts[role]).blocks
        tasks = [(plan.name, model, block) for block in blocks]
        parts = await score("score_block", tasks)
    figures = recipe.scoring.figures(parts)
    await reuse.record_reads(driver.crew, plan, stage)
    stage.finish(dataclasses.asdict(figures))


async def _abandon_others(driver: Stepper, names: set[str], jobs: list[Job]) -> None:
    """Drops the fits of these parts that are for other stages, or that began on other examples."""
    evidence = {job.key: digest(job.stage.evidence) for job in jobs}
    for key, fitted in list(driver.fittings.items()):
        if key.partition("/")[0] in names:
            if key in evidence and fitted.evidence in ("", evidence[key]):
                fitted.evidence = evidence[key]
            else:
                await driver.abandon(key)


def _wanted(plan: ClassifierPlan) -> list[tuple[ClassifierPlan, Stage]]:
    if not plan.is_chosen():
        # Points that are written differently can be the same, as SVM() and SVM(C=1) are.
        distinct = {point.trial()[0].folder: point for point in plan.rivals}
        return [(point, point.trial()[0]) for point in distinct.values()]
    stages = plan.train, plan.validate, plan.hold_out if plan.is_upstream else None
    return [(plan, stage) for stage in stages if stage]


def _room() -> int:
    """The bytes of weights to train at once. They get at most a quarter of a host's memory."""
    ranks = chares.rank_count()
    most_on_a_host = min(ranks, os.cpu_count() or 1)
    return ranks * min(_BYTES_AT_ONCE, chares.usable_memory() // (4 * most_on_a_host))


async def _fit_some(driver: Stepper, jobs: list[Job], spool: Path) -> list[Job]:
    """Returns those that there was no room for."""
    jobs = sorted(jobs, key=lambda job: job.key not in driver.fittings)
    race, room = _Race([], driver.fittings), _room()
    while jobs and room > 0 and len(race.jobs) < _STAGES_AT_ONCE:
        race.jobs.append(job := jobs.pop(0))
        job.plan.begin(job.stage)
        if job.key not in driver.fittings:
            folds = await _folds(driver, job, spool)
            driver.fittings[job.key] = FitGroup.of(job.plan, job.prepared, folds)
            driver.fittings[job.key].evidence = digest(job.stage.evidence)
        shape, each = job.prepared.shape, driver.fittings[job.key]
        room -= 4 * shape.features * min(len(shape.classes) or 1, 16) * (each.folds or 1)
    started = [(driver.fittings[job.key], job.plan, job.prepared) for job in race.jobs]
    for job in race.jobs:
        preparation.drop_other_shards(job.prepared, {each.shards for each, _, _ in started})
    await fitting.start(driver.crew, started)

    began, total = chares.clock(), len(race.jobs)
    with console.progress("train", total) as update:
        while race.jobs:
            await driver.solve(
                race, lambda done, state: update(total - len(race.jobs) + done, state)
            )
            for job in [each for each in race.jobs if driver.fittings[each.key].is_done()]:
                await _finish(driver, job, chares.clock() - began)
                race.jobs.remove(job)
                del driver.fittings[job.key]
    return jobs


@dataclass
class _Race:
    """Fittings that step together, until one of them is done."""

    jobs: list[Job]
    fittings: dict[str, FitGroup]

    def is_done(self) -> bool:
        return any(self.fittings[job.key].is_done() for job in self.jobs)

    async def step(self) -> StepResult:
        steps = (self.fittings[x.key].step(x.plan, x.prepared, x.series) for x in self.jobs)
        strides: list[StepResult] = await chares.gather(*steps)
        curves = {series: points for each in strides for series, points in each.curves.items()}
        return StepResult(sum(each.amount for each in strides), "examples", curves, is_notable=True)

    def progress(self) -> tuple[float, str]:
        each = [self.fittings[job.key].progress() for job in self.jobs]
        return sum(done for done, _ in each), min(each)[1]


async def _folds(driver: Stepper, job: Job, spool: Path) -> tuple[Path, int] | None:
    if job.stage is job.plan.validate:
        return await folding.for_validation(driver.crew, job.plan, job.prepared, spool)
    if job.stage is job.plan.hold_out:
        return await folding.for_holding_out(driver.crew, job.plan, job.prepared, spool)
    return None


async def _finish(driver: Stepper, job: Job, seconds: float) -> None:
    plan, prepared, recipe = job.plan, job.prepared, job.plan.recipe
    done: FitGroup = driver.fittings[job.key]
    standings, folder = done.standings, job.stage.begin()
    converged = all(standing.converged for standing in standings)
    if job.stage is plan.validate:
        parts, figures = await done.validate(driver.crew, plan, prepared), recipe.scoring.figures
        pooled = dataclasses.asdict(figures([part for fold in parts for part in fold]))
        folds = [dataclasses.asdict(figures(fold)) for fold in parts]
        await reuse.record_reads(driver.crew, plan, job.stage)
        job.stage.finish({"folds": folds, "pooled": pooled, "converged": converged})
        return
    for fold in range(done.folds or 1):
        solutions, _ = await done.solutions(fold)
        model = with_lexicon(assemble(recipe.learner, prepared.shape, solutions), prepared.lexicon)
        if done.folds:
            model.to_stored().save(folder / f"model-{fold}")
    await reuse.record_reads(driver.crew, plan, job.stage)
    if done.folds:
        job.stage.finish(True)
        return
    holder: Any = model.table if isinstance(model, TaggerModel) else model
    model_warnings = recipe.learner.model_warnings(holder.weights, prepared.shape)
    upstream = Shelf(recipes, plan.built).models(recipe.upstream()).values()
    stored = model.to_stored().holding("upstream", [each.to_stored() for each in upstream])
    stored.fields["signature"] = plan.survey.signature
    stored.fields.update(image_input.model_fields(plan))
    stored.save(folder / "model")
    training = TrainingSummary(
        strategy=done.strategy,
        shards=done.shards,
        passes=done.earlier_passes + max(standing.passes for standing in standings),
        objective=sum(standing.objective for standing in standings),
        criterion=done.criterion,
        gap=max(*(standing.gap for standing in standings), 0.0),
        converged=converged,
        seconds=seconds,
        kept=standings[0].kept if recipe.stops_early else None,
    )
    job.stage.finish({"training": dataclasses.asdict(training), "faults": model_warnings})
