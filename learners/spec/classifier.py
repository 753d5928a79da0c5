"""The classifier that `learn` declares."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from chares.learners import model_file
from chares.learners.constraints.logic import open_questions
from chares.learners.data.blocks import Label
from chares.learners.data.frame import is_frame, rows_of
from chares.learners.data.row import as_example
from chares.learners.linear.model import LinearModel
from chares.learners.model_file import Stored
from chares.learners.predictor import Predictor
from chares.learners.report import Report
from chares.learners.spec.declared import Declared
from chares.learners.spec.features import Feature
from chares.learners.spec.in_use import model_in_use
from chares.learners.spec.learned import Learned
from chares.learners.spec.recipe import ClassifierRecipe
from chares.learners.spec.settings import whole_number
from chares.learners.spec.signature import check_signature


class Classifier(Declared[ClassifierRecipe, Predictor, Report]):
    """What `learn` returns. Once trained or loaded, any number of threads can call it.

    An example is an object or a dict with the fields that the features read. A tagger's is a
    sentence, and its answer is a list of tags.
    """

    _feature: Feature | None = None

    @property
    def labels(self) -> list[Label]:
        """The labels that it was trained on, sorted."""
        return list(self._trained().labels)

    def __call__(self, example: Any) -> Any:
        """The best label for one example; or its labels, its tags or its number."""
        return self.predict([example])[0]

    def __and__(self, other: Any) -> Feature:
        return self._as_feature().__and__(other)

    def scores(self, example: Any) -> Any:
        """A dict of each label's score for one example, or a list of those for a sentence. The
        highest wins, or with several labels any above 0; they are not probabilities."""
        predictor = self._trained()
        if not predictor.labels:
            raise TypeError(f"{self.name} predicts a number, so call {self.name}(example)")
        rows = predictor.scores([as_example(example)]).tolist()
        found = [dict(zip(predictor.labels, row, strict=True)) for row in rows]
        return found if self._recipe.is_tagger else found[0]

    def probabilities(self, example: Any) -> dict[Label, float]:
        """Each label's probability for one example."""
        predictor = self._trained()
        if not (isinstance(predictor.model, LinearModel) and predictor.is_logistic):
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
        predictor = self._trained()
        if (questions := open_questions()) and predictor.labels:
            return [questions.ask(self, each) for each in examples]
        rows = rows_of(examples) if is_frame(examples) else map(as_example, examples)
        if self._recipe.constraints and model_in_use(self) is None:
            return predictor.answers(list(rows))
        return predictor.free_answers(rows, as_document)

    def heaviest(self, count: int = 10) -> dict[Label, list[tuple[str, float]]]:
        """For each label, the features that count most in its favour, with their weights."""
        return dict(self._trained().model.heaviest(whole_number("the count", count, 1, 2**31)))

    def _as_feature(self) -> Feature:
        self._feature = self._feature or Learned(self)
        return self._feature

    def _fallback_name(self) -> str:
        return self._recipe.label.name

    def _report(self, fields: dict[str, Any]) -> Report:
        return Report.from_json(fields)

    def _read(self, path: Path) -> Predictor:
        check_signature(self._recipe, stored := model_file.read(path))
        return self._revive(stored)

    def _revive(self, stored: Stored) -> Predictor:
        return Predictor(self._recipe, stored)
