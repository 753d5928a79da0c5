"""Trains a linear learner on data that this process holds, with no job, messages or files.

The features are numbered and the solvers run as in a job of one shard, so the weights are the same
to the bit. Groups of classes and folds are shared among threads. Nothing is saved on the way.
"""

import dataclasses
import functools
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from chares.learners.data.blocks import Label, Labels, magnitudes_of_rows, sorted_labels
from chares.learners.data.lexicon import places_by_count
from chares.learners.data.shards import Shard
from chares.learners.linear.base import Linear
from chares.learners.linear.learner import PATIENCE, advice_for, shortfall
from chares.learners.linear.model import LinearModel
from chares.learners.linear.newton import NewtonProblem, WholeNewton
from chares.learners.strategies.serial import solve_by_sums, solve_by_sweeps
from chares.learners.strategies.shard_worker import check_finite
from chares.learners.strategies.sharded_problems import DataShape, SolverStatus, TaskKind
from chares.learners.strategies.sum_gradients import Sum
from chares.learners.threads import run_in_threads
from chares.native.arrays import Doubles, Floats, Ints, Longs, Rows, offsets_of
from chares.native.features import renumbered
from chares.native.linear import scatter_columns

_WORTH_THREADS = 50_000  # On fewer non-zeros, threads mostly wait for each other's Python.

Solved = tuple[Floats, SolverStatus]


@dataclass(frozen=True)
class Dataset:
    """Examples whose features are numbered as a lexicon would number them."""

    shard: Shard
    shape: DataShape
    indices: Longs  # These are the features that occur, in order, as the data numbered them.
    places: Ints  # Each of those has this id in the shard.

    @staticmethod
    def of(
        task: TaskKind,
        rows: Rows,
        answers: Labels | Doubles | None,
        costs: Floats | None = None,
    ) -> "Dataset":
        rows, indices, places = _numbered(rows)
        counts, codes, targets = dict[Label, int](), None, None
        if isinstance(answers, Labels):
            labels = sorted_labels(answers.values)
            codes = answers.recoded({label: at for at, label in enumerate(labels)})
            counts = dict(zip(labels, np.bincount(codes).tolist(), strict=True))
        else:
            targets = answers
        sizes = len(rows), len(indices), len(rows.ids)
        shape = DataShape(*sizes, counts, magnitudes_of_rows(rows, targets), task)
        by_example = codes, None if targets is None else targets.astype(np.float32), costs
        shard = Shard(0, 1, len(rows), False, rows, *by_example, None, shape.label_sets)
        return Dataset(shard, shape, indices, places)

    @functools.cached_property
    def columns(self) -> Shard:
        """The same shard by columns, of which the last is the bias's."""
        rows, features, examples = self.shard.rows, self.shape.features, self.shape.examples
        offsets = offsets_of(np.append(np.bincount(rows.ids, minlength=features), examples))
        values = None if rows.values is None else np.ones(offsets[-1], np.float32)
        columns = Rows(offsets, np.empty(offsets[-1], np.int32), values)
        columns.ids[offsets[-2] :] = np.arange(examples)
        scatter_columns(columns, offsets[:-1].copy(), rows, 0, np.arange(features, dtype=np.int32))
        return dataclasses.replace(self.shard, by_columns=True, rows=columns)

    def useful_threads(self, threads: int) -> int:
        return threads if self.shape.nonzeros >= _WORTH_THREADS else 1


class Trained(NamedTuple):
    solutions: list[list[Floats]]  # Each subset of the rows has one for each of its problems.
    statuses: list[SolverStatus]
    solver: Linear  # This one finished. It may be the learner's fallback.
    strategy: str  # A job would have run that solver under this.
    passes: int

    @property
    def converged(self) -> bool:
        return all(status.converged for status in self.statuses)

    @property
    def gap(self) -> float:
        return max(*(status.gap for status in self.statuses), 0.0)

    def warnings(
        self, name: str, model: LinearModel, shape: DataShape, has_epochs: bool
    ) -> list[str]:
        found = [f"{name}: {each}" for each in self.solver.model_warnings(model.weights, shape)]
        if self.converged:
            return found
        criterion, advice = self.solver.traits.criterion, advice_for(self.solver, has_epochs)
        return [shortfall(name, self.passes, criterion, self.gap, advice), *found]

    def model(self, data: Dataset) -> LinearModel:
        """Returns the first subset's model, with no keys and a row for each of `data.indices`."""
        model = self.solver.model(self.solutions[0], data.shape)
        assert isinstance(model, LinearModel)
        return model.with_keys(model.lexicon, data.places)


def train(
    learner: Linear,
    data: Dataset,
    subsets: Sequence[Ints] | None = None,
    *,
    threads: int = 1,
    epochs: int | None = None,
    seed: int = 0,
) -> Trained:
    """Trains a model on each subset of the rows, or by default one on them all."""
    shape, most_passes = data.shape, epochs or learner.traits.epochs
    subsets = subsets or [np.arange(shape.examples, dtype=np.int32)]

    def solve(solver: Linear, passes: int, starts: list[list[Floats]] | None = None) -> Trained:
        strategy = solver.default_strategy(shape)
        problems, by_sums = solver.problems_under(strategy, shape), isinstance(strategy, Sum)
        shard = data.columns if solver.traits.by_columns and not by_sums else data.shard

        def task(problem: Any, rows: Ints, start: Floats | None) -> Generator[None, None, Solved]:
            """Opens the problem only when its turn comes, so that few hold tables at a time."""
            if isinstance(problem, NewtonProblem):
                return (
                    yield from solve_by_newton(WholeNewton(problem, shard, rows, start), passes)
                )
            method = solve_by_sums if by_sums else solve_by_sweeps
            return (yield from method(problem, shard, rows, seed, passes))

        tasks = [
            task(problem, rows, starts[subset][at] if starts else None)
            for subset, rows in enumerate(subsets)
            for at, problem in enumerate(problems)
        ]
        solutions, statuses = zip(*run_in_threads(tasks, data.useful_threads(threads)), strict=True)
        size = len(problems)
        by_subset = [list(solutions[at : at + size]) for at in range(0, len(tasks), size)]
        made = max(each.passes for each in statuses)
        return Trained(by_subset, list(statuses), solver, type(strategy).__name__, made)

    first = learner.first_solver(shape, most_passes)
    fallback = first.fallback() if most_passes > PATIENCE else None
    trained = solve(first, PATIENCE if fallback else most_passes)
    if fallback is None or trained.converged:
        return trained
    starts = [fallback.split_solutions(each, shape) for each in trained.solutions]
    trained = solve(fallback, most_passes - PATIENCE, starts)
    return trained._replace(passes=PATIENCE + trained.passes)


def solve_by_newton(newton: WholeNewton, most_passes: int) -> Generator[None, None, Solved]:
    yield from newton.solve(status := SolverStatus(), most_passes)
    check_finite(status.objective)
    return newton.solution(), status


def _numbered(rows: Rows) -> tuple[Rows, Longs, Ints]:
    """Gives the commonest features the first ids. Also returns the features, and each one's id."""
    values = None if rows.values is None or (rows.values == 1).all() else rows.values
    if rows.ids.max(initial=0) > 32 * len(rows.ids):  # A table would cost more than a sort.
        distinct, ranks, counts = np.unique(rows.ids, return_inverse=True, return_counts=True)
        places = places_by_count(counts)
        return Rows(rows.offsets, places[ranks], values), distinct.astype(np.int64), places
    counts = np.bincount(rows.ids)
    indices, table = np.flatnonzero(counts), np.empty(len(counts), np.int32)
    table[indices] = places = places_by_count(counts[indices])
    ids = renumbered(Rows(rows.offsets, rows.ids, None), table).ids
    return Rows(rows.offsets, ids, values), indices, places
