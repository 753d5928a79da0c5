"""Trains a learner on a matrix, in this process or as a supervised job.

Equal examples are first merged, and put in an order that their contents decide. So the model does
not depend on the order of the rows, and a weight of 2 gives the same bits as a repeated row.
"""

import dataclasses
import json
import operator
import threading
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import chares
from chares.learners.classifier.report import ClassifierReport
from chares.learners.commands.estimator_job import NAME, build
from chares.learners.data.indexed import Matrix, indices_of_keys
from chares.learners.data.store import from_json, read_json
from chares.learners.engine.run_directory import model_path, report_path
from chares.learners.linear.learners import Linear
from chares.learners.linear.model import LinearModel
from chares.native.arrays import Doubles, Floats, Longs, Rows

_one_job = threading.Lock()  # A process runs one job at a time, and joblib may call from threads.

_NONZEROS_AT_ONCE = 1 << 22


def train(
    learner: Linear,
    rows: Rows,
    features: int,
    labels: Doubles,
    costs: Floats | None,
    ranks: int,
    **options: int | None,
) -> tuple[Doubles, Doubles, ClassifierReport]:
    """Returns the weights as [outputs, features], the intercepts, and the report.

    The `options` go to `learn`.
    """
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
    """Builds in this process, unless that is a rank of another job, as in a chare's method."""
    with _one_job, chares.isolated() as may_run:
        if may_run:
            build(folder, resumable=False)
        return may_run


def ranks_for(jobs: int | None) -> int:
    """Converts `n_jobs` to ranks. As in scikit-learn, -1 is every core, and -2 all but one."""
    if jobs == 0:
        raise ValueError("n_jobs is the number of ranks, or -1 for one a core, but not 0")
    if jobs is None or jobs > 0:
        return jobs or 1
    with chares.isolated():
        return max(chares.usable_cores() + 1 + jobs, 1)


def distinct(rows: Rows, labels: Doubles, weights: Doubles) -> tuple[Longs, Doubles]:
    """Returns one row for each example that has any weight, and the sum of its copies' weights."""
    kept = np.flatnonzero(weights)
    hashes = (_fingerprints(rows) + _mixed(~(labels + 0.0).view(np.uint64)))[kept]
    _, firsts, copies = np.unique(hashes, return_index=True, return_inverse=True)
    return kept[firsts], np.bincount(copies, weights[kept]).astype(np.float64)


def _fingerprints(rows: Rows) -> NDArray[np.uint64]:
    """Hashes each row to 64 bits. Of 100 million rows, two collide once in 4,000 data sets."""
    assert rows.values is not None
    totals, carried = np.zeros(len(rows.offsets), np.uint64), np.zeros(1, np.uint64)
    for start in range(0, len(rows.ids), _NONZEROS_AT_ONCE):
        part = slice(start, start + _NONZEROS_AT_ONCE)
        entries = rows.ids[part].astype(np.uint64) << 32 | rows.values[part].view(np.uint32)
        sums = _mixed(entries).cumsum() + carried
        ending = slice(*rows.offsets.searchsorted([start, start + len(sums)], side="right"))
        totals[ending], carried = sums[rows.offsets[ending] - start - 1], sums[-1:]
    return np.diff(totals)


def _mixed(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        bits = (bits ^ bits >> 32) * np.uint64(multiplier)
    bits ^= bits >> 32
    return bits
