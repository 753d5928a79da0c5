"""The balancer that keeps chares that talk to each other together.

It weighs two plans, as adaptive repartitioners do. One repairs the present placement. The other
divides the graph afresh, and then gives each part the rank that already has most of it.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from chares.runtime.balancers.bisection import divide
from chares.runtime.balancers.by_load import greedy, refine
from chares.runtime.balancers.graph import Graph, summed
from chares.runtime.balancers.loads import Doubles, Loads, Longs
from chares.runtime.balancers.rebalancing import rebalance

# A plan aims to be within the first multiple of `greedy`'s time, and must be within the second.
_AIM, _BOUND = 1.03, 1.05
# A fresh plan moves many chares, so it must have at most this share of a repaired one's traffic.
WORTH_A_FRESH_START = 0.85
# Ranks can exchange their parts if their capacities round alike, to this share of the mean.
_CAPACITY_STEP = 0.1


def partition(loads: Loads) -> Longs:
    """Evens out the ranks' times, and keeps chares that talk on one rank, or else on one host.

    If no chare talks to another, it does as `refine` does.
    """
    return partition_within(loads, _AIM)


def partition_within(loads: Loads, aim: float) -> Longs:
    """Does as `partition` does, and aims to be within that multiple of `greedy`'s time."""
    graph = Graph.of(len(loads.work), loads.senders, loads.receivers, loads.bytes)
    if not len(graph.weights):
        return refine(loads)
    hosts = loads.hosts if len(loads.hosts) else np.zeros(len(loads.speeds), np.int64)
    evenest = greedy(loads)
    best = float(loads.seconds(evenest).max())
    capacities = _capacities(loads)
    fresh = _relabelled(
        divide(graph, loads.work, capacities, hosts), loads.ranks, capacities, hosts
    )

    plans = []
    for start, weight in ((loads.ranks.copy(), WORTH_A_FRESH_START), (fresh, 1)):
        for limit in (best * aim, best * (_BOUND - 1e-9)):
            ranks = rebalance(loads, graph, hosts, start, limit)
            if loads.seconds(ranks).max() <= best * _BOUND:
                # Bytes between hosts count twice.
                plans.append((weight * (graph.cut(ranks) + graph.cut(hosts[ranks])), ranks))
                break
    return min(plans, key=lambda plan: plan[0])[1] if plans else evenest


def _capacities(loads: Loads) -> Doubles:
    """Returns the work that each rank should get, so that all which get any finish together."""
    if not (total := loads.work.sum()):
        return np.asarray(loads.speeds, np.float64)
    order = np.argsort(loads.fixed / loads.speeds)
    level = ((total + np.cumsum(loads.fixed[order])) / np.cumsum(loads.speeds[order])).min()
    capacities: Doubles = np.maximum(level * loads.speeds - loads.fixed, 0)
    if not capacities.any():  # The work is lost in the rounding of what is fixed.
        capacities[order[0]] = total
    return capacities


def _relabelled(parts: Longs, present: Longs, capacities: Doubles, hosts: Longs) -> Longs:
    """Exchanges the parts of like hosts, and then of a host's like ranks, to move few chares."""
    sizes = (capacities / capacities.mean() / _CAPACITY_STEP).round()
    hosts = np.unique(hosts, return_inverse=True)[1]
    order = np.lexsort((sizes, hosts))
    members = np.split(order, np.flatnonzero(np.diff(hosts[order])) + 1)
    new_hosts = _matching(hosts[parts], hosts[present], [tuple(sizes[each]) for each in members])
    new_ranks = np.empty_like(order)
    new_ranks[order] = np.concatenate([members[host] for host in new_hosts])
    parts = new_ranks[parts]
    return _matching(parts, present, list(zip(hosts, sizes, strict=True)))[parts]


def _matching(parts: Longs, present: Longs, kinds: Sequence[Hashable]) -> Longs:
    """Gives each part a label of its own kind. The pairs that share the most chares go first."""
    labels = np.full(len(kinds), -1)
    taken = set()
    owners, wanted, shared = summed(parts, present, np.ones(len(parts)))
    order = np.argsort(-shared, kind="stable")
    for part, label in zip(owners[order].tolist(), wanted[order].tolist(), strict=True):
        if labels[part] < 0 and label not in taken and kinds[part] == kinds[label]:
            labels[part] = label
            taken.add(label)
    free: dict[Hashable, list[int]] = {}
    for label in sorted(set(range(len(kinds))) - taken, reverse=True):
        free.setdefault(kinds[label], []).append(label)
    for part in np.flatnonzero(labels < 0).tolist():
        labels[part] = free[kinds[part]].pop()
    return labels
