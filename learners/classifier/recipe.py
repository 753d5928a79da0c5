"""The classifier family's recipe, and the part that `learn` returns for it.

Taggers, constraints, a user's own learner and prediction are imported only where they are used, so
that a plain linear model starts quickly. Decoding a message never imports, so each rank loads the
classes that it may be sent while the recipe is being made.
"""

import importlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chares.learners import migration
from chares.learners.classifier.pipeline import ClassifierPipeline
from chares.learners.classifier.report import ClassifierReport
from chares.learners.classifier.settings import ClassifierSettings, named_features
from chares.learners.constraints import open_questions
from chares.learners.data import model_file
from chares.learners.data.blocks import Label
from chares.learners.data.indexed import Indexed
from chares.learners.data.model_file import StoredModel
from chares.learners.data.row import Example, as_example
from chares.learners.data.source import Source
from chares.learners.engine.applying import Evaluation, Prediction, Request
from chares.learners.engine.part import Part
from chares.learners.engine.pipeline import ROLES, Built, PlanContext
from chares.learners.engine.recipe import checked_input
from chares.learners.features.extraction import INDICES
from chares.learners.features.feature import Feature, as_feature, column
from chares.learners.features.upstream import Learned, Models, model_in_use
from chares.learners.grids import Grid
from chares.learners.linear.learner import Learner
from chares.learners.linear.model import Scorer
from chares.learners.metrics.scoring import PartialScore
from chares.learners.settings import listed

if TYPE_CHECKING:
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
        for role in ROLES:
            if role == "data" or given[role] is not None:
                given[role] = _source(given[role], role, folder)
        label, using = given["label"], given.pop("using")
        if using is None:
            if not isinstance(given["data"], Indexed):
                raise TypeError("learn needs using=, a feature or a list of them")
            using = INDICES
        constraints, neighbours = _sorted_rules(listed(given.pop("subject_to")))
        return given | {
            "learner": _learner(given["learner"], given["seed"]),
            "label": column("label") if label is None else as_feature(label, "the label"),
            "features": using if isinstance(using, Grid) else named_features(using),
            "constraints": constraints,
            "neighbours": neighbours,
            "patience": cls.default_patience if given["patience"] is None else given["patience"],
        }

    def pipeline(self, context: PlanContext) -> ClassifierPipeline:
        return ClassifierPipeline(self, context)

    def revive(self, stored: StoredModel) -> "Predictor":
        from chares.learners.classifier.predictor import Predictor

        return Predictor(self, stored)

    def held_out_model(
        self, stored: StoredModel, built: Built, below: Models, latent: bool
    ) -> "Predictor":
        from chares.learners.classifier.predictor import Predictor

        return Predictor(self, stored, below, built)

    def evaluation(
        self, model: "Predictor", request: Request
    ) -> Evaluation[list[object], PartialScore]:
        from chares.learners.classifier.application import ClassifierEvaluation

        return ClassifierEvaluation(model, request)

    def prediction(self, model: "Predictor", request: Request) -> Prediction[list[object]]:
        from chares.learners.classifier.application import ClassifierPrediction, unlabelled_source

        return ClassifierPrediction(model, unlabelled_source(model, request), request.as_json)


class Classifier(Part["Predictor", ClassifierReport]):
    """What `learn` returns. Once trained or loaded, any number of threads can call it.

    An example is an object or a dict with the fields that the features read. A tagger's is a
    sentence, and its answer is a list of tags.
    """

    recipe: ClassifierRecipe
    _feature: Feature | None = None

    @property
    def labels(self) -> list[Label]:
        """The labels that it was trained on, in sorted order."""
        return list(self.trained().labels)

    def __call__(self, example: Example) -> Any:
        """Returns the answer for one example: a label, a list of labels or tags, or a number."""
        return self.predict([example])[0]

    def __and__(self, other: Feature) -> Feature:
        return self.as_feature().__and__(other)

    def scores(self, example: Example) -> Any:
        """Returns a dict of each label's score for one example, or a list of those for a sentence.

        The scores are not probabilities. The highest wins, or in a multi-label task all above 0.
        """
        predictor = self.trained()
        if not predictor.labels:
            raise TypeError(f"{self.name} predicts a number, so call {self.name}(example)")
        rows = predictor.scores([as_example(example)]).tolist()
        found = [dict(zip(predictor.labels, row, strict=True)) for row in rows]
        return found if self.recipe.is_tagger else found[0]

    def probabilities(self, example: Example) -> dict[Label, float]:
        """Returns each label's probability for one example."""
        predictor = self.trained()
        if not (isinstance(predictor.model, Scorer) and predictor.is_logistic):
            raise TypeError(
                "only LogisticRegression and LinearSGD's logistic loss give probabilities, and not "
                f"in a tagger; see {self.name}.scores"
            )
        [row] = predictor.model.probabilities(predictor.scores([as_example(example)])).tolist()
        return dict(zip(predictor.labels, row, strict=True))

    def predict(self, examples: Iterable[Example], *, as_document: bool = False) -> list[Any]:
        """Returns the answer for each example of an iterable, or each row of a DataFrame.

        Each sentence is a document of its own, unless `as_document` is true.
        """
        if isinstance(examples, str | Mapping):
            raise TypeError(f"predict takes many examples; for one, call {self.name}(example)")
        predictor = self.trained()
        if (questions := open_questions()) and predictor.labels:
            return [questions.ask(self, each) for each in examples]
        rows = predictor.examples_in(examples)
        if self.recipe.constraints and model_in_use(self) is None:
            return predictor.answers(list(rows))
        return predictor.unconstrained_answers(rows, as_document)

    def heaviest(self, count: int = 10) -> dict[Label, list[tuple[str, float]]]:
        """Returns, for each label, the features with the largest weights in its favour.

        A discrete feature is written as `words = free`, and one value of a real one as
        `counts[free]`.
        """
        return self.trained().top_features(count)

    def own_features(self) -> Iterable[Feature]:
        return self.recipe.features.values()

    def as_feature(self) -> Feature:
        self._feature = self._feature or Learned(self)
        return self._feature

    def _fallback_name(self) -> str:
        return self.recipe.label.name

    def _read(self, path: Path) -> "Predictor":
        from chares.learners.classifier.serving import checked_predictor

        return checked_predictor(self.recipe, model_file.read(path))

    def _whole_model(self) -> StoredModel:
        return self.trained().with_partners()


def _source(given: object, argument: str, folder: Path) -> Source:
    if not isinstance(given, Source | str | bytes | Mapping):
        from chares.learners.data.frame import Frame, is_frame
        from chares.learners.data.iterable import Items

        if is_frame(given):  # An Arrow table is not iterable.
            given = Frame(given, None)
        elif isinstance(given, Iterable):
            given = Items(given, None)
    return checked_input(given, Source, argument, "read.table(…)", folder)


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
migration.family_loaders.append(lambda: _load("custom.learner", "linear.lasso", "linear.one_class"))
