"""Calls the methods of a user's learner, and says what is wrong with what they give."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from chares import InputError
from chares.learners.custom.sweep import Batch, Sweep, Weights
from chares.learners.features.feature import users_frames
from chares.learners.strategies.strategy import DivergedError
from chares.native.arrays import Floats, Rows

# Every rank imports the spec, and so has the same learners here, under their digests.
known: dict[str, Sweep] = {}


class LearnerError(InputError):
    """A method raised, or gave something that cannot be used."""

    exit_status = 1


def first_weights(learner: Sweep, features: int, outputs: int, seed: int) -> Weights:
    given = _call(learner, "first_weights", features, outputs, np.random.default_rng(seed))
    if not (isinstance(given, Mapping) and given and all(isinstance(x, str) for x in given)):
        problem = f"gave a {type(given).__name__}; return a dict from names to arrays"
        raise _fault(learner, "first_weights", problem)
    return {name: np.asarray(each, np.float32) for name, each in given.items()}


def sweep(learner: Sweep, views: Weights, batch: Batch) -> float:
    loss = _call(learner, "sweep", weights := dict(views), batch)
    if not isinstance(loss, numbers.Real):
        raise _fault(learner, "sweep", f"gave {loss!r:.40}; return the examples' summed loss")
    if not math.isfinite(loss):
        raise DivergedError(
            f"training diverged in epoch {int(batch.epoch) + 1}; {type(learner).__name__}'s loss "
            f"is {loss}"
        )
    if (found := shapes_of(weights)) != (shapes := shapes_of(views)):
        raise _fault(learner, "sweep", f"left weights of the shapes {found}, and not {shapes}")
    for name, view in views.items():
        if weights[name] is not view:  # it was replaced, and not changed in place
            view[...] = weights[name]
    return float(loss)


def scores(learner: Sweep, weights: Weights, rows: Rows, features: int, outputs: int) -> Floats:
    if not len(rows):
        return np.zeros((0, outputs), np.float32)
    found = np.array(_call(learner, "scores", dict(weights), as_matrix(rows, features)), np.float32)
    if found.shape != (shape := (len(rows), outputs)):
        problem = f"gave the shape {found.shape}, and not {shape}, which is [examples, outputs]"
        raise _fault(learner, "scores", problem)
    if np.isnan(found).any():
        raise _fault(learner, "scores", "gave a score that is not a number")
    return found


def shapes_of(weights: Weights) -> dict[str, tuple[int, ...]]:
    return {name: np.shape(each) for name, each in weights.items()}


def as_matrix(rows: Rows, columns: int) -> Any:
    """Of arrays that are its own, since SciPy may sort them in place."""
    from scipy.sparse import csr_array

    values = np.ones(len(rows.ids), np.float32) if rows.values is None else rows.values
    return csr_array((values, rows.ids, rows.offsets), (len(rows), columns), copy=True)


def _call(learner: Sweep, method: str, *arguments: object) -> Any:
    try:
        return getattr(learner, method)(*arguments)
    except Exception as error:
        problem = f"raised {type(error).__name__}: {error}\n{users_frames(error)}"
        raise _fault(learner, method, problem.rstrip()) from error


def _fault(learner: Sweep, method: str, problem: str) -> LearnerError:
    return LearnerError(f"{type(learner).__name__}.{method} {problem}")
