"""The table of the chares on one rank, and of those that are yet to be created or are gone."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from chares.runtime.chare_base import ChareBase
from chares.runtime.keys import Index
from chares.runtime.marshalling import Arguments
from chares.runtime.placement import SINGLE, SPARSE, TASKS_ID, Address, ChareCollection, Placement
from chares.runtime.records import CALL, Record

if TYPE_CHECKING:
    from chares.runtime.allreduce_state import AllreduceState

# A collection's elements are kept in index order. A destroyed element leaves None, because
# reductions count elements. A sparse array has only its living elements, in any order.
Elements = dict[Index, ChareBase | None]

_MOST_TOMBSTONES = 10_000


class ChareTable:
    """Finds a chare by its collection's id and its index, and keeps calls that came too early."""

    def __init__(self, placement: Placement, put_back: Callable[[Sequence[Record]], None]) -> None:
        self.collections: dict[int, ChareCollection] = {}
        self.members: dict[int, Elements] = {}
        self.early: defaultdict[int, list[Record]] = defaultdict(list)
        # These calls wait for their element of a sparse array to be inserted.
        self.before_insertion: defaultdict[Address, list[Record]] = defaultdict(list)
        self.pinned: set[Address] = set()
        self._vacated: set[Address] = set()  # These sparse elements moved, and were then destroyed.
        self.group_arguments: dict[int, Arguments] = {}
        # For each group, this has the `id` of each attribute's value as the constructor left it.
        self.group_attributes: dict[int, dict[str, int]] = {}
        self.allreduce_states: dict[Address, AllreduceState] = {}
        self.being_destroyed: set[int] = set()  # This rank has begun to destroy these collections.
        self.restored_below = 0  # Every lower id was created before the restart.
        self._placement, self._put_back = placement, put_back
        self._newest: dict[int, int] = {}  # This has the highest id seen from each creating rank.
        # These are the collections destroyed lately, each with whether it had an element on this
        # rank.
        self._tombstones: OrderedDict[int, tuple[ChareCollection, bool]] = OrderedDict()

    def register(self, collection: ChareCollection) -> Elements:
        """Adds a collection. Any calls that came before it return to the head of the queue."""
        self.collections[collection.id] = collection
        creator = collection.id % self._placement.ranks
        if collection.id not in self._placement.moved:
            self._newest[creator] = max(collection.id, self._newest.get(creator, -1))
        self._put_back(self.early.pop(collection.id, ()))
        return self.members.setdefault(collection.id, {})

    def insert(self, chare: ChareBase) -> None:
        """Adds a sparse array's element. The calls that waited for it return to the queue."""
        address = number, key = chare._chares_collection.id, chare._chares_index
        self.members[number][key] = chare
        self._vacated.discard(address)
        self._put_back(self.before_insertion.pop(address, ()))

    def list_vacated(self, held: list[Record]) -> list[Address]:
        """Lists the keys that can go back to their first ranks, since no call here is for them."""
        called = {(each[1], each[2]) for each in held if each[0] == CALL}
        self._vacated = {x for x in self._vacated if x[1] in self._placement.moved.get(x[0], ())}
        return list(self._vacated - called - self.before_insertion.keys())

    def expect(self, collection_id: int) -> None:
        """Keeps the calls for a collection that will be registered later than its id suggests."""
        self.early.setdefault(collection_id, [])

    def is_creation_pending(self, collection_id: int) -> bool:
        """Returns whether a collection is yet to be created here, as against live or destroyed.

        One rank's creations arrive in the order of their ids, so no list of the destroyed is
        needed.
        """
        if collection_id in self.early:
            return True
        newest = self._newest.get(collection_id % self._placement.ranks, -1)
        is_new = newest < collection_id < TASKS_ID and collection_id >= self.restored_below
        return (
            is_new
            and collection_id not in self._placement.moved
            and collection_id not in self._tombstones
        )

    def remove(self, collection: ChareCollection, index: Index) -> None:
        """Removes a chare that is moving to another rank."""
        del self.members[collection.id][index]
        self.allreduce_states.pop((collection.id, index), None)
        if collection.kind == SINGLE:
            del self.members[collection.id], self.collections[collection.id]

    def destroy(self, collection: ChareCollection, index: Index) -> None:
        self.allreduce_states.pop((collection.id, index), None)
        self.pinned.discard((collection.id, index))
        if collection.kind == SINGLE:
            self.forget(collection)
        elif collection.kind == SPARSE:
            del self.members[collection.id][index]
            if index in self._placement.moved.get(collection.id, ()):
                self._vacated.add((collection.id, index))
        else:
            self.members[collection.id][index] = None

    def forget(self, collection: ChareCollection) -> None:
        self._tombstones.setdefault(
            collection.id, (collection, bool(self.members.pop(collection.id, None)))
        )
        if len(self._tombstones) > _MOST_TOMBSTONES:
            self._tombstones.popitem(last=False)
        self.collections.pop(collection.id, None)
        self.group_arguments.pop(collection.id, None)
        self.group_attributes.pop(collection.id, None)
        self.being_destroyed.discard(collection.id)
        if collection.kind == SPARSE:
            for address in [each for each in self.before_insertion if each[0] == collection.id]:
                self._put_back(self.before_insertion.pop(address))

    def had_none_of(self, collection_id: int) -> bool:
        """Returns whether a destroyed array had no element on this rank.

        Nobody waits for such a rank, so a broadcast can rightly reach it after the array's end.
        """
        return collection_id in self._tombstones and not self._tombstones[collection_id][1]

    def label(self, collection_id: int, index: Index | None) -> str:
        """Returns a chare's name for a message, even if it has lately been destroyed."""
        collection = self.collections.get(collection_id)
        if collection is None and collection_id in self._tombstones:
            collection, _ = self._tombstones[collection_id]
        return collection.label(index) if collection else "a chare"

    def live_chares(self) -> Iterator[ChareBase]:
        """Yields the user's chares on this rank."""
        for collection_id, members in self.members.items():
            if collection_id >= 0:
                yield from (chare for chare in members.values() if chare is not None)
