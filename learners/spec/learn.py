"""`learn`, which declares a learned part of any family."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, overload

import chares
from chares.learners.data.indexed import INDICES, Indexed
from chares.learners.data.source import Input, Source
from chares.learners.embedding.declared import Embedding
from chares.learners.embedding.exams import Exam, Links
from chares.learners.embedding.learners import Embedder
from chares.learners.embedding.plan import EmbeddingRecipe
from chares.learners.embedding.vectors import Vectors
from chares.learners.protocols import Learner, Strategy
from chares.learners.spec.classifier import Classifier
from chares.learners.spec.features import Feature, checked, column
from chares.learners.spec.recipe import (
    ClassifierRecipe,
    checked_input,
    checked_instance,
    named_features,
)
from chares.learners.strategies.hogwild import Hogwild


@overload
def learn(
    label: Feature | None = None,
    *,
    using: Any = None,
    data: Source,
    learner: Learner,
    test: Source | None = None,
    prune: int = 1,
    cv: int | None = None,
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
    parallel: Hogwild | None = None,
    shards: int | None = None,
    epochs: int | None = None,
    seed: int = 0,
    name: str | None = None,
) -> Embedding: ...


def learn(
    label: Feature | None = None,
    *,
    using: Any = None,
    data: Input,
    learner: Learner | Embedder,
    test: Any = None,
    prune: int = 1,
    cv: int | None = None,
    start: Vectors | Embedding | None = None,
    parallel: Any = None,
    shards: int | None = None,
    epochs: int | None = None,
    seed: int = 0,
    name: str | None = None,
) -> Classifier | Embedding:
    """Declares a classifier or an embedding. Nothing is read until `train()` or `chares train`.

    `label` defaults to the field of that name, and `using` to the indices of LIBSVM data.
    `prune` is the fewest training examples that a feature must occur in. `epochs` limits the
    passes over the data. An embedding can `start` from earlier vectors. `name` defaults to the
    variable that the result is assigned to.
    """
    home = sys._getframe(1).f_globals
    file = Path(home.get("__file__", "interactive")).absolute()
    if name is not None and not re.fullmatch(r"\w[\w.-]*", name):
        raise chares.InputError(
            f"name= names files, so it takes letters, digits, _ . -: not {name!r}"
        )
    folder = file.parent

    if isinstance(learner, Embedder):
        if label is not None or using is not None or cv is not None or prune != 1:
            raise TypeError(f"{type(learner).__name__} takes no label, using=, prune= or cv=")
        if not isinstance(start, Vectors | Embedding | None):
            raise TypeError(f"start= takes an embedding or Vectors.load(path), not {start!r}")
        exams = test if isinstance(test, list | tuple) else [] if test is None else [test]
        exams = [checked_input(x, Exam, "test", "read.analogies(…)", folder) for x in exams]
        corpus = checked_input(data, learner.reads, "data", learner.reader, folder)
        embedding = EmbeddingRecipe(
            data=corpus,
            test=[each.after(corpus) if isinstance(each, Links) else each for each in exams],
            learner=learner,
            start=start,
            parallel=checked_instance(parallel or Hogwild(), Hogwild, "parallel", "Hogwild()"),
            epochs=learner.epochs if epochs is None else epochs,
            shards=shards,
            seed=seed,
        )
        return Embedding(embedding, name, home, file)

    learner = checked_instance(learner, Learner, "learner", "SVM()")
    data = checked_input(data, Source, "data", "read.table(…)", folder)
    if using is None and not isinstance(data, Indexed):
        raise TypeError("learn needs using=, a feature or a list of them")
    if start is not None:
        raise TypeError("start= is for embeddings; a classifier always trains afresh")
    recipe = ClassifierRecipe(
        label=column("label") if label is None else checked(label, "the label"),
        features=named_features(INDICES if using is None else using),
        data=data,
        test=None if test is None else checked_input(test, Source, "test", "read.table(…)", folder),
        learner=learner,
        parallel=parallel and checked_instance(parallel, Strategy, "parallel", "CoCoA()"),
        prune=prune,
        cv=cv,
        shards=shards,
        epochs=epochs,
        seed=seed,
    )
    return Classifier(recipe, name, home, file)
