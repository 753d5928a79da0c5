"""Accuracy, precision, recall and F1, for labels and for whole spans of tags."""

import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from chares import saved_as
from chares.learners import console
from chares.learners.data.blocks import Label, Labels, sorted_labels, spelling
from chares.learners.data.label_sets import as_set, members, members_of_each
from chares.learners.data.store import Json
from chares.learners.metrics.tag_schemes import Spans, invalid_tags
from chares.native.arrays import Longs

_MOST_LISTED, _COMMONEST_LISTED = 100, 20  # Of more labels than the first, a table has the second.


@saved_as("chares:LabelScores")
@dataclass(frozen=True)
class LabelScores:
    label: Label
    precision: float
    recall: float
    f1: float
    examples: int

    @staticmethod
    def of(label: Label, true: int, predicted: int, right: int) -> "LabelScores":
        precision, recall = right / max(predicted, 1), right / max(true, 1)
        return LabelScores(label, precision, recall, 2 * right / max(predicted + true, 1), true)


@saved_as("chares:Counts")
@dataclass(frozen=True)
class LabelCounts:
    """Counts how often each label was true, was predicted, and was both."""

    true: dict[Label, int]
    predicted: dict[Label, int]
    right: dict[Label, int]

    def __add__(self, other: "LabelCounts") -> "LabelCounts":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return LabelCounts(*(dict(Counter(a) + Counter(b)) for a, b in pairs))

    def scores(self) -> list[LabelScores]:
        return [
            LabelScores.of(label, *(each.get(label, 0) for each in vars(self).values()))
            for label in sorted_labels(self.true | self.predicted)
        ]

    def overall(self) -> LabelScores:
        return LabelScores.of("", *(sum(each.values()) for each in vars(self).values()))


def table_of(scores: list[LabelScores], heading: str) -> list[str]:
    names = [printable(each.label) for each in scores]
    width = max(map(len, [heading, *names]))
    lines = [f"{heading:<{width}}  precision   recall       F1  examples"]
    for name, each in zip(names, scores, strict=True):
        shown = f"{each.precision:9.2%}{each.recall:9.2%}{each.f1:9.2%}{each.examples:10,}"
        lines.append(f"{name:<{width}}  {shown}")
    return lines


def printable(label: object) -> str:
    """Escapes a label, so that it fits on one line and holds nothing that a terminal would obey."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(label))


def count_spans(truth: Labels, predicted: Labels, starts: Longs) -> LabelCounts | None:
    """Counts whole spans as conlleval does, or returns None if the tags do not describe spans."""
    if invalid_tags([*truth.values, *predicted.values]):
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
        shown = f"precision {self.precision:.2%}, recall {self.recall:.2%}"
        summary = f"span F1 {self.f1:.2%}, {shown}, on {self.spans:,} spans"
        return "\n".join([*table_of(self.types, "span"), summary])


# It counts how often each true label was given each predicted one.
Confusion = dict[tuple[Label, Label], int]


def confusion(truth: Labels, predicted: Labels) -> Confusion:
    size = len(predicted.values)
    cells = truth.codes.astype(np.int64) * size + predicted.codes
    found = Counter[tuple[Label, Label]]()
    distinct, counts = np.unique(cells, return_counts=True)
    for cell, count in zip(distinct.tolist(), counts.tolist(), strict=True):
        found[truth.values[cell // size], predicted.values[cell % size]] += count
    return dict(found)


def match_spellings(truth: Labels, labels: Sequence[Label], multiple: bool = False) -> Labels:
    """Respells the true labels as the model's `labels` are spelled, so that 1 matches "1.0"."""
    exact = {label: label for label in labels}
    alike = functools.cache(lambda: {spelling(label): label for label in labels})

    def like(label: Label) -> Label:
        return exact[label] if label in exact else alike().get(spelling(label), label)

    if not multiple:
        return Labels(list(map(like, truth.values)), truth.codes)
    return Labels([as_set(map(like, each)) for each in members_of_each(truth.values)], truth.codes)


@saved_as("chares:Scores")
@dataclass(frozen=True)
class Scores:
    examples: int
    accuracy: float  # For multi-label data, all of an example's labels must be right.
    macro_f1: float
    micro_f1: float
    labels: list[LabelScores]
    confusion: list[list[Json]]  # Each is [true, predicted, count]. Multi-label data has none.
    spans: SpanScores | None = None
    custom: dict[str, float] = field(default_factory=dict)
    log_loss: float | None = None  # These two are None if the model gave no probabilities.
    roc_auc: float | None = None  # It is also None if it is undefined, or was not asked for.
    # These are for k from 1 up. They are empty unless labels were ranked.
    precision_at_k: list[float] = field(default_factory=list)
    ndcg_at_k: list[float] = field(default_factory=list)

    @staticmethod
    def of(parts: Iterable[Confusion], multiple: bool = False) -> "Scores":
        cells = Counter[tuple[Label, Label]]()
        for part in parts:
            cells.update(part)
        true, predicted, right = Counter[Label](), Counter[Label](), Counter[Label]()
        for pair, count in cells.items():
            truth, guess = ({*members(each)} if multiple else {each} for each in pair)
            for counter, found in ((true, truth), (predicted, guess), (right, truth & guess)):
                counter.update(dict.fromkeys(found, count))
        counts = LabelCounts(true, predicted, right)
        labels, examples = counts.scores(), cells.total()
        places = {each.label: at for at, each in enumerate(labels)}
        pairs = [] if multiple else sorted(cells, key=lambda pair: [places[x] for x in pair])
        return Scores(
            examples,
            accuracy=sum(count for (a, b), count in cells.items() if a == b) / examples,
            macro_f1=sum(each.f1 for each in labels) / max(len(labels), 1),
            micro_f1=counts.overall().f1,
            labels=labels,
            confusion=[[*pair, cells[pair]] for pair in pairs],
        )

    def confusion_table(self) -> str:
        """Formats the confusion matrix, with true labels in rows and predicted ones in columns."""
        cells = {(truth, guess): f"{count:,}" for truth, guess, count in self.confusion}
        if not cells:
            return "With several labels an example, there is no confusion table."
        truths, guesses = (sorted_labels(each) for each in zip(*cells, strict=True))
        rows = [["true \\ predicted", *map(printable, guesses)]]
        rows += [[printable(x), *(cells.get((x, y), ".") for y in guesses)] for x in truths]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ([name.ljust(first), *map(str.rjust, rest, widths)] for name, *rest in rows)
        return "\n".join(map(" ".join, lines))

    def _label_table(self) -> list[str]:
        if len(self.labels) <= _MOST_LISTED:
            return table_of(self.labels, "label")
        commonest = sorted(self.labels, key=lambda each: -each.examples)[:_COMMONEST_LISTED]
        rest = f"… and {len(self.labels) - len(commonest):,} rarer labels, which --json lists"
        return [*table_of(commonest, "label"), rest]

    def __str__(self) -> str:
        examples = console.count(self.examples, "example")
        shown = [f"accuracy {self.accuracy:.2%}"]
        if not self.spans:  # With spans, it would only be that of the tags.
            shown.append(f"macro F1 {self.macro_f1:.2%}")
        if not self.confusion:
            shown.append(f"micro F1 {self.micro_f1:.2%}")
        if self.roc_auc is not None:
            shown.append(f"ROC AUC {self.roc_auc:.2%}")
        if self.log_loss is not None:
            shown.append(f"log loss {self.log_loss:.4g}")
        shown += [f"{name} {value:.4g}" for name, value in self.custom.items()]
        lines = [str(self.spans)] if self.spans else self._label_table()
        for name, values in (("precision", self.precision_at_k), ("nDCG", self.ndcg_at_k)):
            if ranks := [k for k in sorted({1, 3, 5, len(values)}) if 0 < k <= len(values)]:
                lines.append(f"{name} {', '.join(f'at {k} {values[k - 1]:.2%}' for k in ranks)}")
        return "\n".join([*lines, f"{', '.join(shown)}, on {examples}"])
