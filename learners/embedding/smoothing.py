"""Smooths node vectors over their graph, in the manner of ProNE (Zhang et al., 2019).

A short run of walks leaves noise in each vector, which a sum over the node's neighbours cancels.
One such sum gains nearly as much as ProNE's filter of order 10 does.
"""

import numpy as np

from chares.native.arrays import Floats, Rows
from chares.native.embedding import Graph
from chares.native.embedding.subwords import add_chosen_rows

_LENGTH = 2.5  # Vectors of this length suit a classifier's usual regularisation.
_FAINTEST = 1e-8  # A direction with less than this share of the largest variance is not raised.
_NODES_AT_ONCE = 1 << 14


def smoothed(graph: Graph, inputs: Floats, outputs: Floats) -> Floats:
    """Sums both vectors of each node and its neighbours, evens out the directions' variances, and
    gives every result one length. Neighbours count by their weights, whose mean is taken as 1."""
    both = inputs + outputs
    sums, moments = both.copy(), np.zeros((both.shape[1],) * 2)
    for first in range(0, len(graph), _NODES_AT_ONCE):
        some, offsets = sums[first:][:_NODES_AT_ONCE], graph.offsets[first:][: _NODES_AT_ONCE + 1]
        edges, weights = slice(offsets[0], offsets[-1]), None
        if graph.sums is not None:
            shares, degrees = np.diff(graph.sums[edges.start : edges.stop + 1]), np.diff(offsets)
            weights = (shares * np.repeat(degrees, degrees)).astype(np.float32)
        add_chosen_rows(some, Rows(offsets - offsets[0], graph.targets[edges], weights), both)
        moments += some.T.astype(np.float64) @ some
    variances, axes = np.linalg.eigh(moments)
    # Each singular value becomes its square root. The axes are turned back, and so stay as trained.
    scales = np.maximum(variances / variances[-1], _FAINTEST) ** -0.25
    evened: Floats = np.matmul(sums, ((axes * scales) @ axes.T).astype(np.float32), out=both)
    evened *= _LENGTH / (
        np.sqrt(np.einsum("ij,ij->i", evened, evened))[:, None] + np.float32(1e-30)
    )
    return evened
