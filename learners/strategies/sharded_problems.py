"""The problems that are solved by whole passes over shards of the examples.

In a sweep, each shard improves the weights. In a sum, each shard gives its part of a total, such as
a gradient, and an optimiser then asks for the next.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np

from chares import saved_as
from chares.learners.data.blocks import Label, Magnitudes
from chares.learners.data.shards import Shard
from chares.learners.data.targets import Scaling
from chares.learners.features.label_sets import classes_in
from chares.learners.strategies.strategy import Strategy
from chares.native.arrays import Doubles, Floats, Ints
from chares.native.online.decoder import Decoder

TaskKind = Literal["classification", "multilabel", "regression", "detection"]


@saved_as("chares:DataShape")
@dataclass(frozen=True)
class DataShape:
    """The size of the training data."""

    examples: int
    features: int
    nonzeros: int
    labels: dict[Label, int]  # in sorted order, each with its count; empty unless they are classes
    magnitudes: Magnitudes
    task: TaskKind = "classification"
    decoder: Decoder | None = None  # if the examples are the tokens of sentences
    scheme: str | None = None  # in which their spans are written
    scaling: Scaling = field(default=Scaling())  # the magnitudes are those of the scaled targets

    @property
    def classes(self) -> list[Label]:
        return classes_in(self.labels) if self.task == "multilabel" else list(self.labels)


@saved_as("chares:SolverStatus")
@dataclass
class SolverStatus:
    """How far one problem has come."""

    passes: int = 0
    gap: float = 1.0  # the largest among the outputs, in the terms of the problem's tolerance
    objective: float = math.nan  # the sum over the outputs, when last measured
    converged: bool = False
    stopped: bool = False
    kept: int = 0  # the pass whose weights an online learner keeps
    dev_score: float | None = None  # on the development data, if that judges each pass


# ---- Sweeps: each shard improves the weights ----


@saved_as("chares:PassSettings")
@dataclass(frozen=True)
class PassSettings:
    """How one shard's pass must allow for the passes that run beside it."""

    coupling: float = 1.0  # it takes each change of its own to happen this many times
    keep: float = 1.0  # the part of its change that will survive the merge
    momentum: Floats | None = None  # by which the weights were moved on; its state must follow

    @property
    def averaged_passes(self) -> float:
        """The number of passes whose changes will be averaged."""
        return self.coupling / self.keep


@dataclass(frozen=True)
class PassStatistics:
    """What a pass found, with an entry for each output of the weights. Shards' tallies add up."""

    objective: Doubles
    gap: Doubles  # 0 at the optimum
    scale: Doubles  # what the gap is relative to
    partial_dual: Doubles
    work: int  # in non-zeros visited, or their like

    @staticmethod
    def of_loss(loss: float, examples: int, work: int) -> "PassStatistics":
        """Returns those of an online learner, which knows only its summed loss."""
        zero = np.zeros(1)
        return PassStatistics(np.array([loss]), zero, np.array([float(examples)]), zero, work)

    def __add__(self, other: "PassStatistics") -> "PassStatistics":
        return PassStatistics(*(getattr(self, name) + getattr(other, name) for name in vars(self)))


# A pass yields between kernel calls, so that its rank can answer others.
Pass = Generator[None, None, PassStatistics]


class Sweeper(Protocol):
    """One shard's part in a problem."""

    state: Any  # all that a checkpoint needs

    def sweep(self, weights: Floats, share: PassSettings) -> Pass:
        """Improves the weights in place. The tally is an estimate, and its scale a low one."""

    def measure(self, weights: Floats) -> Pass:
        """Leaves the weights alone, and returns an exact tally."""

    def local_result(self) -> Any:
        """What `SweepProblem.solution` needs of this shard."""


class SweepProblem(Protocol):
    """An optimisation that is independent of all others. A dataclass, so that it can be sent."""

    @property
    def tolerance(self) -> float:
        """It is solved when every gap is at most this much of its scale. With 0, it runs for its
        epochs, and is never measured."""

    def first_weights(self) -> Floats: ...

    def open(self, shard: Shard, rows: Ints, seed: int, state: Any) -> Sweeper:
        """A sweep over some examples, from a saved state or, given None, from the start."""

    def dual_objective(self, weights: Floats, statistics: PassStatistics) -> Doubles | None:
        """For each output, a figure that every sweep raises unless momentum has overshot. With
        None, there is no momentum."""

    def solution(self, weights: Floats, owned: list[Any]) -> Floats:
        """What `Learner.assemble` needs."""


# ---- Sums: each shard gives its part of a sum, and a method asks for the next ----


class Summand(Protocol):
    state: Any

    def partial_sum(self, query: Any) -> Generator[None, None, Any]:
        """The result takes `+=`, has a `work`, and is valid until the next query."""


class Optimiser(Protocol):
    """A dataclass, whose fields are saved state."""

    def query(self) -> Any: ...

    def advance(self, total: Any, status: SolverStatus) -> None:
        """Takes the answer to its query, and brings the standing up to date, but for its passes."""

    def solution(self) -> Floats: ...


class SumProblem(Protocol):
    @property
    def tolerance(self) -> float: ...

    def open(self, shard: Shard, rows: Ints, seed: int, state: Any) -> Summand: ...

    def optimiser(self, start: Floats | None) -> Optimiser:
        """`start` is the solution of a like problem."""


class Validator(Protocol):
    """A dataclass, so that it can be sent."""

    @property
    def patience(self) -> int:
        """The passes to make after the best, in the hope of a better."""

    def score(self, solution: Any) -> float:
        """On the development data. Higher is better."""


@saved_as("chares:Assignment")
@dataclass(frozen=True)
class Assignment:
    """A problem of the kind that the strategy serves, and the examples to solve it on."""

    problem: Any
    shards: list[str]
    seed: int
    held_out: tuple[str, int] | None = None  # the file of each example's fold, and a fold
    history: Decoder | None = None  # by which a token's features are to read the true tags
    validator: Validator | None = None
    scaling: Scaling = field(default=Scaling())


class Solver(ABC):
    """The chares that solve one problem under a strategy. Its fields are saved state."""

    async def warm_start(self, solution: Floats) -> None:  # noqa: B027
        """Starts from the solution of a similar problem, if the solver can."""

    @abstractmethod
    async def advance(self, status: SolverStatus, most_passes: int) -> tuple[SolverStatus, int]:
        """Makes a pass over every shard. Returns the new standing, and the work that it took."""

    @abstractmethod
    async def finish(self) -> Floats:
        """Returns the solution, and lets go of everything else."""

    @abstractmethod
    async def discard(self) -> None:
        """Destroys its chares without opening their shards, which may be gone or replaced."""


class ShardedStrategy(Strategy[Assignment, Solver]):
    """It solves problems whose examples have been dealt into shards already."""

    @abstractmethod
    def default_shards(self, shape: DataShape, ranks: int, problems: int) -> int:
        """Returns how many shards to deal, if the spec does not say."""
