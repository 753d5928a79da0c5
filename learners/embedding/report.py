"""What an embedding's build found."""

from dataclasses import dataclass

from chares.learners.embedding.exams import Score
from chares.learners.report import Point, Report, count


@dataclass(frozen=True, kw_only=True)
class EmbeddingReport(Report):
    tokens: int  # in an epoch, before subsampling
    vectors: int
    dimension: int
    replicas: int  # at the end
    curve: list[Point]
    test: list[Score]

    def _lines(self) -> list[str]:
        sizes = f"{count(self.vectors, 'vector')} of {self.dimension}, from {self.tokens:,} tokens"
        effort = f"{count(len(self.curve), 'epoch')} on {count(self.replicas, 'replica')}"
        return [sizes, f"{effort}: loss {self.curve[-1].loss:.4f}", *map(str, self.test)]
