"""Passes single chares between groups, where a group's own ranks cannot hold them evenly.

Equal work in every group is not enough. One that has only large chares leaves gaps on some ranks
and overloads others. So it passes large chares to groups that can make room by shedding small ones,
and in the next round those small ones fill its gaps.
"""

import itertools

import numpy as np

from chares.runtime.balancers.graph import Graph
from chares.runtime.balancers.groups import Group
from chares.runtime.balancers.loads import Doubles, Loads, Longs
from chares.runtime.balancers.rebalancing import rebalance
from chares.runtime.balancers.shares import Rounds, Share

_MOST_ROUNDS = 8
# It gives up after so many rounds in a row with no shorter time and no less surplus.
_PATIENCE = 3
_LIKE_SIZE = 1.25
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def spill(group: Group, share: Share, limit: float) -> Rounds[Share]:
    """Tries to bring every rank under the limit, and returns the best plan that it has seen."""
    best, least, last_round = share, np.inf, _MOST_ROUNDS
    least_given = np.inf
    for number in itertools.count():
        loads = group.loads_of(share)
        graph = Graph.of(len(loads.work), loads.senders, loads.receivers, loads.bytes)
        ranks = rebalance(loads, graph, group.hosts, loads.ranks, limit)
        share = group.assign(share, ranks)
        room = (limit - loads.seconds(ranks)) * group.speeds
        leaving = _surplus(loads, graph, ranks, room)
        work = loads.work[leaving]
        longest, given, sizes = yield from group.tell_all(
            loads.seconds(ranks).max(), work.sum(), work.max(initial=0)
        )
        if longest.max() < least or given.sum() < least_given:
            last_round = min(number + _PATIENCE, _MOST_ROUNDS)
        least_given = min(given.sum(), least_given)
        if longest.max() < least:
            best, least = share, longest.max()
        if not given.any() or number == last_round:
            break

        # Each group that has a surplus is offered its part of this group's room.
        offers = yield {
            giver: _room_for(sizes[giver], loads, ranks, room) * given[giver] / given.sum()
            for giver in np.flatnonzero(given).tolist()
        }
        destinations = np.full(len(ranks), group.number)
        if offers:
            free, freeable = np.array([offers[each] for each in group.everyone]).T
            freeable[group.number] = 0
            lacking = max(work.sum() - free.sum(), 0)
            destinations[leaving] = _deal(
                work, free + freeable * lacking / (freeable.sum() or 1), group.number
            )
        share = yield from share.ship(destinations)
    return best


def _deal(work: Doubles, room: Doubles, own: int) -> Longs:
    """Shares chares among the groups, in proportion to their room.

    Each giver starts at a place of its own, so that a few chares from each do not all meet.
    """
    if not room.any():
        return np.full(len(work), own)
    places = ((np.cumsum(work) - work / 2) / work.sum() + own * _GOLDEN_RATIO) % 1
    groups: Longs = np.searchsorted(np.cumsum(room)[:-1] / room.sum(), places, side="right")
    return groups


def _surplus(loads: Loads, graph: Graph, ranks: Longs, room: Doubles) -> Longs:
    """Chooses chares to leave overloaded ranks: the small first, and of those the least tied."""
    together = ranks[graph.sources] == ranks[graph.targets]
    ties = np.bincount(graph.sources, graph.weights * together, graph.size)
    chares = np.flatnonzero((room[ranks] < 0) & (loads.work > 0))
    sizes = np.floor(np.log2(loads.work[chares]))
    chares = chares[np.lexsort((ties[chares], sizes, ranks[chares]))]
    before = np.cumsum(loads.work[chares]) - loads.work[chares]
    before -= before[np.searchsorted(ranks[chares], ranks[chares])]
    chares = chares[before < -room[ranks[chares]]]
    if not len(chares):
        return chares
    # Room is asked for in the size of the largest, so an unusually large chare waits for its turn.
    work = np.sort(loads.work[chares])
    usual = work[np.searchsorted(np.cumsum(work), work.sum() / 2)]
    chosen: Longs = chares[loads.work[chares] <= usual * _LIKE_SIZE]
    return chosen


def _room_for(size: float, loads: Loads, ranks: Longs, room: Doubles) -> Doubles:
    """Returns how much work fits in chares of that size, and how much more if small ones leave."""
    small = np.bincount(ranks, loads.work * (loads.work < size / 2), len(room))
    now, at_most = (np.maximum(each // size, 0).sum() * size for each in (room, room + small))
    return np.array([now, at_most - now])
