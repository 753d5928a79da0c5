"""The image model that `learn` declares."""

from pathlib import Path
from typing import Any

from chares.learners.data.blocks import Label
from chares.learners.data.images import Images
from chares.learners.leabra.columns import Columns
from chares.learners.model_file import Stored
from chares.learners.nets.feature import Codes
from chares.learners.nets.model import ImageModel
from chares.learners.nets.plan import VisionRecipe
from chares.learners.nets.report import VisionReport
from chares.learners.nets.viewer import Viewer
from chares.learners.spec.declared import Declared
from chares.learners.spec.features import Feature
from chares.learners.spec.recipe import checked_input, checked_instance
from chares.learners.strategies.downpour import Downpour


class Vision(Declared[VisionRecipe, ImageModel, VisionReport]):
    """What `learn` returns for a learner of images. In `using=`, it gives its features."""

    @property
    def model(self) -> ImageModel:
        """The one last built in the run's directory, unless one was loaded."""
        return self._trained()

    def __call__(self, image: Any) -> Any:
        """Its label or, from a model that learned without labels, its features."""
        model = self.model
        return (model.predict if model.labels else model.features)([image])[0]

    def predict(self, images: Any, votes: int | None = None) -> list[Label]:
        return self.model.predict(images, votes)

    def scores(self, image: Any) -> dict[Label, float]:
        """The probability of each label."""
        model = self.model
        return dict(zip(model.labels, model.probabilities([image])[0].tolist(), strict=True))

    def _as_feature(self) -> Feature:
        return Codes(self)

    def _fallback_name(self) -> str:
        return type(self._recipe.learner).__name__.lower()

    def _report(self, fields: dict[str, Any]) -> VisionReport:
        return VisionReport.from_json(fields)

    def _read(self, path: Path) -> ImageModel:
        return ImageModel.load(path)

    def _revive(self, stored: Stored) -> ImageModel:
        return ImageModel._revive(stored)


def vision_recipe(
    learner: Viewer, inputs: dict[str, Any], start: Any, parallel: Any, folder: Path, **more: Any
) -> VisionRecipe:
    if not isinstance(start, Vision | None):
        raise TypeError(f"start= takes what learn gave for an RBM or a DeepBelief, not {start!r}")
    for role, given in inputs.items():
        is_absent = given is None and role != "data"
        more[role] = (
            None if is_absent else checked_input(given, Images, role, "read.images(…)", folder)
        )
    if isinstance(parallel, Columns) and Columns not in learner.strategies:
        raise TypeError(
            f"Columns is for Leabra and LVis; {type(learner).__name__} takes Downpour()"
        )
    parallel = checked_instance(
        parallel or Downpour(), learner.strategies, "parallel", "Downpour()"
    )
    return VisionRecipe(learner=learner, parallel=parallel, start=start, **more)
