"""Logistic regression on vectors, in this process, to see what can be read from them."""

import numpy as np
from numpy.typing import NDArray

from chares.learners.data.shards import Shard
from chares.learners.linear.newton import NewtonProblem
from chares.learners.linear.objective import Objective
from chares.learners.strategies.sharded_problems import SolverStatus
from chares.native.arrays import Floats, Rows

_TOLERANCE = 1e-3


def logistic_scores(train: Floats, truth: NDArray[np.bool_], test: Floats) -> Floats:
    """The log-odds of each column of `truth` for the test rows, with C = 1 and a bias."""
    count, dimension = train.shape
    ids, every = np.tile(np.arange(dimension, dtype=np.int32), count), np.arange(count, dtype="i4")
    rows = Rows(np.arange(count + 1) * dimension, ids, train.ravel())
    objective = Objective("logistic", dimension, 1, 1, [1], [1], first_class=1)
    problem, columns = NewtonProblem(objective, _TOLERANCE, [1]), []
    for labels in np.ascontiguousarray(truth.T, np.int32):
        shard = Shard(0, 1, count, False, rows, labels, None, None, None)
        summand, method, standing = (
            problem.open(shard, every, 0, None),
            problem.method(None),
            SolverStatus(),
        )
        while not standing.stopped:
            steps = summand.part(method.query())
            try:
                while True:
                    next(steps)
            except StopIteration as stop:
                method.advance(stop.value, standing)
        columns.append(method.solution())
    weights = np.hstack(columns)
    scores: Floats = test @ weights[:-1] + weights[-1]
    return scores
