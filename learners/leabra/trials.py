"""A network's training, as a stream of trials. It knows nothing of ranks."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from chares.learners.leabra import front
from chares.learners.leabra.cortex import Pupil
from chares.learners.leabra.model import LeabraModel
from chares.learners.strategies.chunked_problems import Loss
from chares.learners.vision import views
from chares.learners.vision.image_set import ImageSet
from chares.learners.vision.learner import ImageProblem, Order
from chares.native.arrays import Floats


class Lessons:
    """The inputs and labels of each chunk."""

    def __init__(self, problem: ImageProblem, model: LeabraModel, directory: Path) -> None:
        self._problem, self._album = problem, ImageSet.open(directory / problem.album)
        self._front, self._order = model._front(self._album.pixels), Order(problem, self._album)

    def of(self, chunk: int) -> Iterator[tuple[Floats, int]]:
        problem, chosen, looks = self._problem, self._order.chosen(chunk), None
        assert self._album.labels is not None
        assert len(chosen) <= front.BATCH
        if problem.jitter:
            random = np.random.default_rng([problem.seed, 0, chunk + 1])
            looks = views.jittered(problem.jitter, self._album.shape, len(chosen), random)
        labels = self._album.labels.codes[chosen].tolist()
        return zip(self._front.patterns(chosen, looks), labels, strict=True)


class Trials:
    """`StatefulChunks`, of a whole network."""

    def __init__(self, problem: ImageProblem, directory: Path) -> None:
        self._problem, self._first = problem, directory / problem.first
        model = LeabraModel.load(self._first)
        self._lessons, self._wiring = Lessons(problem, model, directory), model._wiring
        self._is_stale = False

    def initialise(self, table: Floats) -> None:
        table[...] = LeabraModel.load(self._first)._table(self._wiring)

    def attach(self, table: Floats) -> Floats:
        self._pupil = Pupil(self._wiring, table)
        return self._pupil.memory

    def notice(self) -> None:
        self._is_stale = True

    def train(self, table: Floats, chunk: int, boost: float) -> Loss:
        if self._is_stale:
            self._pupil.enhance()
        self._is_stale, rate = False, boost * self._problem.rate_at(chunk)
        right = [self._pupil.trial(*each, rate) for each in self._lessons.of(chunk)]
        return Loss(right.count(False), len(right))
