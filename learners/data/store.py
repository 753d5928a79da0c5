"""Writes files atomically, so that each is either whole or absent, and reads them back.

Any host may have written one, so these functions `refresh` it first. The exception is `read_json`,
which planning calls far too often. Only rank 0 writes those records, and a job starts with a fresh
view of its directory.
"""

import contextlib
import errno
import functools
import json
import mmap
import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

import chares
from chares import InputError, milestone, refresh

T = TypeVar("T")
# Only the code that wrote a file knows the types in its JSON, and the dtypes of its arrays.
Json = Any
Array = NDArray[Any]

DRAFT = re.compile(r"\..+\.[0-9a-f]{8}\.draft")
_STAGE = re.compile(r"(.+)-[0-9a-f]{16}")
_ALIGNMENT = 64
_STANDARD_STREAMS = ["/dev/stdin", "/dev/stdout", "/dev/stderr"]
_COMPRESSIONS = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}
# A mapping holds a file descriptor, which costs too much for a file smaller than this.
_MAP_FROM_BYTES = 1 << 18


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft's path. If the block ends well, the draft takes the place of `path`.

    This is for the files of a cache or a spool. A user's file goes through `replacing_output`.
    """
    draft = refresh(path.parent) / f".{path.name}.{os.urandom(4).hex()}.draft"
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
    """Returns whether each file has yet to be written. It lists their folders, since an NFS client
    that is asked for one name remembers that the name was missing."""
    names = functools.cache(lambda x: set(os.listdir(x)) if refresh(x).is_dir() else set())
    return [path.name not in names(path.parent) for path in map(Path, paths)]


def is_stream(path: Path) -> bool:
    """Returns whether a path is a device, a pipe, or a descriptor that the shell has opened."""
    is_descriptor = re.fullmatch(r"/dev/std\w+|/(dev|proc/\w+)/fd/\d+", os.path.abspath(path))
    return bool(is_descriptor) or (path.exists() and not path.is_file())


def openable(path: Path, access: int) -> Path | int:
    """Returns the path, or a duplicate descriptor if it names a standard stream that cannot be
    opened again. That is so for a socket, and for another user's pipe after `sudo -u`."""
    if str(path) in _STANDARD_STREAMS and (path.is_socket() or not os.access(path, access)):
        return os.dup(_STANDARD_STREAMS.index(str(path)))
    return path


@contextmanager
def writing(path: Path, as_named: bool = True) -> Iterator[IO[bytes]]:
    """Opens a user's output for writing. A file is replaced atomically, and a stream appended to.
    With `as_named`, the output is compressed if its suffix says so."""
    compression = _COMPRESSIONS.get(path.suffix) if as_named else None
    try:
        with ExitStack() as stack:
            mode = "ab" if is_stream(path) else "wb"
            draft = path if mode == "ab" else stack.enter_context(replacing_output(path))
            file: IO[bytes] = stack.enter_context(open(openable(draft, os.W_OK), mode))
            if compression:
                from xopen import xopen

                file = stack.enter_context(xopen(file, "wb", format=compression, threads=0))
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        failure = InputError(f"cannot write {path} ({error.strerror})")
        failure.exit_status = 1
        raise failure from None


def write_through(file: IO[bytes], chunks: Iterable[bytes | memoryview]) -> None:
    """Writes chunks, and has the system start on the large ones, so that `fsync` waits less."""
    for chunk in chunks:
        if (size := file.write(chunk)) >= _MAP_FROM_BYTES and file.seekable():
            # Linux writes changed pages out on this advice, and drops only those that are clean.
            with contextlib.suppress(OSError):
                os.posix_fadvise(file.fileno(), file.tell() - size, size, os.POSIX_FADV_DONTNEED)


def write_json(path: Path, value: object) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(value), encoding="ascii")


def read_json(path: Path) -> Json:
    """Returns a file's parsed JSON, or None if there is no such file."""
    return json.loads(path.read_bytes()) if path.is_file() else None


def copy_file(source: Path, target: Path, *, may_move: bool = False) -> None:
    """Copies a finished file of a run to a user's output, which may be a stream."""
    if is_stream(target):
        with writing(target, as_named=False) as file, source.open("rb") as built:
            return shutil.copyfileobj(built, file)
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing_output(target) as draft:
        (shutil.move if may_move else shutil.copyfile)(source, draft)


def write_arrays(
    path: Path,
    arrays: Mapping[str, Iterable[Array] | Array | None] | Iterator[tuple[str, Array]],
    notes: object = None,
) -> None:
    """Writes flat arrays end to end, then an index. An array may come as a stream of parts."""
    index = {}
    with replacing(path) as draft, draft.open("wb") as file:
        for name, parts in arrays.items() if isinstance(arrays, Mapping) else arrays:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            start = file.tell()
            for part in [parts] if isinstance(parts, np.ndarray) else parts or ():
                write_through(file, [np.ascontiguousarray(part).data])
                index[name] = part.dtype.str, start, file.tell()
        trailer = json.dumps([index, notes]).encode()
        file.write(trailer + len(trailer).to_bytes(8, "little"))


def map_arrays(path: Path) -> tuple[dict[str, Array], Json]:
    """Returns the arrays and notes that `write_arrays` wrote. A large file is memory-mapped."""
    with refresh(path).open("rb") as file:
        if os.fstat(file.fileno()).st_size >= _MAP_FROM_BYTES:
            contents = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
        else:
            contents = np.fromfile(file, np.uint8)
    trailer = int.from_bytes(contents[-8:].tobytes(), "little")
    index, notes = json.loads(contents[-8 - trailer : -8].tobytes())
    arrays = {name: contents[start:stop].view(kind) for name, (kind, start, stop) in index.items()}
    return arrays, notes


def release_pages(array: Array) -> None:
    """Takes the file behind an array of `map_arrays` out of this process's resident memory.

    The array stays valid, and the pages stay in the system's cache for as long as there is room.
    """
    owner: object = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if isinstance(owner, mmap.mmap) and memoryview(owner).readonly:  # No change can be lost.
        owner.madvise(mmap.MADV_DONTNEED)


def from_json(kind: type[T], fields: dict[str, Json]) -> T:
    """Rebuilds a dataclass from the dict that `dataclasses.asdict` made of it."""
    import dacite

    return dacite.from_dict(kind, fields, dacite.Config(check_types=False))


# A draft is named after a temporary folder, which lives exactly as long as the draft's writer.
_DRAFT = re.compile(r"\..*(?P<folder>\.chares-temp-[\w-]+)\.draft", re.DOTALL)
_ACL = "system.posix_acl_access"
_LONGEST_STEM = 50  # With this many characters, a draft's name fits in 255 bytes.


@contextlib.contextmanager
def replacing_output(path: Path) -> Iterator[Path]:
    """Yields an empty draft, which takes the place of the file at `path` if the block ends well.

    A link is followed, and stays a link. The draft of a file that exists is private until it is
    complete, and then gets that file's permissions.
    """
    target = Path(os.path.realpath(path))
    with chares.temporary_directory(target.parent) as folder:
        _remove_abandoned_drafts(target.parent)
        draft = target.with_name(f".{target.name[:_LONGEST_STEM]}{folder.name}.draft")
        try:
            draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
            usual = stat.S_IMODE(draft.stat().st_mode)
            yield draft
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            _give_permissions(draft, target, usual)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _remove_abandoned_drafts(parent: Path) -> None:
    with contextlib.suppress(OSError):  # The folder may be one that can be written but not listed.
        for draft in filter(None, map(_DRAFT.fullmatch, os.listdir(parent))):
            if not os.path.lexists(parent / draft["folder"]):
                with contextlib.suppress(OSError):
                    (parent / draft.string).unlink()


def _give_permissions(draft: Path, target: Path, usual: int) -> None:
    """Gives the draft the target's owner, group, access control list and mode."""
    mode = usual
    with contextlib.suppress(FileNotFoundError):
        old = target.stat()
        mode = stat.S_IMODE(old.st_mode)
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with contextlib.suppress(OSError):  # Only root can give a file to just anyone.
                os.chown(draft, owner, group)
        if draft.stat().st_gid == old.st_gid:
            _copy_acl(target, draft)
        else:  # The members of another group get no more than everyone does.
            mode &= ~0o070 | (mode & 0o007) << 3
    try:
        draft.chmod(mode)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP):  # Some file systems have no modes.
            raise


def _copy_acl(source: Path, draft: Path) -> None:
    with contextlib.suppress(OSError):  # It may have inherited one from its folder.
        os.removexattr(draft, _ACL)
    with contextlib.suppress(OSError):
        os.setxattr(draft, _ACL, os.getxattr(source, _ACL))
