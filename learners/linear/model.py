"""A trained linear model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from chares.learners.data import model_file
from chares.learners.data.blocks import Block, Label
from chares.learners.data.lexicon import ids_in
from chares.learners.data.model_file import StoredModel, key_arrays
from chares.learners.features.values import JOINER
from chares.learners.linear.scorer import Scorer
from chares.native import linear
from chares.native.arrays import Floats, Ints, Rows
from chares.native.lexicon import Keys

_KIND = "linear model"


@dataclass(frozen=True, kw_only=True)
class LinearModel(Scorer):
    weights: Floats  # [features, labels]; or one column for none, or for the second of two
    intercepts: Floats

    def with_keys(self, lexicon: Keys, places: Ints) -> Self:
        return replace(self, lexicon=lexicon, weights=self.weights.take(places, axis=0))

    def rows_of(self, block: Block) -> Rows:
        return block.rows.renumber(ids_in(self.lexicon, block.keys))

    def scores(self, rows: Rows) -> Floats:
        return self._by_label(linear.scores(rows, self.weights, self.intercepts))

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
    def revive(stored: StoredModel) -> "LinearModel":
        stored.expect(_KIND)
        keys, labels, multiple = stored.keys(), stored.labels(), stored.field("multiple", bool)
        weights = stored.array("weights", np.float32, len(keys), None)
        widths = len(labels) or 1, *[1] * (len(labels) == 2 and not multiple)
        stored.check(weights.shape[1] in widths, "weights")
        return LinearModel(
            labels=labels,
            lexicon=keys,
            logistic=stored.field("logistic", bool),
            multiple=multiple,
            weights=weights,
            intercepts=stored.array("intercepts", np.float32, weights.shape[1]),
        )

    def to_stored(self) -> StoredModel:
        arrays = key_arrays(self.lexicon) | {"weights": self.weights, "intercepts": self.intercepts}
        fields = {"labels": self.labels, "logistic": self.logistic, "multiple": self.multiple}
        return StoredModel(_KIND, fields, arrays)

    def _by_label(self, columns: Floats) -> Floats:
        return np.hstack([0 - columns, columns]) if len(self.labels) > columns.shape[1] else columns

    def _name(self, number: int) -> str:
        key = self.lexicon.key(number).decode(errors="replace")
        return key.replace("\0", " = ", 1).replace(JOINER, " ")
