"""Negative sampling on a corpus, a chunk at a time. native/embedding/passes.h has the loss.

The subsampling, the windows, the noise and the fall of the rate are those of word2vec.c.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chares import saved_as
from chares.learners.data.store import map_arrays
from chares.learners.embedding.corpus import TokenFiles
from chares.learners.embedding.learners import EmbeddingLearner
from chares.learners.embedding.vocabulary import Vocabulary
from chares.learners.strategies.chunked_problems import DeviceTable, DownpourDefaults, Loss
from chares.native.arrays import Doubles, Floats, Ints, Longs
from chares.native.embedding import MAX_SHARED, Noise, Run, draw_windows, stride_for
from chares.native.linear import shuffle

_NOISE_POWER, _LAST_RATE = 0.75, 1e-4
_SAMPLED_ROWS = 2048
_SAMPLE, _HUB = 1e-3, 4
# A batch shares this part of the number of negatives that each of its words would meet alone.
_BATCH, _SHARED = 24, 2 / 3
_MOST_STEP = 0.8  # the rate times the negatives that one word can expect to meet in a batch
# A chunk takes a few milliseconds, and an epoch has enough of them to share out and to shuffle.
_CHUNK_WORK, _CHUNK_TOKENS, _FEWEST_CHUNKS = 50_000_000, range(128, 8193), 256
# Each epoch takes the corpus in a new order, in stretches that are long enough to read quickly.
_MOST_STRETCHES = 1 << 14
# About how much of a row's distance from its optimum one pair removes, for each unit of the rate.
_STIFFNESS = 0.006


@saved_as("chares:Word2VecProblem")
@dataclass(frozen=True)
class Word2VecProblem:
    """A `StreamProblem`. Its table has every word's input vector, and then every output."""

    defaults = DownpourDefaults(push_every=16, adagrad_rate=0.05)
    learner: EmbeddingLearner
    corpus: TokenFiles
    words: int
    epochs: int
    seed: int

    @property
    def shape(self) -> tuple[int, int]:
        return 2 * self.words, stride_for(self.learner.dimension)

    @property
    def chunk_tokens(self) -> int:
        learner = self.learner
        work = (learner.window + 1) * (learner.negatives + 1) * self.shape[1]
        wanted = min(_CHUNK_WORK // work, len(self.corpus) // _FEWEST_CHUNKS)
        return min(max(wanted, _CHUNK_TOKENS[0]), _CHUNK_TOKENS[-1])

    @property
    def stretches(self) -> tuple[int, int]:
        """How many there are, and the chunks in each."""
        chunks = math.ceil(len(self.corpus) / self.chunk_tokens)
        each = math.ceil(chunks / _MOST_STRETCHES)
        return math.ceil(chunks / each), each

    @property
    def chunks(self) -> int:
        return math.prod(self.stretches)

    def rate_at(self, chunk: int) -> float:
        return float(self.rates_at(np.asarray(chunk)))

    def rates_at(self, chunks: Longs) -> Doubles:
        return self.learner.rate * np.maximum(1 - chunks / (self.chunks * self.epochs), _LAST_RATE)

    def open(self, directory: Path) -> "Sampler":
        return Sampler(self, directory)


class Sampler:
    """A `Stream`."""

    def __init__(self, problem: Word2VecProblem, directory: Path) -> None:
        self.problem, self._directory, learner = problem, directory, problem.learner
        self._folder = directory / problem.corpus.folder
        counts = Vocabulary.open(self._folder / "vocabulary").counts
        chances, weights = chances_of(counts, learner.sample), np.power(counts, _NOISE_POWER)
        self.chances, self.noise = chances.astype(np.float32), Noise(weights)
        self._commonest = max(float(x.max() / x.sum()) for x in (counts * chances, weights))
        self.pairs = _pairs_a_token(learner, counts * chances / counts.sum(), weights)
        self.kept = float(counts @ chances / counts.sum())  # of the tokens
        self._stretches, self._room = problem.stretches, np.empty(problem.chunk_tokens, np.int32)
        self._epoch, self._order = -1, np.zeros(0, np.int32)

    def initialise(self, table: Floats) -> None:
        """Of a table of zeros."""
        words, dimension = self.problem.words, self.problem.learner.dimension
        random = np.random.default_rng(self.problem.seed)
        for rows in np.array_split(table[:words, :dimension], words // 4096 + 1):
            rows[...] = (random.random(rows.shape, np.float32) * 2 - 1) / dimension
        if (self._folder / "start").exists():
            start, _ = map_arrays(self._folder / "start")
            table[start["rows"], :dimension] = start["vectors"].reshape(-1, dimension)

    def train(self, table: Floats, chunk: int, boost: float) -> Loss:
        problem, learner = self.problem, self.problem.learner
        tokens, keys = self.tokens_of(chunk, self._room), (problem.seed, chunk)
        windows = draw_windows(tokens, self.chances, learner.window, *keys)

        def run(noise: int) -> Run:
            drawn = self.noise.draw(noise, *keys)
            return Run(table, windows, drawn, learner.negatives, boost * problem.rate_at(chunk))

        words, pairs = len(windows.words), windows.pairs
        if learner.kernel == "bags":
            return Loss(run(words * learner.negatives).learn_bags(), words)
        batch, shared = self.batch_sizes(boost)
        if not batch:
            return Loss(run(pairs * learner.negatives).learn_pairs(), pairs)
        return Loss(run(math.ceil(words / batch) * shared).learn_in_batches(batch, shared), pairs)

    def tokens_of(self, chunk: int, room: Ints) -> Ints:
        return self.problem.corpus.read_into(self._directory, self._start_of(chunk), room)

    def batch_sizes(self, boost: float) -> tuple[int, int]:
        learner = self.problem.learner
        return batch_sizes(learner, self._commonest, boost * learner.rate)

    def on_gpu(self, number: int, table: Floats) -> DeviceTable:
        from chares.learners.embedding.on_gpu import Resident

        return Resident(self, number, table)

    def paces(self, chunk: int) -> Doubles:
        problem = self.problem
        return self.pairs * (problem.chunk_tokens * problem.rate_at(chunk) * _STIFFNESS)

    def axes(self, table: Floats) -> Floats:
        """An input is moved by outputs, which all lean one way; and an output likewise."""
        words, rows = self.problem.words, slice(min(self.problem.words, _SAMPLED_ROWS))
        weights = self.pairs[words:][rows].astype(np.float32)
        means = np.einsum("j,ijk->ik", weights, table.reshape(2, words, -1)[::-1, rows])
        axes: Floats = means / (np.linalg.norm(means, axis=1, keepdims=True) + np.float32(1e-30))
        return np.ascontiguousarray(axes)

    def _start_of(self, chunk: int) -> int:
        stretches, each = self._stretches
        epoch, within = divmod(chunk, stretches * each)
        if epoch != self._epoch:
            self._epoch, self._order = epoch, np.arange(stretches, dtype=np.int32)
            shuffle(self._order, self.problem.seed, 3, epoch)
        return (int(self._order[within // each]) * each + within % each) * len(self._room)


def chances_of(counts: Longs, sample: float | None) -> Doubles:
    """That each occurrence of a word is kept."""
    if sample is None:  # in a small graph, every node would count as frequent
        sample = max(_SAMPLE, _HUB / int(np.count_nonzero(counts)))
    rarity = sample * counts.sum() / np.maximum(counts, 1)
    return np.minimum(np.sqrt(rarity) + rarity, 1) if sample else np.ones(len(counts))


def batch_sizes(learner: EmbeddingLearner, commonest: float, rate: float) -> tuple[int, int]:
    """The words in a batch, or 0 for no batches; and the negatives that they share.

    A word that comes several times in a batch takes all those steps from one place, and would
    overshoot. So the greater the share of the `commonest` word, the smaller the batch.
    """
    alone = (learner.window + 1) * learner.negatives
    shared = learner.shared_negatives or min(4 * math.ceil(_SHARED * alone / 4), MAX_SHARED)
    safe = 4 * int(_MOST_STEP / (commonest * alone * rate) / 4)
    return learner.batch or min(safe, _BATCH) * (learner.kernel == "batches"), shared


def _pairs_a_token(learner: EmbeddingLearner, kept: Doubles, weights: Doubles) -> Doubles:
    """The pairs, true or noise, that each row of the table is in, for each token of the corpus."""
    true = kept * (1 if learner.kernel == "bags" else learner.window + 1)
    noise = true.sum() * learner.negatives * weights / weights.sum()
    return np.append(true * (1 + learner.negatives), true + noise)
