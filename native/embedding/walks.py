"""Draws node2vec's biased random walks on a graph."""

from dataclasses import dataclass

import numpy as np

from chares.native._kernels import ffi, lib
from chares.native.arrays import Doubles, Ints, Longs, pointer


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
