"""Writes each rank's part of a checkpoint, and reads a checkpoint onto any number of ranks."""

from collections.abc import Iterator
from pathlib import Path

from chares.runtime import resident
from chares.runtime.codec import Parcel, decode, encode
from chares.runtime.job.checkpoint import Chunk, DamageError, Manifest, read_chunk, write_part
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
        self._loaded: dict[Family, dict[int, Parcel]] = {}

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
                if (family := Family.of(chunk.family)).kind == SHARED:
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
        contents = (([*family], self._states(family)) for family in families)
        return scheduler.next_id, write_part(Path(folder, f"part-{scheduler.rank}"), contents)

    def prepare(self, next_id: int, chunks: list[Chunk]) -> None:
        scheduler = self.scheduler
        # Ids begin again at a multiple of the rank count, above every id in the checkpoint.
        scheduler.roster.restored_below = next_id + -next_id % scheduler.ranks
        scheduler.next_id = scheduler.roster.restored_below + scheduler.rank
        for family in {Family.of(chunk.family) for chunk in chunks}:
            if self._concerns_this_rank(family):
                scheduler.roster.expect(family.id)

    def load_shared(self, leaders: list[int], folder: str, chunk: Chunk) -> None:
        if self.scheduler.rank in leaders:
            memory = self._sharer.bytes_of(chunk.family[0])
            read_chunk(Path(folder), chunk, allocate=lambda _: memory)

    def load(self, folder: str, chunks: list[Chunk]) -> None:
        by_family: dict[Family, list[Chunk]] = {}
        for chunk in chunks:
            by_family.setdefault(Family.of(chunk.family), []).append(chunk)
        for family in sorted(filter(self._concerns_this_rank, by_family)):
            placement, rank = self.scheduler.placement, self.scheduler.rank
            mine = [0] if family.kind == GROUP else placement.first_on(family, rank)
            states = self._loaded[family] = dict.fromkeys(mine, _NO_STATE)
            for chunk in by_family[family]:
                if mine and mine[0] <= chunk.last and chunk.first <= mine[-1]:
                    found = read_chunk(Path(folder), chunk)
                    states.update((index, state) for index, state in found if index in states)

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
            cls, members = resident.class_of(family), self.scheduler.roster.admit(family)
            members.update(dict.fromkeys(states))
            for index in list(states):
                if (state := states.pop(index)).data:
                    members[index] = resident.revive(cls, family, index, decode(state))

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
