"""The kernels of word and node embeddings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.native._kernels import ffi, lib
from chares.native.arrays import Doubles, Floats, Ints, Longs, aligned_zeros, pointer
from chares.native.dispatch import kernels

MAX_WINDOW: int = lib.MAX_WINDOW
MAX_NEGATIVES: int = lib.MAX_NEGATIVES
MAX_BATCH: int = lib.MAX_BATCH
MAX_SHARED: int = lib.MAX_SHARED


@dataclass(frozen=True)
class Windows:
    """Word `i` has at least one neighbour, from `i - before[i]` to `i + after[i]`."""

    words: Ints
    before: Ints
    after: Ints

    @property
    def pairs(self) -> int:
        return int(self.before.sum() + self.after.sum())


def draw_windows(tokens: Ints, chances: Floats, window: int, seed: int, step: int) -> Windows:
    """Subsamples the words, and gives each a window of 1 to `window` words within its line."""
    drawn = np.empty((3, len(tokens)), np.int32)
    given = pointer(tokens), len(tokens), pointer(chances)
    kept = lib.draw_windows(*map(pointer, drawn), *given, window, seed, step)
    return Windows(*drawn[:, :kept])


class NoiseSampler:
    """Draws negative samples in proportion to the words' weights, by the alias method."""

    def __init__(self, weights: Doubles) -> None:
        shares, pending = weights * (len(weights) / weights.sum()), np.empty(len(weights), np.int32)
        self._table = ffi.new("Alias[]", len(weights))
        lib.build_alias(self._table, pointer(shares), pointer(pending), len(weights))

    @property
    def table(self) -> NDArray[np.uint32]:
        """Views the alias table, with an `Alias` in each row."""
        return np.frombuffer(ffi.buffer(self._table), np.uint32).reshape(-1, 2)

    def draw(self, count: int, seed: int, step: int) -> Ints:
        noise = np.empty(count, np.int32)
        lib.draw_noise(pointer(noise), count, self._table, len(self._table), seed, step)
        return noise


@dataclass(frozen=True)
class WordChunk:
    """Holds a chunk of words. Each method trains the table on it in place, and returns the loss."""

    table: Floats  # It has every word's input vector, and then every word's output vector.
    windows: Windows
    noise: Ints
    negatives: int
    rate: float

    def learn_in_batches(self, batch: int, shared: int) -> float:
        assert len(self.noise) == -(-len(self.windows.words) // batch) * shared
        scratch = self._scratch(batch, shared)
        return float(kernels().embedding.learn_in_batches(scratch, self._as_c(), batch, shared))

    def learn_pairs(self) -> float:
        assert len(self.noise) == self.windows.pairs * self.negatives
        return float(kernels().embedding.learn_pairs(self._scratch(1), self._as_c()))

    def learn_bags(self) -> float:
        assert len(self.noise) == len(self.windows.words) * self.negatives
        return float(kernels().embedding.learn_bags(self._scratch(2), self._as_c()))

    def _scratch(self, rows: int, more: int = 0) -> Any:
        return pointer(aligned_zeros((rows, self.table.shape[1] + more)))

    def _as_c(self) -> Any:
        table, windows, words = self.table, self.windows, len(self.table) // 2
        tables = pointer(table[:words]), pointer(table[words:])
        lists = map(pointer, (*vars(windows).values(), self.noise))
        sizes = len(windows.words), len(self.noise), table.shape[1], self.negatives
        return ffi.new("WordChunk *", (*tables, *lists, *sizes, self.rate))


@dataclass(frozen=True)
class Graph:
    """Holds a graph in CSR form. api.h describes the fields."""

    offsets: Longs
    targets: Ints
    sums: Doubles | None

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def walk(self, starts: Ints, length: int, p: float, q: float, seed: int, first: int) -> Ints:
        """Walks from each start, a line for each. Walks are numbered from `first` to seed them."""
        tokens = np.empty(len(starts) * (length + 1), np.int32)
        edges = pointer(self.offsets), pointer(self.targets)
        graph = ffi.new("Graph *", (*edges, pointer(self.sums)))
        walks = pointer(starts), len(starts), length
        size = lib.walk_graph(pointer(tokens), graph, *walks, p, q, seed, first)
        return tokens[:size]
