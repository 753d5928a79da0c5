"""What a checkpoint says about chares beyond their states: which are pinned, and which had loops.

A loop is a method that was waiting in `at_sync`. Its call is saved only if nobody was waiting for
the result, as `main` will make any other call again.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from chares.runtime.checkpoints.manifest import CheckpointChunk, attributing_errors_to, expect
from chares.runtime.checkpoints.part_files import read_chunk
from chares.runtime.checkpoints.state_decoding import decode_state
from chares.runtime.codec import encode, wire
from chares.runtime.keys import checked_key
from chares.runtime.marshalling import unpack_arguments
from chares.runtime.placement import Address
from chares.runtime.sync_points import is_at_sync, saved_call

if TYPE_CHECKING:
    from chares.runtime.scheduler import Scheduler

# Each note is the addresses of some chares, a method, its arguments and its keywords. A loop whose
# call is not saved has None for its arguments.
Note = tuple[list[Address], str, list[Any] | None, dict[str, Any]]

PINNED = ""  # A note with this for its method lists pinned chares.


def notes_of(scheduler: "Scheduler", unawaited_methods: set[str]) -> list[Note]:
    notes: dict[tuple[str, int], Note] = {}
    for task in filter(is_at_sync, scheduler.runner.tasks):
        packed = task.call[4]["arguments"] if type(task.call[4]) is dict else task.call[4]
        is_saved = task.token is None or task.method in unawaited_methods
        # The elements that one broadcast reached share their arguments, and so share a note.
        if (key := (task.method, id(packed) if is_saved else 0)) not in notes:
            args, kwargs = unpack_arguments(packed, shared=True) if is_saved else ((), {})
            notes[key] = [], task.method, list(args) if is_saved else None, kwargs
        notes[key][0].append((task.chare._chares_collection.id, task.chare._chares_index))
    pinned = list(scheduler.chare_table.pinned)
    return [*notes.values(), *([(pinned, PINNED, [], {})] if pinned else [])]


def read_notes(folder: Path, chunks: list[CheckpointChunk]) -> list[Note]:
    notes: list[Note] = []
    for chunk in chunks:
        with attributing_errors_to(folder / chunk.part):
            for _, payload in read_chunk(folder, chunk):
                notes += decode_state(payload)
            for addresses, method, args, kwargs in notes:
                is_call = isinstance(args, list | None) and wire.are_names(kwargs)
                expect(is_call and not method.startswith("_"), "a note is malformed")
                addresses[:] = [(int(number), checked_key(key)) for number, key in addresses]
    return notes


def apply_notes(scheduler: "Scheduler", notes: list[Note]) -> None:
    """Pins this rank's chares, and queues their loops, which first wait for a sync."""
    members = scheduler.chare_table.members
    for addresses, method, args, kwargs in notes:
        own = [x for x in addresses if members.get(x[0], {}).get(x[1]) is not None]
        if method == PINNED:
            scheduler.chare_table.pinned.update(own)
            continue
        scheduler.sync_points.interrupted.update((number, method) for number, _ in addresses)
        if own and args is not None:
            arguments = encode([args, kwargs])
            scheduler.queue.extend(saved_call(*address, method, arguments) for address in own)
