"""The kernels of word and node embeddings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.native._kernels import ffi, lib
from chares.native.arrays import Doubles, Floats, Ints, Longs, Rows, aligned_zeros, pointer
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


class Composer:
    """Trains with subwords: each word's input is the mean of its `parts` among a table's rows.

    The words of a `block` all take their steps from the same rows.
    """

    def __init__(self, parts: Rows, window: int, stride: int, block: int) -> None:
        self.parts, self._window, self._block = parts, window, block
        room = max(block, MAX_BATCH) + 2 * window
        numbers = (np.zeros(size, np.int32) for size in (len(parts), room, room))
        self._scratch = [*map(pointer, numbers), pointer(aligned_zeros((2, room, stride)))]

    def learn(self, scratch: Any, chunk: Any, kind: int, batch: int = 1, shared: int = 0) -> float:
        sizes = batch, shared, self._window, max(self._block // batch, 1) * batch
        parts = self.parts.as_c()
        how = ffi.new("Composing *", (parts[0], kind, *sizes, *self._scratch))
        return float(kernels().embedding.learn_with_subwords(scratch, chunk, how))


@dataclass(frozen=True)
class WordChunk:
    """Holds a chunk of words. Each method trains the table on it in place, and returns the loss."""

    table: Floats  # It has every word's input, then every word's output, and then any subwords.
    windows: Windows
    noise: Ints
    negatives: int
    rate: float
    composer: Composer | None = None

    def learn_in_batches(self, batch: int, shared: int) -> float:
        assert len(self.noise) == -(-len(self.windows.words) // batch) * shared
        scratch = self._scratch(batch, shared)
        if self.composer:
            return self.composer.learn(scratch, self._as_c(), lib.IN_BATCHES, batch, shared)
        return float(kernels().embedding.learn_in_batches(scratch, self._as_c(), batch, shared))

    def learn_pairs(self) -> float:
        assert len(self.noise) == self.windows.pairs * self.negatives
        if self.composer:
            return self.composer.learn(self._scratch(1), self._as_c(), lib.IN_PAIRS)
        return float(kernels().embedding.learn_pairs(self._scratch(1), self._as_c()))

    def learn_bags(self) -> float:
        assert len(self.noise) == len(self.windows.words) * self.negatives
        if self.composer:
            return self.composer.learn(self._scratch(2), self._as_c(), lib.IN_BAGS)
        return float(kernels().embedding.learn_bags(self._scratch(2), self._as_c()))

    def _scratch(self, rows: int, more: int = 0) -> Any:
        return pointer(aligned_zeros((rows, self.table.shape[1] + more)))

    def _as_c(self) -> Any:
        table, windows = self.table, self.windows
        words = len(self.composer.parts) if self.composer else len(table) // 2
        tables = pointer(table), pointer(table[words:])
        lists = map(pointer, (*vars(windows).values(), windows.words, self.noise))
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
