"""Writes a checkpoint: each rank writes the chares that it holds to a part file of its own."""

from collections.abc import Iterator
from pathlib import Path

from chares.runtime import chare_base
from chares.runtime.checkpoints.group_states import pack_element
from chares.runtime.checkpoints.manifest import CheckpointChunk
from chares.runtime.checkpoints.part_files import write_part
from chares.runtime.class_names import unreachable_names
from chares.runtime.codec import Payload, UnsendableError, encode
from chares.runtime.codec.wire import check_code
from chares.runtime.job import supervisor_client
from chares.runtime.job.console import tell
from chares.runtime.placement import GROUP, SHARED, TASKS_ID, ChareCollection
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
        self._warned: set[str] = set()
        self._defined_at_start = unreachable_names()

    # These run on rank 0.

    async def save_all(
        self, folder: Path
    ) -> tuple[int, list[CheckpointChunk], int, list[CheckpointChunk]]:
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
        next_id, chunks, group_states = 0, [], []
        for own_next_id, own_chunks, own_states in await self.ask(None, "save", str(folder), kept):
            next_id = max(next_id, own_next_id)
            chunks += own_chunks
            group_states += own_states
        return next_id, chunks, self.scheduler.ranks, group_states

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
        for number, constructed in chare_table.group_attributes.items():
            if (chare := chare_table.members[number][self.scheduler.rank]) is None:
                continue
            try:
                self._packed_groups[number], holds_anything = pack_element(chare, constructed)
            except Exception as error:
                if not type(chare).__module__.startswith("chares."):
                    faults[type(chare).__name__] = _fault_of_group(error)
            else:
                if holds_anything:
                    stateful.add(number)
        return set(self._packed_groups), stateful, faults

    def save(
        self, folder: str, kept_groups: set[int]
    ) -> tuple[int, list[CheckpointChunk], list[CheckpointChunk]]:
        scheduler = self.scheduler
        packed = self._packed_groups
        self._packed_groups = {}
        collections = [
            collection
            for collection in scheduler.chare_table.collections.values()
            if 0 <= collection.id < TASKS_ID
        ]
        groups = [(x, [(scheduler.rank, packed[x.id])]) for x in collections if x.id in kept_groups]
        collections += [
            ChareCollection(number, SHARED, len(memory), "")
            for number, memory in self._shared_memory.memory.items()
            if scheduler.rank == 0
        ]
        contents = ((collection, self._states(collection)) for collection in collections)
        chunks, states = write_part(refresh(folder), scheduler.rank, contents, groups)
        return scheduler.next_id, chunks, states

    def find_unsavable(self, checked: set[str]) -> dict[int, str]:
        for chare in list(self.scheduler.chare_table.live_chares()):
            collection = chare._chares_collection
            if collection.class_name not in checked and collection.id != TASKS_ID:
                try:
                    if collection.kind == GROUP:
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

    def _states(self, collection: ChareCollection) -> Iterator[tuple[int, Payload]]:
        chare_table = self.scheduler.chare_table
        if collection.kind == SHARED:
            yield 0, Payload(b"", [self._shared_memory.bytes_of(collection.id)])
        elif collection.kind != GROUP:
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
