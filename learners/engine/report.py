"""What the reports of all the families have in common."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

from chares import saved_as
from chares.learners.console import Shown
from chares.learners.data.store import Json, from_json
from chares.learners.engine import html_tables
from chares.learners.metrics.classification import Scores
from chares.learners.metrics.regression import RegressionScores
from chares.learners.metrics.scoring import Metric, supervised_scores_from_json
from chares.learners.metrics.unlabelled import Perplexity, ReconstructionError

# These are all the kinds of score that a set of data can have.
AnyScores = Scores | RegressionScores | Perplexity | ReconstructionError
# It is one row of a table for `chares report`, with the table's name.
TableRow = tuple[str, Mapping[str, float | str | None]]


@saved_as("chares:CurvePoint")
@dataclass(frozen=True)
class CurvePoint:
    """A point on a learning curve."""

    epoch: float
    seconds: float  # It counts the training so far, without the validation.
    loss: float  # This is the mean since the last point, or a language model's perplexity.
    dev: float | None  # This is the score on the development data.


@saved_as("chares:CrossValidation")
@dataclass(frozen=True)
class CrossValidation:
    metric: str
    is_share: bool
    mean: float
    deviation: float
    confidence: float
    interval: list[float]  # It bounds the mean, by Student's t.
    folds: list[float]
    pooled: AnyScores  # These are the scores of all the held-out examples together.
    converged: bool
    best_of: int = 1  # This many grid points were tried, and this score was the best.

    @staticmethod
    def of(
        metric: Metric, values: list[float], pooled: AnyScores, converged: bool, confidence: float
    ) -> "CrossValidation":
        import statistics

        from scipy.special import stdtrit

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
            f"{100 * self.confidence:g}% confidence from {low} to {high}{_best_of(self.best_of)}"
        )


@dataclass(frozen=True)
class Search:
    metric: str
    is_share: bool
    chosen_by: str
    scores: dict[str, float]  # They are keyed by the titles of the grid's points.
    best: str

    def __str__(self) -> str:
        lines = [
            f"{'*' if title == self.best else ' '} {_shown(score, self.is_share):>9}  {title}"
            for title, score in self.scores.items()
        ]
        return "\n".join([f"{self.metric} in the grid, by {self.chosen_by}:", *lines])


class ReportBasics(TypedDict):
    """The fields of a report that the engine fills in."""

    name: str
    model: str
    cv: CrossValidation | None
    search: Search | None


@dataclass(frozen=True, kw_only=True)
class Report(Shown, ABC):
    """What a build found, as `train()` returns it and the command prints it."""

    name: str
    model: str  # This is the path of its file.
    warnings: list[str]
    cv: CrossValidation | None = None
    search: Search | None = None

    @abstractmethod
    def training_lines(self) -> list[str]:
        """Says what it learned from, in the first line, and then how training went."""

    def held_out_scores(self) -> tuple[object, object]:
        """Returns its scores on the development and the test data. Each may be a list."""
        return None, None

    def __str__(self) -> str:
        first, *training = self.training_lines()
        lines = [f"{self.name}: {first}", self.search, *training, self.cv, *self._score_lines()]
        return "\n".join(map(str, [x for x in lines if x is not None] + [f"model: {self.model}"]))

    def _repr_html_(self) -> str:
        """Makes a notebook show its scores as tables."""
        first, *training = self.training_lines()
        notes = [
            f"{self.name}: {first}",
            *training,
            self.cv,
            *self.warnings,
            f"model: {self.model}",
        ]
        tables: dict[str, list[Mapping[str, object]]] = {}
        for title, row in self.table_rows():
            tables.setdefault(title, []).append(row)
        return html_tables.page([str(each) for each in notes if each is not None], tables)

    def table_rows(self) -> Iterator[TableRow]:
        """Yields its scores as rows, which `chares report` shows."""
        if search := self.search:
            for point, score in search.scores.items():
                chosen = "yes" if point == search.best else ""
                table = f"{self.name}: {search.metric} in the grid"
                yield table, {"point": point, "score": score, "chosen": chosen}
        dev, test = self.held_out_scores()
        sets = {"cross-validation": self.cv and self.cv.pooled}
        scored = {**sets, "development data": dev, "test data": test}
        for where, scores in scored.items():
            # The scores in a list each name their own file.
            named = [(x.name, x) for x in scores] if isinstance(scores, list) else [(where, scores)]
            for on, each in named:
                if each and (figures := _overall(each)):
                    yield f"{self.name}: scores", {"on": on, **figures}
        for where, scores in scored.items():
            if isinstance(scores, Scores):
                for label in scores.spans.types if scores.spans else scores.labels:
                    fields = vars(label) | {"label": str(label.label)}
                    yield f"{self.name}: labels, on the {where}", fields

    def _score_lines(self) -> list[str]:
        dev, test = self.held_out_scores()
        tried = len(self.search.scores) if self.search and not self.cv else 1
        lines: list[str] = []
        for title, scores, caveat in ("development", dev, _best_of(tried)), ("test", test, ""):
            if isinstance(scores, list):  # Each of these names its own file.
                lines += (f"{each}{caveat}" for each in scores)
            elif scores:
                lines += ["", f"On the {title} data:", f"{scores}{caveat}"]
        return [*lines, ""] if "" in lines else lines


def scores_from_json(fields: dict[str, Json]) -> AnyScores:
    if "perplexity" in fields:
        return from_json(Perplexity, fields)
    return (
        ReconstructionError(**fields)
        if "squared_error" in fields
        else supervised_scores_from_json(fields)
    )


def kept_epoch(kept: float | None, curve: list[CurvePoint]) -> str:
    """Returns the end of a report's line, which says if early stopping kept earlier weights."""
    if kept is None or kept == curve[-1].epoch:
        return ""
    return f"; kept epoch {kept:.3g}, the best on the development data"


def _overall(scores: Any) -> dict[str, float]:
    """Returns the scores that are single numbers."""
    fields = {each.name: getattr(scores, each.name) for each in dataclasses.fields(scores)}
    plain = {name: value for name, value in fields.items() if type(value) in (int, float)}
    spans = {"span_f1": fields["spans"].f1} if fields.get("spans") else {}
    custom = {f"{name}()": value for name, value in fields.get("custom", {}).items()}
    return {**fields.get("figures", {}), **plain, **spans, **custom}


def _best_of(points: int) -> str:
    if points == 1:
        return ""
    return f"; the best of {points:,} grid points, and so somewhat optimistic"


def _shown(figure: float, is_share: bool) -> str:
    return format(figure, ".2%" if is_share else ".4g")
