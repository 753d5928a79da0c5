"""Accuracy, precision, recall and F1, from counts of true and predicted labels."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.learners.data.blocks import Label, Labels, sorted_labels, spelling

# How often each true label got each predicted one.
Confusion = dict[tuple[Label, Label], int]


def confusion(truth: Labels, labels: Sequence[Label], predicted: NDArray[np.intp]) -> Confusion:
    pairs, counts = np.unique(
        truth.codes.astype(np.int64) * len(labels) + predicted, return_counts=True
    )
    known = {spelling(label): label for label in labels} | {label: label for label in labels}
    true = [known.get(value, known.get(spelling(value), value)) for value in truth.values]
    found = Counter[tuple[Label, Label]]()
    for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
        found[true[pair // len(labels)], labels[pair % len(labels)]] += count
    return dict(found)


@dataclass(frozen=True)
class LabelScores:
    label: Label
    precision: float
    recall: float
    f1: float
    examples: int


@dataclass(frozen=True)
class Scores:
    examples: int
    accuracy: float
    macro_f1: float
    labels: list[LabelScores]

    @staticmethod
    def of(parts: Iterable[Confusion]) -> "Scores":
        true, predicted, right = Counter[Label](), Counter[Label](), Counter[Label]()
        for part in parts:
            for (truth, guess), count in part.items():
                true[truth] += count
                predicted[guess] += count
                right[truth] += count * (truth == guess)
        labels = [
            LabelScores(
                label,
                precision=right[label] / max(predicted[label], 1),
                recall=right[label] / max(true[label], 1),
                f1=2 * right[label] / (predicted[label] + true[label]),
                examples=true[label],
            )
            for label in sorted_labels(true + predicted)
        ]
        macro_f1 = sum(each.f1 for each in labels) / len(labels)
        return Scores(true.total(), right.total() / true.total(), macro_f1, labels)

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Scores":
        labels = [LabelScores(**each) for each in fields["labels"]]
        return Scores(fields["examples"], fields["accuracy"], fields["macro_f1"], labels)

    def __str__(self) -> str:
        names = [printable(each.label) for each in self.labels]
        width = max(len("label"), *map(len, names))
        lines = [f"{'label':<{width}}  precision   recall       F1  examples"]
        for name, each in zip(names, self.labels, strict=True):
            figures = f"{each.precision:9.2%}{each.recall:9.2%}{each.f1:9.2%}{each.examples:10,}"
            lines.append(f"{name:<{width}}  {figures}")
        summary = f"accuracy {self.accuracy:.2%}, macro F1 {self.macro_f1:.2%}"
        examples = f"{self.examples:,} example{'s' * (self.examples != 1)}"
        return "\n".join([*lines, f"{summary}, on {examples}"])


def printable(label: object) -> str:
    """On one line, and with nothing that a terminal would obey."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(label))
