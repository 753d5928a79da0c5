"""The source that `read.images` returns.

Rank 0 decides the shape, the scale and the type of pixel once, and every piece carries them.
"""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
import xxhash

from chares import InputError, refresh, saved_as
from chares.learners import console
from chares.learners.data.blocks import Label, merged_spellings
from chares.learners.data.images import conversion, files, shapes
from chares.learners.data.images.arrays import ArrayFile
from chares.learners.data.images.conversion import Scale, check_channels, with_original
from chares.learners.data.images.labels import Listed, read_labels
from chares.learners.data.images.shapes import Pixels, Shape3, Size, format_shape
from chares.learners.data.images.sources import ImagePaths, InMemory, OnDisk
from chares.learners.data.row import Row
from chares.learners.data.source import Input, Source, TextSource, piece_bytes
from chares.learners.data.store import Array

_PIECE_FILES, _LONGEST_SIDE = 2000, 96


@saved_as("chares:Jitter")
@dataclass(frozen=True)
class Jitter:
    """Limits the random shift (in pixels), scaling (a fraction) and rotation (in degrees)."""

    shift: float = 0.0
    scale: float = 0.0
    rotation: float = 0.0

    def __bool__(self) -> bool:
        return bool(self.shift or self.scale or self.rotation)


@dataclass(frozen=True)
class DecodedImages:
    pixels: Pixels
    labels: list[Label] | None
    names: list[str] | None  # Only image files have names.


@dataclass(frozen=True)
class ArraySlice:
    """Selects a range of the images in an array's file."""

    stored: ArrayFile
    start: int
    stop: int
    model_shape: Shape3 | None  # A model's shape says how to read flat rows or a lone image.

    def __len__(self) -> int:
        return self.stop - self.start

    def place(self, position: int) -> str:
        return self.stored.place(self.start + position)


@dataclass(frozen=True)
class FileSlice:
    folder: str
    names: list[str]
    paths: list[str]

    def __len__(self) -> int:
        return len(self.names)

    def place(self, position: int) -> str:
        return str(Path(self.folder, self.names[position]))


@dataclass(frozen=True)
class ImagePiece:
    images: ArraySlice | FileSlice
    shape: Shape3
    scale: Scale | None
    is_float: bool
    labels: list[Label] | None = None


@dataclass(frozen=True)
class Images(Source[ImagePiece]):
    has_images = True

    data: OnDisk | InMemory
    labels: TextSource | Listed | None = None
    resize: Size | None = None
    colour: bool | None = None
    jitter: Jitter = Jitter()
    votes: int = 1
    encoding: str | None = None  # It applies to a text file of labels.
    shape: Shape3 | None = None  # A trained model's shape overrides `resize` and `colour`.
    errors: str | None = None  # It handles undecodable bytes in a text file of labels.
    scale: Scale | Literal["own"] | None = "own"  # With "own" the data decides, and not a model.
    ignores_labels: bool = False  # If so, folders are not classes, and every image is read.

    def __str__(self) -> str:
        return str(self.data)

    def size(self) -> int:
        return self.data.size()

    def files(self) -> list[Path]:
        return [path for each in self._inputs() for path in each.files()]

    def can_be_reread(self) -> bool:
        return all(each.can_be_reread() for each in self._inputs())

    def fingerprint(self, spool: Path) -> str:
        """Leaves `jitter` and `votes` out of the digest, since they change nothing that is read."""
        contents = [each.fingerprint(spool) for each in self._inputs()]
        settings = self.shape or (self.resize, self.colour)
        return xxhash.xxh3_64_hexdigest(repr([contents, settings]).encode())

    def beside(self, folder: Path) -> Self:
        labels = self.labels.beside(folder) if self.labels else None
        return dataclasses.replace(self, data=self.data.beside(folder), labels=labels)

    def at(self, path: str) -> Self:
        return dataclasses.replace(self, data=OnDisk(path), labels=None)

    def encoded(self, encoding: str | None, errors: str | None = None) -> Self:
        encoding, errors = encoding or self.encoding, errors or self.errors
        return dataclasses.replace(self, encoding=encoding, errors=errors)

    def with_labels(self, path: str) -> Self:
        return dataclasses.replace(self, labels=TextSource(path, self.encoding, errors=self.errors))

    def shaped(self, shape: Shape3 | None) -> Self:
        if shape is None:
            return self
        height, width, channels = map(int, shape)
        return dataclasses.replace(self, shape=(height, width, channels))

    def scaled(self, scale: Scale | None) -> Self:
        return dataclasses.replace(self, scale=scale)

    def for_prediction(self) -> Self:
        return dataclasses.replace(self, ignores_labels=True)

    def has_labels(self) -> bool:
        return self.labels is not None or self.data.has_classes()

    def split(self, spool: Path) -> list[ImagePiece]:
        found = self.data.found(spool, not self.ignores_labels)
        labels: list[Label] | None = None
        if isinstance(found, ImagePaths) and found.has_classes:
            if self.labels:
                raise InputError(
                    f"{self} has a folder a class, which gives the labels; leave out labels=, or "
                    f"name the images with a glob such as {Path(found.folder, '*/*')}"
                )
            labels = [name.partition("/")[0] for name in found.paths]
        pieces = self._of_files(found) if isinstance(found, ImagePaths) else self._of_arrays(found)
        counts = [len(piece.images) for piece in pieces]
        shapes.check_limits(str(self), sum(counts), pieces[0].shape)
        if not (labels := labels or self._given_labels(sum(counts), spool)):
            return pieces
        spellings = merged_spellings(dict.fromkeys(labels))
        labels = [spellings[label] for label in labels]
        return [
            dataclasses.replace(piece, labels=labels[stop - len(piece.images) : stop])
            for piece, stop in zip(pieces, np.cumsum(counts).tolist(), strict=True)
        ]

    def load(self, piece: ImagePiece) -> DecodedImages:
        images, names = piece.images, None
        if isinstance(images, ArraySlice):
            array = self._array(images)
            parts = [conversion.decoded(images.stored.name, array, piece.scale, piece.shape)]
        else:
            names = images.names
            for folder in {Path(path).parent for path in images.paths}:
                refresh(folder)
            parts = [
                files.read_image(images.place(at), Path(path), piece.shape, piece.scale)
                for at, path in enumerate(images.paths)
            ]
        if piece.is_float:
            parts = [conversion.as_floats(part) for part in parts]
        pixels = np.concatenate(parts) if len(parts) > 1 else parts[0]
        return DecodedImages(pixels, piece.labels, names)

    def examples(self, piece: ImagePiece) -> Iterator[tuple[int, Row]]:
        loaded, images = self.load(piece), piece.images
        originals = (
            self._array(images) if isinstance(images, ArraySlice) else map(Path, images.paths)
        )
        decoded = map(with_original, conversion.as_floats(loaded.pixels), originals)
        for at, image in enumerate(decoded):
            label = loaded.labels[at] if loaded.labels else None
            name = loaded.names[at] if loaded.names else None
            yield at, Row({"image": image, "label": label, "name": name})

    def place(self, piece: ImagePiece, position: int) -> str:
        return piece.images.place(position)

    def _inputs(self) -> list[Input]:
        return [self.data, self.labels] if self.labels else [self.data]

    def _given_labels(self, count: int, spool: Path) -> list[Label] | None:
        if (given := self.labels) is None:
            return None
        labels = given.values if isinstance(given, Listed) else read_labels(given, spool)
        if len(labels) != count:
            has_header = len(labels) == count + 1 and isinstance(labels[0], str)
            raise InputError(
                f"{self} has {count:,} images, but {given} has {len(labels):,} labels; "
                + (f"if {labels[0]!r:.40} is a header, drop it" if has_header else "give one each")
            )
        return labels

    def _array(self, run: ArraySlice) -> Array:
        return self._arranged(run.stored, run.model_shape)[run.start : run.stop]

    def _arranged(self, stored: ArrayFile, model_shape: Shape3 | None) -> Array:
        array = stored.mapped()
        if model_shape:
            return shapes.as_nhwc_for_model(stored.name, array, model_shape)
        return shapes.as_nhwc(stored.name, array, self.resize)

    def target(self, size: Size, channels: int) -> Shape3:
        """Returns the shape to which images of that size and so many channels are converted."""
        if self.colour is not None:
            channels = 3 if self.colour else 1
        return self.shape or (*(self.resize or size), channels)

    def _of_arrays(self, found: list[ArrayFile]) -> list[ImagePiece]:
        arrays = [self._arranged(stored, self.shape) for stored in found]
        own_shapes = [self.target(array.shape[1:3], array.shape[3]) for array in arrays]
        for stored, array, shape in zip(found, arrays, own_shapes, strict=True):
            conversion.check_numeric(stored.name, array)
            check_channels(stored.name, array.shape[3], shape[2])
            if shape != own_shapes[0]:
                raise InputError(
                    f"{stored.name} has images of {format_shape(shape)}, and {found[0].name} of "
                    f"{format_shape(own_shapes[0])}; pass size= or colour= to make them alike"
                )
        shapes.check_limits(str(self), sum(map(len, arrays)), shape := own_shapes[0])
        ranges = [conversion.ValueRange.of(x, y.place) for x, y in zip(arrays, found, strict=True)]
        scale = conversion.scale_of(ranges) if self.scale == "own" else self.scale
        scales = conversion.scales_for(ranges, scale)
        is_float = not all(map(conversion.are_bytes, arrays, scales))
        image_bytes = max(_bytes(shape, is_float), *(array[0].nbytes for array in arrays))
        step = _piece_images(sum(map(len, arrays)), image_bytes)
        return [
            ImagePiece(
                ArraySlice(stored, at, min(at + step, len(array)), self.shape), shape, own, is_float
            )
            for stored, array, own in zip(found, arrays, scales, strict=True)
            for at in range(0, len(array), step)
        ]

    def _of_files(self, found: ImagePaths) -> list[ImagePiece]:
        names, paths = list(found.paths), list(found.paths.values())
        survey = files.summarise_headers(
            (str(Path(found.folder, x)), y) for x, y in found.paths.items()
        )
        ((commonest, _),) = survey.sizes.most_common(1)
        shape = self.target(size := _shrunk(commonest), 3 if survey.has_colour else 1)
        check_channels(str(self), 3 if survey.has_colour else 1, shape[2])
        if not (self.shape or self.resize) and (resized := len(names) - survey.sizes[size]):
            console.note(
                f"{self}: resizing {resized:,} of {len(names):,} images to {format_shape(size)} "
                "pixels; pass size= to choose"
            )
        if several := survey.several_frames:
            console.note(
                f"{self}: reading only the first frame of {len(several):,} of {len(names):,} "
                f"files, such as {several[0]}"
            )
        scale = survey.scale if self.scale == "own" else self.scale
        is_float = bool(survey.scale) or scale == "raw"
        # A large photograph takes its time to decode, however small it ends up.
        file_bytes = sum(path.stat().st_size for path in paths) // len(paths)
        image_bytes = max(_bytes(shape, is_float), file_bytes)
        step = min(_piece_images(len(names), image_bytes), _PIECE_FILES)
        cuts = [slice(start, start + step) for start in range(0, len(names), step)]
        parts = [FileSlice(found.folder, names[cut], list(map(str, paths[cut]))) for cut in cuts]
        return [ImagePiece(part, shape, scale, is_float) for part in parts]


def _shrunk(size: Size) -> Size:
    share = min(1, _LONGEST_SIDE / max(size))
    return max(1, round(size[0] * share)), max(1, round(size[1] * share))


def _bytes(shape: Shape3, is_float: bool) -> int:
    return math.prod(shape) * (4 if is_float else 1)


def _piece_images(count: int, image_bytes: int) -> int:
    return max(1, piece_bytes(count * image_bytes) // image_bytes)
