"""What a learner, which knows nothing of ranks, and a strategy, which knows no loss, agree on."""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from chares import InputError, saved_as
from chares.learners.data.blocks import Label, Magnitudes
from chares.learners.data.shards import Shard
from chares.learners.data.targets import Scaling, Targets
from chares.learners.features.label_sets import classes_in
from chares.native.arrays import Doubles, Floats, Ints
from chares.native.online.decoder import Decoder

TaskKind = Literal["classification", "multilabel", "regression", "detection"]


class DivergedError(InputError):
    exit_status = 1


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
    merit: float | None = None  # on the development data, if that judges each pass


# ---- Sweeps: each shard improves the weights ----


@saved_as("chares:PassSettings")
@dataclass(frozen=True)
class PassSettings:
    """How one shard's pass must allow for the passes that run beside it."""

    coupling: float = 1.0  # it takes each change of its own to happen this many times
    keep: float = 1.0  # the part of its change that will survive the merge
    momentum: Floats | None = None  # by which the weights were moved on; its state must follow

    @property
    def among(self) -> float:
        """The number of passes whose changes will be averaged."""
        return self.coupling / self.keep


@dataclass(frozen=True)
class PassStatistics:
    """What a pass found, with an entry for each output of the weights. Shards' tallies add up."""

    objective: Doubles
    gap: Doubles  # 0 at the optimum
    scale: Doubles  # what the gap is relative to
    merit: Doubles  # the shards' part of `SweepProblem.merit`
    work: int  # in non-zeros visited, or their like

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

    def own(self) -> Any:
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

    def merit(self, weights: Floats, statistics: PassStatistics) -> Doubles | None:
        """For each output, a figure that every sweep raises unless momentum has overshot. With
        None, there is no momentum."""

    def solution(self, weights: Floats, owned: list[Any]) -> Floats:
        """What `Learner.assemble` needs."""


# ---- Sums: each shard gives its part of a sum, and a method asks for the next ----


class Summand(Protocol):
    state: Any

    def part(self, query: Any) -> Generator[None, None, Any]:
        """The result takes `+=`, has a `work`, and is valid until the next query."""


class Method(Protocol):
    """A dataclass, whose fields are saved state."""

    def query(self) -> Any: ...

    def advance(self, total: Any, status: SolverStatus) -> None:
        """Takes the answer to its query, and brings the standing up to date, but for its passes."""

    def solution(self) -> Floats: ...


class SumProblem(Protocol):
    @property
    def tolerance(self) -> float: ...

    def open(self, shard: Shard, rows: Ints, seed: int, state: Any) -> Summand: ...

    def method(self, start: Floats | None) -> Method:
        """`start` is the solution of a like problem."""


# ---- Streams: stochastic sweeps, in which each chunk of the data moves a few rows of a table ----


@saved_as("chares:Loss")
@dataclass(frozen=True)
class Loss:
    total: float = 0.0
    count: int = 0

    def __add__(self, other: "Loss") -> "Loss":
        return Loss(self.total + other.total, self.count + other.count)

    @property
    def mean(self) -> float:
        return self.total / max(self.count, 1)


class Chunks(Protocol):
    """It has no state to save. Chunks are counted through all the epochs."""

    def initialise(self, table: Floats) -> None:
        """Of a table of zeros, and the same each time."""

    def train(self, table: Floats, chunk: int, boost: float) -> Loss:
        """Improves the table in place, in a few milliseconds, at `boost` times the due rate."""


@runtime_checkable
class StatefulChunks(Chunks, Protocol):
    """It trains one table, and keeps things of its own beside it."""

    def attach(self, table: Floats) -> Floats:
        """Returns the array in which it keeps all that it cannot make again."""

    def notice(self) -> None:
        """That the table has been changed from outside."""


class DeviceTable(Protocol):
    """A table's copy on a GPU. Training moves that copy alone."""

    def start(self, first: int, stop: int, boost: float) -> None:
        """On those chunks. It may return before they are done."""

    def fetch(self) -> Floats:
        """The table, brought up to date with all that has been started."""

    def send(self) -> None:
        """After the table has been changed."""

    def take_loss(self) -> Loss:
        """Of all that has been started since the last call."""


class Stream(Chunks, Protocol):
    """With what Hogwild needs to merge its replicas' tables, and to put one on a GPU."""

    def on_gpu(self, number: int, table: Floats) -> DeviceTable: ...

    def paces(self, chunk: int) -> Doubles:
        """For each row, the x for which a chunk leaves about e^-x of its way to the optimum."""

    def axes(self, table: Floats) -> Floats:
        """For each of some equal runs of rows, the direction in which they settle far sooner."""


class ChunkProblem(Protocol):
    """A dataclass, so that it can be sent."""

    @property
    def shape(self) -> tuple[int, int]:
        """Of the table, whose width is a multiple of 16."""

    @property
    def chunks(self) -> int:
        """In an epoch."""

    def open(self, directory: Path) -> Chunks: ...


class StreamProblem(ChunkProblem, Protocol):
    def open(self, directory: Path) -> Stream: ...


class StreamGraph(Protocol):
    """The chares that train one table under a strategy. Its fields are saved state."""

    async def advance(self, first: int, end: int) -> tuple[int, Loss]:
        """Trains on some chunks from `first`, and not past `end`. Returns the next one's number."""

    async def replicas(self) -> int: ...

    async def table(self) -> Floats: ...

    async def discard(self) -> None: ...


# ---- Samples: stochastic sweeps over any part of an epoch, each from the same weights ----


@dataclass(frozen=True)
class Sample:
    """Its places are shares of the work in an epoch, whose order is drawn afresh each time."""

    epoch: int
    since: float  # how far training has come at its start, and at its end
    until: float
    stretches: list[tuple[float, float]]  # to train on
    scale: float  # of the due rates


class Sampler(Protocol):
    """It has no state to save."""

    def initialise(self, table: Floats) -> None:
        """Of a table of zeros, and the same each time."""

    def train(
        self, table: Floats, changed: NDArray[np.uint8], sample: Sample
    ) -> Generator[None, None, tuple[Loss, float]]:
        """Improves the table in place, and marks the rows that it changes. Returns the loss in
        nats, and the x for which every weight has yet to shrink by e^-x."""

    def judge(self, table: Floats, part: int, parts: int) -> Generator[None, None, Loss]:
        """On one part of the development data."""


class SampleProblem(Protocol):
    """A dataclass, so that it can be sent."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def examples(self) -> int: ...

    @property
    def usual_sample(self) -> int:
        """The examples that are worth an exchange of weights."""

    def open(self, directory: Path) -> Sampler: ...


# ---- Strategies and learners ----


class Validator(Protocol):
    """A dataclass, so that it can be sent."""

    @property
    def patience(self) -> int:
        """The passes to make after the best, in the hope of a better."""

    def merit(self, solution: Any) -> float:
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
    judge: Validator | None = None
    scaling: Scaling = field(default=Scaling())


class Solver(Protocol):
    """The chares that solve one problem under a strategy. Its fields are saved state."""

    async def advance(self, status: SolverStatus, most_passes: int) -> tuple[SolverStatus, int]:
        """Makes a pass over every shard. Returns the new standing, and the work that it took."""

    async def finish(self) -> Floats:
        """Returns the solution, and lets go of everything else."""

    async def discard(self) -> None:
        """Destroys its chares without opening their shards, which may be gone or replaced."""


@runtime_checkable
class Strategy(Protocol):
    @property
    def serves(self) -> Literal["sweeps", "sums"]: ...

    def default_shards(self, shape: DataShape, ranks: int, problems: int) -> int: ...

    async def create(
        self, assignments: list[Assignment], starts: list[Floats] | None
    ) -> Sequence[Solver]:
        """`starts` are solutions of like problems, which a strategy may pass over."""

    def describe(self) -> str:
        """The chare graph, for `chares plan`."""


@dataclass(frozen=True)
class Traits:
    """What the stages around training need to know of a learner."""

    task: TaskKind
    needs: Literal["sweeps", "sums"]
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

    def default_strategy(self, shape: DataShape) -> Strategy: ...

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
