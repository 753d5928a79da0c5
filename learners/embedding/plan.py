"""What `learn` is told about an embedding, and the stages that follow from it."""

import dataclasses
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chares import InputError
from chares.learners.data.edges import Edges
from chares.learners.data.source import Input, TextSource
from chares.learners.data.text import Text
from chares.learners.embedding.evaluation_sets import EvaluationSet
from chares.learners.embedding.learners import EmbeddingLearner, Node2Vec
from chares.learners.engine.recipe import Recipe
from chares.learners.engine.stages import Plan, Stage, make_stage, settings_of
from chares.learners.strategies.downpour import Downpour
from chares.learners.strategies.hogwild import Hogwild

# Raise this when edge lists or tests come to be read differently. They are then read again, and a
# graph that comes out the same keeps its walks and its training.
_READERS = {"the readers' version": "2"}


@dataclass(frozen=True, kw_only=True)
class EmbeddingRecipe(Recipe):
    data: Text | Edges
    test: list[EvaluationSet]
    learner: EmbeddingLearner
    parallel: Hogwild | Downpour
    start: Any  # vectors, an embedding, or None
    epochs: int
    counts: TextSource | None = None  # a vocabulary file, in place of the text's own counts

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shards and self.parallel == Hogwild():
            raise InputError("shards= is for Hogwild(deterministic=True); else each host is one")
        if self.learner.device == "cuda" and self.parallel != Hogwild():
            raise InputError(f"device='cuda' trains under Hogwild(), and not {self.parallel}")

    @property
    def effort(self) -> float:
        return self.epochs * (40 if isinstance(self.data, Edges) else 0.4)

    def inputs(self) -> list[Input]:
        return [self.data, *self.test, *([self.counts] if self.counts else [])]

    def upstream(self) -> list[Any]:
        return [] if self.start is None else [self.start]


@dataclass(frozen=True, kw_only=True)
class EmbeddingPlan(Plan):
    recipe: EmbeddingRecipe
    read: Stage  # pieces of the input, each with its own numbering
    merge: Stage  # one numbering for all: the vocabulary, or the graph
    encode: Stage  # the tokens to train on

    def stages(self) -> list[Stage]:
        return [
            each for each in (self.read, self.merge, self.encode, self.train, self.evaluate) if each
        ]


def plan_embedding(
    name: str, recipe: EmbeddingRecipe, directory: Path, spool: Path, start: dict[str, str]
) -> EmbeddingPlan:
    stage, learner = functools.partial(make_stage, directory, name), recipe.learner
    data = {"the data": recipe.data.fingerprint(spool)}
    if isinstance(learner, Node2Vec):
        kinds, words = ("read", "graph", "walk"), start
        tokens = settings_of(learner, "p", "q", "walks", "length") | settings_of(recipe, "seed")
    else:
        kinds, tokens = ("count", "vocabulary", "encode"), {}
        words = start | settings_of(learner, "min_count", "max_vocab")
        words |= {"the vocabulary": recipe.counts.fingerprint(spool)} if recipe.counts else {}
    training = {"learner=": repr(learner.anywhere())}
    training |= settings_of(recipe, "parallel", "shards", "epochs", "seed")
    tests = {"the test data": " ".join(each.fingerprint(spool) for each in recipe.test)}

    def reading(made: Stage, applies: bool = True) -> Stage:
        return dataclasses.replace(made, evidence=_READERS) if applies else made

    is_graph = isinstance(learner, Node2Vec)
    return EmbeddingPlan(
        name=name,
        directory=directory,
        recipe=recipe,
        read=reading(stage(kinds[0], data), is_graph),
        merge=reading(stage(kinds[1], data, words), is_graph),
        encode=stage(kinds[2], data, words, tokens),
        train=stage("train", data, words, training),
        evaluate=reading(stage("evaluate", data, words, training, tests)) if recipe.test else None,
    )
