"""What a build found, as `train()` returns it and the command prints it."""

import statistics
from dataclasses import dataclass
from typing import Any

from chares.learners.metrics.confusion import Scores


@dataclass(frozen=True)
class Training:
    strategy: str
    shards: int
    passes: int  # the most that any class took
    objective: float  # summed over the classes
    gap: float  # no class's objective is further than this from its optimum, relatively
    converged: bool
    seconds: float  # from shards on disk to weights, in the run that finished


@dataclass(frozen=True)
class CrossValidation:
    accuracy: float  # the mean over the folds
    deviation: float
    folds: list[float]
    converged: bool

    @staticmethod
    def of(accuracies: list[float], converged: bool) -> "CrossValidation":
        mean, deviation = statistics.fmean(accuracies), statistics.stdev(accuracies)
        return CrossValidation(mean, deviation, accuracies, converged)


@dataclass(frozen=True)
class Report:
    name: str
    model: str  # the path of its file
    examples: int
    features: int
    nonzeros: int
    classes: int
    training: Training
    cv: CrossValidation | None
    test: Scores | None

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Report":
        parts: dict[str, Any] = {
            "training": Training(**fields["training"]),
            "cv": fields["cv"] and CrossValidation(**fields["cv"]),
            "test": fields["test"] and Scores.from_json(fields["test"]),
        }
        return Report(**fields | parts)

    def __str__(self) -> str:
        training = self.training
        outcome = "within" if training.converged else "STOPPED SHORT, and only known to be within"
        lines = [
            f"{self.name}: {self.examples:,} examples, {self.features:,} features, "
            f"{self.classes:,} classes",
            f"{training.strategy} on {count(training.shards, 'shard')}, "
            f"{count(training.passes, 'pass')}: objective {training.objective:.6g}, "
            f"{outcome} {float(f'{100 * training.gap:.2g}'):g}% of the optimum",
        ]
        if self.cv:
            lines.append(
                f"cross-validation: accuracy {self.cv.accuracy:.2%} ± {self.cv.deviation:.2%} "
                f"over {len(self.cv.folds)} folds"
            )
        if self.test:
            lines += ["", "On the test data:", str(self.test), ""]
        return "\n".join([*lines, f"model: {self.model}"])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """For a notebook, where the value of a cell's last line is shown."""
        printer.text(str(self))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"
