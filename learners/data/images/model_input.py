"""Converts a program's images to the shape and scale that a trained model stores."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from chares.learners.data.images.given import as_pixels, own_shape
from chares.learners.data.images.reader import FileSlice, ImagePiece, Images
from chares.learners.data.images.shapes import MOST_VALUES, Shape3
from chares.learners.data.images.values import (
    WHITE_LEVELS,
    Scale,
    as_floats,
    original_of,
    with_original,
)
from chares.learners.data.model_file import StoredModel
from chares.learners.data.row import Example, Row, Value
from chares.learners.data.store import Json

SCALE_FIELD, _SHAPE_FIELD = "pixel_scale", "image_shape"


def scale_in(stored: StoredModel) -> Scale | None:
    if SCALE_FIELD not in stored.fields:
        return None
    scale: Scale = stored.field(SCALE_FIELD, str)
    stored.check(scale in WHITE_LEVELS, SCALE_FIELD)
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
        examples, shapes = list(given), dict[object, Shape3]()
        by_shape = defaultdict[Shape3, dict[int, Value]](dict)
        for at, example in enumerate(given):
            if (image := getattr(example, "image", None)) is None:
                continue  # The features may read only other fields.
            if (key := image.shape if isinstance(image, np.ndarray) else at) not in shapes:
                shapes[key] = self.shape or training.target(*own_shape(image, training.resize))
            by_shape[shapes[key]][at] = image
        for shape, images in by_shape.items():
            decoded = as_floats(as_pixels(list(images.values()), shape, self.scale))
            for (at, image), pixels in zip(images.items(), decoded, strict=True):
                examples[at] = _WithImage(given[at], with_original(pixels, original_of(image)))
        return examples


class _WithImage(Row):
    """Wraps an example to replace its image. The example may be of any class, so is not copied."""

    __slots__ = ("_example",)

    def __init__(self, example: Example, image: Value) -> None:
        super().__init__({**getattr(example, "__dict__", {}), "image": image})
        self._example = example

    def __getattr__(self, name: str) -> Value:
        return getattr(self._example, name)
