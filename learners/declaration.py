"""`learn`, which declares a learned part of any family."""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, overload

import chares
from chares.learners.classifier.declared import Classifier, classifier_recipe
from chares.learners.custom.sweep import Sweep
from chares.learners.data.folds import Folds
from chares.learners.data.images import Images
from chares.learners.data.source import Input, Source
from chares.learners.data.text import Text
from chares.learners.embedding.clustering import KMeans
from chares.learners.embedding.clusters import Clusters, clusters_recipe
from chares.learners.embedding.declared import Embedding, embedding_recipe
from chares.learners.embedding.evaluation_sets import EvaluationSet
from chares.learners.embedding.learners import EmbeddingLearner
from chares.learners.embedding.vectors import Vectors
from chares.learners.engine.recipe import Recipe
from chares.learners.features.feature import Feature
from chares.learners.fingerprints import packages
from chares.learners.language.declared import Language, language_recipe
from chares.learners.language.learners import RNNLM, LanguageLearner
from chares.learners.language.model import LanguageModel
from chares.learners.language.nbest import NBest
from chares.learners.leabra.columns import Columns
from chares.learners.strategies.downpour import Downpour
from chares.learners.strategies.hogwild import Hogwild
from chares.learners.strategies.problems import Learner, Strategy
from chares.learners.strategies.sis_sgd import SisSGD
from chares.learners.tagging.decoding import Beam
from chares.learners.vision.declared import Vision, vision_recipe
from chares.learners.vision.learner import ImageLearner

_TRAINING = "parallel shards epochs"
_OF_FEATURES = "label using prune cv metric patience decode subject_to"

# For each kind of learner: what `learn` returns, what makes its recipe, and the arguments it takes.
_FAMILIES: dict[Any, tuple[Any, Callable[..., Recipe], str]] = {
    EmbeddingLearner: (Embedding, embedding_recipe, f"test start {_TRAINING}"),
    KMeans: (Clusters, clusters_recipe, "epochs"),
    RNNLM: (Language, language_recipe, f"dev test {_TRAINING}"),
    LanguageLearner: (Language, language_recipe, "dev test"),
    ImageLearner: (Vision, vision_recipe, f"dev test start {_TRAINING}"),
    object: (Classifier, classifier_recipe, f"dev test {_OF_FEATURES} {_TRAINING}"),
}


@overload
def learn(
    label: Feature | None = None,
    *,
    using: Any = None,
    data: Source | Iterable[Any],
    learner: Learner | Sweep,
    test: Source | Iterable[Any] | None = None,
    dev: Source | Iterable[Any] | None = None,
    prune: int = 1,
    cv: int | Folds | None = None,
    metric: Callable[[Any, Any], float] | None = None,
    patience: int = 3,
    decode: str | Beam | None = None,
    subject_to: Any = (),
    parallel: Strategy | None = None,
    shards: int | None = None,
    epochs: int | None = None,
    seed: int = 0,
    name: str | None = None,
) -> Classifier: ...


@overload
def learn(
    *,
    data: Input,
    learner: EmbeddingLearner,
    test: EvaluationSet | Sequence[EvaluationSet] | None = None,
    start: Vectors | Embedding | None = None,
    parallel: Hogwild | Downpour | None = None,
    shards: int | None = None,
    epochs: int | None = None,
    seed: int = 0,
    name: str | None = None,
) -> Embedding: ...


@overload
def learn(
    *,
    data: Vectors | Embedding,
    learner: KMeans,
    epochs: int | None = None,
    seed: int = 0,
    name: str | None = None,
) -> Clusters: ...


@overload
def learn(
    *,
    data: Text | Sequence[Language | LanguageModel],
    learner: LanguageLearner,
    test: Text | NBest | Sequence[Text | NBest] | None = None,
    dev: Text | NBest | Sequence[Text | NBest] | None = None,
    parallel: SisSGD | Downpour | None = None,
    shards: int | None = None,
    epochs: int | None = None,
    seed: int = 0,
    name: str | None = None,
) -> Language: ...


@overload
def learn(
    *,
    data: Images,
    learner: ImageLearner,
    test: Images | None = None,
    dev: Images | None = None,
    start: Vision | None = None,
    parallel: Downpour | Columns | None = None,
    shards: int | None = None,
    epochs: int | None = None,
    seed: int = 0,
    name: str | None = None,
) -> Vision: ...


def learn(
    label: Feature | None = None,
    *,
    using: Any = None,
    data: Any,
    learner: Learner | Sweep | EmbeddingLearner | KMeans | LanguageLearner | ImageLearner,
    test: Any = None,
    dev: Any = None,
    prune: int = 1,
    cv: int | Folds | None = None,
    metric: Callable[[Any, Any], float] | None = None,
    patience: int = 3,
    decode: str | Beam | None = None,
    subject_to: Any = (),
    start: Vectors | Embedding | Vision | None = None,
    parallel: Any = None,
    shards: int | None = None,
    epochs: int | None = None,
    seed: int = 0,
    name: str | None = None,
) -> Classifier | Embedding | Clusters | Language | Vision:
    """Declares a learned part. Nothing is read until `train()` or `chares train`.

    `label` defaults to the field of that name, and `using` to the indices of LIBSVM data.
    `prune` is the fewest training examples that a feature must occur in. `epochs` limits the
    passes over the data, and an online learner stops `patience` passes after its best on `dev`.
    An embedding can `start` from earlier vectors, and an image network from RBMs. `name` defaults
    to the variable that the result is assigned to. docs/specs.md has the rest.
    """
    home = sys._getframe(1).f_globals
    packages.claim(home.get("__file__"))
    file = Path(home.get("__file__", "interactive")).absolute()
    if name is not None and not re.fullmatch(r"\w[\w.-]*", name):
        raise chares.InputError(
            f"name= names files, so it takes letters, digits, _ . -: not {name!r}"
        )
    if isinstance(learner, type):
        raise TypeError(f"learner= takes an object such as {learner.__name__}(), not its class")
    given = {"label": label, "using": using, "data": data, "dev": dev, "test": test, "start": start}
    given |= {"prune": prune, "cv": cv, "metric": metric, "patience": patience, "decode": decode}
    given |= {"subject_to": subject_to, "parallel": parallel, "shards": shards, "epochs": epochs}
    declared, recipe_of, takes = next(y for x, y in _FAMILIES.items() if isinstance(learner, x))
    wanted = {"data", *takes.split()}
    for argument in (x for x in given if x not in wanted and not _is_usual(x, given[x])):
        title = "label" if argument == "label" else f"{argument}="
        raise TypeError(f"{type(learner).__name__} takes no {title}")
    arguments = {argument: value for argument, value in given.items() if argument in wanted}
    part: Classifier = declared(
        recipe_of(learner, file.parent, seed=seed, **arguments), name, home, file
    )
    return part


def _is_usual(argument: str, value: Any) -> bool:
    usual = {"prune": 1, "patience": 3, "subject_to": ()}.get(argument)
    return type(value) is type(usual) and value == usual
