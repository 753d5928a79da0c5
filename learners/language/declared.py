"""The language model that `learn` declares."""

from pathlib import Path
from typing import Any

from chares.learners.data.model_file import StoredModel
from chares.learners.data.text import Text
from chares.learners.engine.part import Part
from chares.learners.engine.recipe import checked_input, checked_instance
from chares.learners.language.learners import Interpolation
from chares.learners.language.model import LanguageModel
from chares.learners.language.nbest import NBest
from chares.learners.language.passage import Sentence
from chares.learners.language.plan import LanguageRecipe
from chares.learners.language.report import LanguageReport
from chares.learners.settings import listed
from chares.learners.strategies.downpour import Downpour
from chares.learners.strategies.sis_sgd import SisSGD


class Language(Part[LanguageRecipe, LanguageModel, LanguageReport]):
    """What `learn` returns for `RNNLM`, `KneserNey` and `Interpolation`."""

    _REPORT = LanguageReport

    @property
    def model(self) -> LanguageModel:
        """The one last built in the run's directory, unless one was loaded."""
        return self._handed_out()

    def __call__(self, sentence: Sentence) -> float:
        return self.model.score(sentence)

    def _read(self, path: Path) -> LanguageModel:
        return LanguageModel.load(path)

    def revive(self, stored: StoredModel) -> LanguageModel:
        return LanguageModel.revive(stored)


def language_recipe(
    learner: Any,
    folder: Path,
    data: Any,
    dev: Any,
    test: Any,
    parallel: Any = None,
    **settings: Any,
) -> LanguageRecipe:
    def inputs(given: Any, role: str) -> list[Any]:
        return [checked_input(x, Text | NBest, role, "read.text(…)", folder) for x in listed(given)]

    if not isinstance(learner, Interpolation):
        data = checked_input(data, Text, "data", "read.text(…)", folder)
    elif not (
        isinstance(data, list | tuple)
        and len(data) > 1
        and all(isinstance(each, Language | LanguageModel) for each in data)
    ):
        raise TypeError("Interpolation takes data=[…], a list of two or more language models")
    return LanguageRecipe(
        data=data,
        dev=inputs(dev, "dev"),
        test=inputs(test, "test"),
        learner=learner,
        parallel=parallel and checked_instance(parallel, SisSGD | Downpour, "parallel", "SisSGD()"),
        **settings,
    )
