"""The models that features read, and which model stands for each learned part while they run.

A model is used with the upstream models that it was trained on, whatever has been trained or loaded
since. Features name those parts in their own code, so the choice cannot be passed as an argument.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from chares.learners.data.model_file import StoredModel
from chares.learners.data.row import Example, Value
from chares.learners.data.sentences import Categorical, Sentences
from chares.learners.features.feature import Feature, FeatureValues
from chares.learners.fingerprints.digests import Dependency, LearnedDependency

# It maps each part's identity to its model, whose type depends on the part's family.
Models = Mapping[object, Any]

_models: ContextVar[Models | None] = ContextVar("models", default=None)


class Upstream(Dependency):
    """The base of the models that features read. A model that builds on one holds a copy of it."""

    def trained(self) -> Any:
        """Returns the model that stands for it now, which has `to_stored`."""
        raise NotImplementedError

    def revive(self, stored: StoredModel) -> Any:
        """Makes its model again from the copy in another model's file."""
        raise NotImplementedError


class LearnedPart(Upstream, LearnedDependency):
    """The base of what `learn` returns."""


@dataclass
class Extraction:
    """Says which training example the features are running on. A feature may hand a part below
    something that it has made from that example, which must be held out as the example is."""

    example: Example = None


extraction: ContextVar[Extraction | None] = ContextVar("extraction", default=None)


def current_fields() -> list[Value]:
    """Returns the fields of the training example that the features are running on, if any."""
    example = current.example if (current := extraction.get()) else None
    if isinstance(example, Mapping):
        return list(example.values())
    if isinstance(example, tuple):
        return list(example)
    return list(getattr(example, "__dict__", {}).values())


def model_in_use(part: Upstream) -> Any:
    return (_models.get() or {}).get(part.identity)


@contextmanager
def using(models: Models) -> Iterator[None]:
    token = _models.set(models)
    try:
        yield
    finally:
        _models.reset(token)


@contextmanager
def extracting() -> Iterator[Extraction]:
    token = extraction.set(current := Extraction())
    try:
        yield current
    finally:
        extraction.reset(token)


class Learned(Feature):
    """A classifier's answer, as a feature of another part."""

    def __init__(self, part: Any) -> None:
        self.part, recipe = part, part.recipe
        self.is_real, self.needs_sentences = recipe.task == "regression", recipe.is_tagger

    @property
    def name(self) -> str:  # type: ignore[override]
        name: str = self.part.name
        return name

    def __call__(self, example: Example) -> Value:
        return self.part(example)

    def definition(self) -> list[object]:
        return ["learned", self.part]

    def batch(self, examples: Sequence[Example]) -> list[FeatureValues]:
        return list(map(self.converted, self.part.predict(examples)))

    def of_tokens(self, sentences: Sentences) -> Categorical:
        if self.needs_sentences:
            tags = self.part.trained().tag(sentences)
            return Categorical(tags.codes, tags.values)
        answers = self.part.predict(sentences.all_tokens())
        return Categorical.of([tuple(each) if isinstance(each, list) else each for each in answers])
