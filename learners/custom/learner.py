"""Stands for a user's `Sweep` wherever the stages and the strategies expect a learner."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from chares import saved_as
from chares.learners.custom import calling
from chares.learners.custom.calling import known
from chares.learners.custom.model import CustomModel
from chares.learners.custom.problem import CustomProblem
from chares.learners.custom.sweep import Sweep, Weights
from chares.learners.fingerprints.digests import digest
from chares.learners.grids import Grid, written
from chares.learners.online.learners import Online, sets_in
from chares.learners.settings import whole_number
from chares.learners.strategies.sharded_problems import DataShape
from chares.native.arrays import Rows
from chares.native.lexicon import Keys


@saved_as("chares:Custom")
@dataclass(frozen=True, repr=False)
class Custom(Online):
    """Only its key travels, and every rank finds the user's object by that."""

    tasks = "classification", "multilabel", "regression"

    key: str
    title: str
    seed: int

    def __repr__(self) -> str:
        return self.title

    def __reduce__(self) -> tuple[Any, ...]:
        """The process that unpickles it may not have imported the spec, so the object goes too."""
        return _known_again, (self.key, self.title, self.seed, self.sweep)

    @property
    def sweep(self) -> Sweep:
        return known[self.key]

    def problem(self, shape: DataShape) -> Any:
        sizes = shape.features, len(shape.classes) or 1
        first = calling.first_weights(self.sweep, *sizes, self.seed)
        # Now, so that a fault costs no training.
        calling.scores(self.sweep, first, Rows(np.arange(2), np.zeros(1, np.int32), None), *sizes)
        return CustomProblem(self.key, *sizes, sets_in(shape), self.seed, calling.shapes_of(first))

    def model(self, weights: Weights, shape: DataShape) -> CustomModel:
        return CustomModel(
            labels=shape.classes,
            lexicon=Keys.of([]),
            multiple=shape.task == "multilabel",
            key=self.key,
            title=self.title,
            weights=weights,
            features=shape.features,
        )


def _known_again(key: str, title: str, seed: int, learner: Sweep) -> Custom:
    known[key] = learner
    return Custom(key, title, seed)


def adapted(learner: Any, seed: int) -> Any:
    """Any other learner stays as it is."""
    if isinstance(learner, Grid):
        return dataclasses.replace(learner, points=tuple(adapted(x, seed) for x in learner.points))
    if not isinstance(learner, Sweep):
        return learner
    whole_number(f"{type(learner).__name__}'s batch", learner.batch, 1, 2**31 - 1)
    settings = {name: each for name, each in vars(learner).items() if not name.startswith("_")}
    known[key := digest(learner)] = learner
    return Custom(key, written(type(learner), settings), seed)
