"""Plans a large job's balance in groups of ranks, so that no rank holds every chare's load.

The first rank of each group is its leader. Every leader runs the same generator, in lockstep: it
yields a message for some leaders, and is resumed with the messages for itself, by their senders.
This module does no I/O.

For `partition`, the leaders coarsen their chares into clusters, the first leader divides the graph
of clusters among the groups, and each leader divides its share among its ranks. For `refine`, busy
groups hand their surplus to idle ones, and each leader refines its own.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from chares.runtime.balancers.bisection import divide
from chares.runtime.balancers.by_load import greedy, refine
from chares.runtime.balancers.graph import Graph, heaviest, summed
from chares.runtime.balancers.groups import Group
from chares.runtime.balancers.loads import Doubles, Loads, Longs
from chares.runtime.balancers.partitioning import WORTH_A_FRESH_START, partition, partition_within
from chares.runtime.balancers.shares import EVERYONE, Messages, Rounds, Share, by_group, joined
from chares.runtime.balancers.spilling import spill

# The graph of clusters has about this many vertices, or else this many for each group.
_CLUSTERS, _CLUSTERS_A_GROUP = 1024, 32
_EDGES_A_CLUSTER = 12
# The groups aim to be within this multiple of the best time.
_AIM_OF_GROUPS = 1.01
# Chares spill from a rank that is over this multiple of it.
_LIMIT_OF_PARTITION, _LIMIT_OF_REFINE = 1.045, 1.03
# A placement that takes up to this multiple of a fresh plan's time is worth trying to repair.
_REPAIRABLE = 1.25
_SAME_TIME = 1.01
# If more than this share of the bytes pass between groups, few of a group's chares are neighbours.
_SCATTERED = 0.3
_CLUSTERS_A_REGION, _LEAST_REGION = 4, 32


class GroupPlan(NamedTuple):
    ranks: Longs  # This has a new rank for each chare that the group has now.
    seconds: Doubles  # This is the time that each of the group's ranks would take.
    local_bytes: float  # This much traffic would stay within those ranks.


class _Totals(NamedTuple):
    """Each array has an entry for each group."""

    work: Doubles
    heaviest: Doubles
    speeds: Doubles
    fixed: Doubles
    longest_fixed: Doubles
    longest: Doubles  # This is the time of the group's busiest rank.
    chares: Doubles
    sent: Doubles
    sent_away: Doubles
    hosts: Doubles  # This is the host of the group's leader.

    @property
    def ideal(self) -> float:
        return float((self.work.sum() + self.fixed.sum()) / self.speeds.sum())


def plan_partition(group: Group, share: Share) -> Rounds[GroupPlan]:
    """Weighs a repaired plan against a fresh one, as `partition` does."""
    totals = yield from _add_up(group, share)
    if not totals.sent.any():
        return (yield from plan_refine(group, share))
    limit = _LIMIT_OF_PARTITION * (yield from _attainable(group, share, totals))
    fresh = yield from _partition_afresh(group, share, totals)
    plans = [(1.0, (yield from spill(group, fresh, limit)))]
    seconds, _ = yield from _judge(group, plans[0][1])
    if totals.longest.max() <= max(seconds, limit) * _REPAIRABLE:
        plans.insert(0, (WORTH_A_FRESH_START, (yield from spill(group, share, limit))))
    scores = []
    for weight, plan in plans:
        seconds, local_bytes = yield from _judge(group, plan)
        scores.append((max(seconds, limit), weight * (totals.sent.sum() - local_bytes)))
    least = min(seconds for seconds, _ in scores)
    cuts = [cut if seconds <= least * _SAME_TIME else math.inf for seconds, cut in scores]
    return (yield from _finish(group, plans[int(np.argmin(cuts))][1], len(share.work)))


def plan_refine(group: Group, share: Share) -> Rounds[GroupPlan]:
    totals = yield from _add_up(group, share)
    count, ideal = len(share.work), totals.ideal
    surplus = share.work.sum() - np.maximum(ideal * group.speeds - group.fixed, 0).sum()
    leaves = np.zeros(count, bool)
    if surplus > 0 and ideal > 0:
        # The other groups appear as one more rank, which has room for just the surplus.
        loads = group.loads_of(share)
        speeds, fixed = np.append(loads.speeds, surplus / ideal), np.append(loads.fixed, 0)
        leaves = refine(dataclasses.replace(loads, speeds=speeds, fixed=fixed)) == len(group.speeds)
    work = share.work[leaves]
    given, room = yield from group.tell_all(work.sum(), max(-surplus, 0))

    # All that leaves is laid along one line, of which each idle group takes a stretch.
    destinations = np.full(count, group.number)
    if room.any():
        places = given[: group.number].sum() + np.cumsum(work) - work / 2
        ends = np.cumsum(room) * given.sum() / room.sum()
        destinations[leaves] = np.searchsorted(ends[:-1], places, side="right")
    plan = yield from share.ship(destinations)
    plan = group.assign(plan, refine(group.loads_of(plan)))
    limit = _LIMIT_OF_REFINE * (yield from _attainable(group, share, totals))
    plan = yield from spill(group, plan, limit)
    seconds, _ = yield from _judge(group, plan)
    is_better = seconds * _SAME_TIME < totals.longest.max()
    return (yield from _finish(group, plan if is_better else share, count))


def _partition_afresh(group: Group, share: Share, totals: _Totals) -> Rounds[Share]:
    clusters = max(_CLUSTERS, _CLUSTERS_A_GROUP * len(group.everyone))
    if totals.sent_away.sum() > _SCATTERED * totals.sent.sum():
        region = max(_CLUSTERS_A_REGION * int(totals.chares.sum()) // clusters, _LEAST_REGION)
        share = yield from share.gather_regions(group.number, region)

    # Clusters have equal work, so a busy group makes more of them.
    if totals.work.any():
        wanted = clusters * share.work.sum() / totals.work.sum()
    else:
        wanted = clusters * len(share.work) / totals.chares.sum()
    ones = np.ones(min(max(math.ceil(wanted), _CLUSTERS_A_GROUP // 4), len(share.work) or 1))
    graph = Graph.of(len(share.work), *share.inner_edges())
    parts = divide(graph, share.work, ones, np.zeros(len(ones), np.int64))
    parts = np.unique(parts, return_inverse=True)[1]

    destinations = yield from _divide_clusters(group, share, parts, totals)
    share = yield from share.ship(destinations[parts])
    return group.assign(share, partition(group.loads_of(share)))


def _add_up(group: Group, share: Share) -> Rounds[_Totals]:
    figures = yield from group.tell_all(
        share.work.sum(),
        share.work.max(initial=0),
        group.speeds.sum(),
        group.fixed.sum(),
        (group.fixed / group.speeds).max(),
        group.seconds(share).max(),
        len(share.work),
        share.sent.sum(),
        share.sent[share.holders != group.number].sum(),
        group.hosts[0],
    )
    return _Totals(*figures)


def _attainable(group: Group, share: Share, totals: _Totals) -> Rounds[float]:
    """Estimates the time of a good plan, which is more than the ideal if the chares are few.

    The first leader runs `greedy` on a scale model: one group's worth of ranks, and of chares.
    """
    groups = len(group.everyone)
    first = int(-totals.chares[: group.number].sum()) % groups
    inbox = yield {0: (np.sort(share.work)[first::groups],)}
    answers: Messages = {}
    if group.number == 0:
        (work,), ones = joined(inbox), np.ones(round(len(group.of_rank) / groups))
        scale = len(ones) / len(group.of_rank)
        work *= scale * totals.work.sum() / (work.sum() or 1)
        speeds, fixed = (ones * x.sum() / len(group.of_rank) for x in (totals.speeds, totals.fixed))
        none = np.zeros(len(work), np.int64)
        model = Loads(work, none, none, none, speeds, fixed)
        answers = {EVERYONE: float(model.seconds(greedy(model)).max())}
    modelled: float = (yield answers)[0]
    return max(modelled, float(totals.heaviest.max()), float(totals.longest_fixed.max()))


def _divide_clusters(group: Group, share: Share, parts: Longs, totals: _Totals) -> Rounds[Longs]:
    """Has the first leader choose a group for each cluster, and returns those of this share's."""
    groups = len(group.everyone)
    clusters = parts * groups + group.number  # These numbers are unique in the job.
    receivers = yield from share.look_up(clusters)
    senders = clusters[share.senders]
    crosses = (receivers >= 0) & (receivers != senders)
    senders, receivers, sent = summed(senders[crosses], receivers[crosses], share.sent[crosses])
    kept = heaviest(senders, sent, _EDGES_A_CLUSTER)
    work: Doubles = np.bincount(parts, share.work).astype(np.float64)
    # A rank that is busy with what cannot move takes nothing from the others of its group.
    fixed = np.minimum(group.fixed, totals.ideal * group.speeds).sum(keepdims=True)
    ends = senders[kept].astype(np.int32), receivers[kept].astype(np.int32)
    inbox = yield {0: (np.unique(clusters), work, fixed, *ends, sent[kept].astype(np.float32))}

    answers: Messages = {}
    if group.number == 0:
        names, work, fixed, senders, receivers, sent = joined(inbox)
        places = np.zeros(names.max(initial=0) + 1, np.int64)
        places[names] = np.arange(len(names))
        edges = places[senders], places[receivers], sent
        hosts = totals.hosts.astype(np.int64)
        loads = Loads(work, names % groups, names, names, totals.speeds, fixed, *edges, hosts)
        chosen = partition_within(loads, _AIM_OF_GROUPS)
        answers = {each: chosen[loads.ranks == each] for each in group.everyone}
    destinations: Longs = (yield answers)[0]
    return destinations


def _judge(group: Group, plan: Share) -> Rounds[tuple[float, float]]:
    """Returns the time of the job's busiest rank, and the bytes that stay within ranks."""
    longest, local = yield from group.tell_all(group.seconds(plan).max(), plan.local_bytes())
    return float(longest.max()), float(local.sum())


def _finish(group: Group, share: Share, count: int) -> Rounds[GroupPlan]:
    """Tells each chare's present group where the chare is to go."""
    inbox = yield by_group(group.of_rank[share.ranks], share.positions, share.planned)
    new_ranks = np.empty(count, np.int64)
    for positions, chosen in inbox.values():
        new_ranks[positions] = chosen
    return GroupPlan(new_ranks, group.seconds(share), share.local_bytes())
