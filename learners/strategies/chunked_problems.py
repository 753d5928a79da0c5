"""These interfaces describe the problems that SGD trains, a chunk of an epoch at a time.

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

from chares import saved_as
from chares.learners.console import count
from chares.native.arrays import Doubles, Floats


@saved_as("chares:DownpourDefaults")
@dataclass(frozen=True)
class DownpourDefaults:
    """A problem gives these for the settings of `Downpour` that a spec leaves open."""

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
    """A runner trains on chunks, which are numbered through all the epochs. It is not saved."""

    def initialise(self, table: Floats) -> None:
        """Writes the first weights into a table of zeros. They are the same each time."""

    def train(self, table: Floats, chunk: int, rate_scale: float) -> Loss:
        """Improves the table in place, in a few milliseconds, at a multiple of its own rate."""


@runtime_checkable
class StatefulChunkRunner(ChunkRunner, Protocol):
    """Such a runner trains only one table, and keeps state of its own beside it."""

    def attach(self, table: Floats) -> Floats:
        """Takes the table to train, and returns the array of its state that must be saved."""

    def refresh_weights(self) -> None:
        """Refreshes the cached weights after another replica has changed the table."""


class DeviceTable(Protocol):
    """A GPU holds this copy of a table, and training changes the copy alone."""

    def start(self, first: int, stop: int, rate_scale: float) -> None:
        """Starts to train on those chunks, and may return before they are done."""

    def fetch(self) -> Floats:
        """Waits for all that has been started, copies the result to the table, and returns it."""

    def send(self) -> None:
        """Copies the table to the GPU, after something else has changed it."""

    def take_loss(self) -> Loss:
        """Returns the loss of all the chunks that have been started since the last call."""


class StreamRunner(ChunkRunner, Protocol):
    """Such a runner also gives what Hogwild needs to merge replicas, and to train on a GPU."""

    def on_gpu(self, number: int, table: Floats) -> DeviceTable: ...

    def convergence_rates(self, chunk: int) -> Doubles:
        """Returns each row's x, where a chunk shrinks its distance from the optimum by e^-x."""

    def stiff_axes(self, table: Floats) -> Floats:
        """Returns, for each of some equal blocks of rows, the direction that converges first."""


class ChunkProblem(Protocol):
    """A problem is a dataclass, so that it can be sent."""

    @property
    def shape(self) -> tuple[int, int]:
        """The table has this shape, and its width is a multiple of 16."""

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
    """A sample names parts of an epoch, as fractions of it. Each epoch has a new order."""

    epoch: int
    since: float  # The rate's schedule runs from this point of the epoch to `until`.
    until: float
    stretches: list[tuple[float, float]]  # These parts of the epoch are trained on.
    scale: float  # It multiplies the learner's own rates.


class SampleRunner(Protocol):
    """A runner trains on samples. It is not saved."""

    def initialise(self, table: Floats) -> None:
        """Writes the first weights into a table of zeros. They are the same each time."""

    def train(
        self, table: Floats, changed: NDArray[np.uint8], sample: Sample
    ) -> Generator[None, None, tuple[Loss, float]]:
        """Improves the table in place, and marks the rows that it changes. Returns the loss in
        nats, and the x for which every weight has yet to shrink by e^-x."""

    def validate(self, table: Floats, part: int, parts: int) -> Generator[None, None, Loss]:
        """Returns the loss on one part of the development data."""


@runtime_checkable
class SampleProblem(Protocol):
    """A problem is a dataclass, so that it can be sent."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def examples(self) -> int: ...

    @property
    def usual_sample(self) -> int:
        """A sample of this many examples is worth an exchange of weights."""

    def open(self, directory: Path) -> SampleRunner: ...


class ChunkTrainer(ABC):
    """A trainer drives the chares that train one table. Its fields are saved state."""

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
        """Takes the GPU of each rank that is to train on one. It is called after each start."""

    def advice(self) -> str:
        """Returns the end of a sentence that says what to change if training diverges."""
        return ""


class MeteredTrainer(ChunkTrainer):
    @abstractmethod
    def traffic(self) -> "DownpourTraffic | ColumnTraffic":
        """Returns the counts of what its chares have sent each other, for a report."""


class SampleTrainer(ChunkTrainer):
    """This trains a `SampleProblem`, and chooses for itself how many chunks an epoch has."""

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
    """Each list has a count for each replica. A push counts once for each shard that it went to."""

    shards: int
    batches: list[int]
    pushes: list[int]
    dropped: list[int]

    def __str__(self) -> str:
        sizes = f"{count(len(self.batches), 'replica')} and {count(self.shards, 'shard')}"
        pushes = f"{count(sum(self.pushes), 'push')}, {sum(self.dropped):,} dropped as stale"
        return f"Downpour on {sizes}: {pushes}"


@saved_as("chares:ColumnTraffic")
@dataclass
class ColumnTraffic:
    columns: int
    delay: int
    bytes_a_cycle: int = 0  # All the columns together send this much in a cycle.
    moves: int = 0  # It counts the migrations of a column to another rank.

    def __str__(self) -> str:
        text = f"{count(self.columns, 'column')}: {self.bytes_a_cycle:,} bytes cross a cycle"
        if self.delay:
            text += f", {count(self.delay, 'cycle')} late"
        if self.moves:
            text += f"; {count(self.moves, 'move')} to balance them"
        return text
