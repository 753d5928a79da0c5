"""What a build found, as `train()` returns it and the command prints it."""

import statistics
from dataclasses import dataclass
from typing import Any

from chares.learners.data.blocks import Label
from chares.learners.metrics.confusion import Scores
from chares.learners.metrics.scoring import Figures, figures_from_json


@dataclass(frozen=True)
class Training:
    strategy: str
    shards: int
    passes: int  # the most that any class took
    objective: float  # summed over the classes
    criterion: str  # "duality gap" or "gradient"
    gap: float  # the most that is left of it in any class, relatively
    converged: bool
    seconds: float  # from shards on disk to weights, in the run that finished

    def __str__(self) -> str:
        left = f"{float(f'{100 * self.gap:.2g}'):g}%"
        if self.criterion == "gradient":
            outcome = (
                f"{'with' if self.converged else 'STOPPED SHORT, with'} {left} of the gradient left"
            )
        else:
            within = "within" if self.converged else "STOPPED SHORT, and only known to be within"
            outcome = f"{within} {left} of the optimum"
        effort = f"{count(self.shards, 'shard')}, {count(self.passes, 'pass')}"
        return f"{self.strategy} on {effort}: objective {self.objective:.6g}, {outcome}"


@dataclass(frozen=True)
class CrossValidation:
    metric: str  # "accuracy" or "mean squared error"
    mean: float
    deviation: float
    folds: list[float]
    pooled: Figures  # of all the held-out examples together
    converged: bool

    @staticmethod
    def of(folds: list[Figures], pooled: Figures, converged: bool) -> "CrossValidation":
        metric = "accuracy" if isinstance(pooled, Scores) else "mean squared error"
        values = [getattr(fold, metric.replace(" ", "_")) for fold in folds]
        mean, deviation = statistics.fmean(values), statistics.stdev(values)
        return CrossValidation(metric, mean, deviation, values, pooled, converged)

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "CrossValidation":
        parts: dict[str, Any] = {"pooled": figures_from_json(fields["pooled"])}
        return CrossValidation(**fields | parts)

    def __str__(self) -> str:
        style = ".2%" if self.metric == "accuracy" else ".4g"
        spread = f"{self.mean:{style}} ± {self.deviation:{style}}"
        return f"cross-validation: {self.metric} {spread} over {len(self.folds)} folds"


class Shown:
    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """For a notebook, where the value of a cell's last line is shown."""
        printer.text(str(self))


@dataclass(frozen=True)
class Report(Shown):
    name: str
    model: str  # the path of its file
    examples: int
    features: int
    nonzeros: int
    classes: int  # 0 unless it classifies
    labels: list[Label]  # in the order first met
    training: Training
    cv: CrossValidation | None
    test: Figures | None
    warnings: list[str]

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Report":
        parts: dict[str, Any] = {
            "training": Training(**fields["training"]),
            "cv": fields["cv"] and CrossValidation.from_json(fields["cv"]),
            "test": fields["test"] and figures_from_json(fields["test"]),
        }
        return Report(**fields | parts)

    def __str__(self) -> str:
        classes = f", {self.classes:,} classes" if self.classes else ""
        sizes = f"{self.name}: {self.examples:,} examples, {self.features:,} features{classes}"
        lines = [sizes, str(self.training), *([str(self.cv)] if self.cv else [])]
        if self.test:
            lines += ["", "On the test data:", str(self.test), ""]
        return "\n".join([*lines, f"model: {self.model}"])


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"
