"""The base classes of image learners, and of the problem that each stage of training solves."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, TypedDict

import numpy as np

from chares.learners.data.images import Jitter
from chares.learners.grids import Tunable
from chares.learners.strategies.chunked_problems import ChunkRunner, DownpourDefaults
from chares.learners.strategies.strategy import ProblemKind
from chares.learners.vision.image_set import ImageSet
from chares.learners.vision.layered import LayeredModel
from chares.learners.vision.model import ImageModel
from chares.native.arrays import Doubles, Floats, Longs

_USUAL = DownpourDefaults(push_every=4, adagrad_rate=0.01)


@dataclass(frozen=True, kw_only=True)
class ImageProblem(ABC):
    """A `ChunkProblem` whose chunk is a batch. Its paths are relative to the run's directory."""

    images_path: str
    initial_model_path: str
    shape: tuple[int, int]
    examples: int  # An epoch has this many images, or patches of images.
    epochs: int
    batch: int
    rate: float
    jitter: Jitter
    seed: int
    # The trainer keeps its own copy of these, and checkpoints of format 1 have only that.
    defaults: DownpourDefaults = _USUAL

    @property
    def chunks(self) -> int:
        return math.ceil(self.examples / self.batch)

    @abstractmethod
    def open(self, directory: Path) -> ChunkRunner: ...

    @abstractmethod
    def rate_at(self, chunk: int) -> float: ...

    @abstractmethod
    def trained(self, directory: Path, tables: list[Floats]) -> ImageModel:
        """Returns the trained model, given its one table of weights or that of each column."""

    @abstractmethod
    def loss_of_guessing(self, shares: Doubles) -> float:
        """Returns the loss of a classifier that knows only how common each label is."""


class EpochOrder:
    """Chooses the images of each batch, in an order that is shuffled afresh for each epoch."""

    def __init__(self, problem: ImageProblem, images: ImageSet) -> None:
        self._problem, self._images = problem, len(images.pixels)
        self._epoch, self._order = -1, np.zeros(0, np.int64)

    def chosen(self, chunk: int) -> Longs:
        problem = self._problem
        epoch, at = divmod(chunk, problem.chunks)
        if epoch != self._epoch:
            order = np.random.default_rng([problem.seed, epoch]).permutation(problem.examples)
            self._epoch, self._order = epoch, order % self._images
        return self._order[at * problem.batch : (at + 1) * problem.batch]


class ProblemFields(TypedDict):
    images_path: str
    initial_model_path: str
    epochs: int
    jitter: Jitter
    seed: int


@dataclass(frozen=True)
class StageSetup:
    """Holds what the spec and the run decide about one stage of training."""

    images: ImageSet
    below: LayeredModel | None  # This is the model of the stage before, if there is one.
    images_path: str
    initial_model_path: str
    epochs: int
    jitter: Jitter
    random: np.random.Generator

    def problem_fields(self) -> ProblemFields:
        """Returns the fields of an `ImageProblem` that do not depend on the learner."""
        return ProblemFields(
            images_path=self.images_path,
            initial_model_path=self.initial_model_path,
            epochs=self.epochs,
            jitter=self.jitter,
            seed=int(self.random.integers(2**63)),
        )


class ImageLearner(Tunable, ABC):
    """The base of image learners, each of which is a frozen dataclass."""

    classifies: ClassVar[bool] = False
    stacks: ClassVar[bool] = True  # It can be stacked on RBMs, its own or those of `start=`.
    kind: ClassVar[ProblemKind] = ProblemKind.BATCH

    def rbms(self) -> Sequence["ImageLearner"]:
        """Returns the RBMs that are pre-trained first, one after another."""
        return []

    @abstractmethod
    def begin_stage(self, setup: StageSetup) -> tuple[ImageModel, ImageProblem]:
        """Returns the initial model, and the problem of training it."""
