"""Takes a classifier through the stages of its plan that are not done."""

import dataclasses
import time
from pathlib import Path

from chares.learners import console, preparation
from chares.learners.data.lexicon import open_keys, open_numbers
from chares.learners.fitting import Fitting, assemble
from chares.learners.metrics.scoring import figures_from_json, figures_of
from chares.learners.preparation import Prepared
from chares.learners.report import CrossValidation, Report, Training, count
from chares.learners.spec.plan import ClassifierPlan, model_path
from chares.learners.stepper import Stepper

ADVICE = "scale real features to about -1 to 1, lower C, or try another solver"


async def build(driver: Stepper, plan: ClassifierPlan, spool: Path) -> Report:
    prepared = await preparation.prepare(driver.crew, plan, spool)
    await _fit(driver, plan, prepared)
    await _evaluate(driver, plan, spool)
    shape, trained = prepared.shape, plan.train.result()
    training = Training(**trained["training"])
    cv = CrossValidation.from_json(plan.validate.result()) if plan.validate else None
    warnings = _shortfalls(plan, training, cv) + [f"{plan.name}: {x}" for x in trained["faults"]]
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


async def _fit(driver: Stepper, plan: ClassifierPlan, prepared: Prepared) -> None:
    stages = [each for each in (plan.train, plan.validate) if each and each.result() is None]
    if not stages:
        return
    name, purpose = plan.name, [stage.folder.name for stage in stages]
    if name in driver.fittings and not set(purpose) <= set(driver.fittings[name].purpose):
        await driver.abandon(name)
    if name not in driver.fittings:
        folds: list[int | None] = []
        for stage in stages:
            plan.begin(stage)
            folds += [None] if stage is plan.train else range(plan.recipe.cv or 0)
        driver.fittings[name] = Fitting.of(plan, prepared, purpose, folds)
    fitting: Fitting = driver.fittings[name]
    await fitting.start(driver.crew, plan, prepared)

    began = time.perf_counter()
    with console.progress("train", 1) as update:
        await driver.solve(fitting, update, plan, prepared)
        if plan.train in stages:
            await _finish_training(plan, prepared, fitting, began)
    if plan.validate in stages:
        cv = await fitting.validate(driver.crew, plan, prepared)
        plan.validate.begin()
        plan.validate.finish(dataclasses.asdict(cv))
    del driver.fittings[name]


async def _evaluate(driver: Stepper, plan: ClassifierPlan, spool: Path) -> None:
    if not plan.evaluate or not plan.extract_test or plan.evaluate.result() is not None:
        return
    test = await preparation.extract(driver.crew, plan, plan.extract_test, "test", spool)
    plan.begin(plan.evaluate)
    tasks = [(str(plan.train.folder / "model"), block) for block in test.blocks]
    figures = figures_of(await driver.crew.share_out("score_block", tasks, "evaluate"))
    plan.evaluate.finish(dataclasses.asdict(figures))


async def _finish_training(
    plan: ClassifierPlan, prepared: Prepared, fitting: Fitting, began: float
) -> None:
    solutions, standings = await fitting.solutions(None)
    learner = plan.recipe.learner
    model = assemble(learner, prepared.shape, solutions)
    model = dataclasses.replace(
        model,
        lexicon=open_keys(prepared.lexicon),
        weights=model.weights.take(open_numbers(prepared.lexicon), axis=0),
        signature=plan.signature,
        upstream=[each.vectors for each in plan.recipe.upstream()],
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


def _shortfalls(plan: ClassifierPlan, training: Training, cv: CrossValidation | None) -> list[str]:
    advice = "allow more passes with epochs=, " * bool(plan.recipe.epochs) + ADVICE
    if not training.converged:
        return [
            f"{plan.name} stopped short of its tolerance after {count(training.passes, 'pass')}, "
            f"with a {training.criterion} of {training.gap:.2g}; {advice}"
        ]
    if cv and not cv.converged:
        return [f"a fold of {plan.name} stopped short of its tolerance; {advice}"]
    return []
