"""Divides a graph into parts of given sizes, by recursive bisection with METIS.

METIS is asked for only two parts at a time. Asked for more, it prints on standard output if a part
would be empty, and may then put every vertex in one part. It also knows nothing of hosts.
"""

from types import ModuleType

import numpy as np
from numpy.typing import NDArray

from chares.runtime.balancers.graph import Graph
from chares.runtime.balancers.loads import Doubles, Longs

# METIS takes whole numbers, and can hang if their sums overflow. So they are scaled to this total.
_TOTAL_WEIGHT = 1 << 28
_TRIES = 4  # METIS keeps the best of so many bisections.
_THOUSANDTHS_OVER = 5  # A side may exceed its share by this much.


def load_metis() -> ModuleType:
    try:
        import pymetis
    except ImportError as error:
        raise ImportError(
            "chares.partition needs pymetis, which is installed by default only on x86-64; "
            "run pip install pymetis"
        ) from error
    return pymetis


def divide(graph: Graph, work: Doubles, capacities: Doubles, hosts: Longs) -> Longs:
    """Returns a part for each vertex. The parts' work is in proportion to their capacities.

    The first cuts are between hosts, so they are the lightest. Some capacity must be positive.
    """
    parts = np.zeros(graph.size, np.int64)
    by_host = np.argsort(hosts, kind="stable")
    pending = [(graph, np.arange(graph.size), by_host[capacities[by_host] > 0])]
    while pending:
        piece, vertices, own = pending.pop()
        if len(own) == 1 or piece.size <= 1:
            parts[vertices] = own[capacities[own].argmax()]
            continue
        borders = np.flatnonzero(np.diff(hosts[own])) + 1
        middle = borders[abs(2 * borders - len(own)).argmin()] if len(borders) else len(own) // 2
        share = float(capacities[own[:middle]].sum() / capacities[own].sum())
        is_first = _bisect(piece, work[vertices], share)
        for side, half in ((is_first, own[:middle]), (~is_first, own[middle:])):
            if len(half) == 1:
                parts[vertices[side]] = half[0]
            else:
                pending.append((piece.subgraph(side), vertices[side], half))
    return parts


def _bisect(graph: Graph, work: Doubles, share: float) -> NDArray[np.bool_]:
    """Returns which vertices are on the first side, which has that share of the work."""
    metis = load_metis()
    share = min(max(share, 1e-4), 1 - 1e-4)
    _, sides = metis.part_graph(
        2,
        metis.CSRAdjacency(graph.starts(), graph.targets),
        vweights=_whole(work),
        eweights=_whole(graph.weights),
        tpwgts=[share, 1 - share],
        recursive=True,
        options=metis.Options(seed=1, ncuts=_TRIES, ufactor=_THOUSANDTHS_OVER),
    )
    is_first: NDArray[np.bool_] = np.asarray(sides) == 0
    return is_first


def _whole(weights: Doubles) -> Longs:
    """Scales the weights to positive whole numbers."""
    return 1 + (weights / (weights.sum() or 1) * _TOTAL_WEIGHT).astype(np.int64)
