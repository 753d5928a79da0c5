"""The first weights, batches and learning rates of an LSTM or a GRU."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from chares import saved_as
from chares.learners.language.corpus import LONGEST_RUN
from chares.learners.language.learners import RNNLM
from chares.learners.language.rnn_sgd import RnnProblem, RnnSgd, Step
from chares.learners.strategies.chunked_problems import Sample
from chares.native.arrays import Floats, Ints, Longs, offsets_of
from chares.native.language.gated import GatedRates, GatedShape

_VECTOR_RATE, _TIED_RATE = 8, 4  # These multiply the learner's `rate`.
_VECTOR_CLIP = 4  # This multiplies its `clip`. A limit that often applies biases the gradients.
# A vector's rate falls with the root of how often a batch has its word, past this many times.
_RARE = 0.03
# With 200 units and batches of 32, the steps of the matrices from the input are this share of
# `rate`, and those of the matrices from the state are the second share of that.
_MATRIX_RATE, _STATE_SHARE = 0.045, 0.65
_DROPOUT, _MOST_DROPOUT = 0.37, 0.5
_HALVING_EPOCHS = 8  # The halving schedule takes about this many.
# Where the state carries on across sentences, the text is cut into passages of this many runs.
# A batch of short passages from all over the text teaches more than a few long ones do.
_PASSAGE = 4

# The kernels know nothing of checkpoints, so their class gets its saved name here.
saved_as("chares:GatedShape")(GatedShape)


def gated_shape(learner: RNNLM, class_of: Ints) -> GatedShape:
    rows = np.empty_like(class_of)
    rows[np.argsort(class_of, kind="stable")] = np.arange(len(rows))
    starts = offsets_of(np.bincount(class_of)).astype(np.int32)
    return GatedShape(
        starts, rows, learner.hidden, learner.cell, learner.layers, bool(learner.tied)
    )


@saved_as("chares:GatedProblem")
@dataclass(frozen=True)
class GatedProblem(RnnProblem[GatedShape]):
    @property
    def usual_sample(self) -> int:
        """Rounds are shorter than the sigmoid network's, since each token costs far more."""
        for_table = self.network.words * self.examples // self.tokens // 4
        return max(_PASSAGE * self.learner.batch, for_table)

    @property
    def dropout(self) -> float:
        """By default it grows with the epochs and the network, and falls with the text's size."""
        learner, epochs = self.learner, self.epochs
        if learner.dropout is not None:
            return learner.dropout
        if learner.schedule == "halving":
            epochs = min(epochs, _HALVING_EPOCHS)
        capacity = learner.hidden * math.sqrt(learner.layers / self.tokens)
        return min(_DROPOUT * math.log(epochs) * capacity, _MOST_DROPOUT)

    def open(self, directory: Path) -> "GatedSgd":
        return GatedSgd(self, directory)


class GatedSgd(RnnSgd[GatedShape]):
    def __init__(self, problem: GatedProblem, directory: Path) -> None:
        super().__init__(problem, directory)
        network, learner = problem.network, problem.learner
        # Making the batches equal can make them up to half as large again.
        self._kernel = network.kernel(math.ceil(1.5 * learner.batch), LONGEST_RUN)
        words = np.empty(network.words)
        words[network.rows] = np.maximum(self._corpus.counts, 0.01)
        # It has the count of each word, in the order of the rows, and then that of each class.
        self._counts = np.append(words, np.add.reduceat(words, network.class_starts[:-1]))
        in_a_batch = self._counts * learner.batch / problem.examples
        self._scales = ((1 + in_a_batch / _RARE) ** -0.5).astype(np.float32)
        self._dropout = problem.dropout

    def initialise(self, table: Floats) -> None:
        network, random = self._problem.network, np.random.default_rng(self._problem.seed)
        weights = network.weights(table)
        # Untied output vectors of words start at zero, since a rare word would keep its noise.
        for vectors in weights.inputs, weights.outputs[network.words :]:
            for rows in np.array_split(vectors[:, :-1], len(vectors) // 4096 + 1):
                rows[:] = 0.1 * random.standard_normal(rows.shape, np.float32)
        words, classes = np.split(self._counts, [network.words])
        within = words / np.repeat(classes, np.diff(network.class_starts))
        weights.outputs[:, -1] = np.log(np.append(within, classes / classes.mean()))
        matrices = weights.matrices[..., :-1]
        matrices[:] = random.standard_normal(matrices.shape, np.float32) / math.sqrt(network.hidden)
        matrices[:, 1] /= 2
        # The gate that keeps the past starts mostly open.
        weights.matrices[:, 0, 1 if network.cell == "lstm" else 2, :, -1] = 1

    def _steps(self, sample: Sample) -> Iterator[Step]:
        if self._learner.independent:
            yield from map(self._separate, self._batches(self._runs(sample)))
            return
        edges = self._passages(sample.epoch)
        order = self._permutation(len(edges) - 1, sample.epoch)
        spans = (np.round(np.multiply(each, len(order))).astype(int) for each in sample.stretches)
        for passages in self._batches(np.concatenate([order[slice(*each)] for each in spans])):
            starts, carried = edges[passages], self._kernel.fresh_states()
            cuts = starts + np.outer(range(_PASSAGE + 1), edges[passages + 1] - starts) // _PASSAGE
            for firsts, stops in itertools.pairwise(cuts):
                yield Step(self._corpus.tokens, firsts, (stops - firsts).astype(np.int32), carried)

    def _batches(self, items: Longs) -> list[Longs]:
        """Makes batches of equal size, since a small one would move the matrices just as far."""
        count = max(round(len(items) / self._learner.batch), 1)
        return np.array_split(items, count) if len(items) else []

    def _passages(self, epoch: int) -> Longs:
        """Returns the edges of the passages, which move from epoch to epoch."""
        size, stop = _PASSAGE * self._run_length, len(self._corpus.tokens)
        shift = int(0.618 * size * epoch) % size  # The golden ratio spreads the shifts evenly.
        return np.concatenate([[1], np.arange(1 + size - shift, stop, size), [stop]])

    def _learn(
        self, table: Floats, changed: NDArray[np.uint8], step: Step, factor: float, key: int
    ) -> float:
        learner, matrices = self._learner, self._learner.recurrent_rate
        outputs = learner.rate * (_TIED_RATE if learner.tied else _VECTOR_RATE)
        if matrices is None:
            for_sizes = math.sqrt(200 / max(learner.hidden, 50) * learner.batch / 32)
            matrices = _MATRIX_RATE * learner.rate * for_sizes
        rates = GatedRates(
            inputs=factor * (outputs if learner.input_rate is None else learner.input_rate),
            outputs=factor * outputs,
            from_input=factor * matrices,
            from_state=factor * matrices * _STATE_SHARE,
            limit=_VECTOR_CLIP * learner.clip,
            scales=self._scales,
            dropout=self._dropout,
            key=key,
            changed=changed,
        )
        runs = step.tokens, step.firsts, step.lengths
        return self._kernel.run(table, *runs, rates=rates, carried=step.carried)
