"""Brings every rank under a time limit, with the moves that separate the fewest neighbours."""

import heapq

import numpy as np

from chares.runtime.balancers.graph import Graph
from chares.runtime.balancers.loads import Doubles, Loads, Longs

# One rank's surplus can pass through several others. This bounds the work if it never finds room.
_TURNS_A_RANK = 6
_TIDYING_PASSES = 2


def rebalance(loads: Loads, graph: Graph, hosts: Longs, ranks: Longs, limit: float) -> Longs:
    """Returns new ranks. If the chares are few and large, some rank may stay over the limit."""
    if loads.seconds(ranks).max() <= limit:
        return ranks
    rebalancer = _Rebalancer(loads, graph, hosts, ranks, limit)
    rebalancer.relieve_all()
    return rebalancer.ranks()


class _Rebalancer:
    """An assignment of chares to ranks, with the work for which each rank still has room."""

    def __init__(
        self, loads: Loads, graph: Graph, hosts: Longs, ranks: Longs, limit: float
    ) -> None:
        self._loads, self._hosts = loads, hosts
        self._starts: list[int] = graph.starts().tolist()
        self._targets: list[int] = graph.targets.tolist()
        self._weights: list[float] = graph.weights.tolist()
        self._work: list[float] = loads.work.tolist()
        self._ranks: list[int] = ranks.tolist()
        self._room = (limit - loads.seconds(ranks)) * loads.speeds
        self._members: list[set[int]] = [set() for _ in loads.speeds]
        for chare in np.flatnonzero(loads.work).tolist():
            self._members[self._ranks[chare]].add(chare)
        self._moved: set[int] = set()

    def ranks(self) -> Longs:
        return np.array(self._ranks, np.int64)

    def relieve_all(self) -> None:
        for _ in range(_TURNS_A_RANK * len(self._room)):
            giver = int((self._room / self._loads.speeds).argmin())
            if self._room[giver] >= 0:
                break
            self._shed(giver)
            if self._room[giver] < 0 and not self._displace(giver):
                break
        for _ in range(_TIDYING_PASSES):
            self._tidy()

    def _shed(self, giver: int) -> None:
        """Gives chares to ranks that have room for them, until the giver is under the limit."""
        idlest = self._idlest(giver)
        offers = [self._best_move(chare, idlest) for chare in self._members[giver]]
        heap = [offer for offer in offers if offer]
        heapq.heapify(heap)
        while heap and self._room[giver] < 0:
            loss, chare, _ = heapq.heappop(heap)
            if self._ranks[chare] != giver or not (offer := self._best_move(chare, idlest)):
                continue
            if offer[0] > loss:  # Other moves have made this one worse since it was offered.
                heapq.heappush(heap, offer)
                continue
            self._move(chare, offer[2])
            idlest = self._idlest(giver)
            for neighbour in self._members[giver].intersection(self._neighbours(chare)):
                if offer := self._best_move(neighbour, idlest):
                    heapq.heappush(heap, offer)

    def _displace(self, giver: int) -> bool:
        """Gives a chare that fits nowhere to a rank that can shed lighter ones to make room."""
        if not self._members[giver]:
            return False
        work = self._loads.work
        lightest = min(self._work[chare] for chare in self._members[giver])
        # A light chare is easier to place, so ranks that can make room with those come first.
        for bound in (lightest / 2, lightest):
            room = self._room + np.bincount(self._ranks, work * (work < bound), len(self._room))
            if room.max() >= lightest:
                takers = [int(room.argmax())]
                offers = [self._best_move(x, takers, room) for x in self._members[giver]]
                self._move(*min(offer for offer in offers if offer)[1:])
                return True
        return False

    def _tidy(self) -> None:
        """Moves the chares near earlier moves to their neighbours, where that saves bytes."""
        nearby = self._moved.union(*map(self._neighbours, self._moved))
        for chare in sorted(nearby):
            if self._work[chare] and (offer := self._best_move(chare, [])) and offer[0] < 0:
                self._move(chare, offer[2])

    def _best_move(
        self, chare: int, others: list[int], room: Doubles | None = None
    ) -> tuple[float, int, int] | None:
        """Chooses among the neighbours' ranks and the others, if one has room for the chare.

        It returns the bytes that would be added for each second of work, the chare and the rank.
        """
        room = self._room if room is None else room
        start, end = self._starts[chare : chare + 2]
        links = dict.fromkeys(others, 0.0)
        for neighbour, weight in zip(
            self._targets[start:end], self._weights[start:end], strict=True
        ):
            rank = self._ranks[neighbour]
            links[rank] = links.get(rank, 0.0) + weight
        at_home, work = links.pop(self._ranks[chare], 0.0), self._work[chare]
        takers = [rank for rank in links if room[rank] >= work]
        if not takers:
            return None
        taker = max(takers, key=links.__getitem__)
        return (at_home - links[taker]) / work, chare, taker

    def _idlest(self, giver: int) -> list[int]:
        """Returns the rank with the most room on the giver's host, and that in the whole job."""
        nearby = np.where(self._hosts == self._hosts[giver], self._room, -np.inf)
        return [int(nearby.argmax()), int(self._room.argmax())]

    def _neighbours(self, chare: int) -> list[int]:
        return self._targets[self._starts[chare] : self._starts[chare + 1]]

    def _move(self, chare: int, taker: int) -> None:
        giver, self._ranks[chare] = self._ranks[chare], taker
        self._members[giver].remove(chare)
        self._members[taker].add(chare)
        self._room[giver] += self._work[chare]
        self._room[taker] -= self._work[chare]
        self._moved.add(chare)
