"""The embedding family's recipe, and the part that `learn` returns for it."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import chares
from chares.learners import console
from chares.learners.data.model_file import StoredModel
from chares.learners.embedding.evaluation_sets import (
    Analogies,
    AnyEvaluationSet,
    EvaluationSet,
    Links,
    Score,
)
from chares.learners.embedding.learners import EmbeddingLearner
from chares.learners.embedding.pipeline import EmbeddingPipeline
from chares.learners.embedding.settings import EmbeddingReport, EmbeddingSettings
from chares.learners.embedding.vectors import Vectors
from chares.learners.engine.applying import Evaluation, Printout, Request
from chares.learners.engine.part import Part
from chares.learners.engine.pipeline import PlanContext
from chares.learners.engine.recipe import checked_input
from chares.learners.grids import first_point
from chares.learners.settings import listed
from chares.learners.strategies.hogwild import Hogwild
from chares.native.arrays import Floats

_ANALOGIES_A_PIECE = 2000


@dataclass(frozen=True, kw_only=True)
class EmbeddingRecipe(EmbeddingSettings):
    report_type = EmbeddingReport
    fixed_in_grid = "min_count", "max_vocab"

    @classmethod
    def arguments(cls, learner: object) -> set[str]:
        return {"dev", "test", "start", "patience", "parallel", "shards", "epochs"}

    @classmethod
    def convert(cls, given: dict[str, Any], folder: Path) -> dict[str, Any]:
        if not isinstance(start := given["start"], Vectors | Embedding | None):
            raise TypeError(f"start= takes an embedding or Vectors.load(path), not {start!r}")
        learner = first_point(given["learner"])
        data = checked_input(given["data"], learner.reads, "data", learner.reader, folder)
        for role in "dev", "test":
            sets: Iterator[AnyEvaluationSet] = (
                checked_input(x, EvaluationSet, role, "read.analogies(…)", folder)
                for x in listed(given[role])
            )
            given[role] = [each.after(data) if isinstance(each, Links) else each for each in sets]
        return given | {"data": data, "parallel": given["parallel"] or Hogwild()}

    def pipeline(self, context: PlanContext) -> EmbeddingPipeline:
        return EmbeddingPipeline(self, context)

    def revive(self, stored: StoredModel) -> Vectors:
        return Vectors.revive(stored)

    def evaluation(self, model: Vectors, request: Request) -> "_Evaluation":
        request.refuse("sheet", "confusion", "heaviest", "mistakes")
        sets, data = self.test, request.data
        if data and len(set(map(type, sets))) != 1:
            raise chares.InputError(
                f"{request.name} needs a test= of one kind, to say how to read the data"
            )
        if not sets:
            raise chares.InputError(f"{request.name} has no test=")
        if data:
            sets = [sets[0].at(data).encoded(request.encoding, request.errors)]
        return _Evaluation(model, sets)


class Embedding(Part[Vectors, EmbeddingReport], learner=EmbeddingLearner, recipe=EmbeddingRecipe):
    """The part that `learn` returns for `SkipGram`, `CBOW` and `Node2Vec`."""

    @property
    def vectors(self) -> Vectors:
        """The vectors that were loaded, or else those last built in the run's directory."""
        return self._handed_out()

    def __call__(self, word: str | int) -> Floats:
        return self.trained()[word]

    def _read(self, path: Path) -> Vectors:
        return Vectors.load(path)


# It has the spool, the number of an evaluation set, and a range of that set's questions.
_Piece = tuple[str, int, int, int]


class _Evaluation(Evaluation[_Piece, tuple[int, Score]]):
    """Scores each set as one task, except that analogies, which are slow, are cut into several."""

    effort = 100

    def __init__(self, vectors: Vectors, sets: list[AnyEvaluationSet]) -> None:
        self._vectors, self._sets, self.inputs = vectors, sets, sets
        self._questions: dict[int, list[object]] = {}

    def pieces(self, spool: Path) -> list[_Piece]:
        pieces = []
        for number, each in enumerate(self._sets):
            total = len(self._questions.setdefault(number, each.questions(spool)))
            size = _ANALOGIES_A_PIECE if isinstance(each, Analogies) else total
            pieces += [(str(spool), number, at, at + size) for at in range(0, total, size)]
        return pieces

    def apply(self, piece: _Piece) -> tuple[int, Score]:
        spool, number, first, stop = piece
        if number not in self._questions:
            with console.showing("nothing"):  # Rank 0 has said what there is to say of the file.
                self._questions[number] = self._sets[number].questions(Path(spool))
        return number, self._sets[number].score(self._vectors, self._questions[number][first:stop])

    def summarise(self, scores: list[tuple[int, Score]]) -> Printout:
        by_set = defaultdict[int, list[Score]](list)
        for number, score in scores:
            by_set[number].append(score)
        totals = list(map(Score.total, by_set.values()))
        return {"test": list(map(dataclasses.asdict, totals))}, "\n".join(map(str, totals))
