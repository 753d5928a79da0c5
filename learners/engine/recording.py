"""Puts a finished part's scores among the run's metrics, as tables for `chares report`."""

import dataclasses
from typing import Any

import chares
from chares.learners.classifier.report import ClassifierReport
from chares.learners.embedding.report import EmbeddingReport
from chares.learners.language.report import LanguageReport
from chares.learners.metrics.confusion import Scores
from chares.learners.metrics.errors import Errors
from chares.learners.vision.report import VisionReport
from chares.learners.vision.scoring import ReconstructionError


def record_scores(report: object) -> None:
    if isinstance(report, ClassifierReport) and (search := report.search):
        for point, figure in search.scores.items():
            fields: dict[str, Any] = {"score": figure, "chosen": "yes" * (point == search.best)}
            chares.record(f"{report.name}: {search.metric} in the grid", point=point, **fields)
    if isinstance(report, ClassifierReport | VisionReport):
        folds = report.cv.pooled if isinstance(report, ClassifierReport) and report.cv else None
        sets = {"cross-validation": folds, "development data": report.dev, "test data": report.test}
        scored = {where: figures for where, figures in sets.items() if figures}
        for where, figures in scored.items():
            chares.record(f"{report.name}: scores", on=where, **_overall(figures))
        for where, figures in scored.items():
            if isinstance(figures, Scores):
                for each in figures.spans.types if figures.spans else figures.labels:
                    fields = vars(each) | {"label": str(each.label)}
                    chares.record(f"{report.name}: labels, on the {where}", **fields)
    elif isinstance(report, EmbeddingReport):
        for score in report.test:
            chares.record(f"{report.name}: scores", on=score.name, **score.figures, used=score.used)
    elif isinstance(report, LanguageReport):
        for text in [*report.dev, *report.test]:
            fields = {"perplexity": text.perplexity, "tokens": text.tokens, "unknown": text.unknown}
            chares.record(f"{report.name}: scores", on=text.name, **fields)


def _overall(figures: Scores | Errors | ReconstructionError) -> dict[str, Any]:
    fields = {each.name: getattr(figures, each.name) for each in dataclasses.fields(figures)}
    spans = fields.get("spans")
    own = {f"{name}()": value for name, value in fields.get("custom", {}).items()}
    plain = {name: value for name, value in fields.items() if isinstance(value, int | float)}
    return plain | ({"span_f1": spans.f1} if spans else {}) | own
