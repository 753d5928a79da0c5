"""Restores a checkpoint onto any number of ranks."""

import contextlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from chares.runtime import chare_base
from chares.runtime.checkpoints.group_states import unpack_element, unpack_into
from chares.runtime.checkpoints.manifest import (
    NAME,
    CheckpointChunk,
    DamagedCheckpointError,
    Manifest,
    attributing_errors_to,
    by_collection,
    expect,
)
from chares.runtime.checkpoints.notes import Note, apply_notes, read_notes
from chares.runtime.checkpoints.part_files import (
    indices_in,
    read_chunk,
    read_collection,
    read_sparse_array,
)
from chares.runtime.checkpoints.state_decoding import decode_arguments, decode_state
from chares.runtime.class_names import UnknownClassError
from chares.runtime.codec.wire import Payload, are_names
from chares.runtime.job.console import count, tell
from chares.runtime.keys import Index
from chares.runtime.placement import (
    ARRAY,
    GROUP,
    GROUPS,
    SHARED,
    SINGLE,
    SPARSE,
    ChareCollection,
    Move,
)
from chares.runtime.reductions import MERGE
from chares.runtime.run_directory.nfs import refresh
from chares.runtime.scheduler import Scheduler
from chares.runtime.services import TIMEOUT_SECONDS, Service
from chares.runtime.services.quiescence import QuiescenceService
from chares.runtime.services.shared_memory import SharedMemoryService

_MERGE_STATE = "__merge_state__"


class CheckpointRestorer(Service):
    """Reads a checkpoint in two phases: it checks everything, and then rebuilds the chares."""

    ID = -10

    def __init__(
        self,
        scheduler: Scheduler,
        shared_memory: SharedMemoryService,
        quiescence: QuiescenceService,
    ) -> None:
        super().__init__(scheduler)
        self._shared_memory, self._quiescence = shared_memory, quiescence
        # By index, this has what `_decode_chare` returned, or None for a destroyed element.
        self._loaded: dict[ChareCollection, dict[Index, Any]] = {}
        # This has the saved states of each group's elements, by the index that each had.
        self._group_states: dict[ChareCollection, dict[int, Any]] = {}
        self._resized: set[ChareCollection] = set()  # These groups had another size when saved.
        self._notes: list[Note] = []

    # These run on rank 0.

    async def load_all(self, folder: Path, manifest: Manifest) -> None:
        """Reads and checks a whole checkpoint but runs none of its code, so damage does no harm."""
        shared, moves = [], []
        try:
            if manifest.ranks == self.scheduler.ranks > 1:
                found = await self.reduce(MERGE, "find_moved", str(folder), manifest.chunks)
                moves = [move for own in found.values() for move in own]
            await self.call_all("load", str(folder), manifest, moves)
            for chunk in manifest.chunks:
                if (collection := chunk.collection).kind == SHARED:
                    shared.append(collection.id)
                    leaders = await self._shared_memory.create(collection.id, collection.size)
                    await self.call_all("load_shared", leaders, str(folder), chunk)
        except DamagedCheckpointError:
            await self.call_all("unload", shared)
            raise
        # This comes before any `__setstate__` or constructor runs, as those may create and call
        # chares.
        await self.call_all("prepare", manifest.next_id, manifest.chunks)
        self._warn_of_dropped_states(manifest)

    async def rebuild_all(self, manifest: Manifest) -> None:
        await self.call_all("revive")
        if manifest.group_states:
            # The saved states already show the effects of the calls that the constructors make.
            await self._quiescence.wait_for_quiet(TIMEOUT_SECONDS)
            await self.call_all("restore_groups")
        if manifest.notes:
            await self.call_all("restore_notes")

    def _warn_of_dropped_states(self, manifest: Manifest) -> None:
        for collection, own in by_collection(manifest.group_states).items():
            if collection in self._resized and not hasattr(
                chare_base.class_of(collection), _MERGE_STATE
            ):
                size = count(len(own), "rank" if collection.kind == GROUP else "host")
                tell(
                    f"chares: the group {collection.label()} starts afresh, as it was saved on "
                    f"{size}; define {_MERGE_STATE} to keep its states"
                )

    # These run on every rank.

    def find_moved(self, folder: str, chunks: list[CheckpointChunk]) -> dict[int, list[Move]]:
        """Lists the chares that this rank saved, and that would otherwise start on another."""
        rank, rank_of = self.scheduler.rank, self.scheduler.placement.rank_of
        refresh(folder)
        moves = [
            (chunk.collection.id, index, first, rank)
            for chunk in chunks
            if chunk.rank == rank
            and chunk.collection.kind in (SINGLE, ARRAY, SPARSE)
            and chunk.collection.id
            for index in indices_in(Path(folder), chunk)
            if (first := rank_of(chunk.collection, index)) != rank
        ]
        return {rank: moves}

    def prepare(self, next_id: int, chunks: list[CheckpointChunk]) -> None:
        scheduler = self.scheduler
        # Ids begin again at a multiple of the rank count, above every id in the checkpoint.
        scheduler.chare_table.restored_below = next_id + (-next_id) % scheduler.ranks
        scheduler.creation.next_id = scheduler.chare_table.restored_below + scheduler.rank
        for collection in {chunk.collection for chunk in chunks}:
            if self._concerns_this_rank(collection):
                scheduler.chare_table.expect(collection.id)

    def load_shared(self, leaders: list[int], folder: str, chunk: CheckpointChunk) -> None:
        if self.scheduler.rank in leaders:
            memory = self._shared_memory.bytes_of(chunk.collection.id)
            read_chunk(Path(folder), chunk, allocate=lambda _: memory)

    def load(self, folder: str, manifest: Manifest, moves: list[Move]) -> None:
        placement, rank = self.scheduler.placement, self.scheduler.rank
        refresh(folder)
        placement.update(moves)
        self._notes = read_notes(Path(folder), manifest.notes)
        for collection, own in by_collection(manifest.chunks).items():
            if not self._concerns_this_rank(collection):
                continue
            with attributing_errors_to(Path(folder, NAME)):
                take = partial(_decode_chare, chare_base.class_of(collection), collection)
            if manifest.ranks == self.scheduler.ranks and collection.kind in (ARRAY, SPARSE):
                own = [chunk for chunk in own if chunk.rank == rank]
            if collection.kind == SPARSE:
                is_mine = partial(self._is_placed_here, collection)
                self._loaded[collection] = read_sparse_array(Path(folder), own, is_mine, take)
                continue
            mine = [0] if collection.kind in GROUPS else placement.indices_on(collection, rank)
            self._loaded[collection] = read_collection(Path(folder), own, mine, take)
        for collection, own in by_collection(manifest.group_states).items():
            cls, size = chare_base.class_of(collection), placement.size(collection)
            if len(own) != size:
                self._resized.add(collection)
                if not hasattr(cls, _MERGE_STATE):
                    continue
            for index in placement.indices_on(collection, rank):
                mine = range(index, len(own), size)
                self._group_states[collection] = read_collection(
                    Path(folder), own[index::size], mine, partial(_checked_element, cls)
                )

    def unload(self, shared: list[int]) -> None:
        self._loaded.clear()
        self._group_states.clear()
        self._resized.clear()
        self.scheduler.placement.moved.clear()
        for number in shared:
            self._shared_memory.free(number)

    def revive(self) -> None:
        for collection in list(self._loaded):
            states = self._loaded.pop(collection)
            if collection.kind in GROUPS:
                self.scheduler.creation.construct(collection, states[0])
                continue
            members = self.scheduler.chare_table.register(collection)
            members.update(dict.fromkeys(states))
            for index in list(states):
                if (chare := states.pop(index)) is not None:
                    members[index] = chare if isinstance(chare, chare_base.ChareBase) else chare()

    def restore_groups(self) -> None:
        for collection in list(self._group_states):
            [chare] = self.scheduler.chare_table.members[collection.id].values()
            is_same_size = collection not in self._resized
            for index, payload in self._group_states.pop(collection).items():
                assert chare is not None
                try:
                    state = unpack_into(chare, payload) if is_same_size else unpack_element(payload)
                except UnknownClassError as error:
                    name = collection.label(index)
                    tell(f"chares: {name} starts afresh, as it held a {error.name}")
                    continue
                if is_same_size:
                    chare_base.set_state(chare, state)
                else:
                    getattr(chare, _MERGE_STATE)(index, state)

    def restore_notes(self) -> None:
        apply_notes(self.scheduler, self._notes)
        self._notes = []

    def _is_placed_here(self, collection: ChareCollection, key: Index) -> bool:
        return self.scheduler.placement.rank_of(collection, key) == self.scheduler.rank

    def _concerns_this_rank(self, collection: ChareCollection) -> bool:
        scheduler = self.scheduler
        if collection.kind == SINGLE:
            return scheduler.placement.rank_of(collection, 0) == scheduler.rank
        return collection.kind != SHARED


def _decode_chare(
    cls: type[chare_base.ChareBase], collection: ChareCollection, index: Index, payload: Payload
) -> Payload | chare_base.ChareBase | Callable[[], chare_base.ChareBase]:
    """Decodes a chare, or checks a group's arguments.

    If making the chare would run the program's `__setstate__`, it returns a function that makes it
    later.
    """
    if collection.kind in GROUPS:
        decode_arguments(payload)
        return payload
    state = decode_state(payload)
    _check_state(cls, state)
    make = partial(chare_base.from_state, cls, collection, index, state)
    return make if hasattr(cls, "__setstate__") else make()


def _checked_element(cls: type[chare_base.ChareBase], _: int, payload: Payload) -> Payload:
    """Checks a group element's state, unless it needs a class that the constructor may import."""
    with contextlib.suppress(UnknownClassError):
        _check_state(cls, unpack_element(payload))
    return payload


def _check_state(cls: type[chare_base.ChareBase], state: Any) -> None:
    if not hasattr(cls, "__setstate__"):
        is_sound = are_names(state) and state.keys().isdisjoint(chare_base.ChareBase.__slots__)
        expect(is_sound, "a state is not a chare's attributes")
