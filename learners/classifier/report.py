"""What a classifier's build found."""

from dataclasses import dataclass

from chares.learners.console import count
from chares.learners.data.blocks import Label
from chares.learners.engine.report import Report
from chares.learners.metrics.scoring import AnyScores


@dataclass(frozen=True)
class TrainingSummary:
    strategy: str
    shards: int
    passes: int  # the most that any class took
    objective: float  # summed over the classes; or online, an example's loss in the last pass
    criterion: str  # "duality gap", "gradient" or, for an online learner, "loss"
    gap: float  # the most that is left of it in any class, relatively
    converged: bool
    seconds: float  # from shards on disk to weights, in the run that finished
    kept: int | None = None  # the pass that did best on the development data

    def __str__(self) -> str:
        effort = f"{count(self.shards, 'shard')}, {count(self.passes, 'pass')}"
        if self.criterion == "loss":
            kept = f"; kept pass {self.kept}, the best on the development data" * bool(self.kept)
            only_counts = self.passes == 1 and not self.objective
            loss = "" if only_counts else f": loss {self.objective:.4g}"
            return f"{self.strategy} on {effort}{loss}{kept}"
        left = f"{float(f'{100 * self.gap:.2g}'):g}%"
        if self.criterion == "gradient":
            outcome = (
                f"{'with' if self.converged else 'STOPPED SHORT, with'} {left} of the gradient left"
            )
        else:
            within = "within" if self.converged else "STOPPED SHORT, and only known to be within"
            outcome = f"{within} {left} of the optimum"
        return f"{self.strategy} on {effort}: objective {self.objective:.6g}, {outcome}"


@dataclass(frozen=True, kw_only=True)
class ClassifierReport(Report):
    examples: int
    features: int
    nonzeros: int
    classes: int  # 0 unless it classifies
    labels: list[Label]  # in the order first met
    training: TrainingSummary
    test: AnyScores | None
    dev: AnyScores | None

    def training_lines(self) -> list[str]:
        classes = f", {self.classes:,} classes" if self.classes else ""
        sizes = f"{self.examples:,} examples, {self.features:,} features{classes}"
        return [sizes, str(self.training)]

    def held_out_scores(self) -> tuple[object, object]:
        return self.dev, self.test
