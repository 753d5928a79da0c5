"""The first weights, batches and learning rates of an LSTM or a GRU."""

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
from chares.native.arrays import Floats, Ints, Longs, offsets_of
from chares.native.language.gated import GatedRates, GatedShape
from chares.native.linear import shuffle

_VECTOR_RATE, _VECTOR_CLIP = 4, 4  # These multiply the learner's `rate` and `clip`.
# A vector's rate falls with the root of how often a batch has its word, past this many times.
_RARE = 0.03
# At 200 units, the steps of the matrices from the input are this share of `rate`, and those of the
# matrices from the state are the second share of that.
_MATRIX_RATE, _STATE_SHARE = 0.045, 0.65
_DROPOUT, _MOST_DROPOUT = 0.37, 0.5
_HALVING_EPOCHS = 8  # The halving schedule takes about this many.
_LEAST_SAMPLE = 128
_PASSAGE = 16  # This many sentences stay together, where the state carries on across them.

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
        return max(_LEAST_SAMPLE, self.network.words * self.examples // self.tokens // 4)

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
        self._kernel = network.kernel(learner.batch, LONGEST_RUN)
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
        for vectors in [weights.outputs] if network.tied else [weights.inputs, weights.outputs]:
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

    def _permutation(self, epoch: int) -> Ints:
        """Where the state carries on, this shuffles passages, whose edges move with the epoch."""
        if self._learner.independent:
            return super()._permutation(epoch)
        examples, size = self._problem.examples, _PASSAGE
        passages = np.arange(examples // size + 2, dtype=np.int32)
        shuffle(passages, self._problem.seed, 0, epoch)
        order = (size * passages[:, None] + np.arange(size) - 7 * epoch % size).ravel()
        return order[(order >= 0) & (order < examples)].astype(np.int32)

    def _steps(self, runs: Longs) -> Iterator[Step]:
        """The batches are of equal size, since a small one would move the matrices just as far."""
        batch = self._learner.batch
        if not len(runs):
            return
        if self._learner.independent:
            yield from map(self._separate, np.array_split(runs, math.ceil(len(runs) / batch)))
            return
        text, carried = self._joined(runs), self._kernel.fresh_states()
        steps = math.ceil((len(text) - 1) / (batch * self._run_length))
        edges = 1 + np.arange(batch * steps + 1) * (len(text) - 1) // (batch * steps)
        lengths = np.diff(edges).astype(np.int32)
        for step in range(steps):
            yield Step(text, edges[step:-1:steps].copy(), lengths[step::steps].copy(), carried)

    def _learn(
        self, table: Floats, changed: NDArray[np.uint8], step: Step, factor: float, key: int
    ) -> float:
        learner, outputs = self._learner, _VECTOR_RATE * self._learner.rate
        matrices = learner.recurrent_rate
        if matrices is None:
            matrices = _MATRIX_RATE * learner.rate * math.sqrt(200 / max(learner.hidden, 50))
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
