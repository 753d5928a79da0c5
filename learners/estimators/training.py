"""Trains a learner on a matrix: in this process or, if that is worth it, as a supervised job.

Equal examples are first merged, and put in an order that their contents decide. So the model does
not depend on the order of the rows, and a weight of 2 gives the same bits as a repeated row.
"""

import dataclasses
import json
import operator
from typing import NamedTuple

import numpy as np

import chares
from chares.learners.data import model_file
from chares.learners.data.blocks import Labels
from chares.learners.linear import in_memory
from chares.learners.linear.base import Linear
from chares.learners.linear.model import LinearModel
from chares.learners.linear.sparse_model import dense_model
from chares.learners.settings import whole_number
from chares.native.arrays import Doubles, Floats, Longs, Rows
from chares.native.features import renumbered
from chares.native.linear import hash_rows

NAME = "estimator"
# Launching ranks and writing their shards takes seconds, which a smaller matrix does not repay.
_WORTH_A_JOB = 16_000_000


class Fitted(NamedTuple):
    weights: Doubles  # Its shape is [outputs, features].
    intercepts: Doubles
    passes: int
    warnings: list[str]


class Options(NamedTuple):
    ranks: int
    epochs: int | None
    seed: int


def train(
    learner: Linear,
    rows: Rows,
    features: int,
    labels: Doubles,
    weights: Doubles,
    options: Options,
    sets: list[str] | None = None,
) -> Fitted:
    """Trains on targets, or on the numbers of classes. Given `sets`, the labels index those."""
    if learner.class_weights == "balanced":  # The learner counts the rows, so none may be merged.
        order = np.lexsort((weights, hash_rows(rows, labels + 0.0)))
        chosen = order[weights[order] > 0]
        totals = weights[chosen]
    else:
        chosen, totals = distinct(rows, labels, weights)
    rows, labels = renumbered(rows, None, chosen), labels[chosen]
    costs = None if (totals == 1).all() else totals.astype(np.float32)
    if options.ranks > 1 and len(rows.ids) >= _WORTH_A_JOB and sets is None:
        model, indices, passes, warnings = _in_a_job(learner, rows, labels, costs, options)
    else:
        model, indices, passes, warnings = _here(learner, rows, labels, costs, options, sets)
    table = np.zeros((len(model.intercepts), features))
    table[:, indices] = model.weights.T
    return Fitted(table, model.intercepts.astype(np.float64), passes, warnings)


def _here(
    learner: Linear,
    rows: Rows,
    labels: Doubles,
    costs: Floats | None,
    options: Options,
    sets: list[str] | None,
) -> tuple[LinearModel, Longs, int, list[str]]:
    answers: Labels | Doubles = labels
    if learner.task != "regression":
        numbers, codes = np.unique(labels.astype(np.int32), return_inverse=True)
        values = [sets[at] if sets else at for at in numbers.tolist()]
        answers = Labels(list(values), codes.astype(np.int32))
    data = in_memory.Dataset.of("multilabel" if sets else learner.task, rows, answers, costs)
    threads, epochs, seed = options
    trained = in_memory.train(learner, data, threads=threads, epochs=epochs, seed=seed)
    model, warnings = trained.model(data), learner.data_warnings(data.shape)
    warnings += trained.warnings(NAME, model, data.shape, has_epochs=bool(epochs))
    return model, data.indices, trained.passes, warnings


def _in_a_job(
    learner: Linear, rows: Rows, labels: Doubles, costs: Floats | None, options: Options
) -> tuple[LinearModel, Longs, int, list[str]]:
    from chares.learners.classifier.report import ClassifierReport
    from chares.learners.data.indexed import Matrix, indices_of_keys
    from chares.learners.data.store import from_json, read_json
    from chares.learners.engine.run_directory import model_path, report_path

    settings = {field.name: getattr(learner, field.name) for field in dataclasses.fields(learner)}
    request = [NAME, type(learner).__name__, settings, options.epochs, options.seed]
    with chares.temporary_directory() as folder:
        Matrix.store(folder / "matrix", rows, labels, costs)
        (folder / "request").write_text(json.dumps(request, default=operator.index))
        command = ["-P", "-m", "chares.learners.commands.estimator_job", str(folder)]
        with chares.isolated():
            chares.supervise(command, options.ranks, directory=folder / "run")
        model = dense_model(model_file.read(model_path(folder / "run", NAME)))
        report = from_json(ClassifierReport, read_json(report_path(folder / "run", NAME)))
    return model, indices_of_keys(model.lexicon), report.training.passes, report.warnings


def options_for(
    jobs: int | None, passes: int | None, state: int | np.random.RandomState | None
) -> Options:
    """Checks `n_jobs`, `max_iter` and `random_state`. As in scikit-learn, -1 jobs is every core."""
    if jobs == 0:
        raise ValueError("n_jobs is the number of cores to use, or -1 for all of them, but not 0")
    if jobs is not None and jobs < 0:
        with chares.isolated():
            jobs = max(chares.usable_cores() + 1 + jobs, 1)
    seed = state.randint(2**31 - 1) if isinstance(state, np.random.RandomState) else state or 0
    epochs = None if passes is None else whole_number("max_iter", passes, 1, 2**63 - 1)
    return Options(jobs or 1, epochs, whole_number("random_state", seed, 0, 2**63 - 1))


def distinct(rows: Rows, labels: Doubles, weights: Doubles) -> tuple[Longs, Doubles]:
    """Returns one row for each example that has any weight, and the sum of its copies' weights.

    Examples are told apart by 64-bit hashes. Of 100 million, two collide once in 4,000 data sets.
    """
    kept = np.flatnonzero(weights)
    hashes = hash_rows(rows, labels + 0.0)[kept]
    _, firsts, copies = np.unique(hashes, return_index=True, return_inverse=True)
    return kept[firsts], np.bincount(copies, weights[kept]).astype(np.float64)
