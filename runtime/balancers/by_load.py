"""The balancers that even out the ranks' times, and take no account of traffic."""

import bisect
import heapq

import numpy as np

from chares.runtime.balancers.loads import Loads, Longs

# A rank may be left with this multiple of the ideal time.
_SLACK = 1.01


def greedy(loads: Loads) -> Longs:
    """Gives each chare, the heaviest first, to the rank that would finish it soonest.

    It comes close to the ideal time, but moves most chares and separates neighbours.
    """
    by_speed: dict[float, list[tuple[float, int]]] = {}
    for rank, (speed, fixed) in enumerate(zip(loads.speeds, loads.fixed, strict=True)):
        heapq.heappush(by_speed.setdefault(float(speed), []), (float(fixed), rank))
    ranks = loads.ranks.copy()
    work = loads.work.tolist()
    for chare in np.argsort(-loads.work, kind="stable")[: np.count_nonzero(loads.work)].tolist():
        _, speed = min(((heap[0][0] + work[chare]) / at, at) for at, heap in by_speed.items())
        total, ranks[chare] = by_speed[speed][0]
        heapq.heapreplace(by_speed[speed], (total + work[chare], by_speed[speed][0][1]))
    return ranks


def refine(loads: Loads) -> Longs:
    """Moves few chares: the busiest rank repeatedly gives the idlest its heaviest that fits."""
    ranks = loads.ranks.copy()
    speeds = loads.speeds
    seconds = loads.seconds(ranks)
    ideal = float((loads.work.sum() + loads.fixed.sum()) / loads.speeds.sum())
    own: list[list[tuple[float, int]]] = [[] for _ in speeds]
    for chare in np.argsort(loads.work, kind="stable").tolist():
        if loads.work[chare] > 0:
            own[ranks[chare]].append((float(loads.work[chare]), chare))

    can_give = np.array([bool(each) for each in own])
    while True:
        giver = int(np.where(can_give, seconds, 0).argmax())
        if not can_give[giver] or not seconds[giver] > ideal * _SLACK:
            break
        room = (ideal * _SLACK - seconds) * speeds
        taker = int(room.argmax())
        limit = min(room[taker], (seconds[giver] - ideal / _SLACK) * speeds[giver])
        # If none is light enough, the lightest may still help.
        place = max(bisect.bisect(own[giver], (limit, len(ranks))) - 1, 0)
        work, chare = own[giver].pop(place)
        if seconds[taker] + work / speeds[taker] < seconds[giver] / _SLACK:
            ranks[chare] = taker
            seconds[giver] -= work / speeds[giver]
            seconds[taker] += work / speeds[taker]
        else:
            own[giver].clear()
        can_give[giver] = bool(own[giver])
    return ranks
