"""Does the work of `chares linear train` in this process, if that is sooner than a job would be.

Such a run takes seconds, so it keeps no cache and no checkpoint. It loads none of the engine.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import chares
from chares.learners import console
from chares.learners.commands.command_runs import CommandRun
from chares.learners.data.blocks import Label, Labelling
from chares.learners.data.indexed import classes_of
from chares.learners.data.libsvm import Libsvm
from chares.learners.data.source import is_pipe
from chares.learners.data.span import Lines
from chares.learners.data.store import is_stream
from chares.learners.liblinear import model_text
from chares.learners.liblinear.cost_schedule import Outcome, Schedule
from chares.learners.liblinear.solvers import SOLVERS
from chares.learners.linear import in_memory
from chares.learners.linear.base import Linear
from chares.learners.linear.in_memory import Dataset
from chares.learners.threads import map_in_threads
from chares.native.arrays import Doubles, Rows, offsets_of

if TYPE_CHECKING:
    from chares.learners.classifier.report import ClassifierReport
    from chares.learners.engine.report import CrossValidation

_NAME = "model"
_MOST_BYTES, _WORTH_THREADS = 64 << 20, 1 << 20
# The work is the non-zeros of one pass for every group of 16 classes, fold and series of trials.
_MOST_WORK, _MOST_WEIGHTS, _MOST_CLASSES = 100_000_000, 32_000_000, 1000
_SEARCH_EFFORT = {"classification": 5, "regression": 100}


@dataclass(frozen=True)
class InMemory:
    flags: argparse.Namespace
    learner: Linear
    data: Dataset
    seen: list[Label]  # These are the classes, in the order first seen.
    targets: Doubles
    threads: int

    @staticmethod
    def if_small(
        flags: argparse.Namespace,
        learner: Linear,
        source: Libsvm,
        output: Path,
        arguments: list[str],
    ) -> "InMemory | None":
        """Reads the data, unless a job is wanted. Data that cannot be trained on is also left to
        a job, which says why."""
        if chares.job_requested() or source.multilabel or any(map(is_pipe, source.files())):
            return None
        run = CommandRun.of(Path.cwd() if is_stream(output) else output.parent, output, arguments)
        if not run.is_new or not 0 < source.size() <= _MOST_BYTES:
            return None
        threads = chares.usable_cores() if source.size() >= _WORTH_THREADS else 1
        labelling: Labelling = "numbers" if learner.task == "regression" else "classes"
        if learner.task == "detection" and not flags.v:
            labelling = None
        if (found := _read(source, labelling, bool(flags.v), threads)) is None:
            return None
        rows, labels = found
        classes, folds = classes_of(labels) if labelling == "classes" else None, flags.v or 1
        seen = classes.values if classes and learner.task == "classification" else []
        data = Dataset.of(learner.task, rows, labels if labelling == "numbers" else classes)
        work = len(rows.ids) * (len(seen) // 16 + 1) * folds
        work *= _SEARCH_EFFORT[learner.task] if flags.C else 1
        weights = data.shape.features * max(len(seen), 1) * folds
        is_large = work > _MOST_WORK or weights > _MOST_WEIGHTS or len(seen) > _MOST_CLASSES
        if is_large or len(seen) == 1 or folds > len(rows):
            return None
        if run.directory.parent.exists():
            from chares.learners.commands.launching import remove_abandoned_runs

            remove_abandoned_runs(run.directory)
        for warning in learner.data_warnings(data.shape):
            console.warn(warning)
        return InMemory(flags, learner, data, seen, labels, chares.usable_cores())

    def train(self, output: Path) -> tuple[bool, Callable[[], "ClassifierReport"]]:
        """Writes the model. Returns whether it is zero-based, and a function to make the report."""
        data, shape, began = self.data, self.data.shape, time.perf_counter()
        trained = in_memory.train(self.learner, data, threads=self.threads)
        model, seconds = trained.model(data), time.perf_counter() - began
        warnings = trained.warnings(_NAME, model, shape, has_epochs=False)
        for warning in warnings:
            console.warn(warning)
        settings = SOLVERS[self.flags.s], self.flags.B, self.seen
        is_zero_based = model_text.write(output, model, *settings, data.indices, self.threads)

        def report() -> "ClassifierReport":
            from chares.learners.classifier.report import ClassifierReport, TrainingSummary

            summary = TrainingSummary(
                strategy=trained.strategy,
                shards=1,
                passes=trained.passes,
                objective=sum(status.objective for status in trained.statuses),
                criterion=trained.solver.traits.criterion,
                gap=trained.gap,
                converged=trained.converged,
                seconds=seconds,
            )
            return ClassifierReport(
                name=_NAME,
                model=str(output),
                warnings=self.learner.data_warnings(shape) + warnings,
                examples=shape.examples,
                features=shape.features,
                nonzeros=shape.nonzeros,
                classes=len(self.seen),
                labels=self.seen,
                training=summary,
                test=None,
                dev=None,
            )

        return is_zero_based, report

    def validate(self) -> tuple[object, bool, Callable[[], "CrossValidation"]]:
        """Returns the pooled scores, whether all folds converged, and a function for the rest."""
        from chares.learners.liblinear.folds_in_memory import Folds

        return Folds(self.data, self.flags.v, self.threads).validate(self.learner)

    def search(self, schedule: Schedule) -> list[Outcome]:
        from chares.learners.liblinear.folds_in_memory import Folds

        steps = schedule(self.data.shape, lambda: self.targets)
        return Folds(self.data, self.flags.v, self.threads).search(self.learner, steps)


def _read(
    source: Libsvm, labelling: Labelling, has_folds: bool, threads: int
) -> tuple[Rows, Doubles] | None:
    """Returns the rows and labels. It gives up on data that has no features, that unpacks to too
    much, or whose qids would decide its folds."""

    def parsed(piece: Lines) -> tuple[Rows, Doubles, bool]:
        source.check_labels(found := source.parse(piece), piece, labelling)
        return found.rows, found.labels, bool((found.groups >= 0).any())

    with chares.temporary_directory() as spool:
        if sum(span.size for span in source.spans(spool)) > _MOST_BYTES:
            return None
        pieces = list(map_in_threads(parsed, source.split(spool), threads))
    parts = [rows for rows, _, _ in pieces]
    if not any(len(x.ids) for x in parts) or (has_folds and any(x for _, _, x in pieces)):
        return None
    values = None
    if any(each.values is not None for each in parts):
        filled = [np.ones(len(x.ids), np.float32) if x.values is None else x.values for x in parts]
        values = np.concatenate(filled)
    offsets = offsets_of(np.concatenate([np.diff(each.offsets) for each in parts]))
    rows = Rows(offsets, np.concatenate([each.ids for each in parts]), values)
    return rows, np.concatenate([labels for _, labels, _ in pieces])
