"""`learn`, which declares a learned part of any family."""

import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, overload

import chares
from chares.learners import read
from chares.learners.constraints.declared import Constraint
from chares.learners.data.frame import is_frame
from chares.learners.data.images import Images
from chares.learners.data.indexed import INDICES, Indexed
from chares.learners.data.source import Input, Source
from chares.learners.data.text import Text
from chares.learners.embedding.clustering import ClustersRecipe, KMeans
from chares.learners.embedding.clusters import Clusters
from chares.learners.embedding.declared import Embedding
from chares.learners.embedding.exams import Exam, Links
from chares.learners.embedding.learners import Embedder
from chares.learners.embedding.plan import EmbeddingRecipe
from chares.learners.embedding.vectors import Vectors
from chares.learners.language.declared import Language, recipe_for
from chares.learners.language.learners import Interpolation, KneserNey, Modeller
from chares.learners.language.model import LanguageModel
from chares.learners.language.nbest import NBest
from chares.learners.leabra.columns import Columns
from chares.learners.nets.declared import Vision, vision_recipe
from chares.learners.nets.viewer import Viewer
from chares.learners.protocols import Learner, Strategy
from chares.learners.sequence.decoding import Beam, Neighbours
from chares.learners.spec.classifier import Classifier
from chares.learners.spec.features import Feature, checked, column
from chares.learners.spec.folds import Folds, folds
from chares.learners.spec.grid import Grid, points_of
from chares.learners.spec.recipe import (
    ClassifierRecipe,
    checked_input,
    checked_instance,
    named_features,
)
from chares.learners.spec.settings import listed
from chares.learners.strategies.downpour import Downpour
from chares.learners.strategies.hogwild import Hogwild
from chares.learners.strategies.sis import SisSGD


@overload
def learn(
    label: Feature | None = None,
    *,
    using: Any = None,
    data: Source | Iterable[Any],
    learner: Learner,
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
    learner: Embedder,
    test: Exam | Sequence[Exam] | None = None,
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
    learner: Modeller,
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
    learner: Viewer,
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
    learner: Learner | Embedder | KMeans | Modeller | Viewer,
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
    file = Path(home.get("__file__", "interactive")).absolute()
    if name is not None and not re.fullmatch(r"\w[\w.-]*", name):
        raise chares.InputError(
            f"name= names files, so it takes letters, digits, _ . -: not {name!r}"
        )
    if isinstance(learner, type):
        raise TypeError(f"learner= takes an object such as {learner.__name__}(), not its class")
    folder = file.parent

    if isinstance(learner, Embedder | KMeans | Modeller | Viewer):
        unwanted = {"label": label, "using=": using, "cv=": cv, "metric=": metric}
        if not isinstance(learner, Viewer):
            unwanted |= {"start=": start} if isinstance(learner, Modeller) else {"dev=": dev}
        if isinstance(learner, KneserNey | Interpolation):
            unwanted |= {"parallel=": parallel, "shards=": shards, "epochs=": epochs}
        unwanted |= {
            "decode=": decode,
            "subject_to=": subject_to or None,
            "prune=": prune - 1 or None,
        }
        if isinstance(learner, KMeans):
            unwanted |= {"test=": test, "start=": start, "parallel=": parallel, "shards=": shards}
        if given := [argument for argument, value in unwanted.items() if value is not None]:
            raise TypeError(f"{type(learner).__name__} takes no {given[0]}")
    settings = {"shards": shards, "epochs": epochs, "seed": seed}
    if isinstance(learner, Viewer):
        inputs = {"data": data, "dev": dev, "test": test}
        vision = vision_recipe(learner, inputs, start, parallel, folder, **settings)
        return Vision(vision, name, home, file)
    if isinstance(learner, Modeller):
        language = recipe_for(learner, data, dev, test, parallel, folder, **settings)
        return Language(language, name, home, file)
    if isinstance(learner, KMeans):
        if not isinstance(data, Vectors | Embedding):
            raise TypeError(f"KMeans takes an embedding or Vectors.load(path), not {data!r}")
        clusters = ClustersRecipe(data=data, learner=learner, shards=None, epochs=epochs, seed=seed)
        return Clusters(clusters, name, home, file)
    if isinstance(learner, Embedder):
        if not isinstance(start, Vectors | Embedding | None):
            raise TypeError(f"start= takes an embedding or Vectors.load(path), not {start!r}")
        exams = [checked_input(x, Exam, "test", "read.analogies(…)", folder) for x in listed(test)]
        corpus = checked_input(data, learner.reads, "data", learner.reader, folder)
        embedding = EmbeddingRecipe(
            data=corpus,
            test=[each.after(corpus) if isinstance(each, Links) else each for each in exams],
            learner=learner,
            start=start,
            parallel=checked_instance(
                parallel or Hogwild(), Hogwild | Downpour, "parallel", "Hogwild()"
            ),
            epochs=learner.epochs if epochs is None else epochs,
            shards=shards,
            seed=seed,
        )
        return Embedding(embedding, name, home, file)

    data = _source(data, "data", folder)
    if using is None and not isinstance(data, Indexed):
        raise TypeError("learn needs using=, a feature or a list of them")
    if start is not None:
        raise TypeError(
            "start= is for embeddings and image networks; this classifier always trains afresh"
        )
    if metric is not None and not callable(metric):
        raise TypeError(f"metric= takes a function, such as macro_f1, not {metric!r}")
    rules = tuple(subject_to) if isinstance(subject_to, list | tuple) else (subject_to,)
    if not all(isinstance(each, Constraint | Neighbours) for each in rules):
        raise TypeError("subject_to= takes valid_bio or a @constraint, or a list of them")
    points = {
        ", ".join(x if key == "learner" else f"{key}={x}" for key, x in titles.items()): settings
        for settings, titles in points_of(
            {"learner": learner, "epochs": epochs, "prune": prune, "decode": decode}
        )
    }
    if any(isinstance(each, Grid) for each in (using, parallel, metric, cv)):
        raise TypeError("a grid goes in learner=, a learner's settings, epochs=, prune= or decode=")
    recipe = ClassifierRecipe(
        label=column("label") if label is None else checked(label, "the label"),
        features=named_features(INDICES if using is None else using),
        data=data,
        dev=None if dev is None else _source(dev, "dev", folder),
        test=None if test is None else _source(test, "test", folder),
        parallel=parallel and checked_instance(parallel, Strategy, "parallel", "CoCoA()"),
        cv=cv if isinstance(cv, Folds | None) else folds(cv),
        metric=metric,
        patience=patience,
        subject_to=rules,
        shards=shards,
        seed=seed,
        points={} if "" in points else points,
        **next(iter(points.values())),
    )
    return Classifier(recipe, name, home, file)


def _source(given: Any, argument: str, folder: Path) -> Any:
    if is_frame(given):
        given = read.table(given)
    elif isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping):
        given = read.iterable(given)
    return checked_input(given, Source, argument, "read.table(…)", folder)
