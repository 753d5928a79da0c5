"""These interfaces describe the problems that are solved by whole passes over shards of the data.

In a sweep, each shard improves the weights. In a sum, each shard gives its part of a total, such as
a gradient, and an optimiser then asks for the next. In place of an array of weights, an online
learner passes a sparse table that has the same arithmetic.
"""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, Self

import numpy as np

from chares import saved_as
from chares.learners.data.blocks import Label, Magnitudes
from chares.learners.data.label_sets import numbered_sets
from chares.learners.data.shards import Shard
from chares.learners.data.targets import Scaling
from chares.learners.strategies.strategy import Strategy
from chares.native.arrays import Doubles, Floats, Ints, Rows
from chares.native.online.decoder import Decoder

TaskKind = Literal["classification", "multilabel", "regression", "detection"]

# The kernels know nothing of checkpoints, so their class gets its saved name here.
saved_as("chares:Decoder")(Decoder)


@saved_as("chares:DataShape")
@dataclass(frozen=True)
class DataShape:
    """A learner sizes its problems by these facts about the training data."""

    examples: int
    features: int
    nonzeros: int
    labels: dict[Label, int]  # It counts each label, in sorted order, if they are classes.
    magnitudes: Magnitudes
    task: TaskKind = "classification"
    decoder: Decoder | None = None  # It is set if the examples are the tokens of sentences.
    scheme: str | None = None  # The tags write spans in this scheme.
    scaling: Scaling = field(default=Scaling())  # `magnitudes` are those of the scaled targets.
    # Training continues from the "weights" and "intercepts" in this file of the run's directory.
    # They are a `LinearModel`'s, with the features numbered as in the shards. A label's count may
    # then be 0.
    start: str | None = None
    wave: tuple[int, int] | None = None  # Only the classes from the first up to the second train.

    @property
    def classes(self) -> list[Label]:
        return self._numbered[0] if self.task == "multilabel" else list(self.labels)

    @property
    def label_sets(self) -> Rows | None:
        """The classes of each label in a multi-label task, and otherwise None."""
        return self._numbered[1] if self.task == "multilabel" else None

    @functools.cached_property
    def class_counts(self) -> dict[Label, int]:
        """The number of examples that have each class."""
        if (sets := self.label_sets) is None:
            return self.labels
        repeats = np.repeat(list(self.labels.values()), np.diff(sets.offsets))
        counts = np.bincount(sets.ids, repeats, len(self.classes)).astype(np.int64)
        return dict(zip(self.classes, counts.tolist(), strict=True))

    @functools.cached_property
    def _numbered(self) -> tuple[list[Label], Rows]:
        return numbered_sets(self.labels)


@saved_as("chares:SolverStatus")
@dataclass
class SolverStatus:
    """A solver records here how far its problem has come."""

    passes: int = 0
    gap: float = 1.0  # This is the largest among the outputs, in the units of the tolerance.
    objective: float = math.nan  # This is the sum over the outputs, when it was last measured.
    converged: bool = False
    stopped: bool = False
    kept: int = 0  # An online learner keeps the weights of this pass.
    dev_score: float | None = None  # It is set if each pass is scored on development data.


# ---- Sweeps: each shard improves the weights ----


@saved_as("chares:PassSettings")
@dataclass(frozen=True)
class PassSettings:
    """These tell one shard's pass how to allow for the passes that run beside it."""

    coupling: float = 1.0  # The pass assumes that each of its changes happens this many times.
    keep: float = 1.0  # This fraction of its change will survive the merge.
    momentum: Floats | None = None  # The weights were extrapolated by this; its state must follow.

    @property
    def averaged_passes(self) -> float:
        """The changes of this many passes will be averaged."""
        return self.coupling / self.keep


@dataclass(frozen=True)
class PassStatistics:
    """A pass reports these for each output of the weights. Those of the shards add up."""

    objective: Doubles
    gap: Doubles  # It is 0 at the optimum.
    scale: Doubles  # The gap is relative to this.
    partial_dual: Doubles  # This is the shards' term of `SweepProblem.dual_objective`.
    work: int  # It counts the non-zeros that were visited, or their equivalent.

    @staticmethod
    def of_loss(loss: float, examples: int, work: int) -> "PassStatistics":
        """Returns the statistics of an online learner, which knows only its summed loss."""
        zero = np.zeros(1)
        return PassStatistics(np.array([loss]), zero, np.array([float(examples)]), zero, work)

    def __add__(self, other: "PassStatistics") -> "PassStatistics":
        return PassStatistics(*(getattr(self, name) + getattr(other, name) for name in vars(self)))


# A pass yields between kernel calls, so that its rank can answer others.
Pass = Generator[None, None, PassStatistics]


class LocalProblem(Protocol):
    """A problem that has been opened on one shard does that shard's share of the work."""

    @property
    def state(self) -> object:
        """A checkpoint saves this alone, and `open` takes it back."""


class Sweeper(LocalProblem, Protocol):
    def sweep(self, weights: Floats, settings: PassSettings, /) -> Pass:
        """Improves the weights in place. The statistics are estimates, and the scale a low one."""

    def measure(self, weights: Floats) -> Pass:
        """Returns exact statistics, and leaves the weights alone."""

    def local_result(self) -> object:
        """Returns what `SweepProblem.solution` needs of this shard."""


class SweepProblem(Protocol):
    """Each is an independent optimisation, and a dataclass so that it can be sent."""

    @property
    def tolerance(self) -> float:
        """Training ends when no gap exceeds this much of its scale. With 0, it runs every epoch."""

    def first_weights(self) -> Floats: ...

    def open(self, shard: Shard, rows: Ints, seed: int, state: Any) -> Sweeper:
        """Returns a sweeper of those rows, from a saved state or, given None, from the start."""

    def dual_objective(self, weights: Floats, statistics: PassStatistics) -> Doubles | None:
        """Returns, for each output, a figure that each sweep raises unless momentum has overshot.

        A problem that returns None gets no momentum.
        """

    def solution(self, weights: Floats, local_results: list[Any], /) -> Floats:
        """Returns what `Learner.assemble` needs to make the model."""


# ---- Sums: each shard gives its part of a sum, and an optimiser asks for the next ----


class PartialSum(Protocol):
    @property
    def work(self) -> int: ...

    def __iadd__(self, other: Self, /) -> Self: ...


class Summand(LocalProblem, Protocol):
    def partial_sum(self, query: Any) -> Generator[None, None, PartialSum]:
        """Returns this shard's part of the sum, which is valid until the next query."""


class Optimiser(Protocol):
    """An optimiser is a dataclass, whose fields are its saved state."""

    def query(self) -> object:
        """Says which sum it needs next, such as the gradient at some weights."""

    def advance(self, total: Any, status: SolverStatus) -> None:
        """Takes the answer to its query, and updates all of the status except `passes`."""

    def solution(self) -> Floats: ...


class SumProblem(Protocol):
    @property
    def tolerance(self) -> float: ...

    def open(self, shard: Shard, rows: Ints, seed: int, state: Any) -> Summand: ...

    def optimiser(self, start: Floats | None) -> Optimiser:
        """Returns a new optimiser, which may start from the solution of a similar problem."""


class Validator(Protocol):
    """A validator scores solutions for early stopping. It is a dataclass, so it can be sent."""

    @property
    def patience(self) -> int:
        """Training stops after this many passes that have not improved on the best."""

    def score(self, solution: Any) -> float:
        """Scores a solution on the development data. Higher is better."""


@saved_as("chares:Assignment")
@dataclass(frozen=True)
class Assignment:
    """A strategy is given each problem together with the examples to solve it on."""

    problem: Any  # It is a `SweepProblem` or a `SumProblem`, as the strategy accepts.
    shards: list[str]
    seed: int
    held_out: tuple[str, int] | None = None  # It names the file of folds, and the one to leave out.
    history: Decoder | None = None  # With this, a token's features read the true earlier tags.
    validator: Validator | None = None
    scaling: Scaling = field(default=Scaling())
    label_sets: str | None = None  # In a multi-label task, this file has `Shard.label_sets`.


class Solver(ABC):
    """A solver drives the chares that solve one problem. Its fields are saved state."""

    async def warm_start(self, solution: Floats) -> None:  # noqa: B027
        """Starts from the solution of a similar problem, if the solver can."""

    @abstractmethod
    async def advance(self, status: SolverStatus, most_passes: int) -> tuple[SolverStatus, int]:
        """Makes a pass over every shard. Returns the new status, and the work that it took."""

    @abstractmethod
    async def finish(self) -> object:
        """Returns the problem's solution, and destroys its chares."""

    @abstractmethod
    async def discard(self) -> None:
        """Destroys its chares without opening their shards, which may be gone or replaced."""


class ShardedStrategy(Strategy[Assignment, Solver]):
    """Such a strategy solves problems whose examples have already been split into shards."""

    @abstractmethod
    def default_shards(self, shape: DataShape, ranks: int, problems: int) -> int:
        """Returns how many shards to make, if the spec does not say."""
