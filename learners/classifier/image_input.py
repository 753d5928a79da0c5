"""Makes a classifier of images read all of them at the shape and scale of its training data."""

from pathlib import Path
from typing import Any

from chares.learners.classifier.stages import ClassifierStages
from chares.learners.data.images import Images
from chares.learners.data.images.model_input import ImageInput
from chares.learners.data.model_file import StoredModel
from chares.learners.data.source import Source
from chares.learners.data.store import read_json, write_json

_RECORD = "images.json"  # in an extraction's folder


def split(plan: ClassifierStages, role: str, spool: Path) -> list[Any]:
    """Returns the pieces of the data, the dev or the test. The data is extracted first."""
    source: Source = getattr(plan.recipe, role)
    if role != "data" and isinstance(source, Images) and isinstance(plan.recipe.data, Images):
        source = ImageInput.of_model(StoredModel("", model_fields(plan), {})).reading(source)
    return source.split(spool)


def record(plan: ClassifierStages, role: str, pieces: list[Any]) -> None:
    """Notes in the folder of the training data's extraction how its images are read."""
    if role == "data" and isinstance(plan.recipe.data, Images):
        write_json(plan.extract.folder / _RECORD, ImageInput.of_training(pieces[0]).fields())


def model_fields(plan: ClassifierStages) -> dict[str, Any]:
    """Returns what the model must store, which is nothing unless it learned from images."""
    return read_json(plan.extract.folder / _RECORD) or {}


def as_read_by(model: StoredModel, training: Source, source: Source) -> Source:
    if isinstance(source, Images) and isinstance(training, Images):
        return ImageInput.of_model(model).reading(source)
    return source
