"""The language family's recipe, the part that `learn` returns, and how commands apply it."""

import dataclasses
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from chares import InputError
from chares.learners.data.model_file import StoredModel
from chares.learners.data.span import Span
from chares.learners.data.text import Text
from chares.learners.engine.applying import Evaluation, Prediction, Printout, Request
from chares.learners.engine.part import Part
from chares.learners.engine.pipeline import Built, PlanContext
from chares.learners.engine.recipe import checked_input
from chares.learners.features.upstream import Models
from chares.learners.grids import first_point
from chares.learners.language import rescoring
from chares.learners.language.corpus import EncodedText, Sentence, pieces_of
from chares.learners.language.held_out import HeldOutLanguageModel
from chares.learners.language.learners import RNNLM, Interpolation, LanguageLearner
from chares.learners.language.model import LanguageModel, Mixture, perplexity_of
from chares.learners.language.nbest import NBest
from chares.learners.language.pipeline import LanguagePipeline
from chares.learners.language.settings import LanguageReport, LanguageSettings, texts
from chares.learners.metrics.unlabelled import Perplexity
from chares.learners.settings import listed


class LanguageEvaluation(Evaluation[tuple[int, Span], tuple[int, Perplexity]]):
    """Scores texts and n-best lists. Each piece and its score come with their text's number."""

    def __init__(self, model: LanguageModel, recipe: LanguageSettings) -> None:
        self._model, self._recipe, self._texts = model, recipe, texts(recipe.test)
        self.inputs = self._texts

    def pieces(self, spool: Path) -> list[tuple[int, Span]]:
        self._lists, keeps_context = self._recipe.load_lists(spool), self._model.keeps_context
        return [
            (number, piece)
            for number, text in enumerate(self._texts)
            for piece in pieces_of(text, spool, keeps_context)
        ]

    def apply(self, piece: tuple[int, Span]) -> tuple[int, Perplexity]:
        return piece[0], perplexity_of(self._model, EncodedText.of_piece(piece[1]))

    def summarise(self, scores: list[tuple[int, Perplexity]]) -> Printout:
        test = [
            Perplexity.total(str(text), [score for at, score in scores if at == number])
            for number, text in enumerate(self._texts)
        ]
        rescored = rescoring.rescore_all(self._model.score_tokens, *self._lists)
        fields: dict[str, object] = {"test": list(map(asdict, test))}
        fields["rescoring"] = list(map(asdict, rescored))
        return fields, "\n".join(map(str, [*test, *rescored]))


class LanguagePrediction(Prediction[Span]):
    """Prints the log10 probability of each line."""

    may_be_empty = True

    def __init__(self, model: LanguageModel, text: Text, as_json: bool) -> None:
        self._model, self._text, self._as_json, self.inputs = model, text, as_json, [text]

    def pieces(self, spool: Path) -> list[Span]:
        return pieces_of(self._text, spool, keeps_context=False)

    def apply(self, piece: Span) -> str:
        scores = self._model.scores(map(bytes.decode, piece.checked().splitlines())).tolist()
        lines = (json.dumps({"log10": x}) if self._as_json else f"{x:f}" for x in scores)
        return "".join(f"{line}\n" for line in lines)


@dataclass(frozen=True, kw_only=True)
class LanguageRecipe(LanguageSettings):
    report_type = LanguageReport
    fixed_in_grid = "min_count", "max_vocab"

    @classmethod
    def arguments(cls, learner: object) -> set[str]:
        if isinstance(learner, RNNLM):
            return {"dev", "test", "cv", "patience", "parallel", "shards", "epochs"}
        return {"dev", "test"} if isinstance(learner, Interpolation) else {"dev", "test", "cv"}

    @classmethod
    def convert(cls, given: dict[str, Any], folder: Path) -> dict[str, Any]:
        data = given["data"]
        if isinstance(learner := first_point(given["learner"]), Interpolation):
            models = given["data"] = listed(data)
            are_enough = len(models) + bool(learner.cache) >= 2
            if not (are_enough and all(isinstance(x, Language | LanguageModel) for x in models)):
                raise TypeError(
                    "Interpolation takes data=[…], a list of two or more language models, "
                    "or of one if it has a cache"
                )
        else:
            given["data"] = checked_input(data, Text, "data", "read.text(…)", folder)
        for role in "dev", "test":
            given[role] = [
                x.beside(folder)
                if isinstance(x, NBest)
                else checked_input(x, Text, role, "read.text(…)", folder)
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
            return whole.replacing_first([below[each.identity] for each in self.upstream()])
        folds = list(map(LanguageModel.load, built.fold_models))
        return HeldOutLanguageModel(whole, folds, Path(str(built.held_out)))

    def evaluation(self, model: LanguageModel, request: Request) -> LanguageEvaluation:
        request.refuse("sheet", "confusion", "heaviest", "mistakes")
        if request.data:
            return LanguageEvaluation(model, dataclasses.replace(self, test=[self._text(request)]))
        if not self.test:
            raise InputError(f"{request.name} has no test=; name the text after the spec")
        return LanguageEvaluation(model, self)

    def prediction(self, model: LanguageModel, request: Request) -> LanguagePrediction:
        request.refuse("columns", "header", "top")
        return LanguagePrediction(model, self._text(request), request.as_json)

    def _text(self, request: Request) -> Text:
        return self.text_at(request.data or "-").encoded(request.encoding, request.errors)


class Language(Part[LanguageModel, LanguageReport], learner=LanguageLearner, recipe=LanguageRecipe):
    """The part that `learn` returns for `RNNLM`, `KneserNey` and `Interpolation`."""

    @property
    def model(self) -> LanguageModel:
        """The model that was loaded, or else the one last built in the run's directory."""
        return self._handed_out()

    def __call__(self, sentence: Sentence) -> float:
        return self.model.score(sentence)

    def _read(self, path: Path) -> LanguageModel:
        return LanguageModel.load(path)
