"""The embedding that `learn` declares."""

from pathlib import Path
from typing import Any

from chares.learners.embedding.exams import Exam, Links
from chares.learners.embedding.learners import Embedder
from chares.learners.embedding.plan import EmbeddingRecipe
from chares.learners.embedding.report import EmbeddingReport
from chares.learners.embedding.vectors import Vectors
from chares.learners.model_file import Stored
from chares.learners.spec.declared import Declared
from chares.learners.spec.recipe import checked_input, checked_instance
from chares.learners.spec.settings import listed
from chares.learners.strategies.downpour import Downpour
from chares.learners.strategies.hogwild import Hogwild
from chares.native.arrays import Floats


class Embedding(Declared[EmbeddingRecipe, Vectors, EmbeddingReport]):
    """What `learn` returns for `SkipGram`, `CBOW` and `Node2Vec`."""

    _REPORT = EmbeddingReport

    @property
    def vectors(self) -> Vectors:
        """Those last built in the run's directory, unless some were loaded."""
        return self._handed_out()

    def __call__(self, word: str | int) -> Floats:
        return self._trained()[word]

    def _read(self, path: Path) -> Vectors:
        return Vectors.load(path)

    def _revive(self, stored: Stored) -> Vectors:
        return Vectors._revive(stored)


def embedding_recipe(
    learner: Embedder,
    folder: Path,
    data: Any,
    test: Any,
    start: Any,
    parallel: Any,
    epochs: Any,
    **more: Any,
) -> EmbeddingRecipe:
    if not isinstance(start, Vectors | Embedding | None):
        raise TypeError(f"start= takes an embedding or Vectors.load(path), not {start!r}")
    exams = [checked_input(x, Exam, "test", "read.analogies(…)", folder) for x in listed(test)]
    corpus = checked_input(data, learner.reads, "data", learner.reader, folder)
    return EmbeddingRecipe(
        data=corpus,
        test=[each.after(corpus) if isinstance(each, Links) else each for each in exams],
        learner=learner,
        start=start,
        parallel=checked_instance(
            parallel or Hogwild(), Hogwild | Downpour, "parallel", "Hogwild()"
        ),
        epochs=learner.epochs if epochs is None else epochs,
        **more,
    )
