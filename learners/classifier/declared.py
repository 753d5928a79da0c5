"""The classifier that `learn` declares."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from chares.learners import read
from chares.learners.classifier.predictor import Predictor
from chares.learners.classifier.recipe import ClassifierRecipe, named_features
from chares.learners.classifier.report import ClassifierReport
from chares.learners.classifier.serving import checked_predictor
from chares.learners.constraints.declared import Constraint
from chares.learners.constraints.logic import open_questions
from chares.learners.custom.learner import adapted
from chares.learners.data import model_file
from chares.learners.data.blocks import Label
from chares.learners.data.folds import Folds, folds
from chares.learners.data.frame import is_frame, rows_of
from chares.learners.data.indexed import INDICES, Indexed
from chares.learners.data.model_file import StoredModel
from chares.learners.data.row import as_example
from chares.learners.data.source import Source
from chares.learners.engine.part import Part
from chares.learners.engine.recipe import ROLES, checked_input, checked_instance
from chares.learners.features.feature import Feature, checked, column
from chares.learners.features.learned import Learned
from chares.learners.features.upstream import model_in_use
from chares.learners.grids import Grid, points_of
from chares.learners.linear.scorer import Scorer
from chares.learners.metrics.custom import CustomMetric, custom_metric
from chares.learners.metrics.scoring import Metric
from chares.learners.settings import listed, whole_number
from chares.learners.strategies.problems import Strategy
from chares.learners.tagging.decoding import Neighbours


class Classifier(Part[ClassifierRecipe, Predictor, ClassifierReport]):
    """What `learn` returns. Once trained or loaded, any number of threads can call it.

    An example is an object or a dict with the fields that the features read. A tagger's is a
    sentence, and its answer is a list of tags.
    """

    _REPORT = ClassifierReport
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
        reals = {name for name, each in self.recipe.features.items() if each.is_real}

        def title(key: str) -> str:
            name, _, value = key.partition(" = ")
            return f"{name}[{value}]" if name in reals else key

        found = self.trained().model.heaviest(whole_number("the count", count, 1, 2**31))
        return {label: [(title(key), weight) for key, weight in best] for label, best in found}

    def own_features(self) -> Iterable[Feature]:
        return self.recipe.features.values()

    def as_feature(self) -> Feature:
        self._feature = self._feature or Learned(self)
        return self._feature

    def _fallback_name(self) -> str:
        return self.recipe.label.name

    def _read(self, path: Path) -> Predictor:
        return checked_predictor(self.recipe, model_file.read(path))

    def to_stored(self) -> StoredModel:
        return self.trained().with_partners()

    def revive(self, stored: StoredModel) -> Predictor:
        return Predictor(self.recipe, stored)


def classifier_recipe(learner: Any, folder: Path, **given: Any) -> ClassifierRecipe:
    using, metric, cv, rules = (given.pop(x) for x in ("using", "metric", "cv", "subject_to"))
    label, parallel = given.pop("label"), given.pop("parallel")
    for role in ROLES:
        if role == "data" or given[role] is not None:
            given[role] = _source(given[role], role, folder)
    if using is None and not isinstance(given["data"], Indexed):
        raise TypeError("learn needs using=, a feature or a list of them")
    if metric is not None and not callable(metric):
        raise TypeError(f"metric= takes a function, such as macro_f1, not {metric!r}")
    if not isinstance(metric, Metric | CustomMetric | None):
        metric = custom_metric(metric)
    if not all(isinstance(each, Constraint | Neighbours) for each in listed(rules)):
        raise TypeError("subject_to= takes valid_bio or a @constraint, or a list of them")
    if any(isinstance(each, Grid) for each in (using, parallel, metric, cv)):
        raise TypeError("a grid goes in learner=, a learner's settings, epochs=, prune= or decode=")
    tunable = {"learner": adapted(learner, given["seed"])}
    tunable |= {name: given.pop(name) for name in ("epochs", "prune", "decode")}
    points = {
        ", ".join(x if key == "learner" else f"{key}={x}" for key, x in titles.items()): settings
        for settings, titles in points_of(tunable)
    }
    return ClassifierRecipe(
        label=column("label") if label is None else checked(label, "the label"),
        features=named_features(INDICES if using is None else using),
        parallel=parallel and checked_instance(parallel, Strategy, "parallel", "CoCoA()"),
        cv=cv if isinstance(cv, Folds | None) else folds(cv),
        metric=metric,
        subject_to=tuple(listed(rules)),
        points={} if "" in points else points,
        **next(iter(points.values())),
        **given,
    )


def _source(given: Any, argument: str, folder: Path) -> Any:
    if is_frame(given):
        given = read.table(given)
    elif isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping):
        given = read.iterable(given)
    return checked_input(given, Source, argument, "read.table(…)", folder)
