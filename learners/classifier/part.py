"""The part that `learn` returns for a classifier, and the questions that a user can ask it."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import chares
from chares.learners import console
from chares.learners.classifier.recipe import ClassifierRecipe, as_source
from chares.learners.classifier.report import ClassifierReport
from chares.learners.constraints import open_questions
from chares.learners.data import model_file
from chares.learners.data.blocks import Label
from chares.learners.data.model_file import StoredModel
from chares.learners.data.outputs import check_not_input
from chares.learners.data.row import Example
from chares.learners.engine.part import Part
from chares.learners.features.feature import Feature
from chares.learners.features.upstream import Learned, model_in_use
from chares.learners.linear.scorer import Scorer
from chares.learners.settings import whole_number
from chares.native.arrays import Doubles

if TYPE_CHECKING:
    from chares.learners.classifier.mistakes import Mistake
    from chares.learners.classifier.predictor import Predictor
    from chares.learners.classifier.sentence_tagger import SentenceTagger
    from chares.learners.classifier.shrinking import SizeReport
    from chares.learners.classifier.spans import TaggedSpan
    from chares.learners.data.tokeniser import Tokeniser


class Classifier(Part["Predictor", ClassifierReport]):
    """What `learn` returns. Once trained or loaded, any number of threads can call it.

    An example is an object or a dict with the fields that the features read. If those are built-in
    features of one text, it may be just that text. A tagger's example is a sentence, and its answer
    is a list of tags.
    """

    recipe: ClassifierRecipe
    _feature: Feature | None = None

    @property
    def labels(self) -> list[Label]:
        """The labels that it was trained on, in sorted order."""
        return list(self.trained().labels)

    def __call__(self, example: Example) -> Any:
        """Returns the answer for one example: a label, a list of labels or tags, or a number."""
        if self.recipe.constraints or open_questions():
            return self.predict([example])[0]
        return self.trained().answer(example)

    def __and__(self, other: Feature) -> Feature:
        return self.as_feature().__and__(other)

    def scores(self, example: Example) -> Any:
        """Returns a dict of each label's score for one example, or a list of those for a sentence.

        The scores are not probabilities. Unless it has thresholds, the highest wins, or in a
        multi-label task all those above 0.
        """
        predictor = self.trained()
        if not predictor.labels:
            raise TypeError(f"{self.name} predicts a number, so call {self.name}(example)")
        rows = predictor.scores([predictor.example(example)]).tolist()
        found = [dict(zip(predictor.labels, row, strict=True)) for row in rows]
        return found if self.recipe.is_tagger else found[0]

    def probabilities(self, example: Example) -> Any:
        """Returns a dict of each label's probability for one example. For a sentence, a CRF returns
        one for each token."""
        return self.predict_probabilities([example])[0]

    def predict_probabilities(self, examples: Iterable[Example]) -> list[Any]:
        """Returns `probabilities` for each example of an iterable, or each row of a table."""
        if isinstance(examples, str | Mapping):
            raise TypeError(f"this takes many examples; for one, call {self.name}.probabilities")
        predictor = self.trained()
        sentences = predictor.sentences(examples) if self.recipe.is_tagger else None
        table = (
            self._probabilities(examples)
            if sentences is None
            else self._field().marginals(sentences)
        )
        rows = [dict(zip(predictor.labels, row, strict=True)) for row in table.tolist()]
        return rows if sentences is None else sentences.cut(rows)

    def top(self, example: Example, k: int = 5) -> list[tuple[Any, float]]:
        """Returns the `k` likeliest labels of one example, or a CRF's likeliest lists of tags for a
        sentence, each with its probability."""
        most = whole_number("k", k, 1, 2**63 - 1)
        if self.recipe.is_tagger:
            return self._field().best_sequences(self.trained().sentences([example]), most)
        self._with_probabilities()
        return self.trained().top(example, most)

    def spans(self, text: str, *, tokeniser: "Tokeniser | None" = None) -> "list[TaggedSpan]":
        """Splits raw text into sentences and tokens, and returns the spans that a tagger finds.

        A `tokeniser` takes the place of the training data's, or of the built-in one.
        """
        from chares.learners.classifier.spans import own_tokeniser, spans_in

        if not self.recipe.is_tagger:
            raise TypeError(f"{self.name} is not a tagger, so it finds no spans")
        if not isinstance(text, str):
            raise TypeError(f"spans takes one text, as a string, not {text!r:.40}")
        tokeniser = tokeniser or own_tokeniser(self.recipe.data)
        return spans_in(self.trained(), [text], tokeniser, lambda _: "the text")[0]

    def explain(
        self, example: Example, count: int | None = 10, *, label: Label | None = None
    ) -> list[tuple[str, float]]:
        """Returns the features that most move one example's score, each with what it adds.

        The score is that of `label`, which by default is the best one. With a `count` of None it
        lists every feature and the intercept, which under a linear learner add up to the score.
        """
        if self.recipe.is_tagger:
            raise TypeError(f"a tagger's answers depend on each other; see {self.name}.heaviest")
        limit = None if count is None else whole_number("the count", count, 1, 2**63 - 1)
        return self.trained().explanation(example, label)[:limit]

    def mistakes(self, data: object = None) -> "list[Mistake]":
        """Returns the examples of `data`, or else of `test=`, that it gets wrong. Those of which
        it is surest come first."""
        from chares.learners.classifier import application
        from chares.learners.classifier.mistakes import surest_first
        from chares.learners.data.formats import source_like

        source = self.recipe.test
        if isinstance(data, str | os.PathLike):
            source = source_like(source or self.recipe.data, os.fspath(data))
        elif data is not None:
            source = as_source(data, "data", Path.cwd())
        if source is None:
            raise TypeError(f"{self.name} has no test=, so give mistakes some labelled data")
        with chares.temporary_directory() as spool:
            batches = application.batches(model := self.trained(), source, spool)
            return surest_first(x for y in batches for x in application.mistakes(model, source, y))

    def save(  # type: ignore[override]
        self, path: str | os.PathLike[str], *, max_bytes: int | None = None
    ) -> "SizeReport | None":
        """Writes the model to one file. Given `max_bytes`, it prunes and quantises the model as far
        as it must, and reports what that has cost on `dev=`, or else on `test=`."""
        if max_bytes is None:
            return super().save(path)
        from chares.learners.classifier.shrinking import save_within

        check_not_input(Path(path), self.recipe.all_inputs())
        limit = whole_number("max_bytes=", max_bytes, 1, 2**63 - 1)
        report = save_within(self.trained(), Path(path), limit)
        console.note(f"{path}: {report}")
        return report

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

    def _probabilities(self, examples: Iterable[Example]) -> Doubles:
        model, predictor = self._with_probabilities(), self.trained()
        return model.probabilities(predictor.scores(predictor.examples_in(examples)))

    def _field(self) -> "SentenceTagger":
        if not (tagger := self.trained().tagger).model.is_random_field:
            raise TypeError(f"{self.name} gives no probabilities; train it with learner=CRF()")
        return tagger

    def _with_probabilities(self) -> Scorer:
        if not (isinstance(model := self.trained().model, Scorer) and model.has_probabilities):
            why = "was trained without calibration; train it again, with calibrate=True"
            if not self.recipe.gives_labels:
                why = "is not a classifier of labelled examples"
            raise TypeError(f"{self.name} gives no probabilities, since it {why}")
        return model

    def _fallback_name(self) -> str:
        return self.recipe.label.name

    def _read(self, path: Path) -> "Predictor":
        from chares.learners.classifier.serving import checked_predictor

        return checked_predictor(self.recipe, model_file.read(path))

    def _whole_model(self) -> StoredModel:
        return self.trained().with_partners()
