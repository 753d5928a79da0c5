"""What a classifier's stages ask of its learner, whether that is linear, online or the user's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import Field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from chares import InputError
from chares.learners.console import count
from chares.learners.data.blocks import Label
from chares.learners.data.targets import Scaling, Targets
from chares.learners.grids import Tunable
from chares.learners.linear.model import LinearModel
from chares.learners.linear.scorer import Scorer
from chares.learners.strategies.sharded_problems import (
    DataShape,
    ShardedStrategy,
    SumProblem,
    SweepProblem,
    TaskKind,
)
from chares.learners.strategies.strategy import ProblemKind
from chares.native.arrays import Floats
from chares.native.lexicon import Keys

if TYPE_CHECKING:
    from chares.learners.strategies.nodes import TreeProblem

Problem: TypeAlias = "SweepProblem | SumProblem | TreeProblem"

PATIENCE = 300  # After this many passes, a learner's fallback solver takes over.
ADVICE = "scale real features to about -1 to 1, lower C, or try another solver"


class Traits(NamedTuple):
    """What the stages around training need to know about a learner."""

    task: TaskKind
    kind: ProblemKind
    # This says when it stops.
    criterion: Literal["duality gap", "gradient", "relative fall", "loss", "nodes"]
    by_columns: bool = False  # In a sweep, each shard holds some features of all the examples.
    logistic: bool = False  # Its scores are log-odds.
    more_tasks: tuple[TaskKind, ...] = ()  # It also does these, if the label is of their kind.
    sums_over_tokens: bool = False  # Its scores after different earlier tags can be compared.
    is_structured: bool = False  # In a tagger, it learns from its own decoding of each sentence.
    is_random_field: bool = False  # A sequence's score is its log-probability, plus a constant.
    is_custom: bool = False  # It wraps a user's `Sweep`.
    epochs: int = 10_000  # This is the default for `epochs=`.
    takes_weights: bool = True  # It honours `Shard.costs`, unless the examples are sentences.
    can_start: bool = False  # It honours `DataShape.start`.
    is_one_vs_rest: bool = (
        False  # Its classes are separate problems, so it honours `DataShape.wave`.
    )
    counts_sparsely: bool = False  # With many classes, it never has all their weights in memory.
    more_kinds: tuple[ProblemKind, ...] = ()  # It poses these under a strategy that wants them.


class Learner(Tunable, ABC):
    """A subclass is a frozen dataclass, whose `repr` is part of its stages' fingerprints."""

    __dataclass_fields__: ClassVar[dict[str, Field[object]]]

    @property
    @abstractmethod
    def traits(self) -> Traits: ...

    @abstractmethod
    def default_strategy(self, shape: DataShape) -> ShardedStrategy: ...

    def default_shards(self, shape: DataShape) -> int | None:
        """Returns the shards for its default strategy, unless that strategy is to choose them."""
        return None

    @abstractmethod
    def problems(self, shape: DataShape) -> Sequence[Problem]: ...

    def problems_under(self, strategy: ShardedStrategy, shape: DataShape) -> Sequence[Problem]:
        """Returns its problems, in a form that the strategy accepts."""
        return self.problems(shape)

    def assemble(self, solutions: list[Any], shape: DataShape) -> tuple[Floats, Floats]:
        """Returns a linear model's weights and intercepts, given each problem's solution.

        A learner of another kind of model overrides `model` instead.
        """
        raise NotImplementedError

    @abstractmethod
    def data_warnings(self, shape: DataShape) -> list[str]:
        """Returns warnings about how well the learner suits the data."""

    def model(self, solutions: list[Any], shape: DataShape) -> Scorer:
        """Returns a model with no lexicon, for rows whose features are numbered already."""
        return self.linear_model(*self.assemble(solutions, shape), shape)

    def linear_model(self, weights: Floats, intercepts: Floats, shape: DataShape) -> LinearModel:
        if (scaling := shape.scaling) != Scaling():
            weights = weights * np.float32(scaling.scale)
            intercepts = intercepts * np.float32(scaling.scale) + np.float32(scaling.offset)
        labels: list[Label] = [-1, 1] if shape.task == "detection" else shape.classes
        return LinearModel(
            labels=labels,
            lexicon=Keys.of([]),
            logistic=self.traits.logistic and bool(labels),
            multiple=shape.task == "multilabel",
            weights=weights,
            intercepts=intercepts,
        )

    def for_targets(self, targets: Targets) -> tuple["Learner", Scaling]:
        """Returns the learner with defaults that suit these targets, and how to scale them."""
        return self, Scaling()

    def model_warnings(self, weights: Any, shape: DataShape) -> list[str]:
        """Returns warnings about the weights of a model that it has trained."""
        return []

    def fallback(self) -> "Learner | None":
        """Returns another solver of the same objective, to take over if this one proves slow."""
        return None

    def first_solver(self, shape: DataShape, most_passes: int) -> "Learner":
        """Returns its fallback if the data shows that to be the quicker, and otherwise itself."""
        return self

    def split_solutions(self, solutions: list[Floats], shape: DataShape) -> list[Floats]:
        """Returns a warm start for each of its problems, from another solver's solutions."""
        return solutions


def check_norm(squared_norm: float, factor: int = 1) -> None:
    """Refuses examples that would overflow the kernels' single precision."""
    if squared_norm > factor * 1e12**2:
        raise InputError(
            "an example's features have a length over 1e12, which is too large to train on; "
            "scale real features to about -1 to 1"
        )


def advice_for(learner: Learner, has_epochs: bool) -> str:
    advice = "or raise l2 or the tolerance" if learner.traits.is_random_field else ADVICE
    has_epochs |= learner.traits.is_random_field
    return f"allow more passes with epochs=, {advice}" if has_epochs else advice


def shortfall(name: str, passes: int, criterion: str, gap: float, advice: str) -> str:
    """Returns the warning that training has stopped short of its tolerance."""
    return (
        f"{name} stopped short of its tolerance after {count(passes, 'pass')}, "
        f"with a {criterion} of {gap:.2g}; {advice}"
    )
