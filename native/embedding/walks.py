"""Biased random walks on a graph."""

from dataclasses import dataclass

import numpy as np

from chares.native._kernels import ffi, lib
from chares.native.arrays import Doubles, Ints, Longs, optional_pointer, pointer


@dataclass(frozen=True)
class Graph:
    """`Graph` in api.h."""

    offsets: Longs
    targets: Ints
    sums: Doubles | None

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def walk(self, starts: Ints, length: int, p: float, q: float, seed: int, first: int) -> Ints:
        """A line of nodes from each start. The walks are numbered from `first`, for their seeds."""
        tokens = np.empty(len(starts) * (length + 1), np.int32)
        edges = pointer("int64_t", self.offsets), pointer("int32_t", self.targets)
        graph = ffi.new("Graph *", (*edges, optional_pointer("double", self.sums)))
        walks = pointer("int32_t", starts), len(starts), length
        return tokens[
            : lib.walk_graph(pointer("int32_t", tokens), graph, *walks, p, q, seed, first)
        ]
