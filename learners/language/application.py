"""Applies a trained language model to pieces of text, and to n-best lists."""

import json
from dataclasses import asdict
from pathlib import Path

from chares.learners.data.span import Span
from chares.learners.data.text import Text
from chares.learners.engine.applying import Evaluation, Prediction, Printout
from chares.learners.language import rescoring
from chares.learners.language.model import LanguageModel, perplexity_of
from chares.learners.language.nbest import Lists
from chares.learners.language.passage import Passage, pieces_of
from chares.learners.language.rescoring import Rescoring
from chares.learners.language.settings import LanguageSettings, lists, texts
from chares.learners.metrics.unlabelled import Perplexity


def load_lists(recipe: LanguageSettings, spool: Path) -> tuple[list[Lists], list[Lists]]:
    """Returns the n-best lists of its development data, and those of its test data."""
    dev, test = ([x.load(spool) for x in lists(each)] for each in (recipe.dev, recipe.test))
    return dev, test


def rescore_all(model: LanguageModel, dev: list[Lists], test: list[Lists]) -> list[Rescoring]:
    weights = rescoring.tune(model._judge, dev) if test else None
    return [rescoring.rescore(model._judge, each, weights) for each in test if weights]


class LanguageEvaluation(Evaluation[tuple[int, Span], tuple[int, Perplexity]]):
    """A piece and its score each come with the number of their text."""

    def __init__(self, model: LanguageModel, recipe: LanguageSettings) -> None:
        self._model, self._recipe, self._texts = model, recipe, texts(recipe.test)
        self.inputs = self._texts

    def pieces(self, spool: Path) -> list[tuple[int, Span]]:
        self._lists, keeps_context = load_lists(self._recipe, spool), self._model.keeps_context
        numbered = enumerate(self._texts)
        return [(at, x) for at, text in numbered for x in pieces_of(text, spool, keeps_context)]

    def apply(self, piece: tuple[int, Span]) -> tuple[int, Perplexity]:
        return piece[0], perplexity_of(self._model, Passage.of_piece(piece[1]))

    def summarise(self, scores: list[tuple[int, Perplexity]]) -> Printout:
        test = [
            Perplexity.total(str(text), [score for at, score in scores if at == number])
            for number, text in enumerate(self._texts)
        ]
        rescored = rescore_all(self._model, *self._lists)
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
