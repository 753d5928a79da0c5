"""A classifier as a feature of another."""

from collections.abc import Sequence
from typing import Any

from chares.learners.data.sentences import Coded, Sentences
from chares.learners.features.feature import Feature, Found


class Learned(Feature):
    def __init__(self, part: Any) -> None:
        self.part, recipe = part, part.recipe
        self.is_real, self.needs_sentences = recipe.task == "regression", recipe.is_tagger

    @property
    def name(self) -> str:  # type: ignore[override]
        name: str = self.part.name
        return name

    def __call__(self, example: Any) -> Any:
        return self.part(example)

    def definition(self) -> list[object]:
        return ["learned", self.part]

    def batch(self, examples: Sequence[Any]) -> list[Found]:
        return list(map(self.converted, self.part.predict(examples)))

    def of_tokens(self, sentences: Sentences) -> Coded:
        if self.needs_sentences:
            tags = self.part.trained().tag(sentences)
            return Coded(tags.codes, tags.values)
        answers = self.part.predict(sentences.all_tokens())
        return Coded.of([tuple(each) if isinstance(each, list) else each for each in answers])
