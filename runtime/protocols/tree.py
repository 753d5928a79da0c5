"""The spanning tree over the ranks, which can be rooted at any of them."""

from typing import NamedTuple


class SpanningTree(NamedTuple):
    """One rank's view of the tree, in which each rank has up to `width` children."""

    rank: int
    ranks: int
    width: int

    def children(self, root: int = 0) -> list[int]:
        first = (self.rank - root) % self.ranks * self.width + 1
        places = range(first, min(first + self.width, self.ranks))
        return [(place + root) % self.ranks for place in places]

    def parent(self, root: int = 0) -> int:
        place = (self.rank - root) % self.ranks
        return ((place - 1) // self.width + root) % self.ranks
