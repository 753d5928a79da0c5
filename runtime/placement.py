"""Which rank holds which chare."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from chares.runtime.class_names import short_name

# Checkpoints hold these numbers. A host-shared array is no chare, but is saved as a family is.
SINGLE, ARRAY, GROUP, SHARED = range(4)

# Every job has Main. The runtime's own groups have negative ids.
MAIN_ID = 0

MOST_ELEMENTS = 2**31 - 1

# The placements that chare classes have asked for, by class name: (index, shape, ranks) -> rank.
PlacementRule = Callable[[Any, Any, int], int]
rules: dict[str, PlacementRule] = {}


class ChareCollection(NamedTuple):
    """The chares made by one creation. It names no rank, so it stays true on any rank count.

    Inside the runtime, an element's index is its position in row-major order.
    """

    id: int
    kind: int
    size: int  # 0 for a group, which is as large as the job
    class_name: str
    shape: tuple[int, ...] = ()  # empty unless the user's indices are tuples

    @staticmethod
    def of(fields: Sequence[Any]) -> "ChareCollection":
        number, kind, size, class_name, shape = fields
        return ChareCollection(number, kind, size, class_name, tuple(shape))

    def user_index(self, index: int) -> int | tuple[int, ...]:
        if not self.shape:
            return index
        backwards = []
        for extent in reversed(self.shape):
            index, coordinate = divmod(index, extent)
            backwards.append(coordinate)
        return tuple(reversed(backwards))

    def label(self, index: int | None = None) -> str:
        name = short_name(self.class_name)
        if index is None or self.kind == SINGLE:
            return name
        return f"{name}[{str(self.user_index(index)).strip('(,)')}]"


class Placement:
    """Arrays start in contiguous blocks, and one rank's single chares go round the ranks.

    Every rank has the same table of the chares that have moved since. It changes only in a pause.
    """

    def __init__(self, ranks: int) -> None:
        self.ranks = ranks
        self.moved: dict[int, dict[int, int]] = {}
        self._retired: set[int] = set()

    def update(self, moves: Iterable[Sequence[int]]) -> None:
        """Takes each chare's family id, index, old rank and new rank."""
        while self._retired:
            del self.moved[self._retired.pop()]
        for number, index, _, rank in moves:
            self.moved.setdefault(number, {})[index] = rank

    def retire(self, collection: ChareCollection) -> None:
        """A destroyed array's last reductions still need all ranks to agree on where it was."""
        if collection.id in self.moved:
            self._retired.add(collection.id)

    def size(self, collection: ChareCollection) -> int:
        return collection.size or self.ranks

    def rank_of(self, collection: ChareCollection, index: int) -> int:
        kind = collection.kind
        if kind == GROUP:
            return index
        number = collection.id
        if number in self.moved and index in self.moved[number]:
            return self.moved[number][index]
        if rules and collection.class_name in rules and number != MAIN_ID:
            return self._by_rule(collection, index)
        if kind == SINGLE:
            # A rank's ids step by the rank count. Main's id is 0, which keeps it on rank 0.
            return (number + number // self.ranks) % self.ranks
        return index * self.ranks // collection.size

    def indices_on(self, collection: ChareCollection, rank: int) -> Sequence[int]:
        """Returns the indices that belong on a rank, in order."""
        size = self.size(collection)
        if (
            collection.kind == SINGLE
            or collection.class_name in rules
            or collection.id in self.moved
        ):
            return [index for index in range(size) if self.rank_of(collection, index) == rank]
        return range(-(-rank * size // self.ranks), -(-(rank + 1) * size // self.ranks))

    def _by_rule(self, collection: ChareCollection, index: int) -> int:
        rule = rules[collection.class_name]
        rank = rule(collection.user_index(index), collection.shape or collection.size, self.ranks)
        if not (hasattr(rank, "__index__") and 0 <= rank < self.ranks):
            raise ValueError(
                f"the placement of {collection.label(index)} gave {rank!r}; it must return a whole "
                f"number from 0 to {self.ranks - 1}, as `… % ranks` does"
            )
        return operator.index(rank)
