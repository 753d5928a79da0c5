"""Runs the trials of `-v` or `-C` on data that this process holds, with the folds of a job."""

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

import numpy as np

from chares.learners.data.folds import split_into
from chares.learners.liblinear.cost_schedule import Outcome, TrialSteps
from chares.learners.linear import in_memory
from chares.learners.linear.base import Linear
from chares.learners.linear.in_memory import Dataset
from chares.learners.linear.newton import NewtonProblem, WholeNewton
from chares.learners.threads import run_in_threads
from chares.native import linear
from chares.native.arrays import Floats, Rows

if TYPE_CHECKING:
    from chares.learners.engine.report import CrossValidation


class Folds:
    def __init__(self, data: Dataset, count: int, threads: int) -> None:
        self._data, self._threads, rows = data, data.useful_threads(threads), data.shard.rows
        self._folds = folds = split_into(count, "spread", len(rows), 0)
        self._subsets = [np.flatnonzero(folds != at).astype(np.int32) for at in range(count)]
        # With the folds' tables end to end, these ids give each example the model that lacks it.
        self._firsts = folds * (data.shape.features + 1)
        ids = rows.ids + np.repeat(self._firsts.astype(np.int32), np.diff(rows.offsets))
        self._held_out = Rows(rows.offsets, ids, rows.values)

    def validate(self, learner: Linear) -> tuple[object, bool, Callable[[], "CrossValidation"]]:
        from chares.learners.classifier.models import score_shard
        from chares.learners.engine.report import CrossValidation
        from chares.learners.metrics.scoring import Scoring, accuracy, mean_squared_error

        shard, shape, scoring, parts = self._data.shard, self._data.shape, Scoring(), []
        trained = in_memory.train(learner, self._data, self._subsets, threads=self._threads)
        for fold, solutions in enumerate(trained.solutions):
            model, rows = learner.model(solutions, shape), np.flatnonzero(self._folds == fold)
            parts.append(score_shard(model, scoring, shard, list(shape.labels), rows))
        pooled, converged = scoring.combine(parts), trained.converged

        def whole() -> CrossValidation:
            metric = mean_squared_error if shape.task == "regression" else accuracy
            scores = [metric.read(scoring.combine([each])) for each in parts]
            return CrossValidation.of(metric, scores, pooled, converged, 0.95)

        return pooled, converged, whole

    def search(self, learner: Linear, steps: TrialSteps) -> list[Outcome]:
        """Each fold keeps its solvers from one trial to the next, which only doubles their C."""
        shard, shape, outcomes = self._data.shard, self._data.shape, list[Outcome]()
        solvers, most = list[WholeNewton](), learner.traits.epochs
        settings, is_warm = next(steps)
        with contextlib.suppress(StopIteration):
            while True:
                if is_warm:
                    for solver in solvers:
                        solver.double_costs()
                else:
                    problems = learner.changed(**settings).problems(shape)
                    solvers = [
                        WholeNewton(cast(NewtonProblem, problem), shard, rows)
                        for rows in self._subsets
                        for problem in problems
                    ]
                tasks = [in_memory.solve_by_newton(each, most) for each in solvers]
                solutions, statuses = zip(*run_in_threads(tasks, self._threads), strict=True)
                moved = not is_warm or any(each.has_moved for each in solvers)
                figure = self._figure(learner, list(solutions)) if moved else outcomes[-1].figure
                outcomes.append(Outcome(settings, figure, all(each.converged for each in statuses)))
                settings, is_warm = steps.send(moved)
        return outcomes

    def _figure(self, learner: Linear, solutions: list[Floats]) -> float:
        """Returns the accuracy or the mean squared error, from one kernel call for all folds."""
        shard, groups = self._data.shard, len(solutions) // len(self._subsets)
        table = np.hstack([np.concatenate(solutions[at::groups]) for at in range(groups)])
        scores = linear.scores(self._held_out, table, np.zeros(table.shape[1], np.float32))
        if learner.bias:
            scores += table[self._firsts + self._data.shape.features] * np.float32(learner.bias)
        if shard.targets is not None:
            return float(np.square(scores[:, 0] - shard.targets.astype(float)).sum()) / len(scores)
        chosen = scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1)
        return int(np.count_nonzero(chosen == shard.labels)) / len(scores)
