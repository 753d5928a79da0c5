"""Reads a folder a class, and a file an example, from disk or from inside an archive."""

import errno
import glob
import io
import os
import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

import xxhash

from chares import InputError
from chares.learners.data import source, unpacking
from chares.learners.data.row import Row
from chares.learners.data.span import LONGEST_LINE, undecodable

_LITTER = ("Thumbs.db", "desktop.ini", "__MACOSX")


@dataclass(frozen=True)
class FolderPiece:
    root: str
    files: list[str]


@dataclass(frozen=True)
class Folders(source.PathSource, source.Source):
    """Without `labelled`, files directly in the folder count too, and so does a lone file."""

    labelled: bool = True

    def size(self) -> int:
        root, _ = self._locate()
        if not root.is_dir():
            return source.unpacked_size(root)
        return sum((root / name).stat().st_size for name in self._files(root))

    def files(self) -> list[Path]:
        root, _ = self._locate()
        return [root / name for name in self._files(root)] if root.is_dir() else [root]

    def can_be_reread(self) -> bool:
        return source.can_be_reread(self._locate()[0])

    def fingerprint(self, spool: Path) -> str:
        root, inside = self._locate()
        if root.is_dir():
            files = [(name, source.digest_of(root / name)) for name in self._files(root)]
        else:
            files = [(str(inside), source.digest_of(source.seekable(root, spool)))]
        return xxhash.xxh3_64_hexdigest(ascii([self.options(), files]).encode())

    def split(self, spool: Path) -> list[FolderPiece]:
        root, _ = self._locate()
        if not (
            self.labelled or root.is_dir() or _is_archive(lone := source.seekable(root, spool))
        ):
            return [FolderPiece(str(lone.parent), [lone.name])]
        root, names = self.unpacked(spool)
        sizes = {name: (root / name).stat().st_size for name in names}
        if not sizes:
            raise InputError(f"{self.path} has no examples: expected a folder of files a class")
        limit = source.piece_bytes(sum(sizes.values()))
        pieces, filled = [], limit
        for name, size in sizes.items():
            if filled >= limit:
                pieces.append(FolderPiece(str(root), []))
                filled = 0
            pieces[-1].files.append(name)
            filled += size
        return pieces

    def examples(self, piece: FolderPiece) -> Iterator[tuple[int, Row]]:
        for position, name in enumerate(piece.files):
            text = self._text(Path(piece.root, name), piece, position)
            label = name.partition("/")[0] if "/" in name else None
            yield position, Row({"label": label, "text": text, "name": name})

    def place(self, piece: FolderPiece, position: int) -> str:
        name = piece.files[position]
        return self.path if Path(self.path).name == name else str(Path(self.path, name))

    def unpacked(self, spool: Path) -> tuple[Path, list[str]]:
        """The folder, or a copy of it from its archive; and the names of its files."""
        root, inside = self._locate()
        if not root.is_dir():
            target = source.spooled(spool, root, inside)
            root = _unpack(self._name(root), source.seekable(root, spool), inside, target)
        return root, self._files(root)

    def names(self) -> list[str]:
        """Of the files, without unpacking any."""
        root, inside = self._locate()
        if root.is_dir():
            return self._files(root)
        with _reading(self._name(root)):
            paths = [path for path, _ in _members(self._name(root), root)]
        names = [str(path.relative_to(inside)) for path in paths if _is_within(path, inside)]
        return sorted(name for name in names if "/" in name or not self.labelled)

    def _name(self, archive: Path) -> str:
        return str(self if self.path == "-" else archive)

    def _text(self, path: Path, piece: FolderPiece, position: int) -> str:
        where, contents = self.place(piece, position), bytearray()
        try:
            with source.opened(path) as file:
                for chunk in unpacking.chunks_of(where, file):
                    if len(contents) + len(chunk) > LONGEST_LINE:
                        raise InputError(
                            f"{where} is past the limit of {LONGEST_LINE >> 20} MiB for one "
                            "example; shorten or remove it"
                        )
                    contents += chunk
            text = contents.decode(self.encoding or "utf-8").removeprefix("\ufeff")
        except UnicodeError as error:
            unpacking.check_is_text(where, bytes(contents[: unpacking.HEAD_BYTES]))
            raise undecodable(where, 0, error) from None
        except unpacking.DamageError as error:
            raise InputError(f"{where}: {error}") from None
        return io.StringIO(text, newline=None).read() if "\r" in text else text

    def _locate(self) -> tuple[Path, PurePosixPath]:
        """The folder or the archive, and the rest of the path inside the archive."""
        if self.path == "-":
            return Path("/dev/stdin"), PurePosixPath()
        for path in self.candidates():
            if path.exists():
                return path, PurePosixPath()
            for archive in path.parents:
                if archive.exists() and not archive.is_dir():
                    return archive, PurePosixPath(path.relative_to(archive))
        if glob.escape(self.path) != self.path:
            raise InputError(
                f"{self} is a glob; name the one folder that holds those of the classes"
            )
        raise self.not_found("folder")

    def _files(self, root: Path) -> list[str]:
        """Links are followed, except back to a folder on the way there."""
        found, above = [], {str(root): {os.path.realpath(root)}}
        for folder, folders, files in os.walk(root, followlinks=True):
            visited = above.pop(folder)
            reals = {name: os.path.realpath(Path(folder, name)) for name in folders}
            folders[:] = [x for x in folders if _is_content(x) and reals[x] not in visited]
            above |= {os.path.join(folder, name): visited | {reals[name]} for name in folders}
            prefix = Path(folder).relative_to(root)
            for name in filter(_is_content, files) if prefix.parts or not self.labelled else ():
                found.append(f"{prefix.as_posix()}/{name}".removeprefix("./"))
                if not os.path.isfile(os.path.join(folder, name)):
                    where = Path(self.path, found[-1])
                    raise InputError(f"{where} is a broken link, or not a file; remove it")
        return sorted(found)


def _is_content(name: str) -> bool:
    return not name.startswith(".") and name not in _LITTER


def _is_within(path: PurePosixPath, inside: PurePosixPath) -> bool:
    # ".." starts with a dot, so this also keeps every copy inside its target.
    return path.is_relative_to(inside) and all(map(_is_content, path.parts))


def _is_archive(path: Path) -> bool:
    with _reading(str(path)):
        return tarfile.is_tarfile(path) or zipfile.is_zipfile(path)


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


def _unpack(name: str, archive: Path, inside: PurePosixPath, target: Path) -> Path:
    tops = set[str]()
    with _reading(name):
        for path, contents in _members(name, archive):
            tops.update(path.parts[:1])
            if _is_within(path, inside) and path != inside:
                copy = target / path.relative_to(inside)
                copy.parent.mkdir(parents=True, exist_ok=True)
                with copy.open("wb") as file:
                    shutil.copyfileobj(contents, file)
    if not target.is_dir():
        held = ", ".join(sorted(tops)[:10]) or "nothing"
        raise InputError(f"{name} has no folder {inside}; it holds {held}")
    return target


def _members(name: str, archive: Path) -> Iterator[tuple[PurePosixPath, IO[bytes]]]:
    """Both formats give a file's size before its contents."""
    packed, size = archive.stat().st_size, 0
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            entries = [entry for entry in zipped.infolist() if not entry.is_dir()]
            unpacking.check_growth(name, packed, sum(entry.file_size for entry in entries))
            for entry in entries:
                with zipped.open(entry) as contents:
                    yield PurePosixPath(entry.filename.lstrip("/")), contents
        return
    with tarfile.open(archive) as tar:
        for member in tar:
            unpacking.check_growth(name, packed, size := size + max(member.size, 0))
            if member.isfile() and (extracted := tar.extractfile(member)):
                yield PurePosixPath(member.name.lstrip("/")), extracted
