"""The training of a layered model as a stream of batches, which any strategy can share out."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash

from chares import saved_as
from chares.learners.strategies.chunked_problems import Loss
from chares.learners.vision import stacking, views
from chares.learners.vision.architecture import NetworkRunner
from chares.learners.vision.image_set import ImageSet
from chares.learners.vision.layered import LayeredModel
from chares.learners.vision.layers.base import BatchUpdate, flat
from chares.learners.vision.learner import EpochOrder, ImageProblem
from chares.learners.vision.stacking import Goal
from chares.native import vision
from chares.native.arrays import Doubles, Floats, Longs, aligned_zeros, padded

# The learning rate rises over this many batches, and falls to zero over this share of training.
_WARM_UP, _FALLING = 100, 0.6
_LEAST_PROBABILITY = 1e-15


@saved_as("chares:NetworkProblem")
@dataclass(frozen=True, kw_only=True)
class NetworkProblem(ImageProblem):
    frozen: int
    goal: Goal
    l1: float
    l2: float
    decorrelates: bool

    def open(self, directory: Path) -> "NetworkChunks":
        model = LayeredModel.load(directory / self.initial_model_path)
        return NetworkChunks(self, model, ImageSet.open(directory / self.images_path))

    def rate_at(self, chunk: int) -> float:
        total = self.chunks * self.epochs
        rising = (chunk + 1) / min(_WARM_UP, total * (1 - _FALLING))
        return self.rate * min(rising, 1, (1 - chunk / total) / _FALLING)

    def trained(self, directory: Path, tables: list[Floats]) -> LayeredModel:
        initial = LayeredModel.load(directory / self.initial_model_path)
        return stacking.with_table(initial, self.frozen, *tables)

    def loss_of_guessing(self, shares: Doubles) -> float:
        return -float((shares * np.log(shares)).sum())


class NetworkChunks:
    def __init__(self, problem: NetworkProblem, model: LayeredModel, images: ImageSet) -> None:
        self._problem, self._model, self._images = problem, model, images
        self._gallery = model.preprocessing.gallery(images.pixels)
        self._order = EpochOrder(problem, images)
        self._trainable: NetworkRunner | None = None

    def initialise(self, table: Floats) -> None:
        frozen = self._problem.frozen
        table[...] = self._model.architecture.part(frozen).pack(self._model.weights[frozen:])

    def train(self, table: Floats, chunk: int, rate_scale: float) -> Loss:
        problem, chosen = self._problem, self._order.chosen(chunk)
        if self._trainable is None or self._trainable.table is not table:
            self._prepare(table)
        assert self._trainable is not None
        key = xxhash.xxh3_64_intdigest(chunk.to_bytes(8), problem.seed)
        rule = problem.l1, problem.l2, problem.decorrelates
        update = BatchUpdate(len(chosen), rate_scale * problem.rate_at(chunk), key, *rule)
        self._gallery.load_batch(self._shown, chosen, self._views(update))
        # A loss that is not finite is reported as divergence.
        with np.errstate(all="ignore"):
            loss = self._learn(self._trainable, self._below.forward(self._shown), chosen, update)
        return Loss(loss + update.penalty, update.count)

    def _learn(
        self, trainable: NetworkRunner, inputs: Floats, chosen: Longs, update: BatchUpdate
    ) -> float:
        if self._problem.goal == "own":
            return trainable.ops[0].learn(inputs, update)
        outputs = trainable.forward(inputs, update)
        if self._problem.goal == "inputs":
            loss = vision.squared_error(self._errors, outputs, inputs, update.count)
        else:
            assert self._images.labels is not None
            self._errors[...] = outputs
            errors = flat(self._errors)
            true = self._images.labels.codes[chosen], self._columns[: update.count]
            loss = -float(np.log(errors[true] + _LEAST_PROBABILITY).sum())
            errors[true] -= 1
        trainable.backward(self._errors, update)
        return loss

    def _prepare(self, table: Floats) -> None:
        architecture = self._model.architecture
        frozen, batch = self._problem.frozen, self._problem.batch
        below, self._columns = architecture.part(0, frozen), np.arange(batch)
        self._below = NetworkRunner(below, below.pack(self._model.weights[:frozen]), batch)
        self._trainable = NetworkRunner(architecture.part(frozen), table, batch)
        self._shown = aligned_zeros((*architecture.shapes[0], padded(batch)))
        self._errors = aligned_zeros((*architecture.shapes[-1], padded(batch)))

    def _views(self, update: BatchUpdate) -> Floats | None:
        jitter, patch = self._problem.jitter, self._model.patch
        if not (jitter or patch):
            return None
        random = np.random.default_rng(update.draw_key())
        return views.jittered(jitter, self._images.shape, update.count, random, patch)
