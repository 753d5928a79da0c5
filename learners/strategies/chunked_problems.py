"""The problems that are trained by stochastic gradient descent, a chunk of an epoch at a time.

The weights are one table of rows, which is all that a strategy sees of a model.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

import chares
from chares import saved_as
from chares.learners.console import count
from chares.native.arrays import Doubles, Floats


@saved_as("chares:DownpourDefaults")
@dataclass(frozen=True)
class DownpourDefaults:
    """What suits a problem, for the settings of `Downpour` that a spec leaves open."""

    push_every: int  # It counts chunks.
    adagrad_rate: float
    step_chunks: int = 400  # Each replica takes this many between the points where all meet.
    is_reported: bool = False  # If the report shows the traffic, the log need not.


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


class ChunkRunner(Protocol):
    """It has no state to save. Chunks are counted through all the epochs."""

    def initialise(self, table: Floats) -> None:
        """Of a table of zeros, and the same each time."""

    def train(self, table: Floats, chunk: int, rate_scale: float) -> Loss:
        """Improves the table in place, in a few milliseconds, at a multiple of the due rate."""


@runtime_checkable
class StatefulChunkRunner(ChunkRunner, Protocol):
    """It trains one table, and keeps things of its own beside it."""

    def attach(self, table: Floats) -> Floats:
        """Returns the array in which it keeps all that it cannot make again."""

    def refresh_weights(self) -> None:
        """That the table has been changed from outside."""


class DeviceTable(Protocol):
    """A table's copy on a GPU. Training moves that copy alone."""

    def start(self, first: int, stop: int, rate_scale: float) -> None:
        """On those chunks. It may return before they are done."""

    def fetch(self) -> Floats:
        """The table, brought up to date with all that has been started."""

    def send(self) -> None:
        """After the table has been changed."""

    def take_loss(self) -> Loss:
        """Of all that has been started since the last call."""


class StreamRunner(ChunkRunner, Protocol):
    """With what Hogwild needs to merge its replicas' tables, and to put one on a GPU."""

    def on_gpu(self, number: int, table: Floats) -> DeviceTable: ...

    def convergence_rates(self, chunk: int) -> Doubles:
        """For each row, the x for which a chunk leaves about e^-x of its way to the optimum."""

    def stiff_axes(self, table: Floats) -> Floats:
        """For each of some equal runs of rows, the direction in which they settle far sooner."""


class ChunkProblem(Protocol):
    """A dataclass, so that it can be sent."""

    @property
    def shape(self) -> tuple[int, int]:
        """Of the table, whose width is a multiple of 16."""

    @property
    def chunks(self) -> int:
        """The number of chunks in one epoch."""

    @property
    def defaults(self) -> DownpourDefaults: ...

    def open(self, directory: Path) -> ChunkRunner: ...


class StreamProblem(ChunkProblem, Protocol):
    def open(self, directory: Path) -> StreamRunner: ...


# ---- Samples: stochastic sweeps over any part of an epoch, each from the same weights ----


@dataclass(frozen=True)
class Sample:
    """Its places are shares of the work in an epoch, whose order is drawn afresh each time."""

    epoch: int
    since: float  # how far training has come at its start, and at its end
    until: float
    stretches: list[tuple[float, float]]  # to train on
    scale: float  # of the due rates


class SampleRunner(Protocol):
    """It has no state to save."""

    def initialise(self, table: Floats) -> None:
        """Of a table of zeros, and the same each time."""

    def train(
        self, table: Floats, changed: NDArray[np.uint8], sample: Sample
    ) -> Generator[None, None, tuple[Loss, float]]:
        """Improves the table in place, and marks the rows that it changes. Returns the loss in
        nats, and the x for which every weight has yet to shrink by e^-x."""

    def validate(self, table: Floats, part: int, parts: int) -> Generator[None, None, Loss]:
        """On one part of the development data."""


@runtime_checkable
class SampleProblem(Protocol):
    """A dataclass, so that it can be sent."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def examples(self) -> int: ...

    @property
    def usual_sample(self) -> int:
        """The examples that are worth an exchange of weights."""

    def open(self, directory: Path) -> SampleRunner: ...


class ChunkTrainer(ABC):
    """The chares that train one table under a strategy. Its fields are saved state."""

    @abstractmethod
    async def advance(self, first: int, end: int, scale: float = 1.0) -> tuple[int, Loss]:
        """Trains on some chunks from `first`, and not past `end`, which is in the same epoch.

        Returns the number of the next chunk, and the loss. Only a learner with a schedule of its
        own gives a `scale`, by which its learning rates are multiplied.
        """

    @abstractmethod
    async def tables(self) -> list[Floats]:
        """Returns the table, or each column's. It may be a view that training goes on to change."""

    @abstractmethod
    async def replicas(self) -> int:
        """Returns how many copies of the table are being trained."""

    @abstractmethod
    async def discard(self) -> None:
        """Destroys its chares."""

    async def use_gpus(self, gpus: dict[int, int]) -> None:  # noqa: B027
        """Is told, after each start of the job, the GPU of each rank that is to train on one."""

    def advice(self) -> str:
        """Returns the end of a sentence that says what to change if training diverges."""
        return ""

    def traffic(self) -> "DownpourTraffic | ColumnTraffic":
        """Returns what its chares have sent each other, if it keeps count."""
        raise NotImplementedError


class SampleTrainer(ChunkTrainer):
    """It trains a `SampleProblem`, and chooses for itself how many chunks an epoch has."""

    @property
    @abstractmethod
    def chunks(self) -> int: ...

    @abstractmethod
    async def validate(self) -> Loss:
        """Returns the loss on the development data."""

    @abstractmethod
    async def keep(self) -> None:
        """Remembers the weights as they are now."""

    @abstractmethod
    async def revert(self) -> None:
        """Goes back to the weights that were last kept."""


def end_of_step(first: int, end: int, most: int) -> int:
    """Cuts the chunks up to `end` into equal steps of at most `most`, and ends the first one."""
    steps = math.ceil((end - first) / most)
    return first + math.ceil((end - first) / steps)


@dataclass(frozen=True)
class DownpourTraffic:
    """What each replica has done. A push counts once for each shard that it went to."""

    shards: int
    batches: list[int]
    pushes: list[int]
    dropped: list[int]

    def __str__(self) -> str:
        sizes = f"{count(len(self.batches), 'replica')} and {count(self.shards, 'shard')}"
        pushes = f"{sum(self.pushes):,} pushes, {sum(self.dropped):,} dropped as stale"
        return f"Downpour on {sizes}: {pushes}"


@chares.saved_as("chares:ColumnTraffic")
@dataclass
class ColumnTraffic:
    columns: int
    delay: int
    bytes_a_cycle: int = 0  # between all the columns
    moves: int = 0  # of a column to another rank

    def __str__(self) -> str:
        late = f", {count(self.delay, 'cycle')} late" * bool(self.delay)
        moves = f"; {count(self.moves, 'move')} to balance them" * bool(self.moves)
        crossing = f"{self.bytes_a_cycle:,} bytes cross a cycle{late}"
        return f"{count(self.columns, 'column')}: {crossing}{moves}"
