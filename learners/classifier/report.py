"""What a classifier's build found."""

import math
import statistics
from dataclasses import dataclass

from chares import saved_as
from chares.learners.console import count
from chares.learners.data.blocks import Label
from chares.learners.engine.report import Report, score_lines
from chares.learners.metrics.scoring import Figures, Metric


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


@saved_as("chares:CrossValidation")
@dataclass(frozen=True)
class CrossValidation:
    metric: str
    is_share: bool
    mean: float
    deviation: float
    confidence: float
    interval: list[float]  # for the mean, by Student's t
    folds: list[float]
    pooled: Figures  # of all the held-out examples together
    converged: bool
    best_of: int = 1  # grid points, among which this score was the best

    @staticmethod
    def of(
        metric: Metric, folds: list[Figures], pooled: Figures, converged: bool, confidence: float
    ) -> "CrossValidation":
        from scipy.special import stdtrit

        values = list(map(metric.read, folds))
        mean, deviation = statistics.fmean(values), statistics.stdev(values)
        quantile = float(stdtrit(len(values) - 1, (1 + confidence) / 2))
        reach = quantile * deviation / math.sqrt(len(values))
        low, high = (0.0, 1.0) if metric.is_share else (-math.inf, math.inf)
        spread = mean, deviation, confidence, [max(mean - reach, low), min(mean + reach, high)]
        return CrossValidation(metric.name, metric.is_share, *spread, values, pooled, converged)

    def __str__(self) -> str:
        figures = self.mean, self.deviation, *self.interval
        mean, deviation, low, high = (_shown(each, self.is_share) for each in figures)
        return (
            f"cross-validation: {self.metric} {mean} ± {deviation} over {len(self.folds)} folds; "
            f"{100 * self.confidence:g}% confidence from {low} to {high}"
        ) + _best_of(self.best_of)


@dataclass(frozen=True)
class Search:
    metric: str
    is_share: bool
    chosen_by: str
    scores: dict[str, float]  # by the title of each grid point
    best: str

    def __str__(self) -> str:
        lines = [
            f"{'*' if title == self.best else ' '} {_shown(score, self.is_share):>9}  {title}"
            for title, score in self.scores.items()
        ]
        return "\n".join([f"{self.metric} in the grid, by {self.chosen_by}:", *lines])


@dataclass(frozen=True, kw_only=True)
class ClassifierReport(Report):
    examples: int
    features: int
    nonzeros: int
    classes: int  # 0 unless it classifies
    labels: list[Label]  # in the order first met
    training: TrainingSummary
    cv: CrossValidation | None
    test: Figures | None
    dev: Figures | None
    search: Search | None

    def _lines(self) -> list[str]:
        classes = f", {self.classes:,} classes" if self.classes else ""
        sizes = f"{self.examples:,} examples, {self.features:,} features{classes}"
        parts = (str(each) for each in (self.search, self.training, self.cv) if each)
        tried = len(self.search.scores) if self.search and not self.cv else 1
        dev = self.dev and f"{self.dev}{_best_of(tried)}"
        return [sizes, *parts, *score_lines(dev, self.test)]


def _best_of(points: int) -> str:
    return f"; the best of {points:,} grid points, and so somewhat optimistic" * (points > 1)


def _shown(figure: float, is_share: bool) -> str:
    return format(figure, ".2%" if is_share else ".4g")
