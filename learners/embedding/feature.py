"""Vectors as a feature of another learner."""

from typing import Any

import numpy as np

from chares import InputError
from chares.learners.embedding.recipe import Embedding
from chares.learners.embedding.vectors import Vectors
from chares.learners.features.feature import Derived, Feature, Found, Memo, checked


class Embed(Derived):
    is_real = True

    def __init__(self, of: Feature, source: Vectors | Embedding) -> None:
        self.of, self.source, self.name = of, source, f"embed({of.name})"

    def definition(self) -> list[object]:
        return ["embed", self.of]

    def upstream(self) -> list[Any]:
        return [self.source]

    def _find(self, example: Any, memo: Memo) -> Found:
        vectors = self.source.trained()
        rows = [
            row
            for row in map(vectors._rows.get, self.of.evaluate(example, memo)[0])
            if row is not None
        ]
        if not rows:
            return [], []
        total = vectors._units(rows).sum(axis=0, dtype=np.float64)
        return vectors._axes, (total / (np.linalg.norm(total) or 1)).tolist()


def embed(feature: Feature, vectors: Vectors | Embedding) -> Feature:
    """The mean direction of the vectors of a discrete feature's values, at a length of 1."""
    if (feature := checked(feature, "the first argument of embed")).is_real:
        raise InputError(f"embed needs a discrete feature, and {feature.name} is real")
    if not isinstance(vectors, Vectors | Embedding):
        raise TypeError(f"embed takes an embedding or Vectors.load(path), not {vectors!r}")
    return Embed(feature, vectors)
