"""The classes, first weights and learning rates of the sigmoid network."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from chares import saved_as
from chares.learners.language.corpus import END, LONGEST_RUN
from chares.learners.language.rnn_sgd import RnnProblem, RnnSgd, Step
from chares.learners.strategies.chunked_problems import Sample
from chares.native.arrays import Floats, Ints, Longs, pick_runs
from chares.native.language import LearningRates, RnnShape

_INPUT_RATE, _RECURRENT_RATE = 20, 0.3  # These multiply the output layer's learning rate.
_SHARED_CLIP = 0.375  # The rows that every token moves are clipped at this share of the limit.
_BATCHES_A_STEP = 4

# The kernels know nothing of checkpoints, so their class gets its saved name here.
saved_as("chares:RnnShape")(RnnShape)


@saved_as("chares:RnnProblem")
@dataclass(frozen=True)
class SigmoidProblem(RnnProblem[RnnShape]):
    def open(self, directory: Path) -> "SigmoidSgd":
        return SigmoidSgd(self, directory)


class SigmoidSgd(RnnSgd[RnnShape]):
    def __init__(self, problem: SigmoidProblem, directory: Path) -> None:
        super().__init__(problem, directory)
        self._kernel = problem.network.kernel(problem.learner.batch, LONGEST_RUN)

    def initialise(self, table: Floats) -> None:
        hidden, random = self._learner.hidden, np.random.default_rng(self._problem.seed)
        spread = np.float32(min(0.1, math.sqrt(2 / hidden)))
        for rows in np.array_split(table, len(table) // 4096 + 1):
            rows[:, :hidden] = spread * random.standard_normal((len(rows), hidden), np.float32)

    def _steps(self, sample: Sample) -> Iterator[Step]:
        runs, size = self._runs(sample), _BATCHES_A_STEP * self._learner.batch
        if self._learner.independent:
            yield from (self._separate(runs[at : at + size]) for at in range(0, len(runs), size))
            return
        text = np.insert(self._corpus.tokens[pick_runs(self._corpus.cuts, runs)[1] + 1], 0, END)
        carried = self._kernel.fresh_states()
        firsts, lengths = self._lanes(len(text) - 1)
        for at in range(0, len(firsts), size):
            yield Step(text, firsts[at : at + size], lengths[at : at + size], carried)

    def _learn(
        self, table: Floats, changed: NDArray[np.uint8], step: Step, factor: float, key: int
    ) -> float:
        runs, rates = (step.tokens, step.firsts, step.lengths), self._strides(factor, changed)
        return self._kernel.run(table, *runs, rates=rates, carried=step.carried)

    def _lanes(self, tokens: int) -> tuple[Longs, Ints]:
        """Cuts runs across sentence ends. Each continues the same row of the batch before."""
        length = self._run_length
        edges = np.linspace(1, tokens + 1, self._learner.batch + 1).astype(np.int64)
        firsts = edges[:-1] + np.arange(0, np.diff(edges).max(), length)[:, None]
        return firsts.ravel(), np.minimum(edges[1:] - firsts, length).ravel().astype(np.int32)

    def _strides(self, factor: float, changed: NDArray[np.uint8]) -> LearningRates:
        learner, rate, limit = self._learner, self._learner.rate, self._learner.clip
        inputs = _INPUT_RATE * rate if learner.input_rate is None else learner.input_rate
        recurrent = learner.recurrent_rate
        if recurrent is None:
            recurrent = _RECURRENT_RATE * rate
        return LearningRates(
            inputs=(factor * inputs, limit),
            words=(factor * rate, limit),
            classes=(factor * rate, _SHARED_CLIP * limit),
            recurrent=(factor * recurrent, _SHARED_CLIP * limit),
            reach=LONGEST_RUN if learner.bptt is None else learner.bptt,
            changed=changed,
        )
