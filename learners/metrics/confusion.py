"""Accuracy, precision, recall and F1, from counts of true and predicted labels."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from chares import saved_as
from chares.learners import console
from chares.learners.data.blocks import Label, Labels, sorted_labels
from chares.learners.data.spellings import spelling
from chares.learners.features.label_sets import as_set, members
from chares.learners.metrics.labels import Counts, LabelScores, printable, table_of
from chares.learners.metrics.spans import SpanScores

# How often each true label got each predicted one.
Confusion = dict[tuple[Label, Label], int]


def confusion(truth: Labels, predicted: Labels) -> Confusion:
    size = len(predicted.values)
    cells = truth.codes.astype(np.int64) * size + predicted.codes
    found = Counter[tuple[Label, Label]]()
    for cell, count in zip(
        *(x.tolist() for x in np.unique(cells, return_counts=True)), strict=True
    ):
        found[truth.values[cell // size], predicted.values[cell % size]] += count
    return dict(found)


def respelt(truth: Labels, labels: Sequence[Label], multiple: bool = False) -> Labels:
    """With each label, or each member of a set, as the model has it, if it has one like it."""
    exact, alike = {label: label for label in labels}, {spelling(label): label for label in labels}

    def like(label: Label) -> Label:
        return exact.get(label, alike.get(spelling(label), label))

    values = [as_set(map(like, members(x))) if multiple else like(x) for x in truth.values]
    return Labels(values, truth.codes)


@saved_as("chares:Scores")
@dataclass(frozen=True)
class Scores:
    examples: int
    accuracy: float  # with several labels an example, of getting them all
    macro_f1: float
    micro_f1: float
    labels: list[LabelScores]
    confusion: list[list[Any]]  # a true label, a predicted one and a count; none with several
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
        counts = Counts(true, predicted, right)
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
        """A row for each true label, and a column for each predicted one."""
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
        figures += [f"macro F1 {self.macro_f1:.2%}"] * (not self.spans)  # it is of the tags
        figures += [f"micro F1 {self.micro_f1:.2%}"] * (not self.confusion)
        figures += [f"{name} {value:.4g}" for name, value in self.custom.items()]
        lines = [str(self.spans)] if self.spans else table_of(self.labels, "label")
        return "\n".join([*lines, f"{', '.join(figures)}, on {examples}"])
