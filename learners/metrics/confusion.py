"""Accuracy, precision, recall and F1, for labels and for whole spans of tags."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from chares import saved_as
from chares.learners import console
from chares.learners.data.blocks import Label, Labels, sorted_labels
from chares.learners.data.spellings import spelling
from chares.learners.data.store import Json
from chares.learners.features.label_sets import as_set, members
from chares.learners.metrics.labels import LabelCounts, LabelScores, printable, table_of
from chares.learners.metrics.spans import SpanScores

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


def respelt(truth: Labels, labels: Sequence[Label], multiple: bool = False) -> Labels:
    """Respells the true labels as the model's `labels` are spelled, so that 1 matches "1.0"."""
    exact, alike = {label: label for label in labels}, {spelling(label): label for label in labels}

    def like(label: Label) -> Label:
        return exact.get(label, alike.get(spelling(label), label))

    values = [as_set(map(like, members(x))) if multiple else like(x) for x in truth.values]
    return Labels(values, truth.codes)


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
        return "\n".join(
            " ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in rows
        )

    def __str__(self) -> str:
        examples = console.count(self.examples, "example")
        figures = [f"accuracy {self.accuracy:.2%}"]
        if not self.spans:  # With spans, it would only be that of the tags.
            figures.append(f"macro F1 {self.macro_f1:.2%}")
        if not self.confusion:
            figures.append(f"micro F1 {self.micro_f1:.2%}")
        figures += [f"{name} {value:.4g}" for name, value in self.custom.items()]
        lines = [str(self.spans)] if self.spans else table_of(self.labels, "label")
        return "\n".join([*lines, f"{', '.join(figures)}, on {examples}"])
