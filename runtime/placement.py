"""Computes which rank holds each chare."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from chares.runtime.class_names import short_name

# These are the kinds of collection, and checkpoints hold their numbers. A shared array is not a
# chare, but is saved as a collection is.
SINGLE, ARRAY, GROUP, SHARED = range(4)

# The main chare has this id. The runtime's services have negative ids.
MAIN_ID = 0
TASKS_ID = 1 << 60  # This is the group that runs tasks. No job counts up to its id.

MOST_ELEMENTS = 2**31 - 1

# A placement rule maps an index, a shape and a rank count to a rank. `rules` has them by class
# name.
PlacementRule = Callable[[Any, Any, int], int]
rules: dict[str, PlacementRule] = {}


class ChareCollection(NamedTuple):
    """The chares that one call created: a single chare, an array or a group.

    It names no rank, so it stays valid on any rank count. Inside the runtime, an element's index is
    its position in row-major order.
    """

    id: int
    kind: int
    size: int  # It is 0 for a group, which is as large as the job.
    class_name: str
    shape: tuple[int, ...] = ()  # It is empty unless the user's indices are tuples.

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
    """Maps each chare to its rank.

    Arrays start in contiguous blocks, and the single chares that a rank creates go round the ranks.
    Every rank has the same table of the chares that have moved since. It changes only in a pause.
    """

    def __init__(self, ranks: int) -> None:
        self.ranks = ranks
        self.moved: dict[int, dict[int, int]] = {}
        self._retired: set[int] = set()

    def update(self, moves: Iterable[Sequence[int]]) -> None:
        """Records moves. Each is a collection's id, an index, the old rank and the new rank."""
        while self._retired:
            del self.moved[self._retired.pop()]
        for number, index, _, rank in moves:
            self.moved.setdefault(number, {})[index] = rank

    def retire(self, collection: ChareCollection) -> None:
        """Forgets a destroyed collection's moves at the next pause.

        Until then, its last reductions need all ranks to agree on where its elements were.
        """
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
        # This inverts the formula in `rank_of`, by dividing and rounding up.
        first = (rank * size + self.ranks - 1) // self.ranks
        end = ((rank + 1) * size + self.ranks - 1) // self.ranks
        return range(first, end)

    def _by_rule(self, collection: ChareCollection, index: int) -> int:
        rule = rules[collection.class_name]
        rank = rule(collection.user_index(index), collection.shape or collection.size, self.ranks)
        if not (hasattr(rank, "__index__") and 0 <= rank < self.ranks):
            raise ValueError(
                f"the placement of {collection.label(index)} gave {rank!r}; it must return a whole "
                f"number from 0 to {self.ranks - 1}, as `… % ranks` does"
            )
        return operator.index(rank)
