"""Vectors as a feature of another learner."""

import functools

import numpy as np

from chares import InputError
from chares.learners.data.row import Example
from chares.learners.embedding.recipe import Embedding
from chares.learners.embedding.vectors import Vectors
from chares.learners.features.feature import Derived, Feature, FeatureValues, Memo, as_feature
from chares.learners.features.upstream import Upstream


class Embed(Derived):
    is_real = True

    def __init__(self, of: Feature, source: Vectors | Embedding) -> None:
        self.of, self.source, self.name = of, source, f"embed({of.name})"

    def definition(self) -> list[object]:
        return ["embed", self.of]

    def upstream(self) -> list[Upstream]:
        return [self.source]

    def _find(self, example: Example, memo: Memo) -> FeatureValues:
        vectors = self.source.trained()
        words, _ = self.of.evaluate(example, memo)
        if not len(units := vectors.directions(words)):
            return [], []
        total = units.sum(axis=0, dtype=np.float64)
        return _axis_names(len(total)), (total / (np.linalg.norm(total) or 1)).tolist()


@functools.cache
def _axis_names(dimension: int) -> list[str]:
    return list(map(str, range(dimension)))


def embed(feature: Feature, vectors: Vectors | Embedding) -> Feature:
    """Makes a real feature: the mean direction of the vectors of a discrete feature's values."""
    if (feature := as_feature(feature, "the first argument of embed")).is_real:
        raise InputError(f"embed needs a discrete feature, and {feature.name} is real")
    if not isinstance(vectors, Vectors | Embedding):
        raise TypeError(f"embed takes an embedding or Vectors.load(path), not {vectors!r}")
    return Embed(feature, vectors)
