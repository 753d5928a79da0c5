"""Checkpoint files. docs/architecture.md describes the format.

Every rank writes its chares to a part file of its own, in chunks. Rank 0 then lists the chunks in
a manifest, and renames the folder: until that rename, the previous checkpoint is the current one.
"""

import contextlib
import errno
import io
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, BinaryIO

import msgpack
import numpy as np
import xxhash

from chares.runtime.buffers import Buffer
from chares.runtime.codec import Parcel
from chares.runtime.errors import InputError
from chares.runtime.job.directory import discard
from chares.runtime.job.identity import Identity

FORMAT_VERSION = 1
_KEPT = 2

# A rank reads each chunk that holds any of its chares, so chunks are kept small.
_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class Chunk:
    """The saved states of some of one family's chares, a group's arguments, or a shared array."""

    family: list[Any]
    first: int
    last: int
    part: str
    offset: int
    head_size: int
    size: int
    checksum: str


@dataclass(frozen=True)
class Manifest:
    main: str  # the name of its class
    job: str  # a digest of that and its arguments, and how many such jobs came before
    earlier_jobs: int  # that the program had finished in this directory
    identity: Identity
    next_id: int
    chunks: list[Chunk]

    def digest(self) -> str:
        """Equal for two checkpoints of one state."""
        checksums = sorted(chunk.checksum for chunk in self.chunks)
        return xxhash.xxh3_64_hexdigest("".join(checksums).encode())


class DamageError(InputError):
    pass


def damaged(path: Path, reason: str) -> DamageError:
    return DamageError(f"the checkpoint file {path} is damaged ({reason})")


class Checkpoints:
    """The numbered checkpoints in a run's directory. Only rank 0 writes them."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @staticmethod
    def of(directory: Path) -> "Checkpoints":
        return Checkpoints(directory / "checkpoints")

    def of_earlier(self, job: str) -> "Checkpoints":
        """Those of a job that the program has finished once, and repeats after a restart."""
        name = f"earlier-{job}"
        return self if self.root.name == name else Checkpoints(self.root / name)

    def newest_first(self) -> list[Path]:
        numbered = [path for path in self.root.glob("*") if path.name.isdecimal()]
        return sorted(numbered, key=lambda path: -int(path.name))

    def begin(self) -> Path:
        """The name is new each time, so a rank that was taken for dead cannot write into it."""
        self.drop_drafts()
        draft = self.root / f"draft-{uuid.uuid4().hex[:8]}"
        draft.mkdir(parents=True)
        return draft

    def drop_drafts(self) -> None:
        for draft in self.root.glob("draft*"):
            shutil.rmtree(draft, ignore_errors=True)

    def commit(self, draft: Path, manifest: Manifest) -> Path:
        body = json.dumps({"version": FORMAT_VERSION, **asdict(manifest)})
        with (draft / "manifest").open("w", encoding="ascii") as file:
            file.write(f"{body}\n{xxhash.xxh3_64_hexdigest(body.encode())}\n")
            file.flush()
            os.fsync(file.fileno())
        _sync_folder(draft)
        numbers = (path.name.removeprefix("damaged-") for path in self.root.iterdir())
        last = max((int(number) for number in numbers if number.isdecimal()), default=0)
        final = draft.rename(self.root / str(last + 1))
        _sync_folder(self.root)
        for stale in self.newest_first()[_KEPT:]:
            shutil.rmtree(stale.rename(self.root / f"draft-was-{stale.name}"))
        return final

    def set_aside(self, folder: Path) -> None:
        """It is kept until the job ends, in case the fault was the file system's, and passes."""
        folder.rename(folder.with_name(f"damaged-{folder.name}"))

    def retire(self, job: str) -> None:
        if (earlier := self.of_earlier(job)) is not self:
            for folder in reversed(self.newest_first()):
                earlier.root.mkdir(exist_ok=True)
                folder.rename(earlier.root / folder.name)

    def discard_retired(self) -> None:
        if not self.newest_first():
            self.discard()

    def discard(self) -> None:
        discard(self.root)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[io.BufferedReader]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        if error.errno not in (errno.EIO, errno.ESTALE):
            raise
        raise damaged(path, str(error.strerror)) from None


def read_manifest(folder: Path) -> Manifest:
    path = folder / "manifest"
    if not path.is_file():
        raise damaged(path, "it is missing")
    with _reading(path) as file:
        body, _, checksum = file.read().rstrip().rpartition(b"\n")
    if xxhash.xxh3_64_hexdigest(body).encode() != checksum:
        raise damaged(path, "its checksum does not match")
    fields = json.loads(body)
    if fields["version"] > FORMAT_VERSION:
        raise InputError(
            f"{folder} has checkpoint format {fields['version']}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade chares, or start again with chares --fresh"
        )
    chunks = [Chunk(**chunk) for chunk in fields["chunks"]]
    del fields["version"]
    return Manifest(**fields | {"chunks": chunks})


def write_part(
    path: Path, families: Iterable[tuple[list[Any], Iterable[tuple[int, Parcel]]]]
) -> list[Chunk]:
    with path.open("wb") as file:
        chunks = [
            _write_chunk(file, path.name, family, states)
            for family, members in families
            for states in _chunked(members)
        ]
        file.flush()
        os.fsync(file.fileno())
    return chunks


def read_chunk(
    folder: Path,
    chunk: Chunk,
    allocate: Callable[[int], Buffer] = lambda size: np.empty(size, np.uint8),
) -> list[tuple[int, Parcel]]:
    path = folder / Path(chunk.part).name
    if not path.is_file() or path.stat().st_size < chunk.offset + chunk.size:
        raise damaged(path, "it is missing or cut short")
    with _reading(path) as file:
        file.seek(chunk.offset)
        head = file.read(chunk.head_size)
        # The head gives the sizes of the arrays, so it is checked before they are allocated.
        if xxhash.xxh3_64_hexdigest(head) != chunk.checksum:
            raise damaged(path, "its checksum does not match")
        states = []
        for index, data, arrays in msgpack.unpackb(head):
            buffers = [allocate(size) for size, _ in arrays]
            for buffer, (_, checksum) in zip(buffers, arrays, strict=True):
                file.readinto(buffer.data)
                if xxhash.xxh3_64_intdigest(buffer.data) != checksum:
                    raise damaged(path, "an array's checksum does not match")
            states.append((index, Parcel(data, buffers)))
    return states


def _chunked(members: Iterable[tuple[int, Parcel]]) -> Iterator[list[tuple[int, Parcel]]]:
    states, size = [], 0
    for index, parcel in members:
        states.append((index, parcel))
        size += parcel.size()
        if size >= _CHUNK_BYTES:
            yield states
            states, size = [], 0
    if states:
        yield states


def _write_chunk(
    file: BinaryIO, part: str, family: list[Any], states: list[tuple[int, Parcel]]
) -> Chunk:
    def summary(parcel: Parcel) -> list[tuple[int, int]]:
        return [(len(buffer), xxhash.xxh3_64_intdigest(buffer.data)) for buffer in parcel.buffers]

    head = msgpack.packb([(index, parcel.data, summary(parcel)) for index, parcel in states])
    offset = file.tell()
    file.write(head)
    for _, parcel in states:
        for buffer in parcel.buffers:
            file.write(buffer.data)
    indices = [index for index, _ in states]
    checksum = xxhash.xxh3_64_hexdigest(head)
    size = file.tell() - offset
    return Chunk(family, min(indices), max(indices), part, offset, len(head), size, checksum)


def _sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
