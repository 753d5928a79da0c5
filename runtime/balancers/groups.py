"""Divides a large job's ranks into groups, each of which has its first rank as its leader."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from chares.runtime.balancers.by_load import greedy
from chares.runtime.balancers.loads import Doubles, Loads, Longs
from chares.runtime.balancers.shares import EVERYONE, Rounds, Share

_GROUP_RANKS = 32


def groups_of(hosts: Longs) -> Longs:
    """Returns each rank's group. Groups are of like size, and split a host only if it is large."""
    size = max(_GROUP_RANKS, math.isqrt(len(hosts)))
    order = np.argsort(hosts, kind="stable")
    count = max(round(len(hosts) / size), 1)
    cuts = np.arange(1, count) * len(hosts) // count
    borders = np.append(np.flatnonzero(np.diff(hosts[order])) + 1, 0)
    nearest = borders[abs(borders - cuts[:, None]).argmin(axis=1)]
    cuts = np.where(abs(nearest - cuts) <= size // 4, nearest, cuts)
    groups = np.empty(len(hosts), np.int64)
    groups[order] = np.searchsorted(cuts, np.arange(len(hosts)), side="right")
    return groups


class Group(NamedTuple):
    """What a leader knows of the ranks. The last three arrays are for its own."""

    number: int
    of_rank: Longs  # This has the group of every rank in the job.
    speeds: Doubles
    fixed: Doubles
    hosts: Longs

    @property
    def members(self) -> Longs:
        return np.flatnonzero(self.of_rank == self.number)

    @property
    def everyone(self) -> range:
        return range(int(self.of_rank.max()) + 1)

    def tell_all(self, *figures: float) -> Rounds[Doubles]:
        """Gives every leader these figures. Returns a row for each, with a column a group."""
        inbox = yield {EVERYONE: tuple(map(float, figures))}
        return np.array([inbox[each] for each in self.everyone]).T

    def loads_of(self, share: Share) -> Loads:
        """Returns the share as a job of this group's ranks alone, which are counted from 0.

        Each chare is on the rank that is planned for it. If that is in another group, it is on the
        idlest here.
        """
        is_new = self.of_rank[share.planned] != self.number
        ranks = np.searchsorted(self.members, share.planned)
        # `greedy` leaves a chare that has no work where it is, so those are dealt out in turn.
        ranks[is_new] = np.arange(is_new.sum()) % len(self.speeds)
        none = np.zeros_like(ranks)
        edges = share.inner_edges()
        loads = Loads(share.work, ranks, none, none, self.speeds, self.fixed, *edges, self.hosts)
        taken = self.fixed + np.bincount(ranks, share.work * ~is_new, len(self.speeds))
        newcomers = dataclasses.replace(loads, work=share.work * is_new, fixed=taken)
        return dataclasses.replace(loads, ranks=greedy(newcomers))

    def seconds(self, share: Share) -> Doubles:
        """Returns each rank's time under the share's plan, which must name only these ranks."""
        ranks = np.searchsorted(self.members, share.planned)
        return (np.bincount(ranks, share.work, len(self.speeds)) + self.fixed) / self.speeds

    def assign(self, share: Share, ranks: Longs) -> Share:
        """Plans the share's chares for those of this group's ranks."""
        return share._replace(planned=self.members[ranks])
