"""Restores a checkpoint onto any number of ranks."""

import contextlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from chares.runtime import resident
from chares.runtime.codec import Parcel, are_names
from chares.runtime.job.console import count, tell
from chares.runtime.job.groups import unpack_element, unpack_into
from chares.runtime.job.manifest import (
    NAME,
    Chunk,
    DamageError,
    Manifest,
    blaming,
    by_family,
    expect,
)
from chares.runtime.job.nfs import refresh
from chares.runtime.job.parts import indices_in, read_chunk, read_family
from chares.runtime.job.states import decode_arguments, decode_state
from chares.runtime.names import UnknownClassError
from chares.runtime.placement import ARRAY, GROUP, SHARED, SINGLE, Family
from chares.runtime.reducing import MERGE
from chares.runtime.scheduler import Scheduler
from chares.runtime.services import TIMEOUT_SECONDS, Service
from chares.runtime.services.quiescence import QuiescenceService
from chares.runtime.services.sharer import Sharer

_MERGE_STATE = "__merge_state__"


class CheckpointRestorer(Service):
    ID = -10

    def __init__(self, scheduler: Scheduler, sharer: Sharer, quiescence: QuiescenceService) -> None:
        super().__init__(scheduler)
        self._sharer, self._quiescence = sharer, quiescence
        # By index, this has what `_take` returned, or None for a destroyed element.
        self._loaded: dict[Family, dict[int, Any]] = {}
        # This has the saved states of each group's elements, by the index that each had.
        self._group_states: dict[Family, dict[int, Any]] = {}
        self._is_same_size = False  # It says whether as many ranks wrote the checkpoint.

    # These run on rank 0.

    async def load_all(self, folder: Path, manifest: Manifest) -> None:
        """Reads and checks everything before `revive` runs any of it, so damage does no harm."""
        shared, moves = [], []
        try:
            if manifest.ranks == self.scheduler.ranks > 1:
                found = await self.reduce(MERGE, "find_moved", str(folder), manifest.chunks)
                moves = [move for own in found.values() for move in own]
            await self.tell_all("load", str(folder), manifest, moves)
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
        self._tell_of_dropped_states(manifest)

    async def revive_all(self, manifest: Manifest) -> None:
        await self.tell_all("revive")
        if manifest.group_states:
            # The saved states already show the effects of the calls that the constructors make.
            await self._quiescence.wait_for_quiet(TIMEOUT_SECONDS)
            await self.tell_all("restore_groups")

    def _tell_of_dropped_states(self, manifest: Manifest) -> None:
        for family in () if self._is_same_size else by_family(manifest.group_states):
            if not hasattr(resident.class_of(family), _MERGE_STATE):
                tell(
                    f"chares: the group {family.label()} starts afresh, as it was saved on "
                    f"{count(manifest.ranks, 'rank')}; define {_MERGE_STATE} to keep its states"
                )

    # These run on every rank.

    def find_moved(self, folder: str, chunks: list[Chunk]) -> dict[int, list[list[int]]]:
        """Lists the chares that this rank saved, and that would otherwise start on another."""
        rank, rank_of = self.scheduler.rank, self.scheduler.placement.rank_of
        refresh(folder)
        moves = [
            [chunk.family.id, index, first, rank]
            for chunk in chunks
            if chunk.rank == rank and chunk.family.kind in (SINGLE, ARRAY) and chunk.family.id
            for index in indices_in(Path(folder), chunk)
            if (first := rank_of(chunk.family, index)) != rank
        ]
        return {rank: moves}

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

    def load(self, folder: str, manifest: Manifest, moves: list[list[int]]) -> None:
        placement, rank = self.scheduler.placement, self.scheduler.rank
        refresh(folder)
        placement.update(moves)
        self._is_same_size = manifest.ranks == self.scheduler.ranks
        for family, own in by_family(manifest.chunks).items():
            if not self._concerns_this_rank(family):
                continue
            with blaming(Path(folder, NAME)):
                take = partial(_take, resident.class_of(family), family)
            if self._is_same_size and family.kind == ARRAY:
                own = [chunk for chunk in own if chunk.rank == rank]
            mine = [0] if family.kind == GROUP else placement.indices_on(family, rank)
            self._loaded[family] = read_family(Path(folder), own, mine, take)
        for family, own in by_family(manifest.group_states).items():
            cls = resident.class_of(family)
            if self._is_same_size or hasattr(cls, _MERGE_STATE):
                own = own[rank :: self.scheduler.ranks]
                self._group_states[family] = read_family(
                    Path(folder), own, [each.first for each in own], partial(_checked_element, cls)
                )

    def unload(self, shared: list[int]) -> None:
        self._loaded.clear()
        self._group_states.clear()
        self.scheduler.placement.moved.clear()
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

    def restore_groups(self) -> None:
        for family in list(self._group_states):
            chare = self.scheduler.roster.members[family.id][self.scheduler.rank]
            for index, parcel in self._group_states.pop(family).items():
                assert chare is not None
                try:
                    state = (
                        unpack_into(chare, parcel) if self._is_same_size else unpack_element(parcel)
                    )
                except UnknownClassError as error:
                    tell(f"chares: {family.label(index)} starts afresh, as it held a {error.name}")
                    continue
                if self._is_same_size:
                    resident.set_state(chare, state)
                else:
                    getattr(chare, _MERGE_STATE)(index, state)

    def _concerns_this_rank(self, family: Family) -> bool:
        scheduler = self.scheduler
        if family.kind == SINGLE:
            return scheduler.placement.rank_of(family, 0) == scheduler.rank
        return family.kind != SHARED


def _take(
    cls: type[resident.Resident], family: Family, index: int, parcel: Parcel
) -> Parcel | resident.Resident | Callable[[], resident.Resident]:
    """A group's arguments; a chare; or, if that would run the program's code, a way to make it."""
    if family.kind == GROUP:
        decode_arguments(parcel)
        return parcel
    _check_state(cls, state := decode_state(parcel))
    make = partial(resident.revive, cls, family, index, state)
    return make if hasattr(cls, "__setstate__") else make()


def _checked_element(cls: type[resident.Resident], _: int, parcel: Parcel) -> Parcel:
    """A class may be missing until the group's constructor has imported it."""
    with contextlib.suppress(UnknownClassError):
        _check_state(cls, unpack_element(parcel))
    return parcel


def _check_state(cls: type[resident.Resident], state: Any) -> None:
    if not hasattr(cls, "__setstate__"):
        is_sound = are_names(state) and state.keys().isdisjoint(resident.Resident.__slots__)
        expect(is_sound, "a state is not a chare's attributes")
