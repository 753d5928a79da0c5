"""The image model that `learn` declares."""

from pathlib import Path
from typing import Any

from chares.learners.data.blocks import Label
from chares.learners.data.images import Images
from chares.learners.data.model_file import StoredModel
from chares.learners.engine.part import Part
from chares.learners.engine.recipe import ROLES, checked_input, checked_instance
from chares.learners.features.feature import Feature
from chares.learners.leabra.columns import Columns
from chares.learners.strategies.downpour import Downpour
from chares.learners.vision.feature import Codes
from chares.learners.vision.learner import ImageLearner
from chares.learners.vision.model import ImageModel
from chares.learners.vision.plan import VisionRecipe
from chares.learners.vision.report import VisionReport


class Vision(Part[VisionRecipe, ImageModel, VisionReport]):
    """What `learn` returns for a learner of images. In `using=`, it gives its features."""

    _REPORT = VisionReport

    @property
    def model(self) -> ImageModel:
        """The one last built in the run's directory, unless one was loaded."""
        return self._handed_out()

    @property
    def labels(self) -> list[Label]:
        """The labels that it was trained on, sorted."""
        return list(self.model.labels)

    def __call__(self, image: Any) -> Any:
        """Its label or, from a model that learned without labels, its features."""
        model = self.model
        return (model.predict if model.labels else model.features)([image])[0]

    def predict(self, images: Any, *, votes: int | None = None) -> list[Label]:
        return self.model.predict(images, votes=votes)

    def probabilities(self, image: Any) -> dict[Label, float]:
        model = self.model
        return dict(zip(model.labels, model.probabilities([image])[0].tolist(), strict=True))

    def scores(self, image: Any) -> dict[Label, float]:
        """Its probabilities, so that it can stand wherever a classifier can."""
        return self.probabilities(image)

    def as_feature(self) -> Feature:
        return Codes(self)

    def revive(self, stored: StoredModel) -> ImageModel:
        return ImageModel.revive(stored)


def vision_recipe(
    learner: ImageLearner, folder: Path, start: Any, parallel: Any, **more: Any
) -> VisionRecipe:
    if not isinstance(start, Vision | None):
        raise TypeError(f"start= takes what learn gave for an RBM or a DeepBelief, not {start!r}")
    for role in ROLES:
        if role == "data" or more[role] is not None:
            more[role] = checked_input(more[role], Images, role, "read.images(…)", folder)
    if isinstance(parallel, Columns) and Columns not in learner.strategies:
        raise TypeError(
            f"Columns is for Leabra and LVis; {type(learner).__name__} takes Downpour()"
        )
    parallel = checked_instance(
        parallel or Downpour(), learner.strategies, "parallel", "Downpour()"
    )
    return VisionRecipe(learner=learner, parallel=parallel, start=start, **more)
