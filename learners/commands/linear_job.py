"""Does the work of `chares linear train` as a job, which can be stopped and resumed."""

import argparse
import dataclasses
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import chares
from chares.learners import learn
from chares.learners.classifier import ClassifierRecipe
from chares.learners.classifier.report import ClassifierReport
from chares.learners.commands.launching import job_beside
from chares.learners.data import model_file
from chares.learners.data.libsvm import Libsvm
from chares.learners.data.store import copy_file
from chares.learners.engine import driver
from chares.learners.engine.report import CrossValidation
from chares.learners.liblinear import model_text
from chares.learners.liblinear.cost_schedule import Outcome, Schedule, one_trial
from chares.learners.liblinear.solvers import SOLVERS
from chares.learners.linear.base import Linear
from chares.learners.linear.sparse_model import dense_model

if TYPE_CHECKING:
    from chares.learners.liblinear.cost_search import Trial

_NAME = "model"


@contextmanager
def launched(
    flags: argparse.Namespace, learner: Linear, data: Libsvm, output: Path, arguments: list[str]
) -> Iterator["InJob"]:
    recipe = learn(data=data, learner=learner, cv=flags.v, calibrate=False).recipe
    with job_beside(output, arguments, recipe) as directory:
        yield InJob(flags, recipe, directory)


@dataclass(frozen=True)
class InJob:
    """Each method runs on every rank, and does as that of `InMemory`."""

    flags: argparse.Namespace
    recipe: ClassifierRecipe
    directory: Path

    def train(self, output: Path) -> tuple[bool, Callable[[], ClassifierReport]]:
        report, is_zero_based = driver.build({_NAME: self.recipe}, self.directory)[_NAME], False
        if chares.rank() == 0 and self.flags.multilabel:
            copy_file(Path(report.model), output)
        elif chares.rank() == 0:
            model, solver = dense_model(model_file.read(Path(report.model))), SOLVERS[self.flags.s]
            is_zero_based = model_text.write(output, model, solver, self.flags.B, report.labels)
        return is_zero_based, lambda: dataclasses.replace(report, model=str(output))

    def validate(self) -> tuple[object, bool, Callable[[], CrossValidation]]:
        [trial] = self._trials(one_trial)
        return trial.cv.pooled, trial.cv.converged, lambda: trial.cv

    def search(self, schedule: Schedule) -> list[Outcome]:
        read = self.recipe.measure.read
        return [
            Outcome(vars(each.learner), read(each.cv.pooled), each.cv.converged)
            for each in self._trials(schedule)
        ]

    def _trials(self, schedule: Schedule) -> "list[Trial]":
        from chares.learners.liblinear import cost_search

        key = repr([self.flags.C, self.flags.c, self.flags.p])
        return cost_search.search(_NAME, self.recipe, self.directory, schedule, key)
