"""The undirected graph of the traffic between chares, in compressed sparse rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from chares.runtime.balancers.loads import Doubles, Longs


class Graph(NamedTuple):
    """Each edge is listed from both of its ends, in order, with the bytes of both directions."""

    size: int
    sources: Longs
    targets: Longs
    weights: Doubles

    @staticmethod
    def of(size: int, senders: ArrayLike, receivers: ArrayLike, sent: ArrayLike) -> "Graph":
        ends = np.array([senders, receivers], np.int64)
        weights = np.asarray(sent, np.float64)
        counts = (ends[0] != ends[1]) & (weights > 0)
        ends, weights = ends[:, counts], weights[counts]
        return Graph(size, *summed(ends.ravel(), ends[::-1].ravel(), np.tile(weights, 2)))

    def starts(self) -> Longs:
        """Returns where each vertex's edges start, and then where the last one's end."""
        return np.searchsorted(self.sources, np.arange(self.size + 1))

    def cut(self, parts: Longs) -> float:
        """Returns the bytes that pass between different parts."""
        return float(self.weights[parts[self.sources] != parts[self.targets]].sum() / 2)

    def subgraph(self, chosen: NDArray[np.bool_]) -> "Graph":
        places = np.cumsum(chosen) - 1
        inside = chosen[self.sources] & chosen[self.targets]
        sources, targets = places[self.sources[inside]], places[self.targets[inside]]
        return Graph(int(np.count_nonzero(chosen)), sources, targets, self.weights[inside])


def summed(sources: Longs, targets: Longs, weights: Doubles) -> tuple[Longs, Longs, Doubles]:
    """Sorts the pairs, and adds up the weights of those that are repeated."""
    width = int(targets.max(initial=0)) + 1
    pairs, places = np.unique(sources * width + targets, return_inverse=True)
    return pairs // width, pairs % width, np.bincount(places, weights).astype(np.float64)


def heaviest(keys: Longs, weights: Doubles, most: int) -> Longs:
    """Returns the positions of the `most` largest weights that each key has."""
    order = np.lexsort((-weights, keys))
    keys = keys[order]
    return order[np.arange(len(keys)) - np.searchsorted(keys, keys) < most]
