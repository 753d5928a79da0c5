"""The classifier family's recipe, which checks the arguments of `learn` and plans the stages.

Taggers, constraints, a user's own learner and prediction are imported only where they are used, so
that a plain linear model starts quickly. Decoding a message never imports, so each rank loads the
classes that it may be sent while the recipe is being made.
"""

import importlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chares.learners import migration
from chares.learners.classifier.report import ClassifierReport
from chares.learners.classifier.settings import ClassifierSettings, named_features
from chares.learners.data.indexed import Indexed
from chares.learners.data.model_file import StoredModel
from chares.learners.data.sentences import SentenceSource
from chares.learners.data.source import Source
from chares.learners.engine.applying import Evaluation, Prediction, Request
from chares.learners.engine.part import Part
from chares.learners.engine.pipeline import ROLES, Built, PlanContext
from chares.learners.engine.recipe import checked_input
from chares.learners.features.extraction import INDICES
from chares.learners.features.feature import Feature, as_feature, column
from chares.learners.features.label_sets import multilabel
from chares.learners.features.upstream import Models
from chares.learners.grids import Grid
from chares.learners.linear.learner import Learner
from chares.learners.settings import listed

if TYPE_CHECKING:
    from chares.learners.classifier.continuing import Start
    from chares.learners.classifier.pipeline import ClassifierPipeline
    from chares.learners.classifier.predictor import Predictor


@dataclass(frozen=True, kw_only=True)
class ClassifierRecipe(ClassifierSettings):
    report_type = ClassifierReport
    default_patience = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.is_tagger:
            _load("tagging.model")
        if self.cv and self.cv.groups:
            _load("classifier.folding")
        if self.constraints:
            _load("classifier.application")

    @classmethod
    def arguments(cls, learner: object) -> set[str]:
        return {each.name for each in fields(cls)} | {"using", "subject_to"}

    @classmethod
    def convert(cls, given: dict[str, Any], folder: Path) -> dict[str, object]:
        _load("classifier.pipeline")  # A model that is loaded without its spec needs none of it.
        for role in ROLES:
            if role == "data" or given[role] is not None:
                given[role] = as_source(given[role], role, folder)
        label, using = given["label"], given.pop("using")
        weight, start = given["weight"], given["start"]
        if using is None:
            if not isinstance(given["data"], Indexed):
                raise TypeError("learn needs using=, a feature or a list of them")
            using = INDICES
        constraints, neighbours = _sorted_rules(listed(given.pop("subject_to")))
        is_tagger = isinstance(given["data"], SentenceSource)
        features = using if isinstance(using, Grid) else named_features(using, is_tagger)
        if is_tagger and isinstance(features, dict):
            _add_implied(features, neighbours, given["learner"], given["data"])
        return given | {
            "learner": _learner(given["learner"], given["seed"]),
            "label": _usual_label(given["data"])
            if label is None
            else as_feature(label, "the label"),
            "weight": None if weight is None else as_feature(weight, "weight="),
            "start": None if start is None else _start(start, folder),
            "features": features,
            "constraints": constraints,
            "neighbours": neighbours,
            "patience": cls.default_patience if given["patience"] is None else given["patience"],
        }

    def pipeline(self, context: PlanContext) -> "ClassifierPipeline":
        from chares.learners.classifier.pipeline import ClassifierPipeline

        return ClassifierPipeline(self, context)

    def revive(self, stored: StoredModel) -> "Predictor":
        from chares.learners.classifier.predictor import Predictor

        return Predictor(self, stored)

    def held_out_model(
        self, stored: StoredModel, built: Built, below: Models, latent: bool
    ) -> "Predictor":
        from chares.learners.classifier.predictor import Predictor

        return Predictor(self, stored, below, built)

    def evaluation(self, model: "Predictor", request: Request) -> Evaluation[Any, Any]:
        from chares.learners.classifier.application import ClassifierEvaluation

        return ClassifierEvaluation(model, request)

    def prediction(self, model: "Predictor", request: Request) -> Prediction[Any]:
        if self.data.is_raw_text:
            from chares.learners.classifier.spans import span_prediction

            return span_prediction(model, request)
        from chares.learners.classifier.application import ClassifierPrediction
        from chares.learners.classifier.typed_data import unlabelled_source

        return ClassifierPrediction(model, unlabelled_source(model, request), request)


def as_source(given: object, argument: str, folder: Path) -> Source:
    if not isinstance(given, Source | str | bytes | Mapping):
        from chares.learners.data.frame import Frame, is_frame
        from chares.learners.data.iterable import Items

        if is_frame(given):  # An Arrow table is not iterable.
            given = Frame(given, None)
        elif isinstance(given, Iterable):
            given = Items(given, None)
    return checked_input(given, Source, argument, "read.table(…)", folder)


def _add_implied(
    features: dict[str, Feature], neighbours: list[object], learner: object, data: Source
) -> None:
    """Gives a CRF its transitions, and has text with spans learned as spans."""
    from chares.learners.tagging.decoding import valid_bio
    from chares.learners.tagging.features import history

    learners = learner.points if isinstance(learner, Grid) else [learner]
    if any(isinstance(each, Learner) and each.traits.is_random_field for each in learners):
        features.setdefault(history(1).name, history(1))
    if data.is_raw_text and valid_bio not in neighbours:
        neighbours.append(valid_bio)


def _usual_label(data: Source) -> Feature:
    has_sets = isinstance(data, Indexed) and data.multilabel
    return multilabel(column("label")) if has_sets else column("label")


def _start(given: object, folder: Path) -> "Start":
    from chares.learners.classifier.continuing import Start

    if isinstance(given, str | os.PathLike):
        path = Path(given).expanduser()
        return Start(folder / path if (folder / path).exists() else path.absolute())
    if not (isinstance(given, Part) and given.is_loaded):
        raise TypeError(f"start= takes a saved model's path, or load(path), not {given!r}")
    return Start(given.trained().to_stored())


def _learner(given: object, seed: int) -> object:
    """Wraps a user's `Sweep`, or each one in a grid. Anything else is returned as it is."""
    if isinstance(given, Learner):
        return given
    if isinstance(given, Grid):
        return replace(given, points=tuple(_learner(each, seed) for each in given.points))
    from chares.learners.custom.learner import Custom
    from chares.learners.custom.sweep import Sweep

    return Custom.of(given, seed) if isinstance(given, Sweep) else given


def _sorted_rules(rules: list[object]) -> tuple[list[object], list[object]]:
    """Sorts `subject_to=` into general constraints and those on neighbouring tags."""
    if not rules:
        return [], []
    from chares.learners.constraints.declared import Constraint
    from chares.learners.tagging.decoding import Neighbours

    if not all(isinstance(each, Constraint | Neighbours) for each in rules):
        raise TypeError("subject_to= takes valid_bio or a @constraint, or a list of them")
    constraints: list[object] = [each for each in rules if isinstance(each, Constraint)]
    return constraints, [each for each in rules if isinstance(each, Neighbours)]


def _load(*modules: str) -> None:
    for each in modules:
        importlib.import_module(f"chares.learners.{each}")


# A checkpoint may name classes of these modules, which no public name imports.
migration.family_loaders.append(
    lambda: _load(
        "classifier.pipeline",
        "custom.learner",
        "linear.dense_lasso",
        "linear.lasso",
        "linear.one_class",
        "linear.owlqn",
        "strategies.merge_weights",
    )
)
