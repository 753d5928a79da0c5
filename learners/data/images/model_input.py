"""Converts the images that a program passes to a model."""

import math
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chares import InputError
from chares.learners.data.images import conversion, files, shapes
from chares.learners.data.images.conversion import Scale, original_of
from chares.learners.data.images.reader import FileSlice, ImagePiece, Images
from chares.learners.data.images.shapes import MOST_VALUES, Pixels, Shape3, Size
from chares.learners.data.model_file import StoredModel
from chares.learners.data.row import Example, Row, Value
from chares.learners.data.store import Array, Json

_Part = tuple[list[int], Pixels]  # It holds some images' positions in a call, and their pixels.


def as_pixels(given: Example, shape: Shape3, scale: Scale | None = None) -> Pixels:
    """Converts an array of images or a sequence to pixels of the shape [n, h, w, c]. An item of a
    sequence is an array, a PIL image, a path, or an object or dict with one of those as `image`."""
    if scale and original_of(given) is not given:
        given = [given]
    if hasattr(given, "__array__") and (array := np.asarray(given)).dtype != object:
        if array.shape[:1] == (0,):
            return np.empty((0, *shape), np.uint8)
        conversion.check_numeric("the array", array)
        array = shapes.as_nhwc_for_model("the array", array, shape)
        found = conversion.ValueRange.of(array, "the array, image {}".format)
        [scale] = conversion.scales_for([found], scale)
        return conversion.decoded("the array", array, scale, shape)
    is_lone = isinstance(given, str | Mapping) or hasattr(given, "image")
    items = [given] if is_lone or not isinstance(given, Iterable) else list(given)
    images = [_image_in(at, item) for at, item in enumerate(items)]
    parts = _parts(list(map(original_of, images)) if scale else images, shape, scale)
    if len(parts) == 1:
        return parts[0][1]
    is_float = any(pixels.dtype != np.uint8 for _, pixels in parts)
    joined = np.empty((len(items), *shape), np.float32 if is_float else np.uint8)
    for positions, pixels in parts:
        joined[positions] = conversion.as_floats(pixels) if is_float else pixels
    return joined


def own_shape(image: Value, size: Size | None) -> tuple[Size, int]:
    """Returns one image's size and channels. A flat row is taken to have `size`, if that fits."""
    if isinstance(image, str | os.PathLike):
        survey = files.summarise_headers([(str(image), Path(image).expanduser())])
        return next(iter(survey.sizes)), 3 if survey.has_colour else 1
    pillow = sys.modules.get("PIL.Image")
    if pillow and isinstance(image, pillow.Image):
        return (image.height, image.width), 3 if files.has_colour(image) else 1
    _, height, width, channels = shapes.as_nhwc("the image", _as_array(0, image)[None], size).shape
    return (height, width), channels


def paths_among(given: Example) -> list[Path]:
    """Lists the files that `as_pixels` would read."""
    items = given if isinstance(given, list | tuple) else [given]
    images = (_image_in(at, item) for at, item in enumerate(items))
    return [Path(each).expanduser() for each in images if isinstance(each, str | os.PathLike)]


def _image_in(at: int, item: Example) -> Value:
    if not isinstance(item, Mapping):
        return getattr(item, "image", item)
    if "image" not in item:
        raise InputError(f"image {at}: the dict has no key 'image', only {list(item)[:20]}")
    return item["image"]


def _parts(images: list[Value], shape: Shape3, scale: Scale | None) -> list[_Part]:
    parts: list[_Part] = []
    alike: dict[object, dict[int, Array]] = defaultdict(dict)
    pillow = sys.modules.get("PIL.Image")
    for at, image in enumerate(images):
        if not isinstance(image, np.ndarray):
            if isinstance(image, str | os.PathLike):
                path = Path(image).expanduser()
                parts.append(([at], files.read_image(str(image), path, shape, scale)))
                continue
            if pillow and isinstance(image, pillow.Image):
                parts.append(([at], files.pixels_of(f"image {at}", image, shape, scale)))
                continue
            image = _as_array(at, image)
        alike[image.shape, image.dtype][at] = image
    return parts + _stacked(list(alike.values()), shape, scale)


def _as_array(at: int, image: object) -> Array:
    if not isinstance(image, list | tuple) and not hasattr(image, "__array__"):
        raise InputError(
            f"image {at}: expected an array, a PIL image, a path, or something with one as its "
            f"`image`, found {image!r:.40}"
        )
    try:
        return np.asarray(image)
    except ValueError:
        raise InputError(f"image {at}: its rows differ in length") from None


def _stacked(groups: list[dict[int, Array]], shape: Shape3, scale: Scale | None) -> list[_Part]:
    stacks: list[conversion.Placed] = []
    for group in groups:
        names, stack = [f"image {at}" for at in group], np.array(list(group.values()))
        conversion.check_numeric(names[0], stack)
        stacks.append((shapes.stack_as_nhwc(names[0], stack, shape), names.__getitem__))
    scales = conversion.scales_for([conversion.ValueRange.of(*each) for each in stacks], scale)
    return [
        (list(group), conversion.decoded(name(0), stack, own, shape))
        for group, (stack, name), own in zip(groups, stacks, scales, strict=True)
    ]


SCALE_FIELD, _SHAPE_FIELD = "pixel_scale", "image_shape"


def scale_in(stored: StoredModel) -> Scale | None:
    if SCALE_FIELD not in stored.fields:
        return None
    scale: Scale = stored.field(SCALE_FIELD, str)
    stored.check(scale in conversion.WHITE_LEVELS, SCALE_FIELD)
    return scale


@dataclass(frozen=True)
class ImageInput:
    """Says how a classifier's features are given images, as its training data decided."""

    shape: Shape3 | None = None  # It is None for arrays of bytes, whose size nobody chose.
    scale: Scale | None = None

    @staticmethod
    def of_training(piece: ImagePiece) -> "ImageInput":
        is_needed = piece.scale or isinstance(piece.images, FileSlice)
        return ImageInput(piece.shape if is_needed else None, piece.scale or "unit")

    @staticmethod
    def of_model(stored: StoredModel) -> "ImageInput":
        if _SHAPE_FIELD not in stored.fields:
            return ImageInput(None, scale_in(stored))
        shape = stored.items(_SHAPE_FIELD, int)
        is_valid = len(shape) == 3 and min(shape) > 0 and math.prod(shape) <= MOST_VALUES
        stored.check(is_valid, _SHAPE_FIELD)
        return ImageInput((shape[0], shape[1], shape[2]), scale_in(stored))

    def fields(self) -> dict[str, Json]:
        fields = {_SHAPE_FIELD: list(self.shape or ()), SCALE_FIELD: self.scale}
        return {name: value for name, value in fields.items() if value}

    def reading(self, source: Images) -> Images:
        return source.shaped(self.shape).scaled(self.scale)

    def examples(self, given: Sequence[Example], training: Images) -> list[Example]:
        """Returns a program's examples, each with its image as the reader would give it."""
        examples, own_shapes = list(given), dict[object, Shape3]()
        by_shape = defaultdict[Shape3, dict[int, Value]](dict)
        for at, example in enumerate(given):
            if (image := getattr(example, "image", None)) is None:
                continue  # The features may read only other fields.
            if (key := image.shape if isinstance(image, np.ndarray) else at) not in own_shapes:
                own_shapes[key] = self.shape or training.target(*own_shape(image, training.resize))
            by_shape[own_shapes[key]][at] = image
        for shape, images in by_shape.items():
            decoded = conversion.as_floats(as_pixels(list(images.values()), shape, self.scale))
            for (at, image), pixels in zip(images.items(), decoded, strict=True):
                examples[at] = _WithImage(
                    given[at], conversion.with_original(pixels, original_of(image))
                )
        return examples


class _WithImage(Row):
    """Wraps an example to replace its image. The example may be of any class, so is not copied."""

    __slots__ = ("_example",)

    def __init__(self, example: Example, image: Value) -> None:
        super().__init__({**getattr(example, "__dict__", {}), "image": image})
        self._example = example

    def __getattr__(self, name: str) -> Value:
        return getattr(self._example, name)
