"""Writes a checkpoint: each rank writes the chares that it holds to a part file of its own."""

import itertools
from pathlib import Path
from typing import Any

from chares.runtime import chare_base
from chares.runtime.checkpoints.group_states import pack_element
from chares.runtime.checkpoints.notes import Note, notes_of
from chares.runtime.checkpoints.part_files import States, write_part
from chares.runtime.class_names import unreachable_names
from chares.runtime.codec import Payload, UnsendableError, encode
from chares.runtime.codec.wire import check_code
from chares.runtime.job import supervisor_client
from chares.runtime.job.console import tell
from chares.runtime.placement import GROUPS, MAIN_ID, SHARED, SPARSE, TASKS_ID, ChareCollection
from chares.runtime.reductions import MERGE
from chares.runtime.run_directory.nfs import refresh
from chares.runtime.scheduler import Scheduler
from chares.runtime.services import Service
from chares.runtime.services.shared_memory import SharedMemoryService

_NO_STATE = Payload(b"", [])  # A destroyed element is saved as this.


class CheckpointSaver(Service):
    """Encodes each rank's chares, to save them or to find early that one cannot be saved."""

    ID = -2

    def __init__(self, scheduler: Scheduler, shared_memory: SharedMemoryService) -> None:
        super().__init__(scheduler)
        self._shared_memory = shared_memory
        self._packed_groups: dict[int, Payload] = {}  # During a save, it has them by id.
        self._notes: list[Note] = []  # During a save, rank 0 has every rank's.
        self._warned: set[str] = set()
        self._defined_at_start = unreachable_names()

    # These run on rank 0.

    async def save_all(self, folder: Path) -> tuple[Any, ...]:
        """Writes all the parts of a quiet job. Returns the manifest's fields from `next_id` on."""
        kept: set[int] = set()
        if self.scheduler.chare_table.group_arguments:
            savable, stateful, faults = zip(*await self.ask(None, "pack_groups"), strict=True)
            for group, fault in (each for own in faults for each in own.items()):
                if group not in self._warned:
                    self._warned.add(group)
                    loss = f"the group {group} would start afresh after a restart"
                    tell(f"chares: warning: {loss}, as {fault}")
            # A group is restored whole or not at all, since its elements may depend on each other.
            kept = set.intersection(*savable) & set.union(*stateful)
        unawaited = set(await self.reduce(MERGE, "list_unawaited_methods"))
        notes = await self.reduce(MERGE, "list_notes", unawaited)
        self._notes = [note for own in notes.values() for note in own]
        next_ids, *sections = zip(*await self.ask(None, "save", str(folder), kept), strict=True)
        chunks, group_states, of_notes = ([*itertools.chain(*each)] for each in sections)
        return max(next_ids), chunks, self.scheduler.ranks, group_states, of_notes

    async def can_save_all(self, checked: set[str]) -> bool:
        """Returns whether all states can be encoded, skipping the `checked` classes."""
        return not await self.reduce(MERGE, "find_unsavable", checked)

    # These run on every rank.

    def pack_groups(self) -> tuple[set[int], set[int], dict[str, str]]:
        """Returns the groups whose elements here can be saved, those that hold anything, and why
        each of the program's other groups cannot be saved."""
        chare_table = self.scheduler.chare_table
        stateful, faults = set(), {}
        self._packed_groups = {}
        # A rank that has no element of a host group raises no objection to saving that.
        elsewhere = {x for x in chare_table.group_arguments if not chare_table.members[x]}
        for number, constructed in chare_table.group_attributes.items():
            [chare] = chare_table.members[number].values()
            if chare is None:
                continue
            try:
                self._packed_groups[number], holds_anything = pack_element(chare, constructed)
            except Exception as error:
                if not type(chare).__module__.startswith("chares."):
                    faults[type(chare).__name__] = _fault_of_group(error)
            else:
                if holds_anything:
                    stateful.add(number)
        return elsewhere | set(self._packed_groups), stateful, faults

    def list_unawaited_methods(self) -> dict[str, None]:
        futures = self.scheduler.replies.expected.values()
        return {x.source[2]: None for x in futures if type(x.source) is tuple and not x.watchers}

    def list_notes(self, unawaited_methods: set[str]) -> dict[int, list[Note]]:
        notes = notes_of(self.scheduler, unawaited_methods)
        return {self.scheduler.rank: notes} if notes else {}

    def save(self, folder: str, kept_groups: set[int]) -> tuple[Any, ...]:
        """Returns this rank's next id, and the chunks of chares, of groups' states and of notes."""
        scheduler = self.scheduler
        packed = self._packed_groups
        self._packed_groups = {}
        collections = [
            collection
            for collection in scheduler.chare_table.collections.values()
            if 0 <= collection.id < TASKS_ID
        ]
        groups = [
            (each, [(index, packed[each.id]) for index in scheduler.chare_table.members[each.id]])
            for each in collections
            if each.id in kept_groups
        ]
        notes = []
        if self._notes:
            payload, self._notes = encode(self._notes), []
            _check_code(payload, "an argument", "a method that waits in at_sync")
            notes = [(scheduler.chare_table.collections[MAIN_ID], [(0, payload)])]
        collections += [
            ChareCollection(number, SHARED, len(memory), "")
            for number, memory in self._shared_memory.memory.items()
            if scheduler.rank == 0
        ]
        contents = ((collection, self._states(collection)) for collection in collections)
        sections = write_part(refresh(folder), scheduler.rank, contents, groups, notes)
        return scheduler.creation.next_id, *sections

    def find_unsavable(self, checked: set[str]) -> dict[int, str]:
        for chare in list(self.scheduler.chare_table.live_chares()):
            collection = chare._chares_collection
            if collection.class_name not in checked and collection.id != TASKS_ID:
                try:
                    if collection.kind in GROUPS:
                        self._arguments(collection)
                    else:
                        self._pack(chare)
                except Exception:
                    return {self.scheduler.rank: chare_base.label(chare)}
        return {}

    def _pack(self, chare: chare_base.ChareBase) -> Payload:
        """Encodes a chare. Under a supervisor, it refuses a class that a restart could not find."""
        payload = chare_base.pack_state(chare)
        _check_code(payload, "the state", chare_base.label(chare))
        if not supervisor_client.config:
            return payload
        for name in unreachable_names() - self._defined_at_start:
            if name == chare._chares_collection.class_name or encode(name).data in payload.data:
                raise TypeError(
                    f"{chare_base.label(chare)} cannot be saved, since a restart would not find "
                    f"the class {name}; define it at the top level of a module, under its own name"
                )
        return payload

    def _states(self, collection: ChareCollection) -> States:
        chare_table = self.scheduler.chare_table
        if collection.kind == SHARED:
            yield 0, Payload(b"", [self._shared_memory.bytes_of(collection.id)])
        elif collection.kind not in GROUPS:
            if collection.kind == SPARSE and self.scheduler.rank == 0:
                yield None, _NO_STATE
            for index, chare in chare_table.members[collection.id].items():
                yield index, _NO_STATE if chare is None else self._pack(chare)
        elif self.scheduler.rank == 0:
            yield 0, self._arguments(collection)

    def _arguments(self, group: ChareCollection) -> Payload:
        arguments = self.scheduler.chare_table.group_arguments[group.id]
        if not isinstance(arguments, Payload):
            return encode([list(arguments), {}])
        _check_code(arguments, "an argument", f"the group {group.label()}")
        return arguments


def _check_code(payload: Payload, part: str, owner: str) -> None:
    try:
        check_code(payload)
    except UnsendableError as error:
        raise error.named(part, f"of {owner}") from None


def _fault_of_group(error: Exception) -> str:
    if not isinstance(error, UnsendableError):
        return f"its state cannot be saved ({error})"
    path = error.path.removeprefix("[0]")  # The state is the first of two things that are saved.
    return f"its state{path} {error.reason}, or define __getstate__"
