"""Files that are written whole or not at all, and never changed afterwards.

Any host may have written one, so these functions `refresh` it first. The exception is `read_json`,
which planning calls far too often. Only rank 0 writes those records, and a job starts with a fresh
view of its directory.
"""

import functools
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from chares import InputError, milestone, refresh
from chares.learners.data.replacement import replacing_output

T = TypeVar("T")

DRAFT = re.compile(r"\..+\.[0-9a-f]{8}\.draft")
_STAGE = re.compile(r"(.+)-[0-9a-f]{16}")
_ALIGNMENT = 64
_STANDARD = ["/dev/stdin", "/dev/stdout", "/dev/stderr"]
_PACKINGS = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}
# A mapping holds a file descriptor, which is too dear for a file smaller than this.
_MAP_FROM_BYTES = 1 << 18


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft's path. If the block ends well, the draft takes the place of `path`.

    This is for the files of a cache or a spool. A user's file goes through `replacing_output`.
    """
    draft = refresh(path.parent) / (f".{path.name}.{uuid.uuid4().hex[:8]}.draft")
    try:
        yield draft
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(path)
        # The name leaves out the fingerprint, since some stages get another at every start.
        if stage := _STAGE.fullmatch(path.parent.name):
            milestone(f"{path.parent.parent.name}/{stage[1]}/{path.name}")
    finally:
        draft.unlink(missing_ok=True)


def unwritten(paths: Iterable[str | Path]) -> list[bool]:
    """Whether each file has yet to be written. It lists their folders, since an NFS client that is
    asked for a name by itself remembers that the name was missing."""
    names = functools.cache(lambda x: set(os.listdir(x)) if refresh(x).is_dir() else set())
    return [path.name not in names(path.parent) for path in map(Path, paths)]


def is_stream(path: Path) -> bool:
    """A device, a pipe, or a descriptor that the shell has opened."""
    is_descriptor = re.fullmatch(r"/dev/std\w+|/(dev|proc/\w+)/fd/\d+", os.path.abspath(path))
    return bool(is_descriptor) or (path.exists() and not path.is_file())


def openable(path: Path, access: int) -> Path | int:
    """The path; or a copy of the standard stream that it names, where that cannot be opened again.
    A socket cannot, nor another user's pipe, as `sudo -u` leaves them."""
    if str(path) in _STANDARD and (path.is_socket() or not os.access(path, access)):
        return os.dup(_STANDARD.index(str(path)))
    return path


@contextmanager
def writing(path: Path, as_named: bool = True) -> Iterator[IO[bytes]]:
    """A user's output file, which is replaced whole; or a stream, which cannot be. It is compressed
    if its name says so, since the readers go by that."""
    from xopen import xopen

    streams, packing = is_stream(path), _PACKINGS.get(path.suffix) if as_named else None
    try:
        with (
            nullcontext(path) if streams else replacing_output(path) as draft,
            open(openable(draft, os.W_OK), "ab" if streams else "wb") as file,
            xopen(file, "wb", format=packing, threads=0) if packing else nullcontext(file) as out,
        ):
            yield out
    except BrokenPipeError:
        raise
    except OSError as error:
        failure = InputError(f"cannot write {path} ({error.strerror})")
        failure.exit_status = 1
        raise failure from None


def write_json(path: Path, value: object) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(value), encoding="ascii")


def read_json(path: Path) -> Any:
    """None if there is no such file."""
    return json.loads(path.read_bytes()) if path.is_file() else None


def copy_file(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing_output(target) as draft:
        shutil.copyfile(source, draft)


def write_arrays(
    path: Path,
    arrays: Mapping[str, Iterable[NDArray[Any]] | NDArray[Any] | None],
    notes: object = None,
) -> None:
    """Writes flat arrays end to end, then an index. An array may come as a stream of parts."""
    index = {}
    with replacing(path) as draft, draft.open("wb") as file:
        for name, parts in arrays.items():
            file.write(bytes(-file.tell() % _ALIGNMENT))
            start = file.tell()
            for part in [parts] if isinstance(parts, np.ndarray) else parts or ():
                file.write(np.ascontiguousarray(part).data)
                index[name] = part.dtype.str, start, file.tell()
        trailer = json.dumps([index, notes]).encode()
        file.write(trailer + len(trailer).to_bytes(8, "little"))


def map_arrays(path: Path) -> tuple[dict[str, NDArray[Any]], Any]:
    """The arrays and notes of `write_arrays`. Only what is then read takes up memory."""
    large = refresh(path).stat().st_size >= _MAP_FROM_BYTES
    contents = np.asarray(np.memmap(path, mode="r")) if large else np.fromfile(path, np.uint8)
    trailer = int.from_bytes(contents[-8:].tobytes(), "little")
    index, notes = json.loads(contents[-8 - trailer : -8].tobytes())
    arrays = {name: contents[start:stop].view(kind) for name, (kind, start, stop) in index.items()}
    return arrays, notes


def from_json(kind: type[T], fields: dict[str, Any]) -> T:
    """Undoes `dataclasses.asdict`."""
    import dacite

    return dacite.from_dict(kind, fields, dacite.Config(check_types=False))
