"""The same problem on a GPU: the same chunks, rates and table, under another kernel."""

import contextlib
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from chares import InputError
from chares.learners.strategies.chunked_problems import Loss
from chares.native import cuda
from chares.native.arrays import Floats
from chares.native.cuda.skipgram import Engine, Setup
from chares.native.cuda.tiling import Tiling

if TYPE_CHECKING:
    from chares.learners.embedding.problem import Sampler

# More blocks would train on staler rows, and the host could not read the text any faster.
_MOST_BLOCKS = 132
# Blocks are left idle unless the whole training gives each so many batches, one after another.
_FEWEST_BATCHES = 4000
_SLOT_TOKENS = 1 << 20
# The rate times the pairs that a row can meet at once, before its moves are scaled down. At twice
# this, the loss begins to suffer.
_MOST_STEP = 1.6


class Resident:
    """A `DeviceTable`."""

    def __init__(self, sampler: "Sampler", number: int, table: Floats) -> None:
        self._sampler, self._table, self._is_ahead = sampler, table, False
        with _explained():
            [gpu] = [each for each in cuda.gpus() if each.number == number]
            self._setup = _setup(sampler, gpu)
            self._engine = Engine(gpu, self._setup)
        self.send()

    def start(self, first: int, stop: int, boost: float) -> None:
        problem, size = self._sampler.problem, self._setup.slot_chunks
        for start in range(first, stop, size):
            numbers = np.arange(start, min(start + size, stop))
            self._engine.start(numbers, boost * problem.rates_at(numbers), self._sampler.tokens_of)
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


def _setup(sampler: "Sampler", gpu: cuda.Gpu) -> Setup:
    problem, learner = sampler.problem, sampler.problem.learner
    batch, shared = sampler.batch_sizes(1.0)
    batch = batch or 4  # the crowding holds a common word back, as the pairs do on a CPU
    batches = len(problem.corpus) * sampler.kept * problem.epochs / batch
    blocks = max(min(int(batches / _FEWEST_BATCHES), gpu.processors, _MOST_BLOCKS), 1)
    crowding = sampler.pairs * (blocks * batch / sampler.kept / _MOST_STEP)
    return Setup(
        Tiling(batch, learner.window, shared, problem.shape[1]),
        learner.negatives,
        sampler.chances,
        sampler.noise.table,
        crowding.astype(np.float32),
        blocks,
        slot_chunks=blocks
        * math.ceil(min(_SLOT_TOKENS // problem.chunk_tokens, _MOST_BLOCKS) / blocks),
        chunk_tokens=problem.chunk_tokens,
        seed=problem.seed,
    )


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except cuda.GpuError as error:
        raise InputError(f"cannot train with device='cuda': {error}") from None
