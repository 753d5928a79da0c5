"""Finds the arrays or the image files that a path or an array in memory stands for."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash

from chares import InputError
from chares.learners import console
from chares.learners.data import file_types
from chares.learners.data.folders import Folders, refuse_splits
from chares.learners.data.images import conversion, files
from chares.learners.data.images.arrays import ArrayFile, first_bytes, read_array_header
from chares.learners.data.model_file import is_model
from chares.learners.data.source import Input, TextSource, is_pipe, open_binary, spool_path
from chares.learners.data.store import Array, replacing

_TAR_MAGIC = slice(257, 262)


@dataclass(frozen=True)
class ImagePaths:
    """Holds the paths of image files by name, in order. Messages put `folder` before a name."""

    paths: dict[str, Path]
    folder: str = ""
    has_classes: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class InMemory(Input):
    """An array of images. Rank 0 writes its own to the spool, and the other ranks read that."""

    array: Array

    @staticmethod
    def of(given: object) -> "InMemory":
        if not hasattr(given, "__array__"):
            raise TypeError(f"read.images takes a path or an array, not a {type(given).__name__}")
        conversion.check_numeric("the array", array := np.asarray(given))
        return InMemory(array)

    def __str__(self) -> str:
        return "the array"

    def __repr__(self) -> str:
        return f"InMemory({self.fingerprint(Path())})"

    def size(self) -> int:
        return self.array.nbytes

    def fingerprint(self, spool: Path) -> str:
        digest = xxhash.xxh3_64(repr([self.array.dtype.str, self.array.shape]).encode())
        for _, chunk in conversion.chunks(np.atleast_1d(self.array)):
            digest.update(chunk.tobytes())
        return digest.hexdigest()

    def has_classes(self) -> bool:
        return False

    def found(self, spool: Path, wants_classes: bool) -> list[ArrayFile]:
        if not (copy := spool_path(spool, "array", self.fingerprint(spool))).exists():
            with replacing(copy) as draft, draft.open("wb") as file:
                np.save(file, self.array, allow_pickle=False)
        return [_array_in(str(self), copy)]


@dataclass(frozen=True)
class OnDisk(TextSource):
    """A path to images. It names files, or a folder that may be inside an archive."""

    def size(self) -> int:
        return folders.size() if (folders := self._folders()) else super().size()

    def files(self) -> list[Path]:
        """Lists the files, except a model that was saved among the images and may be again."""
        if not (folders := self._folders()):
            return super().files()
        return [x for x in folders.files() if files.has_image_suffix(x.name) or not is_model(x)]

    def can_be_reread(self) -> bool:
        return bool(self._folders()) or super().can_be_reread()

    def fingerprint(self, spool: Path) -> str:
        folders = self._folders()
        return folders.fingerprint(spool) if folders else super().fingerprint(spool)

    def has_classes(self) -> bool:
        folders = self._folders()
        return folders is not None and _has_classes(folders.names())

    def found(self, spool: Path, wants_classes: bool) -> ImagePaths | list[ArrayFile]:
        if folders := self._folders():
            root, names = folders.unpacked(spool)
            if has_classes := wants_classes and _has_classes(names):
                refuse_splits(self.path, filter(files.has_image_suffix, names))
                self._refuse_lost_classes(root, names)
            kept = self._images_among(names, has_classes)
            return ImagePaths({name: root / name for name in kept}, self.path, has_classes)
        paths = self.paths()
        if len(paths) > 1 and any(map(files.has_image_suffix, paths)):
            paths = self._paths_to_read()
            kept = self._images_among(list(paths), has_classes=False)
            return ImagePaths({name: paths[name] for name in kept})
        paths = self.binaries(spool)
        if all(_is_image(name, path) for name, path in paths.items()):
            return ImagePaths(paths)
        return [_array_in(name, path) for name, path in paths.items()]

    def _folders(self) -> Folders | None:
        if self.path == "-":
            return None
        for path in self.candidates():
            if path.is_dir() or any(map(_is_archive, (path, *path.parents))):
                return Folders(self.path, None, self.folder, labelled=False)
            if path.exists():
                break
        return None

    def _refuse_lost_classes(self, root: Path, names: list[str]) -> None:
        """Raises if a class's folder has images, and all would be skipped for their suffixes."""
        kept = {name.partition("/")[0] for name in names if files.has_image_suffix(name)}
        for name in names:
            top, _, below = name.partition("/")
            if below and top not in kept and files.is_unread_image(name, root / name):
                raise InputError(
                    f"{self}: the class {top} would be lost, as none of its files, such as {name}, "
                    f"is named as {files.FORMAT_NAMES}; convert or rename them, or move the folder"
                )

    def _images_among(self, names: list[str], has_classes: bool) -> list[str]:
        strays = [name for name in names if not files.has_image_suffix(name)]
        images = [name for name in names if files.has_image_suffix(name)]
        if not images and names and all(name.endswith(".npy") for name in names):
            raise InputError(
                f"{self} holds arrays ({', '.join(names[:4])}), as a .npz does; name one .npy "
                "file, after unzipping it or saving it with numpy.save"
            )
        if not images:
            hint = f", only the likes of {names[0]}; if that is an array, name it" if names else ""
            raise InputError(f"{self} has no {files.FORMAT_NAMES} files{hint}")
        loose = [name for name in images if has_classes and "/" not in name]
        for skipped, why in ((strays, "not named as an image"), (loose, "in no class's folder")):
            console.note_skipped(self, skipped, f"file {why}", f"files {why}")
        return [name for name in images if "/" in name or not has_classes]


def _has_classes(names: list[str]) -> bool:
    return any("/" in name and files.has_image_suffix(name) for name in names)


def _is_archive(path: Path) -> bool:
    if is_pipe(path):
        return False
    # Whatever is wrong with the file is reported when it is read.
    with contextlib.suppress(InputError, file_types.CorruptFileError), open_binary(path) as file:
        head = next(file_types.decompressed_chunks(str(path), file), b"")
        return head.startswith((b"PK\3\4", b"PK\5\6")) or head[_TAR_MAGIC] == b"ustar"
    return False


def _is_image(name: str, path: Path) -> bool:
    looks_like_one = files.is_image(first_bytes(path))
    return looks_like_one or (files.has_image_suffix(name) and not read_array_header(name, path))


def _array_in(name: str, path: Path) -> ArrayFile:
    if stored := read_array_header(name, path):
        return stored
    head = first_bytes(path)
    if head[_TAR_MAGIC] == b"ustar":
        raise InputError(f"{name} is a tar archive; name it by itself, not by a pipe or a glob")
    if head.startswith((b"\xff\xfe", b"\xfe\xff")) or min(head) >= ord("\t"):
        raise InputError(
            f"{name} is text, and not images; load a CSV file of pixels with numpy.loadtxt and "
            "pass the array, and pass a file of labels as labels="
        )
    raise InputError(
        f"{name} is not an IDX, .npy or NORB file, nor a {files.FORMAT_NAMES} image; "
        "load it yourself, and pass the array"
    )
