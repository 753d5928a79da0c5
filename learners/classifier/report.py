"""The report on a classifier's training and scores."""

from dataclasses import dataclass

from chares.learners.console import count
from chares.learners.data.blocks import Label
from chares.learners.engine.report import Report
from chares.learners.metrics.scoring import AnyScores


@dataclass(frozen=True)
class TrainingSummary:
    strategy: str
    shards: int
    passes: int  # It is the most that any class took. For a label tree, it counts the nodes.
    objective: float  # It is summed over the classes. Online, it is the last pass's mean loss.
    criterion: str  # It is one of those in `Traits`.
    gap: float  # It is the largest relative value of the criterion among the classes.
    converged: bool
    seconds: float  # They run from shards on disk to weights, in the job that finished.
    kept: int | None = None  # This pass did best on the development data.

    def __str__(self) -> str:
        if self.criterion == "nodes":
            return f"{self.strategy} on {count(self.shards, 'shard')}: {count(self.passes, 'node')}"
        effort = f"{count(self.shards, 'shard')}, {count(self.passes, 'pass')}"
        if self.criterion == "loss":
            kept = f"; kept pass {self.kept}, the best on the development data" if self.kept else ""
            only_counts = self.passes == 1 and not self.objective
            loss = "" if only_counts else f": loss {self.objective:.4g}"
            return f"{self.strategy} on {effort}{loss}{kept}"
        percent = float(f"{100 * self.gap:.2g}")  # Rounding first keeps 120 from being 1.2e+02.
        left = f"{percent:g}%"
        if self.criterion == "gradient":
            start = "with" if self.converged else "STOPPED SHORT, with"
            outcome = f"{start} {left} of the gradient left"
        elif self.criterion == "relative fall":
            outcome = f"{'' if self.converged else 'STOPPED SHORT, '}down {left} in the last steps"
        else:
            within = "within" if self.converged else "STOPPED SHORT, and only known to be within"
            outcome = f"{within} {left} of the optimum"
        return f"{self.strategy} on {effort}: objective {self.objective:.6g}, {outcome}"


@dataclass(frozen=True, kw_only=True)
class ClassifierReport(Report):
    examples: int
    features: int
    nonzeros: int
    classes: int  # It is 0 unless the model classifies.
    labels: list[Label]  # They are in the order first seen.
    training: TrainingSummary
    test: AnyScores | None
    dev: AnyScores | None

    def training_lines(self) -> list[str]:
        classes = f", {count(self.classes, 'class')}" if self.classes else ""
        sizes = f"{count(self.examples, 'example')}, {count(self.features, 'feature')}{classes}"
        return [sizes, str(self.training)]

    def held_out_scores(self) -> tuple[object, object]:
        return self.dev, self.test
