"""Gathers a classifier's report from the results of its stages."""

import dataclasses

from chares.learners import console
from chares.learners.classifier.plan import ClassifierPlan
from chares.learners.classifier.preparation import Extracted, known_shape
from chares.learners.classifier.report import (
    ClassifierReport,
    CrossValidation,
    Search,
    TrainingSummary,
)
from chares.learners.console import count
from chares.learners.metrics.scoring import figures_from_json

ADVICE = "scale real features to about -1 to 1, lower C, or try another solver"


def report_of(plan: ClassifierPlan, given: list[str]) -> ClassifierReport:
    """`given` are the classifiers that it builds on, and that the build did not train."""
    recipe, shape, trained = plan.recipe, known_shape(plan), plan.train.result()
    assert shape is not None
    training, cv, search = TrainingSummary(**trained["training"]), None, None
    if plan.validate and recipe.cv:
        result = plan.validate.result()
        folds = list(map(figures_from_json, result["folds"]))
        rest = figures_from_json(result["pooled"]), result["converged"], recipe.cv.confidence
        cv = CrossValidation.of(recipe.measure, folds, *rest)
    if plan.rivals:
        scores = {each.point: each.trial_score() or 0.0 for each in plan.rivals}
        where = "cross-validation" if cv else "the development data"
        search = Search(recipe.measure.name, recipe.measure.is_share, where, scores, plan.point)
        cv = cv and dataclasses.replace(cv, best_of=len(scores))
    warnings = _shortfalls(plan, training, cv) + [f"{plan.name}: {x}" for x in trained["faults"]]
    warnings += [
        f"{plan.name} reads {name} as it stands, and not out of fold; if they share training data, "
        "declare both in one spec, and load neither"
        for name in given
    ]
    for warning in warnings:
        console.warn(warning)
    met = list(Extracted.by(plan.extract).labels)
    labels = {"classification": met, "multilabel": shape.classes}.get(shape.task, [])
    scored = plan.evaluate_dev, plan.evaluate
    dev, test = (figures_from_json(stage.result()) if stage else None for stage in scored)
    return ClassifierReport(
        **plan.naming,
        warnings=recipe.learner.data_warnings(shape) + warnings,
        examples=shape.examples,
        features=plan.lexicon.result()["keys"],
        nonzeros=shape.nonzeros,
        classes=len(labels),
        labels=labels,
        training=training,
        cv=cv,
        test=test,
        dev=dev,
        search=search,
    )


def _shortfalls(
    plan: ClassifierPlan, training: TrainingSummary, cv: CrossValidation | None
) -> list[str]:
    advice = "allow more passes with epochs=, " * bool(plan.recipe.epochs) + ADVICE
    if not training.converged:
        return [
            f"{plan.name} stopped short of its tolerance after {count(training.passes, 'pass')}, "
            f"with a {training.criterion} of {training.gap:.2g}; {advice}"
        ]
    if cv and not cv.converged:
        return [f"a fold of {plan.name} stopped short of its tolerance; {advice}"]
    return []
