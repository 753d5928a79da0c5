"""The training of a Leabra network as a stream of trials, which any strategy can share out."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from chares.learners.leabra import front_end
from chares.learners.leabra.model import LeabraModel
from chares.learners.leabra.trial import LearningNetwork
from chares.learners.leabra.wiring import Wiring
from chares.learners.strategies.chunked_problems import Loss
from chares.learners.vision import views
from chares.learners.vision.image_set import ImageSet
from chares.learners.vision.learner import EpochOrder, ImageProblem
from chares.native.arrays import Floats


class TrialInputs:
    """Gives the input patterns and the labels of each chunk."""

    def __init__(self, problem: ImageProblem, model: LeabraModel, directory: Path) -> None:
        self._problem, self._images = problem, ImageSet.open(directory / problem.images_path)
        self._front = front_end.FrontEnd(model.gabor, self._images.pixels, model.preprocessing)
        self._order = EpochOrder(problem, self._images)

    def of(self, chunk: int) -> Iterator[tuple[Floats, int]]:
        problem, chosen, transforms = self._problem, self._order.chosen(chunk), None
        assert self._images.labels is not None
        assert len(chosen) <= front_end.BATCH
        if problem.jitter:
            random = np.random.default_rng([problem.seed, 0, chunk + 1])
            transforms = views.jittered(problem.jitter, self._images.shape, len(chosen), random)
        labels = self._images.labels.codes[chosen].tolist()
        return zip(self._front.patterns(chosen, transforms), labels, strict=True)


class LeabraChunks:
    """Trains a whole network on one chunk at a time, as `StatefulChunkRunner`."""

    def __init__(self, problem: ImageProblem, directory: Path) -> None:
        self._problem, self._first = problem, directory / problem.initial_model_path
        model = LeabraModel.load(self._first)
        self._inputs, self._wiring = TrialInputs(problem, model, directory), Wiring(model.anatomy)
        self._is_stale = False

    def initialise(self, table: Floats) -> None:
        model = LeabraModel.load(self._first)
        table[...] = self._wiring.pack(model.weights, model.expected_activities)

    def attach(self, table: Floats) -> Floats:
        self._network = LearningNetwork(self._wiring, table)
        return self._network.memory

    def refresh_weights(self) -> None:
        self._is_stale = True

    def train(self, table: Floats, chunk: int, rate_scale: float) -> Loss:
        if self._is_stale:
            self._network.enhance()
            self._is_stale = False
        rate = rate_scale * self._problem.rate_at(chunk)
        right = [self._network.trial(*each, rate) for each in self._inputs.of(chunk)]
        return Loss(right.count(False), len(right))
