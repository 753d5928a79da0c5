"""Lists and unpacks tar and zip archives, with the links that they hold."""

import errno
import os
import posixpath
import shutil
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from chares import InputError
from chares.learners.data import file_types

_LONGEST_LINK = 4096


@dataclass(frozen=True)
class ArchiveEntry:
    """An entry of an archive, other than a folder. A device or a pipe has no contents or link."""

    path: PurePosixPath
    contents: IO[bytes] | None = None
    link: str | None = None  # A link's target is relative to the top of the archive.


def is_archive(path: Path) -> bool:
    with _reporting_errors(str(path)), path.open("rb") as file:
        if file_types.compression_of(file) != "zst":
            return tarfile.is_tarfile(path) or zipfile.is_zipfile(path)
        with file_types.decompressed(file) as plain:
            return plain.read(file_types.HEAD_BYTES)[257:262] == b"ustar"


def names_in(name: str, archive: Path, inside: PurePosixPath) -> list[PurePosixPath]:
    """Lists the archive's files below the folder `inside`, by paths relative to that folder."""
    with _reporting_errors(name):
        paths = [member.path for member in _entries(name, archive)]
    return [path.relative_to(inside) for path in paths if inside in path.parents]


def unpack(name: str, archive: Path, inside: PurePosixPath, target: Path) -> Path:
    """Copies the folder `inside` the archive to below `target`, and returns the copy's path.

    Nothing is written outside `target`, and no link that is made there leads out of it.
    """

    def is_wanted(path: PurePosixPath) -> bool:
        return inside in path.parents

    with _reporting_errors(name):
        others = _extract(name, archive, target, is_wanted)
        needed = [x for x in others if is_wanted(x.path) or inside.is_relative_to(x.path)]
        if specials := [x for x in needed if not x.contents and _destination(x) is None]:
            fault = "a link out of the archive" if specials[0].link else "not a file"
            raise InputError(
                f"{name}/{specials[0].path} is {fault}; remove it, or pack the files that links "
                "lead to, as tar --dereference does"
            )
        if any(member.link for member in needed):  # A link may lead to any part of the archive.
            _extract(name, archive, target, lambda path: not is_wanted(path))
            for member in others:
                _link(member, target)
    if not (target / inside).is_dir():
        held = ", ".join(sorted({member.path.parts[0] for member in others})[:10]) or "nothing"
        raise InputError(f"{name} has no folder {inside}; it holds {held}")
    return target / inside


def _extract(
    name: str, archive: Path, target: Path, is_wanted: Callable[[PurePosixPath], bool]
) -> list[ArchiveEntry]:
    """Copies the wanted files, and returns all the other members."""
    others = []
    for member in _entries(name, archive):
        if member.contents and is_wanted(member.path):
            (copy := target / member.path).parent.mkdir(parents=True, exist_ok=True)
            with copy.open("wb") as file:
                shutil.copyfileobj(member.contents, file)
        else:
            others.append(member)
    return others


def _destination(member: ArchiveEntry) -> PurePosixPath | None:
    """Returns a link's target, or None if that lies outside the archive."""
    if member.link is None:
        return None
    path = PurePosixPath(posixpath.normpath(member.link))
    return None if path.is_absolute() or ".." in path.parts else path


def _link(member: ArchiveEntry, target: Path) -> None:
    copy, destination = target / member.path, _destination(member)
    if destination is not None and not os.path.lexists(copy):
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.symlink_to(target.absolute() / destination)


@contextmanager
def _reporting_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each format and compression library has its own errors.
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        reason = str(error).partition("\n")[0].rstrip(":")
        raise InputError(
            f"{name} is not a folder, nor a whole tar or zip archive ({reason}); copy it again, "
            "or unpack it yourself"
        ) from None


def _entries(name: str, archive: Path) -> Iterator[ArchiveEntry]:
    entries = _zip_entries if zipfile.is_zipfile(archive) else _tar_entries
    for member in entries(name, archive):
        if ".." in member.path.parts:
            raise InputError(
                f"{name} holds {member.path}, which leads out of it; pack it again from a folder "
                "that holds all its files"
            )
        if member.path.parts:
            yield member


def _zip_entries(name: str, archive: Path) -> Iterator[ArchiveEntry]:
    with zipfile.ZipFile(archive) as zipped:
        entries = [entry for entry in zipped.infolist() if not entry.is_dir()]
        size = sum(entry.file_size for entry in entries)
        file_types.check_compression_ratio(name, archive.stat().st_size, size)
        for entry in entries:
            path = PurePosixPath(entry.filename.lstrip("/"))
            with zipped.open(entry) as contents:
                if stat.S_ISLNK(entry.external_attr >> 16):
                    target = os.fsdecode(contents.read(_LONGEST_LINK))
                    yield ArchiveEntry(path, link=str(path.parent / target))
                else:
                    yield ArchiveEntry(path, contents)


def _tar_entries(name: str, archive: Path) -> Iterator[ArchiveEntry]:
    packed, size = archive.stat().st_size, 0
    with _open_tar(archive) as tar:
        for member in tar:
            file_types.check_compression_ratio(name, packed, size := size + max(member.size, 0))
            path = PurePosixPath(member.name.lstrip("/"))
            if member.isfile():
                yield ArchiveEntry(path, tar.extractfile(member))
            elif member.issym():
                yield ArchiveEntry(path, link=str(path.parent / member.linkname))
            elif member.islnk():
                yield ArchiveEntry(path, link=member.linkname.lstrip("/"))
            elif not member.isdir():
                yield ArchiveEntry(path)


@contextmanager
def _open_tar(archive: Path) -> Iterator[tarfile.TarFile]:
    with archive.open("rb") as file:
        if file_types.compression_of(file) == "zst":  # tarfile reads this only from Python 3.14.
            with file_types.decompressed(file) as plain, tarfile.open(None, "r|", plain) as tar:
                yield tar
        else:
            with tarfile.open(fileobj=file) as tar:
                yield tar
