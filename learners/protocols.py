"""What a learner, which knows nothing of ranks, and a strategy, which knows no loss, agree on."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from chares.learners.data.shards import Shard
from chares.native.arrays import Doubles, Floats, Ints


@dataclass(frozen=True)
class Shape:
    """The size of the training data."""

    examples: int
    features: int
    nonzeros: int
    classes: int


@dataclass(frozen=True)
class Share:
    """How one shard's pass must allow for the passes that run beside it."""

    coupling: float = 1.0  # it takes each change of its own to happen this many times
    keep: float = 1.0  # the part of its change that will survive the merge
    momentum: Floats | None = None  # by which the weights were moved on; its state must follow


@dataclass(frozen=True)
class Tally:
    """What a pass found, with an entry for each output of the weights. Shards' tallies add up."""

    objective: Doubles
    gap: Doubles  # at least the distance from `objective` to the optimum
    merit: Doubles  # the shards' part of `Problem.merit`
    work: int  # in non-zeros visited, or their like

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(getattr(self, name) + getattr(other, name) for name in vars(self)))


# A pass yields between kernel calls, so that its rank can answer others.
Pass = Generator[None, None, Tally]


class Sweep(Protocol):
    """One shard's part in a problem."""

    state: Any  # all that a checkpoint needs

    def sweep(self, weights: Floats, share: Share) -> Pass:
        """Improves the weights in place. The tally is an estimate, and its objective a low one."""

    def measure(self, weights: Floats) -> Pass:
        """Leaves the weights alone, and returns an exact tally."""


class Problem(Protocol):
    """An optimisation that is independent of all others. A dataclass, so that it can be sent."""

    @property
    def tolerance(self) -> float:
        """It is solved when every gap is at most this much of its objective."""

    def first_weights(self) -> Floats: ...

    def open(self, shard: Shard, rows: Ints, seed: int, state: Any) -> Sweep:
        """A sweep over some rows of a shard, from a saved state or, given None, from the start."""

    def merit(self, weights: Floats, tally: Tally) -> Doubles:
        """For each output, a figure that every sweep raises unless momentum has overshot."""

    def trim(self, weights: Floats) -> Floats:
        """The part of the weights that `Learner.assemble` needs."""


class Graph(Protocol):
    """The chares that solve one problem under a strategy. Its fields are saved state."""

    async def sweep(self) -> Tally:
        """One pass over every shard."""

    async def measure(self) -> Tally: ...

    async def finish(self) -> Floats:
        """Returns the weights, and lets go of everything else."""


@dataclass(frozen=True)
class Assignment:
    """A problem, and the examples to solve it on."""

    problem: Problem
    shards: list[str]
    seed: int
    held_out: tuple[int, int] | None = None  # a fold, and the number of folds


@runtime_checkable
class Strategy(Protocol):
    def default_shards(self, shape: Shape, ranks: int) -> int: ...

    def create(self, assignments: list[Assignment]) -> Sequence[Graph]: ...

    def describe(self) -> str:
        """The chare graph, for `chares plan`."""


@runtime_checkable
class Learner(Protocol):
    def default_strategy(self) -> Strategy: ...

    def problems(self, shape: Shape) -> Sequence[Problem]: ...

    def assemble(self, solutions: list[Floats]) -> tuple[Floats, Floats]:
        """The model's weights and intercepts, from each problem's trimmed weights."""
