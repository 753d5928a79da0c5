"""Adapts a user's `Sweep` to the stages, and to the strategies, which see one flat array."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from chares import saved_as
from chares.learners.custom.model import CustomModel
from chares.learners.custom.sweep import (
    Batch,
    Sweep,
    Weights,
    as_matrix,
    checked_first_weights,
    checked_scores,
    checked_sweep,
    known,
    shapes_of,
)
from chares.learners.data.shards import Shard
from chares.learners.fingerprints.digests import digest
from chares.learners.grids import written
from chares.learners.linear.learner import Traits
from chares.learners.online.learners import Online
from chares.learners.settings import whole_number
from chares.learners.strategies.sharded_problems import (
    DataShape,
    Pass,
    PassSettings,
    PassStatistics,
)
from chares.learners.strategies.strategy import DivergedError
from chares.native.arrays import Floats, Ints, Rows, offsets_of
from chares.native.lexicon import Keys
from chares.native.linear import shuffle

_RUN = 1024  # The rank may answer other calls after about this many examples.
_EXAMPLE_WORK = 1000  # This is Python's cost for an example, counted in non-zeros.


@saved_as("chares:Custom")
@dataclass(frozen=True, repr=False)
class Custom(Online):
    """Stands for a user's learner. Only its key is sent, by which every rank finds the object."""

    tasks = "classification", "multilabel", "regression"

    key: str
    title: str
    seed: int

    @staticmethod
    def of(learner: Sweep, seed: int) -> "Custom":
        whole_number(f"{type(learner).__name__}'s batch", learner.batch, 1, 2**31 - 1)
        settings = {name: x for name, x in vars(learner).items() if not name.startswith("_")}
        key = digest(learner)
        known[key] = learner
        return Custom(key, written(type(learner), settings), seed)

    def __repr__(self) -> str:
        return self.title

    def __reduce__(self) -> tuple[object, ...]:
        """Includes the user's object, since the other process may not have imported the spec."""
        return _known_again, (self.key, self.title, self.seed, self.sweep)

    @property
    def sweep(self) -> Sweep:
        return known[self.key]

    @property
    def traits(self) -> Traits:
        return super().traits._replace(is_custom=True, takes_weights=False)

    def register(self, keys: Iterable[str]) -> None:
        """Lets this rank find the user's object under other keys too."""
        known.update(dict.fromkeys(keys, self.sweep))

    def problem(self, shape: DataShape) -> Any:
        sizes = shape.features, len(shape.classes) or 1
        first = checked_first_weights(self.sweep, *sizes, self.seed)
        # Its scores are tried now, so that a fault in them costs no training.
        checked_scores(self.sweep, first, Rows(np.arange(2), np.zeros(1, np.int32), None), *sizes)
        return CustomProblem(self.key, *sizes, shape.label_sets, self.seed, shapes_of(first))

    def model(self, solutions: list[Weights], shape: DataShape) -> CustomModel:
        return CustomModel(
            labels=shape.classes,
            lexicon=Keys.of([]),
            multiple=shape.task == "multilabel",
            key=self.key,
            title=self.title,
            weights=solutions[0],
            features=shape.features,
        )


def _known_again(key: str, title: str, seed: int, learner: Sweep) -> Custom:
    known[key] = learner
    return Custom(key, title, seed)


@saved_as("chares:CustomProblem")
@dataclass(frozen=True)
class CustomProblem:
    """A `SweepProblem`. It holds only a key, so a restart can discard it if the spec changed."""

    key: str
    features: int
    outputs: int
    sets: Rows | None  # In a multi-label task, it has the classes of each label.
    seed: int
    shapes: dict[str, tuple[int, ...]]
    tolerance: float = 0.0

    def first_weights(self) -> Floats:
        first = checked_first_weights(known[self.key], self.features, self.outputs, self.seed)
        return np.concatenate([first[x].reshape(math.prod(y)) for x, y in self.shapes.items()])

    def open(
        self, shard: Shard, rows: Ints, seed: int, state: "CustomState | None"
    ) -> "CustomSweep":
        return CustomSweep(self, shard, rows, seed, state or CustomState())

    def dual_objective(self, weights: Floats, statistics: PassStatistics) -> None:
        return None

    def solution(self, weights: Floats, owned: list[None]) -> Weights:
        if not np.isfinite(weights).all():
            raise DivergedError("training diverged; the weights are not all finite")
        return self.views(weights.copy())

    def views(self, weights: Floats) -> Weights:
        parts = np.split(weights, offsets_of(list(map(math.prod, self.shapes.values())))[1:-1])
        return {x: y.reshape(self.shapes[x]) for x, y in zip(self.shapes, parts, strict=True)}


@saved_as("chares:CustomState")
@dataclass
class CustomState:
    passes: int = 0
    own: dict[str, object] = field(default_factory=dict)


class CustomSweep:
    def __init__(
        self, problem: CustomProblem, shard: Shard, rows: Ints, seed: int, state: CustomState
    ) -> None:
        self.state, self._problem, self._shard = state, problem, shard
        self._rows, self._seed = rows, seed

    def sweep(self, weights: Floats, share: PassSettings) -> Pass:
        problem, shard, passes = self._problem, self._shard, self.state.passes
        learner, views, order = known[problem.key], problem.views(weights), self._rows.copy()
        seeds = [self._seed, shard.number, passes]
        shuffle(order, *seeds)
        random, loss = np.random.default_rng(seeds), 0.0
        run = max(_RUN // learner.batch, 1) * learner.batch
        for first in range(0, len(order), run):
            for start in range(first, min(first + run, len(order)), learner.batch):
                rows = order[start : start + learner.batch]
                batch = Batch(
                    x=as_matrix(shard.rows.take(rows), problem.features),
                    y=self._truth(rows),
                    rows=rows,
                    shard_size=shard.examples,
                    shards=round(share.averaged_passes),
                    epoch=passes + start / len(order),
                    random=random,
                    state=self.state.own,
                )
                loss += checked_sweep(learner, views, batch)
            yield
        self.state.passes += 1
        work = len(shard.rows.ids) + _EXAMPLE_WORK * len(order)
        return PassStatistics.of_loss(loss, len(order), work)

    def local_result(self) -> None:
        return None

    def _truth(self, rows: Ints) -> Floats:
        shard, sets, outputs = self._shard, self._problem.sets, self._problem.outputs
        if shard.labels is None:
            assert shard.targets is not None
            return shard.targets[rows, None]
        if sets is not None:
            return np.asarray(as_matrix(sets.take(shard.labels[rows]), outputs).toarray())
        truth = np.zeros((len(rows), outputs), np.float32)
        truth[np.arange(len(rows)), shard.labels[rows]] = 1
        return truth
