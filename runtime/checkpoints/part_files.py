"""Reads and writes part files, which hold one rank's chares in separately readable chunks."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgpack
import numpy as np
import xxhash

from chares.runtime.buffers import Buffer
from chares.runtime.checkpoints.manifest import (
    NAME,
    CheckpointChunk,
    attributing_errors_to,
    expect,
    is_count,
    reading,
)
from chares.runtime.codec.wire import Payload, check_structure
from chares.runtime.keys import Index, checked_key
from chares.runtime.placement import ARRAY, SHARED, SPARSE, ChareCollection

T = TypeVar("T")
# Each state comes with its chare's index. A sparse array also has one empty state at the index
# None, so that it is saved even if it has no elements.
States = Iterable[tuple[Index, Payload]]

# A rank reads each chunk that holds any of its chares, so chunks are kept small.
_CHUNK_BYTES = 1 << 20


def write_part(
    folder: Path, rank: int, *sections: Iterable[tuple[ChareCollection, States]]
) -> list[list[CheckpointChunk]]:
    """Writes one rank's part file, and returns the chunks of each section."""
    part = f"part-{rank}"
    with (folder / part).open("wb") as file:
        chunks = [
            [
                _write_chunk(file, part, collection, states)
                for collection, members in collections
                for states in _chunked(members)
            ]
            for collections in sections
        ]
        file.flush()
        os.fsync(file.fileno())
    return chunks


def indices_in(folder: Path, chunk: CheckpointChunk) -> list[Index]:
    """Returns the indices of a chunk's chares, reading only the chunk's head."""
    with reading(folder / chunk.part) as file:
        return [index for index, _, _ in _read_head(file, chunk) if index is not None]


def read_collection(
    folder: Path,
    chunks: list[CheckpointChunk],
    indices: Sequence[int],
    take: Callable[[int, Payload], T],
) -> dict[int, T | None]:
    """Calls `take` on the state at each of these ascending indices. A destroyed one gives None."""
    taken: dict[int, T | None] = dict.fromkeys(indices)
    missing = set(indices)
    for chunk in chunks:
        if indices and indices[0] <= chunk.last and chunk.first <= indices[-1]:
            with attributing_errors_to(folder / chunk.part):
                for index, payload in read_chunk(folder, chunk):
                    if index in taken:
                        expect(index in missing, "a chare is saved twice")
                        missing.remove(index)
                        taken[index] = take(index, payload) if payload.data else None
    with attributing_errors_to(folder / NAME):
        expect(not missing, "a chare is in no chunk")
    return taken


def read_sparse_array(
    folder: Path,
    chunks: list[CheckpointChunk],
    is_wanted: Callable[[Index], bool],
    take: Callable[[Index, Payload], T],
) -> dict[Index, T | None]:
    """Calls `take` on the state at each key that is wanted, and reads no other state's arrays."""
    taken: dict[Index, T | None] = {}
    for chunk in chunks:
        states = read_chunk(folder, chunk, is_wanted=lambda x: x is not None and is_wanted(x))
        with attributing_errors_to(folder / chunk.part):
            for key, payload in states:
                expect(key not in taken, "a chare is saved twice")
                taken[key] = take(key, payload)
    return taken


def read_chunk(
    folder: Path,
    chunk: CheckpointChunk,
    allocate: Callable[[int], Buffer] = lambda size: np.empty(size, np.uint8),
    is_wanted: Callable[[Index], bool] = lambda index: True,
) -> list[tuple[Index, Payload]]:
    """Reads and checks a chunk's states. The chunk must come from `read_manifest`."""
    with reading(folder / chunk.part) as file:
        entries = _read_head(file, chunk)
    # A placement rule may be asked here, and its errors are not the file's.
    choices = [is_wanted(index) for index, _, _ in entries]
    with reading(folder / chunk.part) as file:
        file.seek(chunk.offset + chunk.head_size)
        states = []
        for (index, data, arrays), is_chosen in zip(entries, choices, strict=True):
            if not is_chosen:
                file.seek(sum(size for size, _ in arrays), os.SEEK_CUR)
                continue
            buffers = [allocate(size) for size, _ in arrays]
            for buffer, (size, checksum) in zip(buffers, arrays, strict=True):
                expect(file.readinto(buffer.data) == size, "it is cut short")
                is_intact = xxhash.xxh3_64_intdigest(buffer.data) == checksum
                expect(is_intact, "an array's checksum does not match")
            states.append((index, Payload(data, buffers)))
    return states


def _read_head(file: BinaryIO, chunk: CheckpointChunk) -> Any:
    file.seek(chunk.offset)
    head = file.read(chunk.head_size)
    expect(xxhash.xxh3_64_hexdigest(head) == chunk.checksum, "its checksum does not match")
    check_structure(head)
    entries = msgpack.unpackb(head, unicode_errors="surrogatepass")
    kind = chunk.collection.kind
    total = 0
    expect(type(entries) is list and entries, "a chunk's head is no list of chares")
    for entry in entries:
        is_entry = type(entry) is list and list(map(type, entry[1:])) == [bytes, list]
        expect(
            is_entry and (kind == SPARSE or type(entry[0]) is int), "a chunk's head is malformed"
        )
        index, data, arrays = entry
        if kind != SPARSE:
            expect(chunk.first <= index <= chunk.last, "a chare is outside its chunk")
        elif index is not None:
            entry[0] = checked_key(_with_tuples(index))
        for array in arrays:
            is_pair = type(array) is list and len(array) == 2 and is_count(array[0])
            expect(is_pair, "an array's size is malformed")
            total += array[0]
        if kind == SHARED:
            expect(len(entries) == len(arrays) == 1 and not data, "a shared array is malformed")
        else:
            expect(data or ((kind == ARRAY or index is None) and not arrays), "a state is missing")
    expect(total == chunk.size - chunk.head_size, "its arrays do not fill their chunk")
    return entries


def _with_tuples(key: object) -> object:
    return tuple(map(_with_tuples, key)) if type(key) is list else key


def _chunked(members: States) -> Iterator[list[tuple[Index, Payload]]]:
    states, size = [], 0
    for index, payload in members:
        states.append((index, payload))
        size += payload.size()
        if size >= _CHUNK_BYTES:
            yield states
            states, size = [], 0
    if states:
        yield states


def _write_chunk(
    file: BinaryIO, part: str, collection: ChareCollection, states: list[tuple[Index, Payload]]
) -> CheckpointChunk:
    def summary(payload: Payload) -> list[tuple[int, int]]:
        return [(len(buffer), xxhash.xxh3_64_intdigest(buffer.data)) for buffer in payload.buffers]

    entries = [(index, payload.data, summary(payload)) for index, payload in states]
    head = msgpack.packb(entries, unicode_errors="surrogatepass")
    offset = file.tell()
    file.write(head)
    for _, payload in states:
        for buffer in payload.buffers:
            file.write(buffer.data)
    indices = [0] if collection.kind == SPARSE else [index for index, _ in states]
    checksum = xxhash.xxh3_64_hexdigest(head)
    size = file.tell() - offset
    return CheckpointChunk(
        collection, min(indices), max(indices), part, offset, len(head), size, checksum
    )
