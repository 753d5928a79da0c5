"""Makes a classifier of images read all of them at the shape and scale of its training data."""

from pathlib import Path
from typing import Any

from chares.learners.classifier.plan import ClassifierPlan
from chares.learners.data import model_file
from chares.learners.data.images import Images
from chares.learners.data.images.model_input import ImageInput
from chares.learners.data.model_file import StoredModel
from chares.learners.data.source import Source
from chares.learners.data.store import read_json, write_json

_RECORD = "images.json"  # in an extraction's folder


def split(plan: ClassifierPlan, role: str, spool: Path) -> list[Any]:
    """Returns the pieces of the data, the dev or the test. The data is extracted first."""
    source: Source = getattr(plan.recipe, role)
    if role != "data" and isinstance(source, Images) and isinstance(plan.recipe.data, Images):
        source = ImageInput.of_model(StoredModel("", model_fields(plan), {})).reading(source)
    return source.split(spool)


def record(plan: ClassifierPlan, role: str, pieces: list[Any]) -> None:
    """Notes in an extraction's folder how its images are read."""
    if isinstance(plan.recipe.data, Images):
        fields = (
            ImageInput.of_training(pieces[0]).fields() if role == "data" else model_fields(plan)
        )
        write_json(plan.extracts[role].folder / _RECORD, fields)


def is_outdated(plan: ClassifierPlan, role: str) -> bool:
    """Whether the dev or the test was extracted for training data of another shape or scale."""
    recorded = read_json(plan.extracts[role].folder / _RECORD)
    return recorded is not None and recorded != model_fields(plan)


def model_fields(plan: ClassifierPlan) -> dict[str, Any]:
    """Returns what the model must store, which is nothing unless it learned from images."""
    return read_json(plan.extract.folder / _RECORD) or {}


def as_read_by(model: Path, training: Source, source: Source) -> Source:
    if isinstance(source, Images) and isinstance(training, Images):
        return ImageInput.of_model(model_file.read(model, mapped=True)).reading(source)
    return source
