"""Precision, recall and F1 for each label."""

from collections import Counter
from dataclasses import dataclass

from chares import saved_as
from chares.learners.data.blocks import Label, sorted_labels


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
        figures = f"{each.precision:9.2%}{each.recall:9.2%}{each.f1:9.2%}{each.examples:10,}"
        lines.append(f"{name:<{width}}  {figures}")
    return lines


def printable(label: object) -> str:
    """Escapes a label, so that it fits on one line and holds nothing that a terminal would obey."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(label))
