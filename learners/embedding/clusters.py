"""The word classes that `learn` declares."""

from pathlib import Path
from typing import Any

from chares.learners import model_file
from chares.learners.data.lookup import Lookup
from chares.learners.embedding.clustering import ClustersRecipe, ClustersReport
from chares.learners.model_file import Stored
from chares.learners.spec.declared import Declared


class Clusters(Declared[ClustersRecipe, Lookup, ClustersReport]):
    """What `learn` returns for `KMeans`."""

    def __call__(self, word: str | int) -> tuple[str, ...]:
        """Its class for each count, as in `("7/64", "310/512")`; or none, if it has no vector."""
        return self._trained().table.get(str(word), ())

    def _fallback_name(self) -> str:
        return "clusters"

    def _report(self, fields: dict[str, Any]) -> ClustersReport:
        return ClustersReport(**fields)

    def _read(self, path: Path) -> Lookup:
        return Lookup.revive(model_file.read(path))

    def _revive(self, stored: Stored) -> Lookup:
        return Lookup.revive(stored)
