"""One stage's training, as a stream of batches. It knows nothing of ranks."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash

from chares import saved_as
from chares.learners.strategies.chunked_problems import Loss
from chares.learners.vision import growing, views
from chares.learners.vision.circuit import Circuit
from chares.learners.vision.growing import Goal
from chares.learners.vision.image_set import ImageSet
from chares.learners.vision.layered import LayeredModel
from chares.learners.vision.layers.base import Turn, flat
from chares.learners.vision.learner import ImageProblem, Order
from chares.native import nets
from chares.native.arrays import Doubles, Floats, Longs, aligned_zeros

# The rate rises over so many batches, and falls to zero over the last part of training.
_WARM_UP, _FALLING = 100, 0.6
_LEAST_CHANCE = 1e-15


@saved_as("chares:NetworkProblem")
@dataclass(frozen=True, kw_only=True)
class NetworkProblem(ImageProblem):
    frozen: int
    goal: Goal
    l1: float
    l2: float
    decorrelates: bool

    def open(self, directory: Path) -> "Batches":
        model = LayeredModel.load(directory / self.first)
        return Batches(self, model, ImageSet.open(directory / self.album))

    def rate_at(self, chunk: int) -> float:
        total = self.chunks * self.epochs
        rising = (chunk + 1) / min(_WARM_UP, total * (1 - _FALLING))
        return self.rate * min(rising, 1, (1 - chunk / total) / _FALLING)

    def trained(self, directory: Path, tables: list[Floats]) -> LayeredModel:
        return growing.trained(LayeredModel.load(directory / self.first), self.frozen, *tables)

    def loss_of_guessing(self, shares: Doubles) -> float:
        return -float((shares * np.log(shares)).sum())


class Batches:
    def __init__(self, problem: NetworkProblem, model: LayeredModel, album: ImageSet) -> None:
        self._problem, self._model, self._album = problem, model, album
        self._gallery = nets.Gallery(album.pixels, model._gain, model._offset)
        self._order = Order(problem, album)
        self._live: Circuit | None = None

    def initialise(self, table: Floats) -> None:
        frozen = self._problem.frozen
        table[...] = self._model._design.part(frozen).pack(self._model._weights[frozen:])

    def train(self, table: Floats, chunk: int, boost: float) -> Loss:
        problem, chosen = self._problem, self._order.chosen(chunk)
        if self._live is None or self._live.table is not table:
            self._prepare(table)
        assert self._live is not None
        key = xxhash.xxh3_64_intdigest(chunk.to_bytes(8), problem.seed)
        rule = problem.l1, problem.l2, problem.decorrelates
        turn = Turn(len(chosen), boost * problem.rate_at(chunk), key, *rule)
        self._gallery.present(self._shown, chosen, self._views(turn))
        # A loss that is not finite is reported as divergence.
        with np.errstate(all="ignore"):
            loss = self._learn(self._live, self._below.forward(self._shown), chosen, turn)
        return Loss(loss + turn.penalty, turn.count)

    def _learn(self, live: Circuit, given: Floats, chosen: Longs, turn: Turn) -> float:
        if self._problem.goal == "own":
            return live.works[0].learn(live.weights[0], given, turn)
        made = live.forward(given, turn)
        if self._problem.goal == "inputs":
            loss = nets.compare(self._errors, made, given, turn.count)
        else:
            assert self._album.labels is not None
            self._errors[...] = made
            errors, true = (
                flat(self._errors),
                (self._album.labels.codes[chosen], self._columns[: turn.count]),
            )
            loss = -float(np.log(errors[true] + _LEAST_CHANCE).sum())
            errors[true] -= 1
        live.backward(self._errors, turn)
        return loss

    def _prepare(self, table: Floats) -> None:
        design, frozen, batch = self._model._design, self._problem.frozen, self._problem.batch
        below, self._columns = design.part(0, frozen), np.arange(batch)
        self._below = Circuit(below, below.pack(self._model._weights[:frozen]), batch)
        self._live = Circuit(design.part(frozen), table, batch)
        self._shown, self._errors = (
            aligned_zeros((*design.shapes[at], nets.whole_vectors(batch))) for at in (0, -1)
        )

    def _views(self, turn: Turn) -> Floats | None:
        jitter, patch = self._problem.jitter, self._model._patch
        if not (jitter or patch):
            return None
        random = np.random.default_rng(turn.draw_key())
        return views.jittered(jitter, self._album.shape, turn.count, random, patch)
