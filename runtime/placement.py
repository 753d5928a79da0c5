"""Which rank holds which chare."""

from typing import NamedTuple

SINGLE, ARRAY, GROUP = range(3)

# The families that every job has.
MAIN_ID, STEWARDS_ID = 0, -1


class Family(NamedTuple):
    """The chares made by one creation. It names no rank, so it stays true on any rank count."""

    id: int
    kind: int
    size: int  # 0 for a group, which is as large as the job
    class_name: str

    def label(self, index: int | None = None) -> str:
        name = self.class_name.rpartition(":")[2].rpartition(".")[2]
        return name if index is None or self.kind == SINGLE else f"{name}[{index}]"


class Placement:
    """Arrays lie in contiguous blocks, and one rank's single chares go round the ranks."""

    def __init__(self, ranks: int) -> None:
        self.ranks = ranks

    def size(self, family: Family) -> int:
        return family.size or self.ranks

    def rank_of(self, family: Family, index: int) -> int:
        if family.kind == SINGLE:
            # A rank's ids step by the rank count. Main's id is 0, which keeps it on rank 0.
            return (family.id + family.id // self.ranks) % self.ranks
        return index * self.ranks // (family.size or self.ranks)

    def indices_on(self, family: Family, rank: int) -> range:
        if family.kind == SINGLE:
            return range(self.rank_of(family, 0) == rank)
        size = self.size(family)
        return range(-(-rank * size // self.ranks), -(-(rank + 1) * size // self.ranks))
