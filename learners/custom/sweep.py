"""The base class of a user's own learner, and checked calls of its methods.

docs/adding-a-learner.md is its manual.
"""

import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from chares import InputError
from chares.learners.features.feature import users_frames
from chares.learners.grids import Tunable
from chares.learners.strategies.strategy import DivergedError
from chares.native.arrays import Floats, Ints, Rows

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Weights = dict[str, Floats]


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Some of one shard's examples, and where training stands."""

    x: "csr_array"  # Its shape is [examples, features].
    # Its shape is [examples, outputs]. It has 1 for a true label and 0 for any other, or the
    # target.
    y: Floats
    rows: Ints  # These are the examples' positions in their shard.
    shard_size: int
    shards: int  # This many shards' weights are averaged after this pass. It is 1 under `Chain`.
    epoch: float  # It counts the passes made so far, with this one's fraction.
    random: np.random.Generator
    state: dict[str, Any]  # It is the shard's own, and is kept in checkpoints but never averaged.


class Sweep(Tunable, ABC):
    """The base class of a learner of your own. It knows the mathematics, and nothing of ranks.

    Its attributes are its settings, and must not change. All that training changes belongs in the
    weights or in `Batch.state`.
    """

    batch: int = 64  # One call of `sweep` gets this many examples.

    @abstractmethod
    def first_weights(
        self, features: int, outputs: int, random: np.random.Generator
    ) -> Mapping[str, ArrayLike]:
        """Returns the initial arrays, by name. Each label has an output, and regression has one."""

    @abstractmethod
    def sweep(self, weights: Weights, batch: Batch) -> float:
        """Improves the weights, and returns the examples' summed loss."""

    @abstractmethod
    def scores(self, weights: Weights, x: "csr_array") -> ArrayLike:
        """Returns an array of [examples, outputs]. The highest wins, or all above 0 if
        multi-label."""


# Every rank imports the spec, and so has the same learners here, under their digests.
known: dict[str, Sweep] = {}


class LearnerError(InputError):
    """A method raised, or gave something that cannot be used."""

    exit_status = 1


def checked_first_weights(learner: Sweep, features: int, outputs: int, seed: int) -> Weights:
    given = _call(learner, "first_weights", features, outputs, np.random.default_rng(seed))
    if not (isinstance(given, Mapping) and given and all(isinstance(x, str) for x in given)):
        problem = f"gave a {type(given).__name__}; return a dict from names to arrays"
        raise _fault(learner, "first_weights", problem)
    return {name: np.asarray(each, np.float32) for name, each in given.items()}


def checked_sweep(learner: Sweep, views: Weights, batch: Batch) -> float:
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
        if weights[name] is not view:  # It was replaced, and not changed in place.
            view[...] = weights[name]
    return float(loss)


def checked_scores(
    learner: Sweep, weights: Weights, rows: Rows, features: int, outputs: int
) -> Floats:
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


def as_matrix(rows: Rows, columns: int) -> "csr_array":
    """Returns the rows as a SciPy matrix with its own arrays, since SciPy may sort them in
    place."""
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
