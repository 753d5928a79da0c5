"""The language model family's recipe, and the part that `learn` returns for it."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chares import InputError
from chares.learners.data.model_file import StoredModel
from chares.learners.data.text import Text
from chares.learners.engine.applying import Request
from chares.learners.engine.part import Part
from chares.learners.engine.pipeline import Built, PlanContext
from chares.learners.engine.recipe import checked_input
from chares.learners.features.upstream import Models
from chares.learners.grids import first_point
from chares.learners.language.application import LanguageEvaluation, LanguagePrediction
from chares.learners.language.held_out import HeldOutLanguageModel
from chares.learners.language.learners import RNNLM, Interpolation, LanguageLearner
from chares.learners.language.mixture import Mixture
from chares.learners.language.model import LanguageModel
from chares.learners.language.nbest import NBest
from chares.learners.language.passage import Sentence
from chares.learners.language.pipeline import LanguagePipeline
from chares.learners.language.settings import LanguageReport, LanguageSettings
from chares.learners.settings import listed


@dataclass(frozen=True, kw_only=True)
class LanguageRecipe(LanguageSettings):
    report_type = LanguageReport

    @classmethod
    def arguments(cls, learner: object) -> set[str]:
        if isinstance(learner, RNNLM):
            return {"dev", "test", "cv", "patience", "parallel", "shards", "epochs"}
        return {"dev", "test"} if isinstance(learner, Interpolation) else {"dev", "test", "cv"}

    @classmethod
    def convert(cls, given: dict[str, Any], folder: Path) -> dict[str, Any]:
        data = given["data"]
        if not isinstance(first_point(given["learner"]), Interpolation):
            given["data"] = checked_input(data, Text, "data", "read.text(…)", folder)
        elif len(listed(data)) < 2 or not all(
            isinstance(x, Language | LanguageModel) for x in data
        ):
            raise TypeError("Interpolation takes data=[…], a list of two or more language models")
        for role in "dev", "test":
            given[role] = [
                checked_input(
                    x, NBest if isinstance(x, NBest) else Text, role, "read.text(…)", folder
                )
                for x in listed(given[role])
            ]
        return given

    def pipeline(self, context: PlanContext) -> LanguagePipeline:
        return LanguagePipeline(self, context)

    def revive(self, stored: StoredModel) -> LanguageModel:
        return LanguageModel.revive(stored)

    def held_out_model(
        self, stored: StoredModel, built: Built, below: Models, latent: bool
    ) -> LanguageModel:
        if isinstance(whole := self.revive(stored), Mixture):
            return Mixture([below[each.identity] for each in self.upstream()], whole.weights)
        return HeldOutLanguageModel(whole, list(map(LanguageModel.load, built.fold_models)))

    def evaluation(self, model: LanguageModel, request: Request) -> LanguageEvaluation:
        if request.data:
            return LanguageEvaluation(model, dataclasses.replace(self, test=[self._text(request)]))
        if not self.test:
            raise InputError(f"{request.name} has no test=; name the text after the spec")
        return LanguageEvaluation(model, self)

    def prediction(self, model: LanguageModel, request: Request) -> LanguagePrediction:
        return LanguagePrediction(model, self._text(request), request.as_json)

    def _text(self, request: Request) -> Text:
        return self.text_at(request.data or "-").encoded(request.encoding, request.errors)


class Language(Part[LanguageModel, LanguageReport], learner=LanguageLearner, recipe=LanguageRecipe):
    """What `learn` returns for `RNNLM`, `KneserNey` and `Interpolation`."""

    @property
    def model(self) -> LanguageModel:
        """The one last built in the run's directory, unless one was loaded."""
        return self._handed_out()

    def __call__(self, sentence: Sentence) -> float:
        return self.model.score(sentence)

    def _read(self, path: Path) -> LanguageModel:
        return LanguageModel.load(path)
