"""Reads a folder a class, and a file an example, from disk or from inside an archive."""

import glob
import io
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import NoReturn

import xxhash

from chares import InputError, refresh
from chares.learners import console
from chares.learners.data import archives, source, unpacking
from chares.learners.data.row import Row
from chares.learners.data.span import LONGEST_LINE, undecodable
from chares.learners.data.splits import refuse_splits

_LITTER = ("Thumbs.db", "desktop.ini", "__MACOSX")


@dataclass(frozen=True)
class FolderPiece:
    root: str
    files: list[str]


@dataclass
class _Listing:
    """What is below a folder, by paths relative to it."""

    files: list[str] = field(default_factory=list)  # the examples
    classes: list[str] = field(default_factory=list)
    loose: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Folders(source.PathSource, source.Source):
    """Without `labelled`, files directly in the folder count too, and so does a lone file."""

    labelled: bool = True

    def for_prediction(self) -> "Folders":
        return replace(self, labelled=False)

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
            self.labelled
            or root.is_dir()
            or archives.is_archive(lone := source.seekable(root, spool))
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
        for folder in {Path(piece.root, name).parent for name in piece.files}:
            refresh(folder)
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
            root = archives.unpack(self._name(root), source.seekable(root, spool), inside, target)
        found = self._listing(root)
        if self.labelled:
            refuse_splits(self.path, found.files)
        self._note_skipped(found)
        return root, found.files

    def names(self) -> list[str]:
        """Of the files, without unpacking any."""
        root, inside = self._locate()
        if root.is_dir():
            return self._files(root)
        paths = archives.names_in(self._name(root), root, inside)
        names = [str(path) for path in paths if all(map(_is_content, path.parts))]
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
            if self.errors:  # which would make text of any file
                unpacking.check_is_text(where, bytes(contents[: unpacking.HEAD_BYTES]))
            text = contents.decode(self.encoding or "utf-8", self.errors or "strict")
            text = text.removeprefix("\ufeff")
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
            if self.exists(path):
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
        return self._listing(root).files

    def _listing(self, root: Path) -> _Listing:
        """Links are followed, except back to a folder on the way there."""

        def refuse(error: OSError) -> NoReturn:
            where = Path(self.path, os.path.relpath(error.filename, root))
            raise InputError(f"{where}: {error.strerror}; make it readable, or remove it")

        found, above = _Listing(), {str(root): {os.path.realpath(root)}}
        for folder, folders, files in os.walk(root, onerror=refuse, followlinks=True):
            if not os.access(folder, os.X_OK):
                refuse(PermissionError(0, "Permission denied", folder))
            visited = above.pop(folder)
            prefix = f"{Path(folder).relative_to(root).as_posix()}/".removeprefix("./")
            found.hidden += (prefix + x for x in (*folders, *files) if not _is_content(x))
            reals = {name: os.path.realpath(Path(folder, name)) for name in folders}
            folders[:] = [x for x in folders if _is_content(x) and reals[x] not in visited]
            above |= {os.path.join(folder, name): visited | {reals[name]} for name in folders}
            found.classes += () if prefix else folders
            for name in filter(_is_content, files):
                if self.labelled and not prefix:
                    found.loose.append(name)
                elif os.path.isfile(os.path.join(folder, name)):
                    found.files.append(prefix + name)
                else:
                    where = Path(self.path, prefix + name)
                    raise InputError(f"{where} is a broken link, or not a file; remove it")
        found.files.sort()
        return found

    def _note_skipped(self, found: _Listing) -> None:
        empty = set(found.classes) - {name.partition("/")[0] for name in found.files}
        for names, one, many in (
            (found.loose, "file in no class's folder", "files in no class's folder"),
            (found.hidden, "hidden file or folder", "hidden files or folders"),
            (empty, "folder with no files", "folders with no files"),
        ):
            console.note_skipped(self, sorted(names), one, many)


def _is_content(name: str) -> bool:
    return not name.startswith(".") and name not in _LITTER
