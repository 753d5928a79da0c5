"""A trained linear model. It never changes, so any number of threads can use it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.learners import model_file
from chares.learners.data.blocks import Block, Label, Labels
from chares.learners.data.lexicon import ids_in
from chares.learners.model_file import Stored
from chares.learners.spec.multilabel import as_set
from chares.learners.spec.values import JOINER
from chares.native import linear
from chares.native.arrays import Doubles, Floats, Rows
from chares.native.lexicon import Keys

_KIND = "linear model"


@dataclass(frozen=True)
class LinearModel:
    labels: list[Label]  # none in regression
    lexicon: Keys
    weights: Floats  # [features, labels]; or one column for none, or for the second of two
    intercepts: Floats
    logistic: bool = False
    multiple: bool = False  # an example has every label that scores above 0

    def rows_of(self, block: Block) -> Rows:
        return block.rows.renumber(ids_in(self.lexicon, block.keys))

    def scores(self, rows: Rows) -> Floats:
        return self._by_label(linear.scores(rows, self.weights, self.intercepts))

    def choose(self, scores: Floats) -> Labels | Floats:
        """The best labels, of which a tie goes to the earlier; or in regression, the numbers."""
        if not self.labels:
            return scores[:, 0]
        if not self.multiple:
            return Labels(self.labels, scores.argmax(axis=1).astype(np.int32))
        return Labels.of([as_set(each) for each in self.answers(scores)])

    def answers(self, scores: Floats) -> list[Any]:
        if self.multiple:
            return [[self.labels[at] for at in np.flatnonzero(row)] for row in scores > 0]
        chosen = self.choose(scores)
        return chosen.listed() if isinstance(chosen, Labels) else list(chosen.tolist())

    def chances(self, scores: Floats) -> Doubles:
        return (
            np.exp(-np.logaddexp(0, -scores, dtype=float))
            if self.multiple
            else probabilities(scores)
        )

    def heaviest(self, count: int) -> Iterator[tuple[Label, list[tuple[str, float]]]]:
        """In regression, those that raise the number and those that lower it."""
        columns = self._by_label(self.weights) if self.labels else self.weights * [1, -1]
        for label, weights in zip(self.labels or ["higher", "lower"], columns.T, strict=True):
            best = np.argsort(-weights, kind="stable")[:count]
            yield label, [(self._name(at), float(weights[at])) for at in best if weights[at] > 0]

    @staticmethod
    def load(path: Path) -> "LinearModel":
        return LinearModel.revive(model_file.read(path))

    @staticmethod
    def revive(stored: Stored) -> "LinearModel":
        keys = Keys(*stored.parts(_KIND, "key_offsets", "key_bytes"))
        labels, *rest = stored.parts(
            _KIND, "labels", "weights", "intercepts", "logistic", "multiple"
        )
        model = LinearModel(labels, keys, *rest)
        found = [(each.dtype, each.shape) for each in (model.weights, model.intercepts)]
        widths = {len(labels) or 1, *[1] * (len(labels) == 2 and not model.multiple)}
        fitting = ([(np.float32, (keys.offsets.size - 1, x)), (np.float32, (x,))] for x in widths)
        stored.check(found in list[object](fitting) and keys.is_sound())
        return model

    def _stored(self) -> Stored:
        arrays: dict[str, NDArray[Any]] = {
            "weights": self.weights,
            "intercepts": self.intercepts,
            "key_offsets": self.lexicon.offsets,
            "key_bytes": self.lexicon.data,
        }
        fields = {"labels": self.labels, "logistic": self.logistic, "multiple": self.multiple}
        return Stored(_KIND, fields, arrays)

    def _by_label(self, columns: Floats) -> Floats:
        return np.hstack([0 - columns, columns]) if len(self.labels) > columns.shape[1] else columns

    def _name(self, number: int) -> str:
        key = self.lexicon.key(number).decode(errors="replace")
        return key.replace("\0", " = ", 1).replace(JOINER, " ")


def probabilities(scores: NDArray[np.floating]) -> Doubles:
    """Each label's chance against the rest, scaled so that a row's add up to 1."""
    logs = -np.logaddexp(0, -scores.astype(np.float64))
    chances = np.exp(logs - logs.max(axis=1, keepdims=True))
    shares: Doubles = chances / chances.sum(axis=1, keepdims=True)
    return shares
