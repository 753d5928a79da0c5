"""A trained linear model."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from chares.learners.data import model_file
from chares.learners.data.blocks import Label
from chares.learners.data.model_file import StoredModel, key_arrays
from chares.learners.linear.scorer import Scorer
from chares.native import linear
from chares.native.arrays import Floats, Ints, Rows
from chares.native.features import LinearScorer, TermGraph
from chares.native.lexicon import Keys

KIND = "linear model"


@dataclass(frozen=True, kw_only=True)
class LinearModel(Scorer):
    weights: Floats  # Its shape is [features, labels]. Regression and two classes have one column.
    intercepts: Floats

    def with_keys(self, lexicon: Keys, places: Ints) -> Self:
        return replace(self, lexicon=lexicon, weights=self.weights.take(places, axis=0))

    def scores(self, rows: Rows) -> Floats:
        if not self.labels:  # A large intercept comes last, or each sum would round to its size.
            sums = linear.scores(rows, self.weights, np.zeros_like(self.intercepts))
            return sums + self.intercepts
        return self.by_label(linear.scores(rows, self.weights, self.intercepts))

    def squared_norms(self) -> Floats:
        """Returns the sum of each key's squared weights."""
        norms: Floats = np.einsum("ij,ij->i", self.weights, self.weights)
        return norms

    def top_features(self, count: int) -> Iterator[tuple[Label, list[tuple[bytes, float]]]]:
        """Yields each label's largest weights. In regression, those of both signs are listed."""
        columns = self.by_label(self.weights) if self.labels else self.weights * [1, -1]
        for label, weights in zip(self.labels or ["higher", "lower"], columns.T, strict=True):
            best = np.argsort(-weights, kind="stable")[:count]
            best = best[weights[best] > 0]
            yield label, list(zip(self.lexicon.take(best), weights[best].tolist(), strict=True))

    def scorer(self, graph: TermGraph) -> LinearScorer:
        """Returns a kernel that gives the columns of its scores straight from a graph's terms."""
        return LinearScorer(self.lookup(graph), self.weights, self.intercepts)

    def answer(self, columns: list[float]) -> Any:
        """Does as `answers` does for one example, given the columns from its `scorer`."""
        labels, thresholds = self.labels, self.thresholds
        if not labels:
            return columns[0]
        scores = [-columns[0], columns[0]] if len(labels) > len(columns) else columns
        if thresholds:
            scores = list(map(operator.sub, scores, thresholds))
        if self.multiple:
            return [label for label, score in zip(labels, scores, strict=True) if score > 0]
        return labels[scores.index(max(scores))]

    @staticmethod
    def load(path: Path) -> "LinearModel":
        return LinearModel.revive(model_file.read(path))

    @staticmethod
    def revive(stored: StoredModel) -> "LinearModel":
        stored.expect(KIND)
        keys, labels, multiple = stored.keys(), stored.labels(), stored.field("multiple", bool)
        weights = stored.array("weights", np.float32, len(keys), None)
        is_binary = len(labels) == 2 and not multiple
        width = weights.shape[1]
        stored.check(width == (len(labels) or 1) or (is_binary and width == 1), "weights")
        return LinearModel(
            labels=labels,
            lexicon=keys,
            logistic=stored.field("logistic", bool),
            multiple=multiple,
            weights=weights,
            intercepts=stored.array("intercepts", np.float32, weights.shape[1]),
        )._completed_from(stored)

    def to_stored(self) -> StoredModel:
        arrays = key_arrays(self.lexicon) | {"weights": self.weights, "intercepts": self.intercepts}
        fields = {"labels": self.labels, "logistic": self.logistic, "multiple": self.multiple}
        return self._completed(StoredModel(KIND, fields, arrays))

    def by_label(self, columns: Floats) -> Floats:
        """Gives each of two labels a column, where one stands for both."""
        return np.hstack([0 - columns, columns]) if len(self.labels) > columns.shape[1] else columns

    def _contributions(self, row: Rows) -> Floats:
        values = 1 if row.values is None else row.values[:, None]
        return self.by_label(self.weights[row.ids] * values)
