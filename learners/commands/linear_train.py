"""`chares linear train [FLAGS] TRAINING_FILE [MODEL_FILE]`"""

import argparse
import dataclasses
import functools
import math
from pathlib import Path
from typing import Any

import chares
from chares.learners import console, learn
from chares.learners.classifier import ClassifierRecipe
from chares.learners.classifier.pipeline import ADVICE
from chares.learners.classifier.stages import ClassifierStages
from chares.learners.commands import linear_flags as liblinear_flags
from chares.learners.commands.launching import job_beside
from chares.learners.console import print_result
from chares.learners.data.libsvm import Libsvm
from chares.learners.data.outputs import check_outputs
from chares.learners.engine import driver
from chares.learners.liblinear import model_text
from chares.learners.liblinear.cost_search import (
    MOST_COST,
    Trial,
    TrialSchedule,
    cost_search,
    search,
)
from chares.learners.liblinear.solvers import SOLVERS
from chares.learners.linear.model import LinearModel

_NAME = "model"


def main(arguments: list[str]) -> None:
    flags = liblinear_flags.parse(arguments)
    data = Libsvm(flags.data, folder=Path.cwd(), whole_classes=True)
    recipe = learn(data=data, learner=liblinear_flags.learner_for(flags), cv=flags.v).recipe
    output = Path(flags.model or f"{'stdin' if flags.data == '-' else Path(flags.data).name}.model")
    if not flags.v:
        check_outputs([output], [data])
    with (
        job_beside(output, arguments, recipe) as directory,
        console.showing("warnings" if flags.q else "all"),
    ):
        if flags.v:
            _validate(flags, recipe, directory)
        else:
            _train(flags, recipe, directory, output)


def _train(
    flags: argparse.Namespace, recipe: ClassifierRecipe, directory: Path, output: Path
) -> None:
    report = driver.build({_NAME: recipe}, directory)[_NAME]
    if chares.rank() != 0:
        return
    model = LinearModel.load(Path(report.model))
    if model_text.write(output, model, SOLVERS[flags.s], flags.B, report.labels):
        console.note(
            f"The indices of {flags.data} start from 0, and the model says so. LIBLINEAR's own "
            "predict counts from 1, and needs each of them one higher."
        )
    report = dataclasses.replace(report, model=str(output))
    if flags.json or not flags.q:
        print_result(
            flags.json,
            dataclasses.asdict(report),
            str(dataclasses.replace(report, name=flags.data)),
        )


def _validate(flags: argparse.Namespace, recipe: ClassifierRecipe, directory: Path) -> None:
    def once(data: ClassifierStages) -> TrialSchedule:
        yield recipe.learner, False

    course = functools.partial(cost_search, recipe.learner, flags.c, flags.p) if flags.C else once
    if flags.C and not flags.solver_was_given and chares.rank() == 0:
        console.note("No solver was given, so -C uses -s 2")
    trials = search(_NAME, recipe, directory, course, repr([flags.C, flags.c, flags.p]))
    if flags.C:
        _show_search(flags, trials)
        return
    _warn_if_short(trials[0])
    pooled: Any = trials[0].cv.pooled
    if recipe.task == "regression":
        correlation = math.nan if pooled.squared_correlation is None else pooled.squared_correlation
        text = (
            f"Cross Validation Mean squared error = {pooled.mean_squared_error:g}\n"
            f"Cross Validation Squared correlation coefficient = {correlation:g}"
        )
    else:
        text = f"Cross Validation Accuracy = {100 * pooled.accuracy:g}%"
    print_result(flags.json, dataclasses.asdict(trials[0].cv), text)


def _show_search(flags: argparse.Namespace, trials: list[Trial]) -> None:
    tried: list[tuple[Any, Any]] = [(trial.learner, trial.cv.pooled) for trial in trials]
    task = tried[0][0].task
    if task == "regression":
        rows = [{"C": x.C, "p": x.epsilon, "error": cv.mean_squared_error} for x, cv in tried]
        best = min(rows, key=lambda row: row["error"])
        details = ["p={p:7.2f}\tMean squared error={error:g}".format(**row) for row in rows]
        verdict = "Best C = {C:g} Best p = {p:g}  CV MSE = {error:g}".format(**best)
    else:
        rows = [{"C": x.C, "accuracy": cv.accuracy} for x, cv in tried]
        best = max(rows, key=lambda row: row["accuracy"])
        details = [f"rate={100 * row['accuracy']:g}" for row in rows]
        verdict = f"Best C = {best['C']:g}  CV accuracy = {100 * best['accuracy']:g}%"
    _warn_if_short(trials[rows.index(best)])
    if 2 * best["C"] > MOST_COST[task] and chares.rank() == 0:
        console.warn("the best C is the largest that the search tries; a larger one may be better")
    lines = [
        f"log2c={math.log2(row['C']):7.2f}\t{text}" for row, text in zip(rows, details, strict=True)
    ]
    opening = f"Doing parameter search with {flags.v}-fold cross validation."
    text = "\n".join([opening, *([] if flags.q else lines), verdict])
    print_result(flags.json, {"best": best, "trials": rows}, text)


def _warn_if_short(trial: Trial) -> None:
    if chares.rank() == 0 and not trial.cv.converged:
        console.warn(f"a fold stopped short of its tolerance; {ADVICE}")
