"""Scores a language model on a spec's development and test data."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from chares import InputError
from chares.learners.language import rescoring
from chares.learners.language.model import LanguageModel, Perplexity
from chares.learners.language.nbest import Lists
from chares.learners.language.passage import Passage
from chares.learners.language.plan import LanguageRecipe, lists, texts
from chares.learners.language.rescoring import Rescoring


@dataclass(frozen=True)
class Examiner:
    recipe: LanguageRecipe
    spool: Path
    dev: list[Lists]
    test: list[Lists]

    @staticmethod
    def of(recipe: LanguageRecipe, spool: Path) -> "Examiner":
        """It reads everything now, so that a fault costs no training."""
        for text in texts(recipe.dev + recipe.test):
            if not sum(1 for _ in Passage.all_of(text, spool)):
                raise InputError(f"{text} has no sentences")
        dev, test = ([x.load(spool) for x in lists(each)] for each in (recipe.dev, recipe.test))
        return Examiner(recipe, spool, dev, test)

    def perplexities(self, model: LanguageModel, role: str) -> list[Perplexity]:
        asked = texts(getattr(self.recipe, role))
        return [model._perplexity(str(text), Passage.all_of(text, self.spool)) for text in asked]

    def rescored(self, model: LanguageModel) -> list[Rescoring]:
        if not self.test:
            return []
        weights = rescoring.tune(model._judge, self.dev)
        return [rescoring.rescore(model._judge, each, weights) for each in self.test]

    def scores(self, model: LanguageModel) -> dict[str, Any]:
        """As the report's JSON has them."""
        found: dict[str, list[Any]] = {x: self.perplexities(model, x) for x in ("dev", "test")}
        found["rescoring"] = self.rescored(model)
        return {name: list(map(asdict, each)) for name, each in found.items()}
