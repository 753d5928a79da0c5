"""The chares on one rank, and what it knows of those that are yet to come or are gone."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

from chares.runtime.placement import SINGLE, Family, Placement
from chares.runtime.records import Record
from chares.runtime.resident import Resident
from chares.runtime.values import Arguments

if TYPE_CHECKING:
    from chares.runtime.mailbox import Mailbox

# By index, in order. A destroyed element leaves None, because reductions count elements.
Members = dict[int, Resident | None]

_MOST_GRAVES = 10_000


class Roster:
    def __init__(self, placement: Placement, queue: deque[Record]) -> None:
        self.families: dict[int, Family] = {}
        self.members: dict[int, Members] = {}
        self.early: defaultdict[int, list[Record]] = defaultdict(list)
        self.group_arguments: dict[int, Arguments] = {}
        self.group_attributes: dict[int, dict[str, int]] = {}  # their values' ids, as constructed
        self.mailboxes: dict[tuple[int, int], Mailbox] = {}  # by family id and index
        self.doomed: set[int] = set()  # families that this rank has begun to destroy
        self.restored_below = 0  # every lower id was created before the restart
        self._placement, self._queue = placement, queue
        self._newest: dict[int, int] = {}  # the highest id from each creating rank
        # The families destroyed lately, each with whether any of it was here.
        self._graves: OrderedDict[int, tuple[Family, bool]] = OrderedDict()

    def admit(self, family: Family) -> Members:
        """Makes a family known here. Calls that outran it go back to the head of the queue."""
        self.families[family.id] = family
        creator = family.id % self._placement.ranks
        if family.id not in self._placement.moved:
            self._newest[creator] = max(family.id, self._newest.get(creator, -1))
        self._queue.extendleft(reversed(self.early.pop(family.id, ())))
        return self.members.setdefault(family.id, {})

    def expect(self, family_id: int) -> None:
        """For a family that will be admitted out of the order of the ids."""
        self.early.setdefault(family_id, [])

    def is_to_come(self, family_id: int) -> bool:
        """Whether a family's creation is still on its way, as against done, or even undone.

        One rank's creations arrive in the order of their ids, so the destroyed need no list.
        """
        if family_id in self.early:
            return True
        newest = self._newest.get(family_id % self._placement.ranks, -1)
        is_new = family_id > newest and family_id >= self.restored_below
        return is_new and family_id not in self._placement.moved and family_id not in self._graves

    def remove(self, family: Family, index: int) -> None:
        """For a chare that moves away."""
        del self.members[family.id][index]
        self.mailboxes.pop((family.id, index), None)
        if family.kind == SINGLE:
            del self.members[family.id], self.families[family.id]

    def destroy(self, family: Family, index: int) -> None:
        self.mailboxes.pop((family.id, index), None)
        if family.kind == SINGLE:
            self.forget(family)
        else:
            self.members[family.id][index] = None

    def forget(self, family: Family) -> None:
        self._graves.setdefault(family.id, (family, bool(self.members.pop(family.id, None))))
        if len(self._graves) > _MOST_GRAVES:
            self._graves.popitem(last=False)
        self.families.pop(family.id, None)
        self.group_arguments.pop(family.id, None)
        self.group_attributes.pop(family.id, None)
        self.doomed.discard(family.id)

    def had_none_of(self, family_id: int) -> bool:
        """Nobody waits for such a rank, so a broadcast can reach it after the array's end."""
        return family_id in self._graves and not self._graves[family_id][1]

    def label(self, family_id: int, index: int | None) -> str:
        """Of a destroyed chare too, unless that was long ago."""
        family = self.families.get(family_id) or self._graves.get(family_id, [None])[0]
        return family.label(index) if family else "a chare"

    def living(self) -> Iterator[Resident]:
        """The user's chares."""
        for family_id, members in self.members.items():
            if family_id >= 0:
                yield from (chare for chare in members.values() if chare is not None)
