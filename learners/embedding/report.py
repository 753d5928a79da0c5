"""What an embedding's build found."""

from dataclasses import dataclass

from chares.learners.console import count
from chares.learners.embedding.evaluation_sets import Score
from chares.learners.engine.report import CurvePoint, Report


@dataclass(frozen=True, kw_only=True)
class EmbeddingReport(Report):
    tokens: int  # in an epoch, before subsampling
    vectors: int
    dimension: int
    replicas: int  # at the end
    curve: list[CurvePoint]
    test: list[Score]

    def _lines(self) -> list[str]:
        sizes = f"{count(self.vectors, 'vector')} of {self.dimension}, from {self.tokens:,} tokens"
        effort = f"{count(len(self.curve), 'epoch')} on {count(self.replicas, 'replica')}"
        return [sizes, f"{effort}: loss {self.curve[-1].loss:.4f}", *map(str, self.test)]
