"""Trains a learner on a matrix, in this process or as a supervised job."""

import dataclasses
import json
import operator
import threading
from pathlib import Path
from typing import Any

import numpy as np

import chares
from chares.learners.classifier.report import ClassifierReport
from chares.learners.commands.estimator_job import NAME, build
from chares.learners.data.indexed import Matrix, indices_of_keys
from chares.learners.data.store import from_json, read_json
from chares.learners.engine.run_directory import model_path, report_path
from chares.learners.linear.model import LinearModel
from chares.native.arrays import Doubles, Floats, Rows

_one_job = threading.Lock()  # a process runs one at a time, and joblib may call from threads


def train(
    learner: Any,
    rows: Rows,
    features: int,
    labels: Doubles,
    costs: Floats | None,
    ranks: int,
    **options: int | None,
) -> tuple[Doubles, Doubles, ClassifierReport]:
    """The weights, as [outputs, features], and the intercepts. `options` go to `learn`."""
    settings = {field.name: getattr(learner, field.name) for field in dataclasses.fields(learner)}
    with chares.temporary_directory() as folder:
        Matrix.store(folder / "matrix", rows, labels, costs)
        (folder / "request").write_text(
            json.dumps([type(learner).__name__, settings, options], default=operator.index)
        )
        if ranks > 1 or not _built_here(folder):
            command = ["-P", "-m", build.__module__, str(folder)]
            with chares.isolated():
                chares.supervise(command, ranks, directory=folder / "run")
        model = LinearModel.load(model_path(folder / "run", NAME))
        report = from_json(ClassifierReport, read_json(report_path(folder / "run", NAME)))
    weights = np.zeros((len(model.intercepts), features))
    weights[:, indices_of_keys(model.lexicon)] = model.weights.T
    return weights, model.intercepts.astype(np.float64), report


def _built_here(folder: Path) -> bool:
    """False if this process is a rank of another job, as when a chare's method calls `fit`."""
    with _one_job, chares.isolated() as may_run:
        if may_run:
            build(folder, resumable=False)
        return may_run


def ranks_for(jobs: int | None) -> int:
    """As in scikit-learn, -1 is every core, and -2 all but one."""
    if jobs == 0:
        raise ValueError("n_jobs is the number of ranks, or -1 for one a core, but not 0")
    if jobs is None or jobs > 0:
        return jobs or 1
    with chares.isolated():
        return max(chares.usable_cores() + 1 + jobs, 1)
