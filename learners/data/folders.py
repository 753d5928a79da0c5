"""Reads a folder or an archive that has a subfolder for each class and a file for each example."""

import glob
import io
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import NoReturn

import xxhash

from chares import InputError, refresh
from chares.learners import console
from chares.learners.data import file_types, source
from chares.learners.data.row import Row
from chares.learners.data.span import LONGEST_LINE, decoding_error
from chares.learners.fingerprints.digests import file_digest

_SYSTEM_FILES = ("Thumbs.db", "desktop.ini", "__MACOSX")


@dataclass(frozen=True)
class FolderPiece:
    root: str
    files: list[str]


@dataclass
class _Listing:
    """The contents of a folder, by paths relative to it."""

    files: list[str] = field(default_factory=list)  # These are the examples.
    classes: list[str] = field(default_factory=list)
    loose: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Folders(source.PathSource, source.Source[FolderPiece]):
    """Reads a folder. Unless it is `labelled`, a file outside any subfolder is an example too."""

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
            files = [(name, file_digest(root / name)) for name in self._files(root)]
        else:
            files = [(str(inside), file_digest(source.seekable_copy(root, spool)))]
        return xxhash.xxh3_64_hexdigest(ascii([self.options(), files]).encode())

    def split(self, spool: Path) -> list[FolderPiece]:
        from chares.learners.data import archives

        root, _ = self._locate()
        if not self.labelled and not root.is_dir():
            lone = source.seekable_copy(root, spool)
            if not archives.is_archive(lone):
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
        """Returns the folder, extracted first if it is in an archive, and its files' names."""
        from chares.learners.data import archives

        root, inside = self._locate()
        if not root.is_dir():
            target = source.spool_path(spool, root, inside)
            archive = source.seekable_copy(root, spool)
            root = archives.unpack(self._name(root), archive, inside, target)
        found = self._listing(root)
        if self.labelled:
            refuse_splits(self.path, found.files)
        self._note_skipped(found)
        return root, found.files

    def names(self) -> list[str]:
        """Lists the files' names without extracting any of them."""
        from chares.learners.data import archives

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
            with source.open_binary(path) as file:
                for chunk in file_types.decompressed_chunks(where, file):
                    if len(contents) + len(chunk) > LONGEST_LINE:
                        raise InputError(
                            f"{where} is past the limit of {LONGEST_LINE >> 20} MiB for one "
                            "example; shorten or remove it"
                        )
                    contents += chunk
            if self.errors:  # With an error handler, any binary file would decode.
                file_types.check_is_text(where, bytes(contents[: file_types.HEAD_BYTES]))
            text = contents.decode(self.encoding or "utf-8", self.errors or "strict")
            text = text.removeprefix("\ufeff")
        except UnicodeError as error:
            file_types.check_is_text(where, bytes(contents[: file_types.HEAD_BYTES]))
            raise decoding_error(where, 0, error) from None
        except file_types.CorruptFileError as error:
            raise InputError(f"{where}: {error}") from None
        return io.StringIO(text, newline=None).read() if "\r" in text else text

    def _locate(self) -> tuple[Path, PurePosixPath]:
        """Returns the path of the folder or archive, and the rest of the path in the archive."""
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
        """Walks the folder. Links are followed, unless they lead back to a folder above."""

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
            if not prefix:
                found.classes += folders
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
    return not name.startswith(".") and name not in _SYSTEM_FILES


_SPLIT = re.compile(
    r"(?<![a-z])(?:(?P<train>train(?:ing)?)|(?P<test>test(?:ing)?)"
    r"|(?P<dev>val|valid|validation|dev|eval|holdout))(?:set)?(?![a-z])"
)


def refuse_splits(path: str, names: Iterable[str]) -> None:
    """Raises if the folders at the top of `path` are splits. `names` are its files' paths in it.

    A class may be called `train`, so two names must differ in the split alone. Those folders must
    also be at least half of all, or hold a subfolder of the same name.
    """
    subfolders = defaultdict[str, set[str]](set)
    for name in names:
        top, *rest = name.split("/")
        if rest:
            subfolders[top].update(rest[:-1][:1])
    splits = {
        top: (found.lastgroup, found.string[: found.start()], found.string[found.end() :])
        for top in sorted(subfolders)
        if (found := _SPLIT.search(top.lower()))
    }
    for one, other in itertools.permutations(splits, 2):
        (kind, *stem), (other_kind, *other_stem) = splits[one], splits[other]
        if kind == other_kind or stem != other_stem:
            continue
        if subfolders[one] & subfolders[other]:
            is_split = kind == "train" or all(each[0] != "train" for each in splits.values())
        else:
            is_split = kind == "train" and 2 * len(splits) >= len(subfolders)
        if is_split:
            raise InputError(
                f"{path} holds the splits {one}/ and {other}/, which are not classes; name one, "
                f"such as {path.rstrip('/')}/{one}, or rename them if they really are classes"
            )
