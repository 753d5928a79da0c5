"""Reads and writes a checkpoint's manifest. docs/checkpoint-format.md describes it."""

import contextlib
import errno
import io
import itertools
import json
import operator
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from chares.runtime.checkpoints.program_identity import ProgramIdentity
from chares.runtime.checkpoints.store import NAME as NAME
from chares.runtime.class_names import UnknownClassError
from chares.runtime.codec.instances import RestoreError
from chares.runtime.errors import InputError
from chares.runtime.job.console import printable
from chares.runtime.placement import (
    ARRAY,
    GROUPS,
    HOST_GROUP,
    MAIN_ID,
    MOST_ELEMENTS,
    SHARED,
    SINGLE,
    SPARSE,
    ChareCollection,
)

FORMAT_VERSION = 2

# Every later version starts its manifest with this line too, whatever else it changes.
_HEADING = re.compile(rb"chares checkpoint ([1-9][0-9]{0,8})\n")
_PART = re.compile(r"part-[0-9]{1,9}")
_LEAST_ENTRY_BYTES = 5  # A chare takes at least this many bytes in the head of a chunk.
_MOST_CHARACTERS = 200
# The file has a key for each field of the manifest and of a chunk. These keys are not the names.
_STORED_KEYS = {"collection": "family"}
_LISTS_OF_CHUNKS = "chunks", "group_states", "notes"


class CheckpointChunk(NamedTuple):
    """A range of a part file. It holds chares of one collection, or a shared array.

    For a group, it holds the constructor's arguments or one element's state.
    """

    collection: ChareCollection
    first: int
    last: int
    part: str
    offset: int
    head_size: int
    size: int
    checksum: str

    @property
    def rank(self) -> int:
        """Returns the rank that wrote the chunk."""
        return int(self.part.removeprefix("part-"))


class Manifest(NamedTuple):
    """The list of a checkpoint's contents, and what identifies the job that wrote it."""

    main: str  # This is the name of the main chare's class.
    job: str  # This has a digest of that name and the arguments, and a count of earlier such jobs.
    earlier_jobs: int  # The program had finished this many jobs in the directory.
    identity: ProgramIdentity
    next_id: int
    chunks: list[CheckpointChunk]
    ranks: int  # This many ranks wrote the checkpoint. It is 0 if the file does not say.
    group_states: list[CheckpointChunk]  # Each holds one element of a group.
    notes: list[CheckpointChunk]  # There may be one, which lists the pins and the saved loops.

    def all_chunks(self) -> list[CheckpointChunk]:
        return [*self.chunks, *self.group_states, *self.notes]

    def digest(self) -> str:
        """Returns a digest that is equal for two checkpoints of the same state."""
        checksums = sorted(chunk.checksum for chunk in self.all_chunks())
        return xxhash.xxh3_64_hexdigest("".join(checksums).encode())


class DamagedCheckpointError(InputError):
    """A checkpoint's file is missing, cut short or corrupt."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"the checkpoint file {path} is damaged ({_brief(reason)})")


class FormatViolationError(ValueError):
    """A checkpoint breaks a rule of its format. `expect` raises it."""


def expect(holds: object, flaw: str) -> None:
    if not holds:
        raise FormatViolationError(flaw)


def is_count(value: object) -> bool:
    """Returns whether the value is an integer from 0 that is safely within 64 bits."""
    return type(value) is int and 0 <= value < 1 << 62


@contextlib.contextmanager
def attributing_errors_to(path: Path) -> Iterator[None]:
    """Reports any error in decoding a file as damage to that file.

    The exceptions are a lack of memory, an unknown class, a missing library, an error in the
    program's own code, and a file that cannot be opened.
    """
    try:
        yield
    except (InputError, MemoryError):
        raise
    except UnknownClassError as error:
        fault = (
            "has not defined; define or import it before chares.run, give a renamed class that "
            "name with @chares.saved_as"
        )
        if error.is_unregistered:
            fault = "has not registered; if you expect it there, call chares.register for it"
        raise InputError(
            f"{path} holds the {error.noun} {_brief(error.name)}, which the program {fault}, or "
            "start again with chares --fresh"
        ) from None
    except (RestoreError, ImportError) as error:
        raise InputError(f"cannot restore {path}: {_brief(str(error))}") from None
    except OSError as error:
        if error.errno in (errno.EIO, errno.ESTALE):
            raise DamagedCheckpointError(path, str(error.strerror)) from None
        raise InputError(f"cannot read the checkpoint file {path} ({error.strerror})") from None
    except FormatViolationError as error:
        raise DamagedCheckpointError(path, str(error)) from None
    except Exception as error:
        reason = f"it cannot be decoded: {str(error) or type(error).__name__}"
        raise DamagedCheckpointError(path, reason) from None


@contextlib.contextmanager
def reading(path: Path) -> Iterator[io.BufferedReader]:
    with attributing_errors_to(path):
        expect(path.is_file(), "it is missing")
        with path.open("rb") as file:
            yield file


def write_manifest(folder: Path, manifest: Manifest) -> None:
    body = manifest._asdict()
    for key in _LISTS_OF_CHUNKS:
        body[key] = [
            {_STORED_KEYS.get(name, name): value for name, value in chunk._asdict().items()}
            for chunk in body[key]
        ]
    text = f"chares checkpoint {FORMAT_VERSION}\n{json.dumps(body)}\n"
    with (folder / NAME).open("w", encoding="ascii") as file:
        file.write(f"{text}{xxhash.xxh3_64_hexdigest(text.encode())}\n")
        file.flush()
        os.fsync(file.fileno())


def check_version(folder: Path) -> int:
    """Returns the format's version. It is read first, as a later one may change the checksum."""
    path = folder / NAME
    with reading(path) as file:
        heading = _HEADING.fullmatch(file.readline(64))
        if heading is None:
            raise FormatViolationError("it does not start as a manifest does")
    if (version := int(heading[1])) > FORMAT_VERSION:
        raise InputError(
            f"{path} has checkpoint format version {version}, and this release reads up to version "
            f"{FORMAT_VERSION}; upgrade chares, or choose another directory with --dir"
        )
    return version


def read_manifest(folder: Path) -> Manifest:
    """Reads and checks a manifest. Its sizes are backed by bytes on disk, and safe to allocate."""
    version = check_version(folder)
    with reading(folder / NAME) as file:
        heading = file.readline()
        body = file.readline()
        checksum = file.read(64)
        digest = xxhash.xxh3_64_hexdigest(heading + body)
        expect(checksum == f"{digest}\n".encode(), "its checksum does not match")
        values = json.loads(body)
        if version == 1 and type(values) is dict:
            values |= {"ranks": 0, "group_states": [], "notes": []}
        values = _fields(Manifest, values)
        for key in _LISTS_OF_CHUNKS:
            expect(type(values[key]) is list, "its chunks are no list")
            values[key] = list(map(_chunk, values[key]))
        manifest = Manifest(**values)
        _check_identity(manifest.identity)
        _check_collections(manifest)
        _check_group_states(manifest)
        ends = _ends_of_parts(manifest.all_chunks())
    for part, end in ends.items():
        with reading(folder / part) as file:
            expect(file.seek(0, os.SEEK_END) >= end, "it is cut short")
    return manifest


def by_collection(chunks: list[CheckpointChunk]) -> dict[ChareCollection, list[CheckpointChunk]]:
    """Groups the chunks by collection, in the order of the collections' ids."""
    collections: dict[ChareCollection, list[CheckpointChunk]] = {}
    for chunk in sorted(chunks, key=lambda each: (each.collection.id, each.first)):
        collections.setdefault(chunk.collection, []).append(chunk)
    return collections


def entries_of(collection: ChareCollection) -> int:
    return collection.size if collection.kind == ARRAY else 1


def checked_collection(values: Any) -> ChareCollection:
    types = [int, int, int, str, list]
    expect(type(values) is list and list(map(type, values)) == types, "a collection is malformed")
    number, kind, size, _, shape = collection = ChareCollection.of(values)
    sizes = {SINGLE: (1, 1), ARRAY: (1, MOST_ELEMENTS), SHARED: (1, 1 << 62)}
    sizes |= dict.fromkeys([*GROUPS, SPARSE], (0, 0))
    expect(is_count(number) and kind in sizes, "a collection has no such id or kind")
    expect(sizes[kind][0] <= size <= sizes[kind][1], "a collection cannot have its size")
    if shape:
        expect(kind == ARRAY and all(map(is_count, shape)), "a collection's shape is malformed")
        left = size
        for extent in shape:  # Dividing avoids the extents' product, which could be vast.
            left = left // extent if extent and left % extent == 0 else 0
        expect(left == 1, "a collection's shape does not give its size")
    return collection


def _fields(cls: type, values: Any) -> dict[str, Any]:
    """Returns the checked fields of `cls`. Other keys are ignored, so a release can add some."""
    expect(type(values) is dict, "it is not laid out as a manifest is")
    fields = {}
    for name, kind in cls.__annotations__.items():
        key = _STORED_KEYS.get(name, name)
        value = fields[name] = values.get(key)
        if kind is int:
            is_sound = is_count(value)
        elif kind is str:
            is_sound = type(value) is str
        else:
            is_sound = value is not None
        expect(is_sound, f"its field {key} is missing or malformed")
    return fields


def _chunk(values: Any) -> CheckpointChunk:
    values = _fields(CheckpointChunk, values)
    chunk = CheckpointChunk(**values | {"collection": checked_collection(values["collection"])})
    expect(_PART.fullmatch(chunk.part), "a chunk is in no part file")
    expect(_LEAST_ENTRY_BYTES < chunk.head_size <= chunk.size, "a chunk cannot have its head")
    return chunk


def _check_identity(identity: Any) -> None:
    is_sound = type(identity) is dict and all(
        type(digests) is list and set(map(type, digests)) == {str} for digests in identity.values()
    )
    expect(is_sound, "its field identity is malformed")


def _check_collections(manifest: Manifest) -> None:
    collections = by_collection(manifest.chunks)
    numbers = [collection.id for collection in collections]
    expect(
        ChareCollection(MAIN_ID, SINGLE, 1, manifest.main) in collections, "it has no main chare"
    )
    expect(len(set(numbers)) == len(numbers), "two collections have one id")
    expect(max(numbers) < manifest.next_id, "a collection's id was never given out")
    for collection, chunks in collections.items():
        is_inside = all(each.first <= each.last < entries_of(collection) for each in chunks)
        expect(is_inside, "a chunk is outside its collection")
        heads = sum(chunk.head_size for chunk in chunks)
        expect(entries_of(collection) * _LEAST_ENTRY_BYTES <= heads, "an array outgrows its chunks")
        expect(
            collection.kind in (ARRAY, SPARSE) or len(chunks) == 1, "a collection is saved twice"
        )
        if collection.kind == SHARED:
            expect(chunks[0].size - heads == collection.size, "a shared array has two sizes")


def _check_group_states(manifest: Manifest) -> None:
    is_known = not manifest.ranks or all(x.rank < manifest.ranks for x in manifest.all_chunks())
    expect(is_known, "a chunk is in the part of no rank")
    groups = {chunk.collection for chunk in manifest.chunks if chunk.collection.kind in GROUPS}
    for collection, own in by_collection(manifest.group_states).items():
        is_whole = (len(own) == manifest.ranks or collection.kind == HOST_GROUP) and all(
            each.first == each.last == index for index, each in enumerate(own)
        )
        expect(collection in groups and is_whole, "a group does not have one state for each rank")
    is_sound = all((x.collection.kind, x.first, x.last) == (SINGLE, 0, 0) for x in manifest.notes)
    expect(is_sound, "its notes are malformed")


def _ends_of_parts(chunks: list[CheckpointChunk]) -> dict[str, int]:
    ordered = sorted(chunks, key=operator.attrgetter("part", "offset"))
    for one, following in itertools.pairwise(ordered):
        is_apart = one.part != following.part or one.offset + one.size <= following.offset
        expect(is_apart, "two chunks overlap")
    return {chunk.part: chunk.offset + chunk.size for chunk in ordered}


def _brief(text: str) -> str:
    if len(text) > _MOST_CHARACTERS:
        text = text[:_MOST_CHARACTERS] + "…"
    return printable(text)
