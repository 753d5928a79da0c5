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
from chares.learners.data import unpacking

_LONGEST_LINK = 4096


@dataclass(frozen=True)
class Member:
    """An entry that is not a folder. A device or a pipe has neither contents nor a link."""

    path: PurePosixPath
    contents: IO[bytes] | None = None
    link: str | None = None  # where it leads, from the top of the archive


def is_archive(path: Path) -> bool:
    with _reading(str(path)), path.open("rb") as file:
        if unpacking.packing_of(file) != "zst":
            return tarfile.is_tarfile(path) or zipfile.is_zipfile(path)
        with unpacking.uncompressed(file) as plain:
            return plain.read(unpacking.HEAD_BYTES)[257:262] == b"ustar"


def names_in(name: str, archive: Path, inside: PurePosixPath) -> list[PurePosixPath]:
    """The paths of the members below the folder `inside`, relative to it."""
    with _reading(name):
        paths = [member.path for member in _members(name, archive)]
    return [path.relative_to(inside) for path in paths if inside in path.parents]


def unpack(name: str, archive: Path, inside: PurePosixPath, target: Path) -> Path:
    """Copies the folder `inside` the archive to below `target`, and returns the copy's path.

    Nothing is written outside `target`, and no link that is made there leads out of it.
    """

    def is_wanted(path: PurePosixPath) -> bool:
        return inside in path.parents

    with _reading(name):
        others = _extract(name, archive, target, is_wanted)
        needed = [x for x in others if is_wanted(x.path) or inside.is_relative_to(x.path)]
        if specials := [x for x in needed if not x.contents and _destination(x) is None]:
            fault = "a link out of the archive" if specials[0].link else "not a file"
            raise InputError(
                f"{name}/{specials[0].path} is {fault}; remove it, or pack the files that links "
                "lead to, as tar --dereference does"
            )
        if any(member.link for member in needed):  # a link may lead to any part of the archive
            _extract(name, archive, target, lambda path: not is_wanted(path))
            for member in others:
                _link(member, target)
    if not (target / inside).is_dir():
        held = ", ".join(sorted({member.path.parts[0] for member in others})[:10]) or "nothing"
        raise InputError(f"{name} has no folder {inside}; it holds {held}")
    return target / inside


def _extract(
    name: str, archive: Path, target: Path, is_wanted: Callable[[PurePosixPath], bool]
) -> list[Member]:
    """Copies the wanted files, and returns all the other members."""
    others = []
    for member in _members(name, archive):
        if member.contents and is_wanted(member.path):
            (copy := target / member.path).parent.mkdir(parents=True, exist_ok=True)
            with copy.open("wb") as file:
                shutil.copyfileobj(member.contents, file)
        else:
            others.append(member)
    return others


def _destination(member: Member) -> PurePosixPath | None:
    """Where a link leads, if that is within the archive."""
    if member.link is None:
        return None
    path = PurePosixPath(posixpath.normpath(member.link))
    return None if path.is_absolute() or ".." in path.parts else path


def _link(member: Member, target: Path) -> None:
    copy, destination = target / member.path, _destination(member)
    if destination is not None and not os.path.lexists(copy):
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.symlink_to(target.absolute() / destination)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each format and compression library has errors of its own
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        reason = str(error).partition("\n")[0].rstrip(":")
        raise InputError(
            f"{name} is not a folder, nor a whole tar or zip archive ({reason}); copy it again, "
            "or unpack it yourself"
        ) from None


def _members(name: str, archive: Path) -> Iterator[Member]:
    for member in (_zipped if zipfile.is_zipfile(archive) else _tarred)(name, archive):
        if ".." in member.path.parts:
            raise InputError(
                f"{name} holds {member.path}, which leads out of it; pack it again from a folder "
                "that holds all its files"
            )
        if member.path.parts:
            yield member


def _zipped(name: str, archive: Path) -> Iterator[Member]:
    with zipfile.ZipFile(archive) as zipped:
        entries = [entry for entry in zipped.infolist() if not entry.is_dir()]
        size = sum(entry.file_size for entry in entries)
        unpacking.check_growth(name, archive.stat().st_size, size)
        for entry in entries:
            path = PurePosixPath(entry.filename.lstrip("/"))
            with zipped.open(entry) as contents:
                if stat.S_ISLNK(entry.external_attr >> 16):
                    yield Member(
                        path, link=str(path.parent / os.fsdecode(contents.read(_LONGEST_LINK)))
                    )
                else:
                    yield Member(path, contents)


def _tarred(name: str, archive: Path) -> Iterator[Member]:
    packed, size = archive.stat().st_size, 0
    with _open_tar(archive) as tar:
        for member in tar:
            unpacking.check_growth(name, packed, size := size + max(member.size, 0))
            path = PurePosixPath(member.name.lstrip("/"))
            if member.isfile():
                yield Member(path, tar.extractfile(member))
            elif member.issym():
                yield Member(path, link=str(path.parent / member.linkname))
            elif member.islnk():
                yield Member(path, link=member.linkname.lstrip("/"))
            elif not member.isdir():
                yield Member(path)


@contextmanager
def _open_tar(archive: Path) -> Iterator[tarfile.TarFile]:
    with archive.open("rb") as file:
        if unpacking.packing_of(file) == "zst":  # which tarfile reads only from Python 3.14
            with unpacking.uncompressed(file) as plain, tarfile.open(None, "r|", plain) as tar:
                yield tar
        else:
            with tarfile.open(fileobj=file) as tar:
                yield tar
