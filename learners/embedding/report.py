"""What an embedding's build found, as `train()` returns it and the command prints it."""

from dataclasses import dataclass
from typing import Any

from chares.learners.embedding.exams import Score
from chares.learners.report import Shown, count


@dataclass(frozen=True)
class EmbeddingReport(Shown):
    name: str
    model: str  # the path of its file
    tokens: int  # in an epoch, before subsampling
    vectors: int
    dimension: int
    replicas: int  # at the end
    losses: list[float]  # for each epoch, the mean over its predictions
    seconds: list[float]  # for each epoch
    test: list[Score]
    warnings: list[str]

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "EmbeddingReport":
        scores: dict[str, Any] = {"test": [Score(**each) for each in fields["test"]]}
        return EmbeddingReport(**fields | scores)

    def __str__(self) -> str:
        sizes = f"{count(self.vectors, 'vector')} of {self.dimension}, from {self.tokens:,} tokens"
        effort = f"{count(len(self.losses), 'epoch')} on {count(self.replicas, 'replica')}"
        lines = [f"{self.name}: {sizes}", f"{effort}: loss {self.losses[-1]:.4f}"]
        return "\n".join([*lines, *map(str, self.test), f"model: {self.model}"])
