"""The spanning tree over the ranks, which can be rooted at any of them.

One rank of each host is in a tree over the hosts, and is the root of a tree over its own host's
ranks. So a message that goes down the tree enters each host once.
"""

from collections.abc import Hashable, Iterable


class Hosts:
    """Says which ranks share a host. Hosts are numbered in the order of their first ranks."""

    def __init__(self, names: Iterable[Hashable]) -> None:
        numbers: dict[Hashable, int] = {}
        self.of_rank = [numbers.setdefault(name, len(numbers)) for name in names]
        self.ranks_on: list[list[int]] = [[] for _ in numbers]
        for rank, host in enumerate(self.of_rank):
            self.ranks_on[host].append(rank)
        self.leaders = [ranks[0] for ranks in self.ranks_on]
        self.are_contiguous = self.of_rank == sorted(self.of_rank)

    def __len__(self) -> int:
        return len(self.leaders)


class SpanningTree:
    """One rank's view of the tree. A rank has up to `width` children in each of the two levels."""

    def __init__(self, rank: int, hosts: Hosts, width: int) -> None:
        self.rank, self.ranks = rank, len(hosts.of_rank)
        self._hosts, self._width = hosts, width
        self._host = hosts.of_rank[rank]
        self._local = hosts.ranks_on[self._host]
        self._place = self._local.index(rank)
        self._children: dict[int, list[int]] = {}

    def children(self, root: int = 0) -> list[int]:
        if root not in self._children:
            hosts, top = self._hosts, self._local_root(root)
            is_top = self._place == top
            far = self._below(self._host, hosts.of_rank[root], len(hosts)) if is_top else []
            near = self._below(self._place, top, len(self._local))
            self._children[root] = [hosts.leaders[x] for x in far] + [self._local[x] for x in near]
        return self._children[root]

    def parent(self, root: int = 0) -> int:
        hosts, top = self._hosts, self._local_root(root)
        if self._place != top:
            return self._local[self._above(self._place, top, len(self._local))]
        host = self._above(self._host, hosts.of_rank[root], len(hosts))
        return root if host == hosts.of_rank[root] else hosts.leaders[host]

    def _local_root(self, root: int) -> int:
        """Returns the place, among this host's ranks, of the one that hears from the root first."""
        return self._local.index(root) if self._hosts.of_rank[root] == self._host else 0

    def _below(self, node: int, root: int, count: int) -> list[int]:
        first = (node - root) % count * self._width + 1
        return [(each + root) % count for each in range(first, min(first + self._width, count))]

    def _above(self, node: int, root: int, count: int) -> int:
        return (((node - root) % count - 1) // self._width + root) % count
