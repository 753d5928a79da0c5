"""What a classifier's stages ask of its learner, whether that is linear, online or the user's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, runtime_checkable

from chares.learners.data.targets import Scaling, Targets
from chares.learners.strategies.sharded_problems import (
    DataShape,
    ShardedStrategy,
    SumProblem,
    SweepProblem,
    TaskKind,
)
from chares.learners.strategies.strategy import ProblemKind
from chares.native.arrays import Floats


@dataclass(frozen=True)
class Traits:
    """What the stages around training need to know of a learner."""

    task: TaskKind
    kind: ProblemKind
    criterion: Literal[
        "duality gap", "gradient", "loss"
    ]  # what its tolerance bounds, if it has one
    by_columns: bool = False  # a shard holds some features of all examples
    logistic: bool = False  # its scores are log-odds
    more_tasks: tuple[TaskKind, ...] = ()  # that it takes up if the label is of their kind
    sums_over_tokens: bool = False  # so its scores after different earlier tags can be compared
    epochs: int = 10_000  # unless the spec says


@runtime_checkable
class Learner(Protocol):
    @property
    def traits(self) -> Traits: ...

    def default_strategy(self, shape: DataShape) -> ShardedStrategy: ...

    def problems(self, shape: DataShape) -> Sequence[SweepProblem | SumProblem]: ...

    def assemble(self, solutions: list[Floats], shape: DataShape) -> tuple[Floats, Floats]:
        """The model's weights and intercepts, from each problem's solution."""

    def for_targets(self, targets: Targets) -> tuple["Learner", Scaling]:
        """Returns it with the defaults that suit these targets, and how they are to be scaled."""

    def data_warnings(self, shape: DataShape) -> list[str]:
        """Warnings about how it suits the data."""

    def model_warnings(self, weights: Floats, shape: DataShape) -> list[str]:
        """Warnings about a model that it has made."""

    def successor(self) -> "Learner | None":
        """Another way to the same model, to take over if this one proves slow."""

    def divide(self, solutions: list[Floats], shape: DataShape) -> list[Floats]:
        """A start for each of its problems, from the solutions of the learner before it."""
