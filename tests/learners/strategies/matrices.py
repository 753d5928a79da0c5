"""Trains a learner on a dense matrix, through its shards and a strategy but with no stages."""

import itertools
from dataclasses import dataclass

import numpy as np

import chares
from chares.learners import (
    AveragedPerceptron,
    LinearSGD,
    PassiveAggressive,
    Perceptron,
    Sum,
    Winnow,
)
from chares.learners.data.blocks import Magnitudes
from chares.learners.data.store import write_arrays
from chares.learners.data.targets import Scaling
from chares.learners.strategies.sharded_problems import Assignment, DataShape, SolverStatus
from chares.native.arrays import offsets_of

ONLINE = [
    Perceptron(),
    AveragedPerceptron(),
    Winnow(),
    PassiveAggressive(epsilon=0),
    LinearSGD(l2=0.01),
]


def noisy_classes(classes, examples=90, features=8):
    """Returns overlapping classes. No example has the last feature."""
    random = np.random.default_rng(classes)
    labels = random.integers(classes, size=examples)
    x = random.normal(size=(classes, features))[labels] + random.normal(size=(examples, features))
    x *= (random.random(x.shape) < 0.7) / 2
    x[:, -1] = 0
    return x.astype(np.float32), labels


@dataclass
class Fitted:
    table: np.ndarray  # It has the model's weights, and then a row of its intercepts.
    objective: float
    gap: float
    converged: bool


class Solving(chares.Chare):
    def __init__(self, *job):
        self.job, self.solvers = job, None

    async def main(self):
        strategy, assignments, epochs, warm, dies_every = self.job
        passes = itertools.count(1)
        if self.solvers is None:
            self.solvers = list(await strategy.start(assignments, None))
            self.statuses = [SolverStatus() for _ in assignments]
            for solver, solution in zip(self.solvers, warm, strict=False):
                await solver.warm_start(solution)
        for at, solver in enumerate(self.solvers):
            while not self.statuses[at].stopped:
                if dies_every and next(passes) % dies_every == 0:
                    await chares.checkpoint(0)
                    raise InterruptedError
                self.statuses[at], _ = await solver.advance(self.statuses[at], epochs)
        return [await solver.finish() for solver in self.solvers], self.statuses


def write_shards(folder, x, by_example, shards, by_columns):
    for number in range(shards):
        part = (np.c_[x, np.ones(len(x), "f4")].T if by_columns else x)[number::shards]
        own = slice(None) if by_columns else slice(number, None, shards)
        arrays = {name: each[own] for name, each in by_example.items()}
        arrays |= {"ids": np.int32(part.nonzero()[1]), "values": part[part != 0]}
        arrays["offsets"] = offsets_of((part != 0).sum(axis=1))
        write_arrays(folder / f"shard-{number}", arrays, [number, shards, len(x), by_columns])
    return [str(folder / f"shard-{number}") for number in range(shards)]


def fit(simulate, folder, learner, x, y, *, costs=None, start=None, **options):
    """Classifies if `y` has integers. `start` is a table like that of the result.

    With `falls_back_after`, the learner's fallback takes over after so many passes. With
    `dies_every`, the job dies before every nth pass, and resumes from a checkpoint.
    """
    is_classes, scaling = y.dtype.kind == "i", options.get("scaling", Scaling())
    by_example = {"labels": np.int32(y)} if is_classes else {"targets": np.float32(y)}
    if costs is not None:
        by_example["costs"] = np.float32(costs)
    if start is not None:
        arrays = {"weights": np.float32(start[:-1]).ravel(), "intercepts": np.float32(start[-1])}
        write_arrays(folder / "start", arrays)
    counts = np.bincount(y, minlength=options.get("classes", 0)).tolist() if is_classes else []
    norms = (x.astype(float) ** 2).sum(axis=1)
    shape = DataShape(
        *x.shape,
        int(np.count_nonzero(x)),
        dict(enumerate(counts)),
        Magnitudes(float(abs(x).max()), float(norms.max()), float(norms.sum())),
        learner.traits.task if is_classes else "regression",
        scaling=scaling,
        start=None if start is None else str(folder / "start"),
    )

    strategy = options.get("parallel") or learner.default_strategy(shape)
    by_columns = learner.traits.by_columns and not isinstance(strategy, Sum)
    shards = write_shards(folder, x, by_example, options.get("shards", 1), by_columns)

    def solve(learner, epochs, warm=()):
        strategy = options.get("parallel") or learner.default_strategy(shape)
        problems = learner.problems_under(strategy, shape)
        assignments = [Assignment(x, shards, 0, scaling=scaling) for x in problems]
        job = strategy, assignments, epochs, warm, options.get("dies_every")
        for restarts in range(50):
            try:
                return simulate(Solving, *job, ranks=1 + restarts % 3)
            except InterruptedError:
                continue
        raise AssertionError("the job does not get on from its checkpoints")

    epochs = options.get("epochs", learner.traits.epochs)
    solutions, statuses = solve(learner, options.get("falls_back_after", epochs))
    if "falls_back_after" in options:
        learner = learner.fallback()
        solutions, statuses = solve(learner, epochs, learner.split_solutions(solutions, shape))
    model = learner.model(solutions, shape)
    return Fitted(
        np.vstack([model.weights, model.intercepts]),
        sum(each.objective for each in statuses),
        max(each.gap for each in statuses),
        all(each.converged for each in statuses),
    )
