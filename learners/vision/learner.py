"""What every learner of images offers, to be trained a stage at a time."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from chares.learners.data.images import Jitter
from chares.learners.grids import Tunable
from chares.learners.strategies.chunked_problems import Chunks, DownpourDefaults
from chares.learners.strategies.strategy import ProblemKind
from chares.learners.vision.image_set import ImageSet
from chares.learners.vision.model import ImageModel
from chares.native.arrays import Doubles, Floats, Longs

_USUAL = DownpourDefaults(push_every=4, adagrad_rate=0.01)


@dataclass(frozen=True, kw_only=True)
class ImageProblem(ABC):
    """`ChunkProblem`, whose chunk is a batch. Its paths are relative to the run's directory."""

    album: str
    first: str  # the model from which it starts
    shape: tuple[int, int]
    examples: int  # images, or their patches, in an epoch
    epochs: int
    batch: int
    rate: float
    jitter: Jitter
    seed: int
    # The trainer keeps its own copy of these, and checkpoints of format 1 have only that.
    defaults: DownpourDefaults = _USUAL

    @property
    def chunks(self) -> int:
        return -(-self.examples // self.batch)

    @abstractmethod
    def open(self, directory: Path) -> Chunks: ...

    @abstractmethod
    def rate_at(self, chunk: int) -> float: ...

    @abstractmethod
    def trained(self, directory: Path, tables: list[Floats]) -> ImageModel:
        """From the one table, or from each column's."""

    @abstractmethod
    def loss_of_guessing(self, shares: Doubles) -> float:
        """For a classifier that knows only how common each label is."""


class Order:
    """Of the images, which is drawn afresh for each epoch."""

    def __init__(self, exercise: ImageProblem, album: ImageSet) -> None:
        self._exercise, self._images = exercise, len(album.pixels)
        self._epoch, self._order = -1, np.zeros(0, np.int64)

    def chosen(self, chunk: int) -> Longs:
        exercise = self._exercise
        epoch, at = divmod(chunk, exercise.chunks)
        if epoch != self._epoch:
            order = np.random.default_rng([exercise.seed, epoch]).permutation(exercise.examples)
            self._epoch, self._order = epoch, order % self._images
        return self._order[at * exercise.batch : (at + 1) * exercise.batch]


@dataclass(frozen=True)
class StageSetup:
    """What the spec and the run decide about a stage."""

    album: ImageSet
    below: Any  # the model of the stage before, if there is one
    paths: tuple[str, str]  # of the album, and of the stage's first model
    epochs: int
    jitter: Jitter
    random: np.random.Generator

    def exercise(self) -> dict[str, Any]:
        """Its fields of an `ImageProblem`."""
        fields = {
            "epochs": self.epochs,
            "jitter": self.jitter,
            "seed": int(self.random.integers(2**63)),
        }
        return fields | {"album": self.paths[0], "first": self.paths[1]}


@dataclass(frozen=True)
class StageStart:
    model: ImageModel
    exercise: ImageProblem
    habits: DownpourDefaults


class ImageLearner(Tunable, ABC):
    """A subclass is a frozen dataclass."""

    classifies: ClassVar[bool] = False
    stacks: ClassVar[bool] = True  # on machines, of its own or from `start=`
    kind: ClassVar[ProblemKind] = ProblemKind.BATCH

    def machines(self) -> Sequence["ImageLearner"]:
        """To be trained first, one after another."""
        return []

    @abstractmethod
    def outset(self, setup: StageSetup) -> StageStart: ...
