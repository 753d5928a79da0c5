"""Trains by negative sampling, one chunk of the corpus at a time, on a CPU or a GPU.

The subsampling, the windows, the noise and the decay of the learning rate are those of word2vec.c.
native/embedding/passes.h defines the loss.
"""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from chares import InputError, saved_as
from chares.learners.data.store import map_arrays
from chares.learners.embedding.corpus import TokenFiles, Vocabulary
from chares.learners.embedding.learners import EmbeddingLearner
from chares.learners.embedding.subwords import Hashing, SubwordRows, Subwords
from chares.learners.strategies.chunked_problems import DeviceTable, DownpourDefaults, Loss
from chares.native import cuda
from chares.native.arrays import Doubles, Floats, Ints, Longs, padded
from chares.native.embedding import MAX_SHARED, Composer, NoiseSampler, WordChunk, draw_windows
from chares.native.embedding.subwords import add_chosen_rows
from chares.native.linear import shuffle

if TYPE_CHECKING:
    from chares.native.cuda.skipgram import GpuSkipGram

_NOISE_POWER, _LAST_RATE = 0.75, 1e-4
_SUBWORD_NOISE_POWER = 0.5  # This is fastText's.
_SAMPLED_ROWS = 2048
_SAMPLE, _HUB = 1e-3, 4
# A batch shares this part of the number of negatives that each of its words would meet alone.
_BATCH, _SHARED = 24, 2 / 3
_BLOCK = 96  # With subwords, this many words take their steps from the same rows.
_MOST_STEP = 0.8  # This bounds the learning rate times the negatives that a word meets in a batch.
# A chunk takes a few milliseconds, and an epoch has enough of them to share out and to shuffle.
_CHUNK_WORK, _CHUNK_TOKENS, _FEWEST_CHUNKS = 50_000_000, range(128, 8193), 256
# Each epoch takes the corpus in a new order, in stretches that are long enough to read quickly.
_MOST_STRETCHES = 1 << 14
# One pair removes about this much of a row's distance from its optimum, per unit of learning rate.
_STIFFNESS = 0.006

# More blocks would train on staler rows, and the host could not read the text any faster.
_MOST_BLOCKS = 132
# Blocks are left idle unless training gives each at least this many batches in a row.
_FEWEST_BATCHES = 4000
_SLOT_TOKENS = 1 << 20
# A row's updates are scaled down once the learning rate times the pairs that it can meet at once
# passes this. At twice this, the loss begins to suffer.
_MOST_GPU_STEP = 1.6


@saved_as("chares:Word2VecProblem")
@dataclass(frozen=True)
class Word2VecProblem:
    """A `StreamProblem`. Its table has every word's input, every output, and then any subwords."""

    defaults = DownpourDefaults(push_every=16, adagrad_rate=0.05)
    learner: EmbeddingLearner
    corpus: TokenFiles
    words: int
    epochs: int
    seed: int
    subwords: int = 0  # This many buckets are used.

    @property
    def shape(self) -> tuple[int, int]:
        """Its rows are in blocks of one size, each of which has a stiff axis of its own."""
        blocks = 2 + math.ceil(self.subwords / self.words)
        return blocks * self.words, padded(self.learner.dimension)

    @property
    def chunk_tokens(self) -> int:
        learner = self.learner
        work = (learner.window + 1) * (learner.negatives + 1) * self.shape[1]
        wanted = min(_CHUNK_WORK // work, len(self.corpus) // _FEWEST_CHUNKS)
        return min(max(wanted, _CHUNK_TOKENS[0]), _CHUNK_TOKENS[-1])

    @property
    def stretches(self) -> tuple[int, int]:
        """The number of stretches into which the corpus is cut, and the chunks in each."""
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

    def open(self, directory: Path) -> "NegativeSampler":
        return NegativeSampler(self, directory)


class NegativeSampler:
    """Trains the table on one chunk at a time. It is a `Stream`."""

    def __init__(self, problem: Word2VecProblem, directory: Path) -> None:
        self.problem, self._directory, learner = problem, directory, problem.learner
        self._folder = directory / problem.corpus.folder
        vocabulary = Vocabulary.open(self._folder / "vocabulary")
        counts = vocabulary.counts
        power = _SUBWORD_NOISE_POWER if learner.subwords else _NOISE_POWER
        keep, weights = keep_probabilities(counts, learner.sample), np.power(counts, power)
        self.keep, self.noise = keep.astype(np.float32), NoiseSampler(weights)
        self._commonest = max(float(x.max() / x.sum()) for x in (counts * keep, weights))
        self.pairs = _pairs_a_token(learner, counts * keep / counts.sum(), weights)
        # Subsampling keeps this share of tokens.
        self.kept = float(counts @ keep / counts.sum())
        self._stretches, self._buffer = problem.stretches, np.empty(problem.chunk_tokens, np.int32)
        self._epoch, self._order = -1, np.zeros(0, np.int32)
        self._subwords, self._composer = None, None
        if learner.hashing:
            self._subwords = SubwordRows.of(vocabulary.words, learner.hashing)
            parts, (rows, stride) = self._subwords.parts, problem.shape
            # A subword is in the pairs of all the words that have it.
            of_words = np.repeat(self.pairs[: len(parts)], np.diff(parts.offsets))
            outputs, self.pairs = self.pairs[len(parts) :], np.zeros(rows)
            np.add.at(self.pairs, parts.ids, of_words)
            self.pairs[len(parts) : 2 * len(parts)] = outputs
            self._composer = Composer(parts, learner.window, stride, _BLOCK)

    def initialise(self, table: Floats) -> None:
        """Writes the initial vectors into a table of zeros."""
        words, dimension = self.problem.words, self.problem.learner.dimension
        random = np.random.default_rng(self.problem.seed)
        for rows in np.array_split(table[:words, :dimension], words // 4096 + 1):
            rows[...] = (random.random(rows.shape, np.float32) * 2 - 1) / dimension
        if (self._folder / "start").exists():
            start, hashing = map_arrays(self._folder / "start")
            table[start["rows"], :dimension] = start["vectors"].reshape(-1, dimension)
            if self._subwords:
                known, earlier = start["rows"][start["rows"] < words], None
                if hashing:
                    vectors = start["subword_vectors"].reshape(-1, dimension)
                    earlier = Subwords(Hashing(*hashing), start["subword_buckets"], vectors)
                self._subwords.start_from(table, known, earlier)

    def train(self, table: Floats, chunk: int, rate_scale: float) -> Loss:
        problem, learner = self.problem, self.problem.learner
        tokens, keys = self.tokens_of(chunk, self._buffer), (problem.seed, chunk)
        windows = draw_windows(tokens, self.keep, learner.window, *keys)

        def run(noise: int) -> WordChunk:
            drawn = self.noise.draw(noise, *keys)
            rate = rate_scale * problem.rate_at(chunk)
            return WordChunk(table, windows, drawn, learner.negatives, rate, self._composer)

        words, pairs = len(windows.words), windows.pairs
        if learner.kernel == "bags":
            return Loss(run(words * learner.negatives).learn_bags(), words)
        batch, shared = self.batch_sizes(rate_scale)
        if not batch:
            return Loss(run(pairs * learner.negatives).learn_pairs(), pairs)
        return Loss(run(math.ceil(words / batch) * shared).learn_in_batches(batch, shared), pairs)

    def tokens_of(self, chunk: int, buffer: Ints) -> Ints:
        return self.problem.corpus.read_into(self._directory, self._start_of(chunk), buffer)

    def batch_sizes(self, rate_scale: float) -> tuple[int, int]:
        learner = self.problem.learner
        return batch_sizes(learner, self._commonest, rate_scale * learner.rate)

    def on_gpu(self, number: int, table: Floats) -> DeviceTable:
        return GpuTable(self, number, table)

    def convergence_rates(self, chunk: int) -> Doubles:
        problem = self.problem
        return self.pairs * (problem.chunk_tokens * problem.rate_at(chunk) * _STIFFNESS)

    def stiff_axes(self, table: Floats) -> Floats:
        """Returns the mean direction in which the inputs are moved, and that of the outputs.

        An input is moved along output vectors, which all lean one way, and an output likewise.
        """
        words, rows = self.problem.words, slice(min(self.problem.words, _SAMPLED_ROWS))
        weights = self.pairs[words:][rows].astype(np.float32)
        inputs, outputs = table[:words][rows], table[words:][rows]
        if self._subwords:
            parts = self._subwords.parts.take(np.arange(len(inputs)))
            add_chosen_rows(inputs := np.zeros_like(inputs), parts, table)
            inputs /= np.diff(parts.offsets).astype(np.float32)[:, None]
        means = np.einsum("j,ijk->ik", weights, np.stack([outputs, inputs]))
        means = means[[0, 1] + [0] * (len(table) // words - 2)]
        axes: Floats = means / (np.linalg.norm(means, axis=1, keepdims=True) + np.float32(1e-30))
        return np.ascontiguousarray(axes)

    def _start_of(self, chunk: int) -> int:
        stretches, each = self._stretches
        epoch, within = divmod(chunk, stretches * each)
        if epoch != self._epoch:
            self._epoch, self._order = epoch, np.arange(stretches, dtype=np.int32)
            shuffle(self._order, self.problem.seed, 3, epoch)
        return (int(self._order[within // each]) * each + within % each) * len(self._buffer)


def keep_probabilities(counts: Longs, sample: float | None) -> Doubles:
    """Returns the probability that subsampling keeps an occurrence of each word."""
    if sample is None:  # In a small graph, every node would count as frequent.
        sample = max(_SAMPLE, _HUB / int(np.count_nonzero(counts)))
    rarity = sample * counts.sum() / np.maximum(counts, 1)
    return np.minimum(np.sqrt(rarity) + rarity, 1) if sample else np.ones(len(counts))


def batch_sizes(learner: EmbeddingLearner, commonest: float, rate: float) -> tuple[int, int]:
    """Returns the words in a batch, or 0 for no batches, and the negatives that they share.

    A word that comes several times in a batch takes all those steps from one place, and would
    overshoot. So the greater the share of the `commonest` word, the smaller the batch.
    """
    alone = (learner.window + 1) * learner.negatives
    shared = learner.shared_negatives or min(4 * math.ceil(_SHARED * alone / 4), MAX_SHARED)
    safe = 4 * int(_MOST_STEP / (commonest * alone * rate) / 4)
    usual = min(safe, _BATCH) if learner.kernel == "batches" else 0
    return learner.batch or usual, shared


def _pairs_a_token(learner: EmbeddingLearner, kept: Doubles, weights: Doubles) -> Doubles:
    """Returns how many pairs, true or noise, each row of the table is in for each corpus token."""
    true = kept * (1 if learner.kernel == "bags" else learner.window + 1)
    noise = true.sum() * learner.negatives * weights / weights.sum()
    return np.append(true * (1 + learner.negatives), true + noise)


class GpuTable:
    """Trains the table on a GPU, with the same chunks and learning rates. It is a `DeviceTable`."""

    def __init__(self, sampler: NegativeSampler, number: int, table: Floats) -> None:
        self._sampler, self._table, self._is_ahead = sampler, table, False
        with _explained():
            [gpu] = [each for each in cuda.gpus() if each.number == number]
            self._engine, self._slot_chunks = _engine_for(sampler, gpu)
        self.send()

    def start(self, first: int, stop: int, rate_scale: float) -> None:
        problem, size = self._sampler.problem, self._slot_chunks
        for start in range(first, stop, size):
            numbers = np.arange(start, min(start + size, stop))
            self._engine.start(
                numbers, rate_scale * problem.rates_at(numbers), self._sampler.tokens_of
            )
            self._is_ahead = True

    def fetch(self) -> Floats:
        if self._is_ahead:
            self._engine.download(self._table)
            self._is_ahead = False
        return self._table

    def send(self) -> None:
        self._engine.upload(self._table)

    def take_loss(self) -> Loss:
        return Loss(*self._engine.take_totals())


def _engine_for(sampler: NegativeSampler, gpu: cuda.Gpu) -> tuple["GpuSkipGram", int]:
    """Returns the GPU's engine, and the number of chunks that it takes at a time."""
    # Training on CPUs starts sooner without these.
    from chares.native.cuda import Tiling
    from chares.native.cuda.skipgram import GpuSettings, GpuSkipGram

    problem, learner = sampler.problem, sampler.problem.learner
    batch, shared = sampler.batch_sizes(1.0)
    batch = batch or 4  # Here `crowding` holds a common word back, as single pairs do on a CPU.
    batches = len(problem.corpus) * sampler.kept * problem.epochs / batch
    blocks = max(min(int(batches / _FEWEST_BATCHES), gpu.processors, _MOST_BLOCKS), 1)
    crowding = sampler.pairs * (blocks * batch / sampler.kept / _MOST_GPU_STEP)
    slot_chunks = min(_SLOT_TOKENS // problem.chunk_tokens, _MOST_BLOCKS)
    setup = GpuSettings(
        Tiling(batch, learner.window, shared, problem.shape[1]),
        learner.negatives,
        sampler.keep,
        sampler.noise.table,
        crowding.astype(np.float32),
        blocks,
        slot_chunks=blocks * math.ceil(slot_chunks / blocks),
        chunk_tokens=problem.chunk_tokens,
        seed=problem.seed,
    )
    return GpuSkipGram(gpu, setup), setup.slot_chunks


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except cuda.GpuError as error:
        raise InputError(f"cannot train with device='cuda': {error}") from None
