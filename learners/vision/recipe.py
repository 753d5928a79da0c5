"""The image family's recipe, and the part that `learn` returns for it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from chares import InputError
from chares.learners.data.blocks import Label
from chares.learners.data.images import Images
from chares.learners.data.model_file import StoredModel
from chares.learners.data.row import Example
from chares.learners.engine.applying import Request
from chares.learners.engine.part import Part
from chares.learners.engine.pipeline import ROLES, Built, PlanContext
from chares.learners.engine.recipe import checked_input
from chares.learners.features.feature import Feature
from chares.learners.features.upstream import Models
from chares.learners.strategies.downpour import Downpour
from chares.learners.vision.application import ImageEvaluation, ImagePrediction
from chares.learners.vision.feature import Codes
from chares.learners.vision.held_out import HeldOutImageModel
from chares.learners.vision.learner import ImageLearner
from chares.learners.vision.model import ImageModel
from chares.learners.vision.pipeline import VisionPipeline
from chares.learners.vision.settings import VisionReport, VisionSettings
from chares.native.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class VisionRecipe(VisionSettings):
    report_type = VisionReport
    fixed_in_grid = ("patch",)

    @classmethod
    def arguments(cls, learner: ImageLearner) -> set[str]:
        usual = {"dev", "test", "start", "cv", "patience", "parallel", "shards", "epochs"}
        return usual | {"metric"} if learner.classifies else usual

    @classmethod
    def convert(cls, given: dict[str, Any], folder: Path) -> dict[str, Any]:
        if not isinstance(start := given["start"], Vision | None):
            raise TypeError(
                f"start= takes what learn gave for an RBM or a DeepBelief, not {start!r}"
            )
        for role in ROLES:
            if role == "data" or given[role] is not None:
                given[role] = checked_input(given[role], Images, role, "read.images(…)", folder)
        return given | {"parallel": given["parallel"] or Downpour()}

    def pipeline(self, context: PlanContext) -> VisionPipeline:
        return VisionPipeline(self, context)

    def revive(self, stored: StoredModel) -> ImageModel:
        return ImageModel.revive(stored)

    def held_out_model(
        self, stored: StoredModel, built: Built, below: Models, latent: bool
    ) -> ImageModel:
        folds, folder = list(map(ImageModel.load, built.fold_models)), Path(str(built.held_out))
        return cast(ImageModel, HeldOutImageModel(self.revive(stored), folds, folder, latent))

    def evaluation(self, model: ImageModel, request: Request) -> ImageEvaluation:
        request.refuse("sheet", "heaviest", "mistakes", *([] if model.labels else ["confusion"]))
        source = (self.test or self.data).at(request.data) if request.data else self.test
        if source is None:
            raise InputError(f"{request.name} has no test=; name the data after the spec")
        source = source.encoded(request.encoding, request.errors)
        source = source.with_labels(request.labels) if request.labels else source
        return ImageEvaluation(model, source, self.scoring, request.confusion)

    def prediction(self, model: ImageModel, request: Request) -> ImagePrediction:
        if not model.labels:
            name = request.name
            raise InputError(f"{name} predicts nothing; use it from Python, as {name}(image)")
        request.refuse("columns", "header")
        source = (self.test or self.data).at(request.data or "-")
        return ImagePrediction(model, source, request.as_json, shows_names=True, top=request.top)


class Vision(Part[ImageModel, VisionReport], learner=ImageLearner, recipe=VisionRecipe):
    """The part that `learn` returns for an image learner. In `using=`, it gives its features."""

    recipe: VisionRecipe

    @property
    def model(self) -> ImageModel:
        """The model that was loaded, or else the one last built in the run's directory."""
        return self._handed_out()

    @property
    def labels(self) -> list[Label]:
        """The labels that it was trained on, sorted."""
        return list(self.model.labels)

    def __call__(self, image: Example) -> Label | Floats:
        """Returns the image's label or, from a model trained without labels, its features."""
        model = self.model
        return model.predict([image])[0] if model.labels else model.features([image])[0]

    def predict(self, images: Example, *, votes: int | None = None) -> list[Label]:
        return self.model.predict(images, votes=votes)

    def probabilities(self, image: Example) -> dict[Label, float]:
        model = self.model
        return dict(zip(model.labels, model.probabilities([image])[0].tolist(), strict=True))

    def scores(self, image: Example) -> dict[Label, float]:
        """Returns the probabilities, so that this part can stand wherever a classifier can."""
        return self.probabilities(image)

    def as_feature(self) -> Feature:
        return Codes(self)
