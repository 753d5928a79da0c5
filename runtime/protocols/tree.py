"""The spanning tree over the ranks, which can be rooted at any of them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tree:
    rank: int
    ranks: int
    width: int

    def children(self, root: int = 0) -> list[int]:
        first = (self.rank - root) % self.ranks * self.width + 1
        places = range(first, min(first + self.width, self.ranks))
        return [(place + root) % self.ranks for place in places]

    def parent(self) -> int:
        """In the tree rooted at rank 0."""
        return (self.rank - 1) // self.width
