"""Finds the examples that a classifier gets wrong."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from chares.learners.classifier.predictor import Predictor
from chares.learners.data.blocks import Labels
from chares.learners.data.label_sets import as_set, members
from chares.learners.data.row import Example, Row
from chares.learners.data.source import Source
from chares.learners.linear.scorer import Candidates, Scorer
from chares.learners.metrics.classification import match_spellings, printable

_SHOWN = 160


@dataclass(frozen=True)
class Mistake:
    place: str  # It is like "test.tsv, line 812".
    example: Example
    label: Any
    answer: Any
    probability: float | None  # This is the answer's, if it is one label and the model has any.

    def sendable(self) -> "Mistake":
        """Returns a copy whose example is the start of its text, since it may be any object."""
        fields = vars(self.example) if isinstance(self.example, Row) else {"": self.example}
        longest = max(map(str, fields.values()), key=len, default="")
        return replace(self, example=textwrap.shorten(longest[:1000], _SHOWN, placeholder=" …"))

    def __str__(self) -> str:
        chance = "" if self.probability is None else f" ({self.probability:.1%})"
        found = f"{self.place}: {self.answer}{chance}, not {self.label}"
        return f"{printable(found)}\n    {printable(self.example)}"


def mistakes_among(
    predictor: Predictor,
    source: Source,
    pieces: list[object],
    answers: list[Any],
    scored: Candidates,
) -> list[Mistake]:
    """Compares the answers for some pieces with their labels."""
    model, label = predictor.model, predictor.recipe.label
    assert isinstance(model, Scorer)
    placed = [(piece, *each) for piece in pieces for each in source.examples(piece)]
    truth = Labels.of([label.as_label(example) for _, _, example in placed])
    truth = match_spellings(truth, model.labels, model.multiple)
    has_chances = model.has_probabilities and not model.multiple
    columns, numbers = Labels.of(model.labels).numbers(), scored.numbers()
    chances = model.probabilities(scored.scores)
    found = []
    for row, (piece, position, example) in enumerate(placed):
        right, answer = truth.values[truth.codes[row]], answers[row]
        if right != (as_set(answer) if model.multiple else answer):
            chance = (
                float(chances[row] @ (numbers[row] == columns[answer])) if has_chances else None
            )
            shown = members(right) if model.multiple else right
            found.append(Mistake(source.place(piece, position), example, shown, answer, chance))
    return found


def surest_first(mistakes: Iterable[Mistake]) -> list[Mistake]:
    return sorted(mistakes, key=lambda each: -(each.probability or 0))
