"""The classifier family's recipe, and the part that `learn` returns for it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from chares.learners.classifier.application import (
    ClassifierEvaluation,
    ClassifierPrediction,
    unlabelled_source,
)
from chares.learners.classifier.held_out import HeldOut
from chares.learners.classifier.pipeline import ClassifierPipeline
from chares.learners.classifier.predictor import Predictor
from chares.learners.classifier.report import ClassifierReport
from chares.learners.classifier.serving import checked_predictor
from chares.learners.classifier.settings import ClassifierSettings, named_features
from chares.learners.constraints.declared import Constraint
from chares.learners.constraints.logic import open_questions
from chares.learners.custom.learner import adapted
from chares.learners.data import model_file
from chares.learners.data.blocks import Label
from chares.learners.data.frame import Frame, is_frame, rows_of
from chares.learners.data.indexed import Indexed
from chares.learners.data.iterable import Items
from chares.learners.data.model_file import StoredModel
from chares.learners.data.row import as_example
from chares.learners.data.source import Source
from chares.learners.engine.applying import Request
from chares.learners.engine.part import Part
from chares.learners.engine.pipeline import ROLES, Built, PlanContext
from chares.learners.engine.recipe import checked_input
from chares.learners.features.extraction import INDICES
from chares.learners.features.feature import Feature, as_feature, column
from chares.learners.features.upstream import Learned, Models, model_in_use
from chares.learners.grids import Grid
from chares.learners.linear.scorer import Scorer
from chares.learners.settings import listed
from chares.learners.tagging.decoding import Neighbours

_PATIENCE = 3


@dataclass(frozen=True, kw_only=True)
class ClassifierRecipe(ClassifierSettings):
    report_type = ClassifierReport

    @classmethod
    def arguments(cls, learner: object) -> set[str]:
        return {each.name for each in fields(cls)} | {"using"}

    @classmethod
    def convert(cls, given: dict[str, Any], folder: Path) -> dict[str, Any]:
        for role in ROLES:
            if role == "data" or given[role] is not None:
                given[role] = _source(given[role], role, folder)
        label, using, rules = given["label"], given.pop("using"), listed(given["subject_to"])
        if using is None and not isinstance(given["data"], Indexed):
            raise TypeError("learn needs using=, a feature or a list of them")
        if not all(isinstance(each, Constraint | Neighbours) for each in rules):
            raise TypeError("subject_to= takes valid_bio or a @constraint, or a list of them")
        return given | {
            "learner": adapted(given["learner"], given["seed"]),
            "label": column("label") if label is None else as_feature(label, "the label"),
            "features": using
            if isinstance(using, Grid)
            else named_features(INDICES if using is None else using),
            "subject_to": tuple(rules),
            "patience": _PATIENCE if given["patience"] is None else given["patience"],
        }

    def pipeline(self, context: PlanContext) -> ClassifierPipeline:
        return ClassifierPipeline(self, context)

    def revive(self, stored: StoredModel) -> Predictor:
        return Predictor(self, stored)

    def held_out_model(
        self, stored: StoredModel, built: Built, below: Models, latent: bool
    ) -> Predictor:
        return Predictor(self, stored, below, HeldOut.open(built, self))

    def evaluation(self, model: Predictor, request: Request) -> ClassifierEvaluation:
        return ClassifierEvaluation(model, request)

    def prediction(self, model: Predictor, request: Request) -> ClassifierPrediction:
        return ClassifierPrediction(model, unlabelled_source(model, request), request.as_json)


class Classifier(Part[Predictor, ClassifierReport]):
    """What `learn` returns. Once trained or loaded, any number of threads can call it.

    An example is an object or a dict with the fields that the features read. A tagger's is a
    sentence, and its answer is a list of tags.
    """

    recipe: ClassifierRecipe
    _feature: Feature | None = None

    @property
    def labels(self) -> list[Label]:
        """The labels that it was trained on, sorted."""
        return list(self.trained().labels)

    def __call__(self, example: Any) -> Any:
        """The best label for one example; or its labels, its tags or its number."""
        return self.predict([example])[0]

    def __and__(self, other: Any) -> Feature:
        return self.as_feature().__and__(other)

    def scores(self, example: Any) -> Any:
        """A dict of each label's score for one example, or a list of those for a sentence. The
        highest wins, or with several labels any above 0; they are not probabilities."""
        predictor = self.trained()
        if not predictor.labels:
            raise TypeError(f"{self.name} predicts a number, so call {self.name}(example)")
        rows = predictor.scores([as_example(example)]).tolist()
        found = [dict(zip(predictor.labels, row, strict=True)) for row in rows]
        return found if self.recipe.is_tagger else found[0]

    def probabilities(self, example: Any) -> dict[Label, float]:
        """Each label's probability for one example."""
        predictor = self.trained()
        if not (isinstance(predictor.model, Scorer) and predictor.is_logistic):
            raise TypeError(
                "only LogisticRegression and LinearSGD's logistic loss give probabilities, and not "
                f"in a tagger; see {self.name}.scores"
            )
        [row] = predictor.model.chances(predictor.scores([as_example(example)])).tolist()
        return dict(zip(predictor.labels, row, strict=True))

    def predict(self, examples: Iterable[Any], *, as_document: bool = False) -> list[Any]:
        """The answer for each example of an iterable, or each row of a DataFrame. Sentences are
        each a document of their own, unless `as_document`."""
        if isinstance(examples, str | Mapping):
            raise TypeError(f"predict takes many examples; for one, call {self.name}(example)")
        predictor = self.trained()
        if (questions := open_questions()) and predictor.labels:
            return [questions.ask(self, each) for each in examples]
        rows = rows_of(examples) if is_frame(examples) else map(as_example, examples)
        if self.recipe.constraints and model_in_use(self) is None:
            return predictor.answers(list(rows))
        return predictor.free_answers(rows, as_document)

    def heaviest(self, count: int = 10) -> dict[Label, list[tuple[str, float]]]:
        """For each label, the features that count most in its favour, with their weights.

        A discrete one is written `words = free`, and a real one's number `counts[free]`.
        """
        return self.trained().heaviest(count)

    def own_features(self) -> Iterable[Feature]:
        return self.recipe.features.values()

    def as_feature(self) -> Feature:
        self._feature = self._feature or Learned(self)
        return self._feature

    def _fallback_name(self) -> str:
        return self.recipe.label.name

    def _read(self, path: Path) -> Predictor:
        return checked_predictor(self.recipe, model_file.read(path))

    def _whole_model(self) -> StoredModel:
        return self.trained().with_partners()


def _source(given: Any, argument: str, folder: Path) -> Source:
    if is_frame(given):
        given = Frame(given, None)
    elif isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping):
        given = Items(given, None)
    return checked_input(given, Source, argument, "read.table(…)", folder)
