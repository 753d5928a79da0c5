"""A leader's share of the graph of chares, and the rounds in which leaders exchange parts of it.

Only the records of the chares travel here. The chares themselves move once the plan is made.
"""

import math
from collections.abc import Generator
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from chares.runtime.balancers.graph import heaviest
from chares.runtime.balancers.loads import Doubles, Longs

T = TypeVar("T")
Messages = dict[int, Any]  # The key is the group that a message is for, or that it came from.
EVERYONE = -1  # A message with this key is for all the leaders.
Rounds = Generator[Messages, Messages, T]

# A region grows along only a chare's heaviest edges, so that a hub cannot draw in the whole graph.
_EDGES_A_CHARE = 8
_MOST_HOPS = 64


class Share(NamedTuple):
    """Some chares, in the first five arrays, and the traffic that they send, in the last four."""

    names: Longs  # A name is a hash of the chare's address.
    work: Doubles
    ranks: Longs
    planned: Longs  # This is the rank that the plan so far has for the chare.
    positions: Longs  # This is the chare's position in the share that its own group began with.
    senders: Longs  # This is a position in this share.
    receivers: Longs  # This is a name.
    holders: Longs  # This is the group whose share has the receiver.
    sent: Doubles

    def inner_edges(self) -> tuple[Longs, Longs, Doubles]:
        """Returns the senders, receivers and bytes of the edges that have both ends here."""
        receivers = find(self.names, self.receivers)
        inside = receivers >= 0
        return self.senders[inside], receivers[inside], self.sent[inside]

    def local_bytes(self) -> float:
        """Returns the bytes between chares that are planned for the same rank."""
        senders, receivers, sent = self.inner_edges()
        return float(sent[self.planned[senders] == self.planned[receivers]].sum())

    def look_up(self, values: Longs) -> Rounds[Longs]:
        """Given a value for each chare, returns that of each edge's receiver, or else -1."""
        asked = {
            holder: (edges, *np.unique(self.receivers[edges], return_inverse=True))
            for holder, (edges,) in by_group(self.holders, np.arange(len(self.holders))).items()
        }
        questions = yield {holder: names for holder, (_, names, _) in asked.items()}
        values, order = np.append(values, -1), np.argsort(self.names)
        answers = yield {
            x: values[find(self.names, names, order)] for x, names in questions.items()
        }
        found = np.empty(len(self.holders), np.int64)
        for holder, (edges, _, places) in asked.items():
            found[edges] = answers[holder][places]
        return found

    def ship(self, destinations: Longs) -> Rounds["Share"]:
        """Sends each chare's record and edges to a group, and returns the share that comes here."""
        holders = yield from self.look_up(destinations)
        chares = by_group(destinations, *self[:5])
        known = holders >= 0
        senders = self.senders[known]
        columns = self.names[senders], self.receivers[known], holders[known], self.sent[known]
        edges = by_group(destinations[senders], *columns)
        no_edges = tuple(column[:0] for column in columns)
        inbox = yield {x: (*chares[x], *edges.get(x, no_edges)) for x in chares}
        if not inbox:
            return Share._make(column[:0] for column in self)
        share = Share._make(joined(inbox))
        return share._replace(senders=find(share.names, share.senders))

    def gather_regions(self, own: int, size: int) -> Rounds["Share"]:
        """Brings neighbours' records to one leader, so that there is something to coarsen.

        One chare in `size` is a seed. A breadth-first search from all the seeds gives each chare to
        the group of the nearest, and leaves it here if none is near.
        """
        back = heaviest(self.receivers, self.sent, _EDGES_A_CHARE)
        columns = self.receivers[back], self.names[self.senders[back]], self.sent[back]
        inbox = yield by_group(self.holders[back], *columns)
        order = np.argsort(self.names)
        edges = {-1: self[5:]}
        for holder, (here, there, sent) in inbox.items():
            edges[holder] = find(self.names, here, order), there, np.full(len(sent), holder), sent
        senders, receivers, holders, sent = joined(edges)
        # Two chares that both send have two edges each way, hence the doubling.
        kept = heaviest(senders, sent, 2 * _EDGES_A_CHARE)
        kept = kept[senders[kept] >= 0]
        senders, receivers, holders = senders[kept], receivers[kept], holders[kept]

        is_frontier = self.names % size == 0
        destinations = np.where(is_frontier, own, -1)
        for _ in range(min(2 * math.isqrt(size), _MOST_HOPS)):
            out = is_frontier[senders]
            inbox = yield by_group(holders[out], receivers[out], destinations[senders[out]])
            is_open = destinations < 0
            if inbox:
                names, offers = joined(inbox)
                reached = find(self.names, names, order)
                reached, first = np.unique(reached, return_index=True)
                takes = (reached >= 0) & np.append(is_open, False)[reached]
                destinations[reached[takes]] = offers[first[takes]]
            is_frontier = is_open & (destinations >= 0)
        return (yield from self.ship(np.where(destinations < 0, own, destinations)))


def find(names: Longs, wanted: Longs, order: Longs | None = None) -> Longs:
    """Returns the position of each wanted name, or -1. `order` is the names' `argsort`."""
    if not len(names):
        return np.full(len(wanted), -1)
    order = np.argsort(names) if order is None else order
    places = order[np.searchsorted(names, wanted, sorter=order) % len(names)]
    return np.where(names[places] == wanted, places, -1)


def by_group(groups: Longs, *columns: NDArray[Any]) -> Messages:
    """Splits the rows of a table among the groups that they are for."""
    order = np.argsort(groups, kind="stable")
    present, starts = np.unique(groups[order], return_index=True)
    columns = tuple(column[order] for column in columns)
    bounds = [*starts.tolist(), len(groups)]
    return {
        group: tuple(column[bounds[at] : bounds[at + 1]] for column in columns)
        for at, group in enumerate(present.tolist())
    }


def joined(tables: Messages) -> list[NDArray[Any]]:
    """Joins tables in the order of their senders, whatever the order in which they came."""
    return [np.concatenate(x) for x in zip(*(tables[key] for key in sorted(tables)), strict=True)]
