"""The checked arguments of `learn` for an embedding, and the embedding's report."""

from dataclasses import dataclass, field

from chares import InputError
from chares.learners.console import count
from chares.learners.data.edges import Edges
from chares.learners.data.source import Input, TextSource
from chares.learners.data.text import Text
from chares.learners.embedding.evaluation_sets import AnyEvaluationSet, Score
from chares.learners.embedding.learners import EmbeddingLearner
from chares.learners.embedding.vectors import Vectors
from chares.learners.engine.recipe import Recipe
from chares.learners.engine.report import CurvePoint, Report, kept_epoch
from chares.learners.features.upstream import Upstream
from chares.learners.metrics.scoring import Metric
from chares.learners.strategies import check_strategy
from chares.learners.strategies.downpour import Downpour
from chares.learners.strategies.hogwild import Hogwild
from chares.learners.strategies.strategy import ProblemKind


@dataclass(frozen=True, kw_only=True)
class EmbeddingSettings(Recipe[Vectors]):
    data: Text | Edges
    dev: list[AnyEvaluationSet]
    test: list[AnyEvaluationSet]
    learner: EmbeddingLearner
    parallel: Hogwild | Downpour
    start: Upstream | None  # These are the vectors that training goes on from.
    counts: TextSource | None = None  # This vocabulary file replaces the text's own counts.

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(self.at(title).learner.reads is not self.learner.reads for title in self.points):
            raise InputError("the learners of a grid must all read text, or all read edges")
        check_strategy(self.parallel, ProblemKind.STREAM, type(self.learner).__name__)
        if self.shards and self.parallel == Hogwild():
            raise InputError("shards= is for Hogwild(deterministic=True); else each host is one")
        if self.learner.device == "cuda" and self.parallel != Hogwild():
            raise InputError(f"device='cuda' trains under Hogwild(), and not {self.parallel}")

    @property
    def most_epochs(self) -> int:
        return self.epochs or self.learner.epochs

    @property
    def effort(self) -> float:
        per_epoch = 40 if isinstance(self.data, Edges) else 0.4
        return self.models_to_train * self.most_epochs * per_epoch

    @property
    def default_metric(self) -> Metric:
        return Metric("score", _mean_score, is_share=False)

    def inputs(self) -> list[Input]:
        counts = [self.counts] if self.counts else []
        return [self.data, *self.dev, *self.test, *counts]

    def upstream(self) -> list[Upstream]:
        return [] if self.start is None else [self.start]


def _mean_score(scores: list[Score]) -> float:
    """Averages the first figure of each evaluation set."""
    for each in scores:
        if not each.figures:
            raise InputError(f"too few items of {each.name} have vectors for it to serve as dev=")
    return sum(next(iter(each.figures.values())) for each in scores) / len(scores)


@dataclass(frozen=True, kw_only=True)
class EmbeddingReport(Report):
    tokens: int  # This many are in an epoch, before subsampling.
    vectors: int
    dimension: int
    replicas: int  # This many were training at the end.
    curve: list[CurvePoint]
    kept: float | None = None  # This epoch did best on the development data.
    dev: list[Score] = field(default_factory=list)
    test: list[Score] = field(default_factory=list)

    def training_lines(self) -> list[str]:
        sizes = f"{count(self.vectors, 'vector')} of {self.dimension}, from {self.tokens:,} tokens"
        effort = f"{count(len(self.curve), 'epoch')} on {count(self.replicas, 'replica')}"
        loss = f"loss {self.curve[-1].loss:.4f}{kept_epoch(self.kept, self.curve)}"
        return [sizes, f"{effort}: {loss}"]

    def held_out_scores(self) -> tuple[object, object]:
        return self.dev, self.test
