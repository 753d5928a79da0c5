"""What `learn` is told about a language model, and the stages that follow from it."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chares import InputError
from chares.learners.data.source import Input
from chares.learners.data.text import Text
from chares.learners.engine.recipe import Recipe
from chares.learners.engine.stages import Built, Plan, Stage, make_stage, settings_of
from chares.learners.language.learners import RNNLM, Interpolation, KneserNey
from chares.learners.language.nbest import NBest
from chares.learners.strategies.downpour import Downpour
from chares.learners.strategies.sis_sgd import SisSGD

_EPOCHS = {"linear": 4, "halving": 50}


@dataclass(frozen=True, kw_only=True)
class LanguageRecipe(Recipe):
    data: Any  # text, or the models to interpolate
    dev: list[Text | NBest]
    test: list[Text | NBest]
    learner: RNNLM | KneserNey | Interpolation
    parallel: SisSGD | Downpour | None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.learner, Interpolation) and not texts(self.dev):
            raise InputError("Interpolation needs dev=read.text(…), to tune its weights on")
        if getattr(self.learner, "schedule", "") == "halving" and not texts(self.dev):
            raise InputError("schedule='halving' needs dev=read.text(…), to say when to halve")
        if lists(self.test) and not lists(self.dev):
            raise InputError("n-best lists in test= need others in dev=, to tune the weights on")
        if not all(each.references for each in lists(self.dev)):
            raise InputError("n-best lists in dev= need their references")

    @property
    def most_epochs(self) -> int:
        return self.epochs or _EPOCHS[getattr(self.learner, "schedule", "linear")]

    @property
    def effort(self) -> float:
        return self.most_epochs * 3 if isinstance(self.learner, RNNLM) else 0.5

    def text_at(self, path: str) -> Text:
        """In the encoding of its own, at a path that the user just typed."""
        own = (each for each in (*self.test, self.data, *self.dev) if isinstance(each, Text))
        return next(own).at(path)

    def inputs(self) -> list[Input]:
        return [*([self.data] if isinstance(self.data, Text) else []), *self.dev, *self.test]

    def upstream(self) -> list[Any]:
        return [] if isinstance(self.data, Text) else list(self.data)


@dataclass(frozen=True, kw_only=True)
class LanguagePlan(Plan):
    recipe: LanguageRecipe
    read: Stage | None  # pieces of the text, each with its own numbering
    encode: Stage | None  # the vocabulary, and the text in it
    built: dict[str, Built]

    def stages(self) -> list[Stage]:
        return [each for each in (self.read, self.encode, self.train, self.evaluate) if each]


def plan_language(
    name: str,
    recipe: LanguageRecipe,
    directory: Path,
    spool: Path,
    upstream: dict[str, str],
    built: dict[str, Built],
) -> LanguagePlan:
    def digests(role: str, inputs: list[Any]) -> dict[str, str]:
        return {f"the {role}": " ".join(x.fingerprint(spool) for x in inputs)} if inputs else {}

    stage, learner = functools.partial(make_stage, directory, name), recipe.learner
    read = encode = None
    if isinstance(learner, Interpolation):
        data = upstream | {"the order of the models": repr([x.title for x in recipe.data])}
    else:
        read = stage("count", data := digests("data", [recipe.data]))
        encode = stage("encode", data := data | settings_of(learner, "min_count", "max_vocab"))
    training = data | settings_of(recipe, "learner", "parallel", "shards", "epochs", "seed")
    if not isinstance(learner, KneserNey):
        training |= digests("development text", texts(recipe.dev))
    tests = digests("development data", recipe.dev) | digests("test data", recipe.test)
    return LanguagePlan(
        name=name,
        directory=directory,
        recipe=recipe,
        read=read,
        encode=encode,
        train=stage("train", training),
        evaluate=stage("evaluate", training, tests) if tests else None,
        built=built,
    )


def texts(inputs: list[Text | NBest]) -> list[Text]:
    return [each for each in inputs if isinstance(each, Text)]


def lists(inputs: list[Text | NBest]) -> list[NBest]:
    return [each for each in inputs if isinstance(each, NBest)]
