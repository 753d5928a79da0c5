"""Writes each rank's part of a checkpoint, and reads a checkpoint onto any number of ranks."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from chares.runtime import resident
from chares.runtime.codec import Parcel, are_names, encode
from chares.runtime.job.manifest import (
    NAME,
    Chunk,
    DamageError,
    Manifest,
    blaming,
    by_family,
    expect,
)
from chares.runtime.job.parts import read_chunk, read_family, write_part
from chares.runtime.job.states import decode_arguments, decode_state
from chares.runtime.placement import GROUP, SHARED, SINGLE, Family
from chares.runtime.scheduler import Scheduler
from chares.runtime.services import Service
from chares.runtime.services.sharer import Sharer

_NO_STATE = Parcel(b"", [])  # a destroyed element


class Archivist(Service):
    ID = -2

    def __init__(self, scheduler: Scheduler, sharer: Sharer) -> None:
        super().__init__(scheduler)
        self._sharer = sharer
        self._loaded: dict[Family, dict[int, Any]] = {}  # what `_take` gave, or None

    async def save_all(self, folder: Path) -> tuple[int, list[Chunk]]:
        """Returns an id above all that are in use, and the chunks. The job must be quiet."""
        parts = await self.ask(None, "save", str(folder))
        return max(next_id for next_id, _ in parts), [each for _, some in parts for each in some]

    async def load_all(self, folder: Path, manifest: Manifest) -> None:
        """Reads and checks everything before `revive` runs any of it, so damage does no harm."""
        shared = []
        try:
            await self.tell_all("load", str(folder), manifest.chunks)
            for chunk in manifest.chunks:
                if (family := chunk.family).kind == SHARED:
                    shared.append(family.id)
                    leaders = await self._sharer.create(family.id, family.size)
                    await self.tell_all("load_shared", leaders, str(folder), chunk)
        except DamageError:
            await self.tell_all("unload", shared)
            raise
        # Before any `__setstate__` or constructor runs, as those may create and call chares.
        await self.tell_all("prepare", manifest.next_id, manifest.chunks)

    def save(self, folder: str) -> tuple[int, list[Chunk]]:
        scheduler = self.scheduler
        families = [family for family in scheduler.roster.families.values() if family.id >= 0]
        families += [
            Family(number, SHARED, len(memory), "")
            for number, memory in self._sharer.memory.items()
            if scheduler.rank == 0
        ]
        contents = ((family, self._states(family)) for family in families)
        return scheduler.next_id, write_part(Path(folder), scheduler.rank, contents)

    def prepare(self, next_id: int, chunks: list[Chunk]) -> None:
        scheduler = self.scheduler
        # Ids begin again at a multiple of the rank count, above every id in the checkpoint.
        scheduler.roster.restored_below = next_id + -next_id % scheduler.ranks
        scheduler.next_id = scheduler.roster.restored_below + scheduler.rank
        for family in {chunk.family for chunk in chunks}:
            if self._concerns_this_rank(family):
                scheduler.roster.expect(family.id)

    def load_shared(self, leaders: list[int], folder: str, chunk: Chunk) -> None:
        if self.scheduler.rank in leaders:
            memory = self._sharer.bytes_of(chunk.family.id)
            read_chunk(Path(folder), chunk, allocate=lambda _: memory)

    def load(self, folder: str, chunks: list[Chunk]) -> None:
        placement, rank = self.scheduler.placement, self.scheduler.rank
        for family, own in by_family(chunks).items():
            if self._concerns_this_rank(family):
                with blaming(Path(folder, NAME)):
                    take = partial(_take, resident.class_of(family), family)
                mine = [0] if family.kind == GROUP else placement.first_on(family, rank)
                self._loaded[family] = read_family(Path(folder), own, mine, take)

    def unload(self, shared: list[int]) -> None:
        self._loaded.clear()
        for number in shared:
            self._sharer.free(number)

    def revive(self) -> None:
        for family in list(self._loaded):
            states = self._loaded.pop(family)
            if family.kind == GROUP:
                self.scheduler.construct(family, states[0])
                continue
            members = self.scheduler.roster.admit(family)
            members.update(dict.fromkeys(states))
            for index in list(states):
                if (chare := states.pop(index)) is not None:
                    members[index] = chare if isinstance(chare, resident.Resident) else chare()

    def _concerns_this_rank(self, family: Family) -> bool:
        scheduler = self.scheduler
        if family.kind == SINGLE:
            return scheduler.placement.rank_of(family, 0) == scheduler.rank
        return family.kind != SHARED

    def _states(self, family: Family) -> Iterator[tuple[int, Parcel]]:
        roster = self.scheduler.roster
        if family.kind == SHARED:
            yield 0, Parcel(b"", [self._sharer.bytes_of(family.id)])
        elif family.kind != GROUP:
            for index, chare in roster.members[family.id].items():
                yield index, _NO_STATE if chare is None else resident.pack_state(chare)
        elif self.scheduler.rank == 0:
            arguments = roster.group_arguments[family.id]
            yield 0, arguments if isinstance(arguments, Parcel) else encode([list(arguments), {}])


def _take(
    cls: type[resident.Resident], family: Family, index: int, parcel: Parcel
) -> Parcel | resident.Resident | Callable[[], resident.Resident]:
    """A group's arguments; a chare; or, if that would run the program's code, a way to make it."""
    if family.kind == GROUP:
        decode_arguments(parcel)
        return parcel
    state = decode_state(parcel)
    if hasattr(cls, "__setstate__"):
        return partial(resident.revive, cls, family, index, state)
    is_sound = are_names(state) and state.keys().isdisjoint(resident.Resident.__slots__)
    expect(is_sound, "a state is not a chare's attributes")
    return resident.revive(cls, family, index, state)
