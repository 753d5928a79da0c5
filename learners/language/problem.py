"""An RNN's training, as a problem for SIS-SGD: gradient steps on samples of the sentences."""

import functools
import math
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from chares import saved_as
from chares.learners.data.store import map_arrays
from chares.learners.language.corpus import Corpus
from chares.learners.language.learners import RNNLM
from chares.learners.language.passage import END
from chares.learners.language.recurrent import LONGEST_RUN, natural_logs
from chares.learners.strategies.chunked_problems import Loss, Sample
from chares.native.arrays import Floats, Ints, Longs, offsets_of, pick_runs
from chares.native.language import Network, Runner, Strides
from chares.native.linear import shuffle

_INPUT_RATE, _RECURRENT_RATE = 20, 0.3  # times the rate of the outputs
_SHARED_CLIP = 0.375  # of the limit, for the rows that every token moves
_DECAY_AN_EPOCH = 4.6
_STEADY_SHARE = 0.25  # of a linear schedule, before the rate starts to fall
_LEAST_SAMPLE, _BATCHES_A_TURN = 768, 4
_SHORTEST_RUN = 16  # where history crosses sentences
_DEV_TOKENS = 1 << 13  # in one part
# An untrained network loses about log(words) on a token. So many times that is running away.
_RUNAWAY = 3


def network_for(learner: RNNLM, counts: Longs) -> Network:
    """Each class gets about the same share of counts ** binning."""
    words = len(counts)
    classes = min(learner.classes or round(math.sqrt(words)), words)
    # By plain frequency, the last classes of a large vocabulary would be too large to be quick.
    usual = min(max(1 - 0.5 * math.log10(words / 10_000), 0.5), 1)
    sums = np.cumsum(counts ** float(usual if learner.binning is None else learner.binning))
    ends = sums.searchsorted(np.arange(classes) * sums[-1] / classes) + 1
    ends[0], steps = 0, np.arange(classes)
    starts = np.minimum(np.maximum.accumulate(ends - steps), words - classes) + steps
    return Network(np.append(starts, [words]).astype(np.int32), learner.hidden)


@saved_as("chares:RnnProblem")
@dataclass(frozen=True)
class RnnProblem:
    """`SampleProblem`. Its paths are within the run's directory, which can be moved."""

    learner: RNNLM
    network: Network
    corpus: str
    dev: str | None
    examples: int  # runs
    tokens: int
    epochs: int
    seed: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.network.shape

    @property
    def usual_sample(self) -> int:
        """A round costs a pass over the table, so a sample has about a token for each word."""
        return max(_LEAST_SAMPLE, self.network.words * self.examples // self.tokens)

    @property
    def runaway(self) -> float:
        return _RUNAWAY * math.log(self.network.words + 10)

    def pace(self, epochs_done: float) -> float:
        if self.learner.schedule != "linear":
            return 1
        return min((1 - epochs_done / self.epochs) / (1 - _STEADY_SHARE), 1)

    def open(self, directory: Path) -> "Trainer":
        return Trainer(self, directory)


class Trainer:
    def __init__(self, problem: RnnProblem, directory: Path) -> None:
        self._problem, self._learner, self._directory = problem, problem.learner, directory
        self._corpus = Corpus.open(directory / problem.corpus)
        self._runner = Runner(problem.network, problem.learner.batch, LONGEST_RUN)
        self._shuffled = functools.lru_cache(1)(self._order)

    def initialise(self, table: Floats) -> None:
        hidden, random = self._learner.hidden, np.random.default_rng(self._problem.seed)
        spread = np.float32(min(0.1, math.sqrt(2 / hidden)))
        for rows in np.array_split(table, len(table) // 4096 + 1):
            rows[:, :hidden] = spread * random.standard_normal((len(rows), hidden), np.float32)

    def train(
        self, table: Floats, changed: NDArray[np.uint8], sample: Sample
    ) -> Generator[None, None, tuple[Loss, float]]:
        problem, learner = self._problem, self._learner
        text, firsts, lengths = self._runs(sample)
        carried = None if learner.independent else self._runner.fresh_states()
        decay = _DECAY_AN_EPOCH / problem.tokens if learner.decay is None else learner.decay
        loss, owed, size = Loss(), 0.0, _BATCHES_A_TURN * learner.batch
        leg, is_long = 2 * problem.usual_sample, len(firsts) > 4 * problem.usual_sample
        for at in range(0, len(firsts), size):
            runs = firsts[at : at + size], lengths[at : at + size]
            done = sample.since + (sample.until - sample.since) * (at + len(runs[0]) / 2) / len(
                firsts
            )
            pace, tokens = sample.scale * problem.pace(sample.epoch + done), int(runs[1].sum())
            strides = self._strides(pace, changed)
            lost = -self._runner.run(table, text, *runs, strides=strides, carried=carried)
            if not lost <= problem.runaway * tokens:
                return Loss(math.inf, tokens), 0.0
            loss, owed = loss + Loss(lost, tokens), owed + pace * learner.rate * decay * tokens
            # Left to the end of a long sample, the decay would come as one harmful jump.
            if is_long and ((at + size) % leg < size or at + size >= len(firsts)):
                table *= np.float32(math.exp(-owed))
                changed[:], owed = 1, 0.0
            yield
        return loss, owed

    def validate(self, table: Floats, part: int, parts: int) -> Generator[None, None, Loss]:
        assert self._problem.dev is not None
        arrays, _ = map_arrays(self._directory / self._problem.dev)
        tokens, known, loss = arrays["tokens"], arrays["known"], Loss()
        ends = np.flatnonzero(tokens == END)
        cuts = np.unique([*ends[ends.searchsorted(range(0, len(tokens), _DEV_TOKENS))], ends[-1]])
        network, remembers = self._problem.network, not self._learner.independent
        for start, stop in zip(cuts[part::parts], cuts[part + 1 :: parts], strict=False):
            logs = natural_logs(network, table, tokens[start : stop + 1], remembers)
            counted = logs[known[start:stop]]
            loss += Loss(-float(counted.sum(dtype=np.float64)), len(counted))
            yield
        return loss

    def _order(self, epoch: int) -> tuple[Ints, Longs]:
        """The runs as the epoch takes them, and the tokens before each."""
        order = np.arange(self._problem.examples, dtype=np.int32)
        if self._learner.shuffle:
            shuffle(order, self._problem.seed, 0, epoch)
        return order, offsets_of(np.diff(self._corpus.cuts)[order])

    def _runs(self, sample: Sample) -> tuple[Ints, Longs, Ints]:
        """Some tokens, and the first place and the length of each run among them."""
        order, before = self._shuffled(sample.epoch)
        shares = np.ravel(sample.stretches)
        places = before.searchsorted(np.round(shares * before[-1]).astype(np.int64))
        chosen = np.concatenate(
            [order[x:y] for x, y in zip(places[::2], places[1::2], strict=True)]
        )
        tokens, cuts = self._corpus.tokens, self._corpus.cuts
        if self._learner.independent:
            return tokens, cuts[chosen] + 1, (cuts[chosen + 1] - cuts[chosen]).astype(np.int32)
        joined = np.insert(tokens[pick_runs(cuts, chosen)[1] + 1], 0, END)
        return joined, *self._lanes(len(joined) - 1)

    def _lanes(self, tokens: int) -> tuple[Longs, Ints]:
        """Runs that ignore the ends of sentences. Each goes on from its row in the batch before."""
        length = max(self._problem.tokens // self._problem.examples, _SHORTEST_RUN)
        edges = np.linspace(1, tokens + 1, self._learner.batch + 1).astype(np.int64)
        firsts = edges[:-1] + np.arange(0, np.diff(edges).max(), length)[:, None]
        return firsts.ravel(), np.minimum(edges[1:] - firsts, length).ravel().astype(np.int32)

    def _strides(self, pace: float, changed: NDArray[np.uint8]) -> Strides:
        learner, rate, limit = self._learner, self._learner.rate, self._learner.clip
        inputs = _INPUT_RATE * rate if learner.input_rate is None else learner.input_rate
        recurrent = (
            _RECURRENT_RATE * rate if learner.recurrent_rate is None else learner.recurrent_rate
        )
        return Strides(
            inputs=(pace * inputs, limit),
            words=(pace * rate, limit),
            classes=(pace * rate, _SHARED_CLIP * limit),
            recurrent=(pace * recurrent, _SHARED_CLIP * limit),
            reach=LONGEST_RUN if learner.bptt is None else learner.bptt,
            changed=changed,
        )
