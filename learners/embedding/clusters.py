"""The word classes that `learn` declares."""

from pathlib import Path
from typing import Any

from chares.learners.data.model_file import StoredModel
from chares.learners.embedding.clustering import ClustersRecipe, ClustersReport, KMeans
from chares.learners.embedding.declared import Embedding
from chares.learners.embedding.vectors import Vectors
from chares.learners.engine.part import Part
from chares.learners.features.lookup import Lookup


class Clusters(Part[ClustersRecipe, Lookup, ClustersReport]):
    """What `learn` returns for `KMeans`."""

    _REPORT = ClustersReport

    def __call__(self, word: str | int) -> tuple[str, ...]:
        """Its class for each count, as in `("7/64", "310/512")`; or none, if it has no vector."""
        return self.trained().table.get(str(word), ())

    def revive(self, stored: StoredModel) -> Lookup:
        return Lookup.revive(stored)


def clusters_recipe(learner: KMeans, folder: Path, data: Any, **more: Any) -> ClustersRecipe:
    if not isinstance(data, Vectors | Embedding):
        raise TypeError(f"KMeans takes an embedding or Vectors.load(path), not {data!r}")
    return ClustersRecipe(data=data, learner=learner, **more)
