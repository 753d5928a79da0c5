"""The embedding that `learn` declares."""

from pathlib import Path
from typing import Any

from chares.learners.data.model_file import StoredModel
from chares.learners.embedding.evaluation_sets import EvaluationSet, Links
from chares.learners.embedding.learners import EmbeddingLearner
from chares.learners.embedding.plan import EmbeddingRecipe
from chares.learners.embedding.report import EmbeddingReport
from chares.learners.embedding.vectors import Vectors
from chares.learners.engine.part import Part
from chares.learners.engine.recipe import checked_input, checked_instance
from chares.learners.settings import listed
from chares.learners.strategies.downpour import Downpour
from chares.learners.strategies.hogwild import Hogwild
from chares.native.arrays import Floats


class Embedding(Part[EmbeddingRecipe, Vectors, EmbeddingReport]):
    """What `learn` returns for `SkipGram`, `CBOW` and `Node2Vec`."""

    _REPORT = EmbeddingReport

    @property
    def vectors(self) -> Vectors:
        """Those last built in the run's directory, unless some were loaded."""
        return self._handed_out()

    def __call__(self, word: str | int) -> Floats:
        return self.trained()[word]

    def _read(self, path: Path) -> Vectors:
        return Vectors.load(path)

    def revive(self, stored: StoredModel) -> Vectors:
        return Vectors.revive(stored)


def embedding_recipe(
    learner: EmbeddingLearner,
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
    exams = [
        checked_input(x, EvaluationSet, "test", "read.analogies(…)", folder) for x in listed(test)
    ]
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
