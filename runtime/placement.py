"""Computes which rank holds each chare."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from chares.runtime.class_names import short_name
from chares.runtime.keys import Index, hash_of
from chares.runtime.protocols.tree import Hosts

# These are the kinds of collection, and checkpoints hold their numbers. A shared array is not a
# chare, but is saved as a collection is.
SINGLE, ARRAY, GROUP, SHARED, SPARSE, HOST_GROUP = range(6)
GROUPS = GROUP, HOST_GROUP

# The main chare has this id. The runtime's services have negative ids.
MAIN_ID = 0
TASKS_ID = 1 << 60  # This is the group that runs tasks. No job counts up to its id.

MOST_ELEMENTS = 2**31 - 1
_MOST_HOMES = 1 << 16

Address = tuple[int, Index]  # It is a collection's id and an index.
# A move is a collection's id, an index, the present rank and the new rank.
Move = tuple[int, Index, int, int]

# A placement rule maps an index, a shape and a rank count to a rank. `rules` has them by class
# name.
PlacementRule = Callable[[Any, Any, int], int]
rules: dict[str, PlacementRule] = {}


class ChareCollection(NamedTuple):
    """The chares that one call created: a single chare, an array or a group.

    It names no rank, so it stays valid on any rank count.
    """

    id: int
    kind: int
    size: int  # It is 0 for a group, which is as large as the job, and for a sparse array.
    class_name: str
    shape: tuple[int, ...] = ()  # It is empty unless the user's indices are tuples.

    @staticmethod
    def of(fields: Sequence[Any]) -> "ChareCollection":
        number, kind, size, class_name, shape = fields
        return ChareCollection(number, kind, size, class_name, tuple(shape))

    def user_index(self, index: Index) -> Index:
        if not self.shape:
            return index
        backwards = []
        for extent in reversed(self.shape):
            index, coordinate = divmod(index, extent)
            backwards.append(coordinate)
        return tuple(reversed(backwards))

    def label(self, index: Index | None = None) -> str:
        name = short_name(self.class_name)
        if index is None or self.kind == SINGLE:
            return name
        if self.kind == SPARSE:
            is_several = type(index) is tuple and len(index) > 1
            return f"{name}[{repr(index)[1:-1] if is_several else repr(index)}]"
        return f"{name}[{str(self.user_index(index)).strip('(,)')}]"


class Placement:
    """Maps each chare to its rank.

    Arrays start in contiguous blocks. A sparse array's element starts where its key's hash says,
    and a single chare where its id says. Every rank has the same table of the chares that have
    moved since. It changes only in a pause.
    """

    def __init__(self, hosts: Hosts) -> None:
        self.hosts, self.ranks = hosts, len(hosts.of_rank)
        self.moved: dict[int, dict[Index, int]] = {}
        self._retired: set[int] = set()
        self._homes: dict[Address, int] = {}  # This caches the work of hashes and rules.

    def update(self, moves: Iterable[Move], vacated: Iterable[Address] = ()) -> None:
        """Records moves, and forgets those of the sparse elements that have been destroyed."""
        for number, key in vacated:
            del self.moved[number][key]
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
        """Returns how many parts a reduction has. For a sparse array, each rank gives one."""
        return len(self.hosts) if collection.kind == HOST_GROUP else collection.size or self.ranks

    def rank_of(self, collection: ChareCollection, index: Index) -> int:
        number, kind, size, class_name, _ = collection
        if kind == GROUP:
            return index  # type: ignore[no-any-return]
        if number in self.moved and (rank := self.moved[number].get(index)) is not None:
            return rank
        if kind == ARRAY and class_name not in rules:
            return index * self.ranks // size  # type: ignore[no-any-return]
        if kind == HOST_GROUP:
            # A host that is gone since a restart gives a rank that is gone.
            return self.hosts.leaders[index] if index < len(self.hosts) else self.ranks
        if kind == SPARSE or (rules and class_name in rules and number != MAIN_ID):
            if (rank := self._homes.get((number, index))) is None:
                if len(self._homes) > _MOST_HOMES:
                    self._homes.clear()
                rank = self._homes[number, index] = self._home(collection, index)
            return rank
        return self.rank_of_id(number)

    def rank_of_id(self, number: int) -> int:
        """A rank's ids step by the rank count, so its single chares can go round the ranks."""
        return (number + number // self.ranks) % self.ranks

    def is_in_blocks(self, collection: ChareCollection) -> bool:
        """Returns whether each rank has one run of indices, which `first_on` gives."""
        is_regular = collection.class_name not in rules and collection.id not in self.moved
        return collection.kind == GROUP or (collection.kind == ARRAY and is_regular)

    def first_on(self, rank: int, size: int) -> int:
        """Inverts the formula of an array's blocks, by dividing and rounding up."""
        return (rank * size + self.ranks - 1) // self.ranks

    def indices_on(self, collection: ChareCollection, rank: int) -> Sequence[int]:
        """Returns the indices that belong on a rank, in order."""
        size = self.size(collection)
        if self.is_in_blocks(collection):
            return range(self.first_on(rank, size), self.first_on(rank + 1, size))
        indices = range(0 if collection.kind == SPARSE else size)
        return [index for index in indices if self.rank_of(collection, index) == rank]

    def _home(self, collection: ChareCollection, index: Index) -> int:
        if (rule := rules.get(collection.class_name)) is None:
            return hash_of(index) % self.ranks
        shape = collection.shape or collection.size or None
        rank = rule(collection.user_index(index), shape, self.ranks)
        if not (hasattr(rank, "__index__") and 0 <= rank < self.ranks):
            raise ValueError(
                f"the placement of {collection.label(index)} gave {rank!r}; it must return a whole "
                f"number from 0 to {self.ranks - 1}, as `… % ranks` does"
            )
        return operator.index(rank)
