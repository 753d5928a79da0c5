"""The online learners. docs/online.md has their rules."""

import math
from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, ClassVar

import numpy as np

from chares import InputError, saved_as
from chares.learners.data.targets import Scaling, Targets
from chares.learners.grids import written
from chares.learners.linear.class_weights import (
    ClassWeights,
    checked_class_weights,
    label_weights,
    unknown_label_warnings,
)
from chares.learners.linear.learner import Learner, Traits, check_norm
from chares.learners.linear.scorer import Scorer
from chares.learners.linear.sparse_model import SparseLinearModel, is_large
from chares.learners.linear.start import StartingWeights
from chares.learners.online.bayes import BayesProblem
from chares.learners.online.problem import OnlineProblem
from chares.learners.online.sparse_bayes import SparseBayesProblem, SparseCounts, weights_of
from chares.learners.settings import check_numbers
from chares.learners.strategies.chain import Chain
from chares.learners.strategies.merge_weights import Average
from chares.learners.strategies.shard_worker import fewest_shards
from chares.learners.strategies.sharded_problems import DataShape, ShardedStrategy, TaskKind
from chares.learners.strategies.strategy import ProblemKind
from chares.native.arrays import Floats
from chares.native.online import UpdateRule
from chares.native.online.table import WeightTable

_RANGES = {
    "rate": (1e-9, 1e6),
    "margin": (0, 1e9),
    "dropout": (0, 0.95),
    "C": (1e-9, 1e9),
    "epsilon": (0, 1e12),
    "l2": (0, 1e3),
    "smoothing": (1e-9, 1e9),
}
_LABELS: tuple[TaskKind, ...] = "classification", "multilabel"


class Online(Learner):
    """The base of the learners that run for some epochs, with no optimum to stop at."""

    tasks: ClassVar[tuple[TaskKind, ...]] = _LABELS
    is_structured: ClassVar[bool] = False  # In a tagger, it learns from its own decoding.
    epochs: ClassVar[int] = 10
    kind: ClassVar[ProblemKind] = ProblemKind.PLAIN_SWEEP
    class_weights: ClassWeights = None

    @abstractmethod
    def problem(self, shape: DataShape) -> OnlineProblem | BayesProblem: ...

    def __post_init__(self) -> None:
        check_numbers(self, {}, _RANGES)
        if self.class_weights is not None:
            checked = checked_class_weights(self.class_weights, type(self).__name__)
            vars(self)["class_weights"] = checked

    def __repr__(self) -> str:
        """Shows `class_weights` only if it is given, so that stored fingerprints stay valid."""
        settings = {each.name: getattr(self, each.name) for each in fields(self)}
        if self.class_weights is None:
            del settings["class_weights"]
        return written(type(self), settings)

    @property
    def traits(self) -> Traits:
        return Traits(
            "classification",
            self.kind,
            "loss",
            more_tasks=self.tasks,
            sums_over_tokens=self.is_structured,
            is_structured=self.is_structured,
            epochs=self.epochs,
        )

    def default_strategy(self, shape: DataShape) -> ShardedStrategy:
        """Chooses averaging only for data that fills several shards, as it learns less in a
        pass."""
        return Average() if fewest_shards(shape) > 1 else Chain()

    def problems(self, shape: DataShape) -> list[Any]:
        check_norm(shape.magnitudes.longest)
        return [self.problem(shape)]

    def assemble(self, solutions: list[WeightTable], shape: DataShape) -> tuple[Floats, Floats]:
        weights = solutions[0].dense(len(shape.classes) or 1)
        return weights[:-1], weights[-1]

    def data_warnings(self, shape: DataShape) -> list[str]:
        warnings = unknown_label_warnings(self.class_weights, shape.labels)
        if (largest := shape.magnitudes.largest) > 100:
            warnings.append(
                f"the features look unscaled, as the largest value is {largest:g}. The model can "
                "then be poor; scale them to about -1 to 1"
            )
        return warnings

    def _label_weights(self, shape: DataShape) -> list[float] | None:
        if self.class_weights is None:
            return None
        name = type(self).__name__
        if shape.task != "classification":
            raise InputError(f"{name}'s class_weights needs one class for each example")
        if shape.decoder and self.is_structured:
            raise InputError(f"{name} learns from whole sentences here, so it has no class_weights")
        return label_weights(self.class_weights, shape.labels)


class Incremental(Online):
    """The base of the learners that update the weights by a rule after each example."""

    kind = ProblemKind.ONLINE_SWEEP
    averages: ClassVar[bool] = True

    @abstractmethod
    def step(self, problem: OnlineProblem, passes: float, among: float) -> UpdateRule:
        """Returns the rule after so many passes, on one of `among` shards that are averaged."""

    @property
    def traits(self) -> Traits:
        return super().traits._replace(can_start=True)

    @property
    def decay(self) -> float:
        """The share of the weights that each example takes away, at a learning rate of 1."""
        return 0.0

    def problem(self, shape: DataShape) -> OnlineProblem:
        sizes = shape.examples, shape.features, len(shape.classes) or 1
        length = 1 + shape.magnitudes.total / shape.examples
        decoder = shape.decoder if self.is_structured else None
        weights, start = self._label_weights(shape), StartingWeights.of(shape)
        return OnlineProblem(
            self, *sizes, length, shape.label_sets, decoder, class_weights=weights, start=start
        )


@saved_as("chares:Perceptron")
@dataclass(frozen=True, kw_only=True, repr=False)
class Perceptron(Incremental):
    """Learns from each example on which the right label fails to win by more than `margin`.

    `dropout` is the probability that a feature of a training example is skipped.
    """

    is_structured, averages = True, False
    margin: float | None = 0.0
    dropout: float = 0.0
    class_weights: ClassWeights = None

    def step(self, problem: OnlineProblem, passes: float, among: float) -> UpdateRule:
        margin = problem.length if self.margin is None else self.margin
        return UpdateRule("mistake", 1, margin, self.dropout)


@saved_as("chares:AveragedPerceptron")
@dataclass(frozen=True, kw_only=True, repr=False)
class AveragedPerceptron(Perceptron):
    """A perceptron that keeps the mean of its weights over all of training.

    The default margin is the examples' mean squared norm, which is about what one update adds to an
    example's score.
    """

    averages = True
    margin: float | None = None


@saved_as("chares:Winnow")
@dataclass(frozen=True, kw_only=True, repr=False)
class Winnow(Incremental):
    """Balanced Winnow: a mistake multiplies each feature's two weights by e^±step.

    The step is `rate` times the feature's value, over a typical example's length.
    """

    rate: float = 0.3
    margin: float = 1.0
    class_weights: ClassWeights = None

    def step(self, problem: OnlineProblem, passes: float, among: float) -> UpdateRule:
        return UpdateRule(
            "factor", self.rate * _boost(among) / math.sqrt(problem.length), self.margin
        )


@saved_as("chares:PassiveAggressive")
@dataclass(frozen=True, repr=False)
class PassiveAggressive(Incremental):
    """PA-I: the least step, of at most `C`, that wins by 1 or comes within `epsilon`.

    Without an `epsilon`, that and the scaling of the targets are chosen to suit them.
    """

    tasks = *_LABELS, "regression"
    C: float = 1.0
    _: KW_ONLY
    epsilon: float | None = None
    class_weights: ClassWeights = None

    def step(self, problem: OnlineProblem, passes: float, among: float) -> UpdateRule:
        """Multiplies `C` by the shards, so that it limits a step after they are averaged."""
        assert self.epsilon is not None
        return UpdateRule("distance", self.C * among, self.epsilon if problem.is_regression else 1)

    def for_targets(self, targets: Targets) -> tuple["PassiveAggressive", Scaling]:
        if self.epsilon is not None:
            return self, Scaling()
        return replace(self, epsilon=targets.epsilon), targets.scaling(centres=True, scales=True)

    def data_warnings(self, shape: DataShape) -> list[str]:
        if shape.task != "regression":
            return super().data_warnings(shape)
        size = math.sqrt(shape.magnitudes.squared_targets / shape.examples)
        spread = Targets.of(shape.magnitudes, shape.examples).spread
        warnings = super().data_warnings(shape)
        if size > self.C * shape.examples:
            warnings.append(
                f"the labels are about {size:.3g} in size, which steps of at most C={self.C:g} "
                "may not reach; leave epsilon out so that they are scaled, or raise C"
            )
        if self.epsilon and 0 < spread < self.epsilon:
            warnings.append(
                f"the labels have a spread of {spread:.3g}, and errors within "
                f"epsilon={self.epsilon:g} are ignored; lower epsilon, or leave it out"
            )
        return warnings


@saved_as("chares:LinearSGD")
@dataclass(frozen=True, kw_only=True, repr=False)
class LinearSGD(Incremental):
    """Stochastic gradient descent on each class against the rest, or on the squared error.

    The step is `rate` over an example's mean squared length, and falls with the root of time.
    """

    tasks = *_LABELS, "regression"
    loss: str = "logistic"
    rate: float = 4.0
    l2: float = 1e-6
    class_weights: ClassWeights = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.loss not in ("logistic", "hinge"):
            raise InputError(f"LinearSGD's loss is 'logistic' or 'hinge', not {self.loss!r}")

    @property
    def traits(self) -> Traits:
        return super().traits._replace(logistic=self.loss == "logistic")

    @property
    def decay(self) -> float:
        return self.l2

    def for_targets(self, targets: Targets) -> tuple["LinearSGD", Scaling]:
        return self, targets.scaling(centres=True, scales=False)

    def step(self, problem: OnlineProblem, passes: float, among: float) -> UpdateRule:
        rate = self.rate * _boost(among) / problem.length / math.sqrt(1 + passes)
        if problem.is_regression:
            rate /= 6  # The squared error has far more curvature than the other losses.
        if self.l2:  # Without this limit, the penalty would wipe out all but the last few examples.
            rate = min(rate, 4 * among / (self.l2 * problem.examples * (1 + passes)))
        return UpdateRule("square" if problem.is_regression else self.loss, rate, 1)


@saved_as("chares:NaiveBayes")
@dataclass(frozen=True, kw_only=True, repr=False)
class NaiveBayes(Online):
    """Multinomial naive Bayes, which counts in one pass, and gives the same model on any shards."""

    epochs = 1
    smoothing: float = 1.0
    class_weights: ClassWeights = None

    @property
    def traits(self) -> Traits:
        return super().traits._replace(sums_over_tokens=True, counts_sparsely=True)

    def problem(self, shape: DataShape) -> BayesProblem:
        sizes, weights = (shape.features, len(shape.classes)), self._label_weights(shape)
        return BayesProblem(self.smoothing, *sizes, shape.label_sets, class_weights=weights)

    def problems(self, shape: DataShape) -> list[Any]:
        [dense] = super().problems(shape)
        if shape.decoder or not is_large(shape.features, len(shape.classes)):
            return [dense]
        return [
            SparseBayesProblem(dense.smoothing, dense.features, dense.classes, dense.class_weights)
        ]

    def model(self, solutions: list[Any], shape: DataShape) -> Scorer:
        if not isinstance(counts := solutions[0], SparseCounts):
            return super().model(solutions, shape)
        found = weights_of(counts, self.smoothing, shape.task == "multilabel")
        like = self.linear_model(np.zeros((0, 0), np.float32), found.intercepts, shape)
        return SparseLinearModel.of(like, *found)


def _boost(among: float) -> float:
    """Returns a factor for the rate, since averaging shrinks both a shard's progress and its
    noise."""
    return min(math.sqrt(among), 4)
