"""Precision, recall and F1 of whole spans, which are counted as conlleval counts them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from chares.learners.data.blocks import Label, Labels
from chares.learners.metrics.labels import LabelCounts, LabelScores, table_of
from chares.learners.metrics.tag_schemes import Spans, odd_tags
from chares.native.arrays import Longs


def count_spans(truth: Labels, predicted: Labels, starts: Longs) -> LabelCounts | None:
    """Counts whole spans as conlleval does, or returns None if the tags do not describe spans."""
    if odd_tags([*truth.values, *predicted.values]):
        return None
    true, found = (Spans.of(each, starts).listed() for each in (truth, predicted))
    sides = [true, found, true & found]
    return LabelCounts(*(dict(Counter[Label](span[2] for span in each)) for each in sides))


@dataclass(frozen=True)
class SpanScores:
    spans: int
    precision: float
    recall: float
    f1: float
    types: list[LabelScores]

    @staticmethod
    def of(parts: Iterable[LabelCounts]) -> "SpanScores":
        counts = sum(parts, LabelCounts({}, {}, {}))
        total = counts.overall()
        return SpanScores(total.examples, total.precision, total.recall, total.f1, counts.scores())

    def __str__(self) -> str:
        figures = f"precision {self.precision:.2%}, recall {self.recall:.2%}"
        summary = f"span F1 {self.f1:.2%}, {figures}, on {self.spans:,} spans"
        return "\n".join([*table_of(self.types, "span"), summary])
