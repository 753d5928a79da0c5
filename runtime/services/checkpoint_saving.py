"""Writes a checkpoint: each rank writes the chares that it holds to a part file of its own."""

from collections.abc import Iterator
from pathlib import Path

from chares.runtime import resident
from chares.runtime.codec import Parcel, encode
from chares.runtime.job import tether
from chares.runtime.job.groups import pack_element
from chares.runtime.job.manifest import (
    Chunk,
)
from chares.runtime.job.nfs import refresh
from chares.runtime.job.parts import write_part
from chares.runtime.names import unreachable_names
from chares.runtime.placement import GROUP, SHARED, Family
from chares.runtime.reducing import MERGE
from chares.runtime.scheduler import Scheduler
from chares.runtime.services import Service
from chares.runtime.services.sharer import Sharer

_NO_STATE = Parcel(b"", [])  # A destroyed element is saved as this.


class CheckpointSaver(Service):
    ID = -2

    def __init__(self, scheduler: Scheduler, sharer: Sharer) -> None:
        super().__init__(scheduler)
        self._sharer = sharer
        self._packed_groups: dict[int, Parcel] = {}  # During a save, it has them by id.
        self._defined_at_start = unreachable_names()

    # These run on rank 0.

    async def save_all(self, folder: Path) -> tuple[int, list[Chunk], int, list[Chunk]]:
        """Returns the manifest's fields from `next_id` on. The job must be quiet."""
        kept: set[int] = set()
        if self.scheduler.roster.group_arguments:
            savable, stateful = zip(*await self.ask(None, "pack_groups"), strict=True)
            # A group is restored whole or not at all, since its elements may depend on each other.
            kept = set.intersection(*savable) & set.union(*stateful)
        next_ids, *sections = zip(*await self.ask(None, "save", str(folder), kept), strict=True)
        chunks, states = ([each for own in section for each in own] for section in sections)
        return max(next_ids), chunks, self.scheduler.ranks, states

    async def can_save_all(self, checked: set[str]) -> bool:
        """Tries the states of all other classes than those `checked`. The job need not be quiet."""
        return not await self.reduce(MERGE, "find_unsavable", checked)

    # These run on every rank.

    def pack_groups(self) -> tuple[set[int], set[int]]:
        """Returns the groups whose elements here can be saved, and those that hold anything."""
        roster, stateful = self.scheduler.roster, set()
        self._packed_groups = {}
        for number, constructed in roster.group_attributes.items():
            chare = roster.members[number][self.scheduler.rank]
            if chare is not None and (packed := pack_element(chare, constructed)):
                self._packed_groups[number], holds_anything = packed
                stateful |= {number} if holds_anything else set()
        return set(self._packed_groups), stateful

    def save(self, folder: str, kept_groups: set[int]) -> tuple[int, list[Chunk], list[Chunk]]:
        scheduler, packed, self._packed_groups = self.scheduler, self._packed_groups, {}
        families = [family for family in scheduler.roster.families.values() if family.id >= 0]
        groups = [(x, [(scheduler.rank, packed[x.id])]) for x in families if x.id in kept_groups]
        families += [
            Family(number, SHARED, len(memory), "")
            for number, memory in self._sharer.memory.items()
            if scheduler.rank == 0
        ]
        contents = ((family, self._states(family)) for family in families)
        chunks, states = write_part(refresh(folder), scheduler.rank, contents, groups)
        return scheduler.next_id, chunks, states

    def find_unsavable(self, checked: set[str]) -> dict[int, str]:
        for chare in list(self.scheduler.roster.living()):
            family = chare._chares_family
            if family.kind != GROUP and family.class_name not in checked:
                try:
                    self._pack(chare)
                except Exception:
                    return {self.scheduler.rank: resident.label(chare)}
        return {}

    def _pack(self, chare: resident.Resident) -> Parcel:
        """A supervisor restarts the job in new processes, which must find its classes by name."""
        parcel = resident.pack_state(chare)
        for name in unreachable_names() - self._defined_at_start if tether.orders else ():
            if name == chare._chares_family.class_name or encode(name).data in parcel.data:
                raise TypeError(
                    f"{resident.label(chare)} cannot be saved, since a restart would not find the "
                    f"class {name}; define it at the top level of a module, under its own name"
                )
        return parcel

    def _states(self, family: Family) -> Iterator[tuple[int, Parcel]]:
        roster = self.scheduler.roster
        if family.kind == SHARED:
            yield 0, Parcel(b"", [self._sharer.bytes_of(family.id)])
        elif family.kind != GROUP:
            for index, chare in roster.members[family.id].items():
                yield index, _NO_STATE if chare is None else self._pack(chare)
        elif self.scheduler.rank == 0:
            arguments = roster.group_arguments[family.id]
            yield 0, arguments if isinstance(arguments, Parcel) else encode([list(arguments), {}])
