"""Images, and image models, as features of another learner."""

from collections.abc import Sequence

import numpy as np

from chares.learners.data.row import Example
from chares.learners.engine.recipe import DeclaredPart
from chares.learners.features.dense import Vector
from chares.learners.features.feature import Column
from chares.learners.vision.held_out import HeldOutImageModel
from chares.learners.vision.image_set import white_level
from chares.native.arrays import Floats


class Codes(Vector):
    def __init__(self, part: DeclaredPart) -> None:
        self.part = part

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.part.name

    def definition(self) -> list[object]:
        return ["codes", self.part]

    def rows(self, examples: Sequence[Example]) -> Floats:
        model = self.part.trained()
        if isinstance(model, HeldOutImageModel):
            return model.features_by_fold(examples)
        found: Floats = model.features(examples)
        return found


class PixelValues(Vector):
    name = "pixels"

    def definition(self) -> list[object]:
        return ["pixels"]

    def rows(self, examples: Sequence[Example]) -> Floats:
        images = [np.asarray(Column("image")(each)) for each in examples]
        scaled = [image.ravel() / np.float32(white_level(image)) for image in images]
        return np.array(scaled, np.float32)


pixels = PixelValues()
