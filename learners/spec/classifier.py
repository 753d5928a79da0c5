"""The classifier that `learn` declares."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import chares
from chares.learners import crew
from chares.learners.data.blocks import Label
from chares.learners.data.extract import extract
from chares.learners.data.frame import is_frame, rows_of
from chares.learners.data.row import Row
from chares.learners.linear.model import LinearModel, probabilities
from chares.learners.report import Report
from chares.learners.spec.declared import Declared
from chares.learners.spec.recipe import ClassifierRecipe
from chares.native.arrays import Rows

_BATCH = 2048


class Classifier(Declared[ClassifierRecipe, LinearModel, Report]):
    """What `learn` returns. Once trained or loaded, any number of threads can call it.

    An example is an object or a dict with the fields that the features read.
    """

    @property
    def labels(self) -> list[Label]:
        """The labels that it was trained on, sorted."""
        return list(self._trained().labels)

    def __call__(self, example: Any) -> Label:
        """The best label for one example or, in regression, the number."""
        return self.predict([example])[0]

    def scores(self, example: Any) -> dict[Label, float]:
        """Each label's score for one example. The highest wins; they are not probabilities."""
        model = self._trained()
        if not model.labels:
            raise TypeError(f"{self.name} predicts a number, so call {self.name}(example)")
        [rows] = self._batches(model, [example])
        return dict(zip(model.labels, model.scores(rows)[0].tolist(), strict=True))

    def probabilities(self, example: Any) -> dict[Label, float]:
        """Each label's probability for one example."""
        if not self._trained().logistic:
            raise TypeError(f"only LogisticRegression gives probabilities; see {self.name}.scores")
        scores = self.scores(example)
        return dict(
            zip(scores, probabilities(np.array([[*scores.values()]]))[0].tolist(), strict=True)
        )

    def predict(self, examples: Iterable[Any]) -> list[Label]:
        """The best label for each example of an iterable, or each row of a DataFrame."""
        if isinstance(examples, str | Mapping):
            raise TypeError(f"predict takes many examples; for one, call {self.name}(example)")
        model = self._trained()
        batches = self._batches(model, rows_of(examples) if is_frame(examples) else examples)
        return [answer for rows in batches for answer in model.answers(model.scores(rows))]

    def _fallback_name(self) -> str:
        return self._recipe.label.name

    def _report(self, fields: dict[str, Any]) -> Report:
        return Report.from_json(fields)

    def _read(self, path: Path) -> LinearModel:
        model = LinearModel.load(path)
        self._recipe.check_signature(model.signature, path)
        return model

    def _learned(self) -> list[object]:
        """What decides its answers, for the fingerprint of a feature that calls it."""
        if any(recipe is self._recipe for recipe in crew.recipes.values()):
            raise chares.InputError(
                f"a feature calls {self.name}, which this same run trains; train one classifier "
                f"at a time with --name, {self.name} first"
            )
        model = self._trained()
        return [self._recipe.features, model.labels, model.weights, model.intercepts]

    def _batches(self, model: LinearModel, examples: Iterable[Any]) -> Iterator[Rows]:
        numbered = enumerate(Row(each) if isinstance(each, Mapping) else each for each in examples)
        features = self._recipe.features_with(model.upstream)
        while batch := list(itertools.islice(numbered, _BATCH)):
            block = extract(batch, features, None, "example {}".format)
            yield model.rows_of(block)
