"""The embedding that `learn` declares."""

from pathlib import Path
from typing import Any

from chares.learners.embedding.plan import EmbeddingRecipe
from chares.learners.embedding.report import EmbeddingReport
from chares.learners.embedding.vectors import Vectors
from chares.learners.model_file import Stored
from chares.learners.spec.declared import Declared
from chares.native.arrays import Floats


class Embedding(Declared[EmbeddingRecipe, Vectors, EmbeddingReport]):
    """What `learn` returns for `SkipGram`, `CBOW` and `Node2Vec`."""

    @property
    def vectors(self) -> Vectors:
        """Those last built in the run's directory, unless some were loaded."""
        return self._trained()

    def __call__(self, word: str | int) -> Floats:
        return self.vectors[word]

    def _fallback_name(self) -> str:
        return "vectors"

    def _report(self, fields: dict[str, Any]) -> EmbeddingReport:
        return EmbeddingReport.from_json(fields)

    def _read(self, path: Path) -> Vectors:
        return Vectors.load(path)

    def _revive(self, stored: Stored) -> Vectors:
        return Vectors._revive(stored)
