"""Gradient steps on samples of the sentences, as every kind of recurrent network takes them."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Generic

import numpy as np
from numpy.typing import NDArray

from chares.learners.data.store import map_arrays
from chares.learners.language.corpus import END, Corpus
from chares.learners.language.learners import RNNLM
from chares.learners.language.recurrent import ShapeT, natural_logs
from chares.learners.strategies.chunked_problems import Loss, Sample
from chares.native.arrays import Floats, Ints, Longs, offsets_of
from chares.native.linear import shuffle

_DECAY_AN_EPOCH = 4.6
_STEADY_SHARE = 0.25  # A linear schedule holds the learning rate for this share of training.
_LEAST_SAMPLE = 768
_SHORTEST_RUN = 16  # This applies where the state carries on across sentences.
_DEV_TOKENS = 1 << 13  # One part of the development text has about this many.
# An untrained network loses about log(words) on a token. This many times that is divergence.
_DIVERGENCE = 3


@dataclass(frozen=True)
class RnnProblem(ABC, Generic[ShapeT]):
    """A `SampleProblem`. Its paths are relative to the run's directory, which can be moved."""

    learner: RNNLM
    network: ShapeT
    corpus: str
    dev: str | None
    examples: int  # An example is a run: a sentence, or part of a long one.
    tokens: int
    epochs: int
    seed: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.network.shape

    @property
    def usual_sample(self) -> int:
        """The default size of a sample. It has about a token for each word of the vocabulary, since
        a round costs a pass over the table."""
        return max(_LEAST_SAMPLE, self.network.words * self.examples // self.tokens)

    @property
    def divergent_loss(self) -> float:
        return _DIVERGENCE * math.log(self.network.words + 10)

    def rate_factor(self, epochs_done: float) -> float:
        if self.learner.schedule != "linear":
            return 1
        return min((1 - epochs_done / self.epochs) / (1 - _STEADY_SHARE), 1)

    @abstractmethod
    def open(self, directory: Path) -> "RnnSgd[ShapeT]": ...


@dataclass(frozen=True)
class Step:
    """Holds the runs that a kernel trains on in one call."""

    tokens: Ints
    firsts: Longs
    lengths: Ints
    carried: Floats | None  # These are the states that the step before left, if the runs go on.


class RnnSgd(ABC, Generic[ShapeT]):
    """Takes gradient steps on samples of the corpus, and scores the development text."""

    def __init__(self, problem: RnnProblem[ShapeT], directory: Path) -> None:
        self._problem: RnnProblem[ShapeT] = problem
        self._learner, self._directory = problem.learner, directory
        self._corpus: Corpus = Corpus.open(directory / problem.corpus)
        self._shuffled = functools.lru_cache(1)(self._order)

    @abstractmethod
    def initialise(self, table: Floats) -> None: ...

    @abstractmethod
    def _steps(self, sample: Sample) -> Iterator[Step]:
        """Yields the steps that train on a sample."""

    @abstractmethod
    def _learn(
        self, table: Floats, changed: NDArray[np.uint8], step: Step, factor: float, key: int
    ) -> float:
        """Takes a step at a multiple of the learner's rates, and returns its log-likelihood. The
        key differs from step to step, and seeds whatever is random."""

    def train(
        self, table: Floats, changed: NDArray[np.uint8], sample: Sample
    ) -> Generator[None, None, tuple[Loss, float]]:
        problem, learner = self._problem, self._learner
        steps = list(self._steps(sample))
        runs = sum(len(each.firsts) for each in steps)
        decay = _DECAY_AN_EPOCH / problem.tokens if learner.decay is None else learner.decay
        loss, pending_decay, at = Loss(), 0.0, 0
        decay_every = 2 * problem.usual_sample
        is_long = runs > 4 * problem.usual_sample
        place = round(sample.stretches[0][0] * 2**53)
        keys = np.random.SeedSequence([problem.seed, sample.epoch, place])
        for step, key in zip(steps, keys.generate_state(len(steps), np.uint64), strict=True):
            size, tokens = len(step.firsts), int(step.lengths.sum())
            done = sample.since + (sample.until - sample.since) * (at + size / 2) / runs
            factor = sample.scale * problem.rate_factor(sample.epoch + done)
            lost = -self._learn(table, changed, step, factor, int(key))
            if not lost <= problem.divergent_loss * tokens:
                return Loss(math.inf, tokens), 0.0
            loss += Loss(lost, tokens)
            pending_decay += factor * learner.rate * decay * tokens
            at += size
            # Left to the end of a long sample, the decay would come as one harmful jump.
            if is_long and (at % decay_every < size or at == runs):
                table *= np.float32(math.exp(-pending_decay))
                changed[:] = 1
                pending_decay = 0.0
            yield
        return loss, pending_decay

    def validate(self, table: Floats, part: int, parts: int) -> Generator[None, None, Loss]:
        assert self._problem.dev is not None
        arrays, _ = map_arrays(self._directory / self._problem.dev)
        tokens: Ints = arrays["tokens"]
        known, loss = arrays["known"], Loss()
        ends: Longs = np.flatnonzero(tokens == END)
        cuts = np.unique([*ends[ends.searchsorted(range(0, len(tokens), _DEV_TOKENS))], ends[-1]])
        network, remembers = self._problem.network, not self._learner.independent
        for start, stop in zip(cuts[part::parts], cuts[part + 1 :: parts], strict=False):
            logs = natural_logs(network, table, tokens[start : stop + 1], remembers)
            counted = logs[known[start:stop]]
            loss += Loss(-float(counted.sum(dtype=np.float64)), len(counted))
            yield
        return loss

    def _permutation(self, size: int, epoch: int) -> Ints:
        order = np.arange(size, dtype=np.int32)
        if self._learner.shuffle:
            shuffle(order, self._problem.seed, 0, epoch)
        return order

    def _order(self, epoch: int) -> tuple[Ints, Longs]:
        """Returns the runs in the epoch's order, and the number of tokens before each."""
        order = self._permutation(self._problem.examples, epoch)
        return order, offsets_of(np.diff(self._corpus.cuts)[order])

    def _runs(self, sample: Sample) -> Longs:
        """Returns the numbers of the sample's runs."""
        order, before = self._shuffled(sample.epoch)
        shares = np.ravel(sample.stretches)
        places = before.searchsorted(np.round(shares * before[-1]).astype(np.int64))
        chosen = [order[start:stop] for start, stop in places.reshape(-1, 2)]
        return np.concatenate(chosen, dtype=np.int64)

    def _separate(self, runs: Longs) -> Step:
        """Returns a step in which each of these runs starts afresh."""
        cuts = self._corpus.cuts
        lengths = (cuts[runs + 1] - cuts[runs]).astype(np.int32)
        return Step(self._corpus.tokens, cuts[runs] + 1, lengths, None)

    @property
    def _run_length(self) -> int:
        """Gradients go back through this many tokens, where runs cross the ends of sentences."""
        return max(self._problem.tokens // self._problem.examples, _SHORTEST_RUN)
