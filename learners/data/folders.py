"""Reads a folder a class, and a file an example, from disk or from inside an archive."""

import lzma
import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

import xxhash

from chares import InputError
from chares.learners.data import source
from chares.learners.data.row import Row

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
        if root.is_file():
            return source.unpacked_size(root)
        return sum((root / name).stat().st_size for name in self._files(root))

    def fingerprint(self, spool: Path) -> str:
        root, inside = self._locate()
        if root.is_file():
            files = [(str(inside), source.digest_of(root))]
        else:
            files = [(name, source.digest_of(root / name)) for name in self._files(root)]
        return xxhash.xxh3_64_hexdigest(ascii([self.options(), files]).encode())

    def split(self, spool: Path) -> list[FolderPiece]:
        root, _ = self._locate()
        may_be_lone = root.is_file() and not self.labelled
        if may_be_lone and not (tarfile.is_tarfile(root) or zipfile.is_zipfile(root)):
            return [FolderPiece(str(root.parent), [root.name])]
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
            with source.opened(Path(piece.root, name)) as file:
                contents = file.read()
            try:
                text = contents.decode(self.encoding or "utf-8-sig").replace("\r\n", "\n")
            except UnicodeDecodeError as error:
                raise source.undecodable(self.place(piece, position), 0, error) from None
            label = name.partition("/")[0] if "/" in name else None
            yield position, Row({"label": label, "text": text, "name": name})

    def place(self, piece: FolderPiece, position: int) -> str:
        name = piece.files[position]
        return self.path if Path(self.path).name == name else str(Path(self.path, name))

    def unpacked(self, spool: Path) -> tuple[Path, list[str]]:
        """The folder, or a copy of it from its archive; and the names of its files."""
        root, inside = self._locate()
        if root.is_file():
            root = _unpack(root, inside, source.spooled(spool, root, inside))
        return root, self._files(root)

    def names(self) -> list[str]:
        """Of the files, without unpacking any."""
        root, inside = self._locate()
        if root.is_dir():
            return self._files(root)
        with _reading(root):
            paths = [PurePosixPath(name.lstrip("/")) for name, _ in _members(root)]
        names = [str(path.relative_to(inside)) for path in paths if _is_within(path, inside)]
        return sorted(name for name in names if "/" in name or not self.labelled)

    def _locate(self) -> tuple[Path, PurePosixPath]:
        """The folder or the archive, and the rest of the path inside the archive."""
        for path in self.candidates():
            if path.is_dir():
                return path, PurePosixPath()
            for archive in (path, *path.parents):
                if archive.is_file():
                    return archive, PurePosixPath(path.relative_to(archive))
        raise self.not_found("folder")

    def _files(self, root: Path) -> list[str]:
        found = []
        for folder, folders, files in os.walk(root, followlinks=True):
            folders[:] = filter(_is_content, folders)
            prefix = Path(folder).relative_to(root)
            if prefix.parts or not self.labelled:
                found += [
                    f"{prefix.as_posix()}/{name}".removeprefix("./")
                    for name in filter(_is_content, files)
                ]
        return sorted(found)


def _is_content(name: str) -> bool:
    return not name.startswith(".") and name not in _LITTER


def _is_within(path: PurePosixPath, inside: PurePosixPath) -> bool:
    # ".." starts with a dot, so this also keeps every copy inside its target.
    return path.is_relative_to(inside) and all(map(_is_content, path.parts))


@contextmanager
def _reading(archive: Path) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = str(error).partition("\n")[0].rstrip(":")
        raise InputError(
            f"{archive} is not a folder, nor a whole tar or zip archive ({reason})"
        ) from None


def _unpack(archive: Path, inside: PurePosixPath, target: Path) -> Path:
    tops = set()
    with _reading(archive):
        for name, contents in _members(archive):
            path = PurePosixPath(name.lstrip("/"))
            tops.add(path.parts[0])
            if _is_within(path, inside):
                copy = target / path.relative_to(inside)
                copy.parent.mkdir(parents=True, exist_ok=True)
                with copy.open("wb") as file:
                    shutil.copyfileobj(contents, file)
    if not target.is_dir():
        raise InputError(
            f"{archive} has no folder {inside}; it holds {', '.join(sorted(tops)[:10])}"
        )
    return target


def _members(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    with zipped.open(entry) as contents:
                        yield entry.filename, contents
        return
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.isfile() and (extracted := tar.extractfile(member)):
                yield member.name, extracted
