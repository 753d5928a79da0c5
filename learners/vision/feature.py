"""Images, and image models, as features of another learner."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from chares.learners.features.dense import Vector
from chares.learners.features.feature import Column
from chares.learners.vision.held_out import HeldOutImageModel
from chares.native.arrays import Floats


class Codes(Vector):
    def __init__(self, part: Any) -> None:
        self.part = part

    @property
    def name(self) -> str:  # type: ignore[override]
        name: str = self.part.name
        return name

    def definition(self) -> list[object]:
        return ["codes", self.part]

    def rows(self, examples: Sequence[Any]) -> Floats:
        model = self.part.model
        if isinstance(model, HeldOutImageModel):
            return model.features_by_fold(examples)
        found: Floats = model.features(examples)
        return found


class Pixels(Vector):
    name = "pixels"

    def definition(self) -> list[object]:
        return ["pixels"]

    def rows(self, examples: Sequence[Any]) -> Floats:
        images = [np.asarray(Column("image")(each)) for each in examples]
        scaled = [x.ravel() / np.float32(255 if x.dtype == np.uint8 else 1) for x in images]
        return np.array(scaled, np.float32)


pixels = Pixels()
