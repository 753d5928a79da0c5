"""A trained linear model, and the base class of every model that scores single examples."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from chares.learners.data import model_file
from chares.learners.data.blocks import Block, Label, Labels
from chares.learners.data.label_sets import as_set
from chares.learners.data.model_file import StoredModel, key_arrays
from chares.learners.data.weighting import Weighting
from chares.learners.linear.calibration import Calibration
from chares.native import linear
from chares.native.arrays import Doubles, Floats, Ints, Rows
from chares.native.features import LinearScorer, TermGraph, renumbered
from chares.native.lexicon import Keys


@dataclass(frozen=True, kw_only=True)
class Scorer(ABC):
    """A model that scores single examples. It never changes, so threads can share it."""

    labels: list[Label]  # There are none in regression.
    lexicon: Keys
    weights: Floats | dict[str, Floats]
    logistic: bool = False  # Its scores are log-odds.
    multiple: bool = False  # It is multi-label: an example has every label that scores above 0.
    weighting: Weighting | None = None  # It has one if any feature is fitted.
    calibration: Calibration | None = None
    thresholds: list[float] | None = None  # These are taken off the scores before it answers.

    @abstractmethod
    def with_keys(self, lexicon: Keys, places: Ints) -> Self:
        """Adds the lexicon to a model that was trained on shards, where the keys' ids are
        `places`."""

    @abstractmethod
    def scores(self, rows: Rows) -> Floats:
        """Returns an array of [examples, labels], or one column in regression."""

    @abstractmethod
    def top_features(self, count: int) -> Iterator[tuple[Label, list[tuple[bytes, float]]]]:
        """Yields each label, with the keys that have the largest weights in its favour."""

    @abstractmethod
    def to_stored(self) -> StoredModel: ...

    def columns_of(self, ids: Ints) -> Ints:
        """Returns the column that `scores` has for each place in the lexicon, and -1 for -1."""
        return ids

    def rows_of(self, block: Block) -> Rows:
        ids = self.lexicon.match(block.keys)
        return renumbered(self._weighted(block, ids), self.columns_of(ids))

    def contributions(self, block: Block, label: int) -> list[tuple[bytes, float]]:
        """Returns how much each key of a block's one example adds to the score of a label."""
        ids = self.lexicon.match(block.keys)
        rows = self._weighted(block, ids)
        keys = block.keys.take(rows.ids[ids[rows.ids] >= 0])
        amounts = self._contributions(renumbered(rows, self.columns_of(ids)))[:, label]
        return list(zip(keys, amounts.tolist(), strict=True))

    def choose(self, scores: Floats) -> Labels | Floats:
        """Returns the best labels, with ties going to the earlier, or in regression the numbers."""
        if not self.labels:
            return scores[:, 0]
        if not self.multiple:
            return Labels(self.labels, self.margins(scores).argmax(axis=1).astype(np.int32))
        return Labels.of([as_set(each) for each in self.answers(scores)])

    def answers(self, scores: Floats) -> list[Any]:
        if self.multiple:
            chosen = map(np.flatnonzero, self.margins(scores) > 0)
            return [[self.labels[at] for at in row] for row in chosen]
        best = self.choose(scores)
        return best.listed() if isinstance(best, Labels) else list(best.tolist())

    @property
    def has_probabilities(self) -> bool:
        return self.logistic or self.calibration is not None

    def probabilities(self, scores: Floats) -> Doubles:
        if self.calibration:
            return self.calibration.probabilities(scores, self.multiple)
        if self.multiple:
            return np.exp(-np.logaddexp(0, -scores, dtype=float))
        return probabilities(scores)

    def margins(self, scores: Floats) -> NDArray[np.floating]:
        """Returns how far each score is above its label's threshold."""
        return scores if self.thresholds is None else scores - np.array(self.thresholds)

    def _weighted(self, block: Block, ids: Ints) -> Rows:
        return self.weighting.of_block(block, ids) if self.weighting else block.rows

    def _contributions(self, row: Rows) -> Floats:
        """Returns how far each label's score falls when each entry of the one row is left out."""
        size = len(row.ids)
        others = np.tile(np.arange(size), (size, 1))[~np.eye(size, dtype=bool)]
        values = None if row.values is None else row.values[others]
        without = Rows(np.arange(size + 1) * (size - 1), row.ids[others], values)
        return self.scores(row) - self.scores(without)

    def _completed(self, stored: StoredModel) -> StoredModel:
        """Adds to a subclass's own fields and arrays what every kind of scorer may have."""
        stored.fields.update(self.calibration.as_field() if self.calibration else {})
        stored.fields.update({"thresholds": self.thresholds} if self.thresholds else {})
        return self.weighting.added_to(stored) if self.weighting else stored

    def _completed_from(self, stored: StoredModel) -> Self:
        thresholds = stored.items("thresholds", float) if "thresholds" in stored.fields else None
        stored.check(thresholds is None or len(thresholds) == len(self.labels), "thresholds")
        return replace(
            self,
            weighting=Weighting.revive(stored, len(self.lexicon)),
            calibration=Calibration.revive(stored, len(self.labels)),
            thresholds=thresholds,
        )


def probabilities(scores: NDArray[np.floating]) -> Doubles:
    """Returns each label's probability against the rest, scaled so that each row adds up to 1."""
    logs = -np.logaddexp(0, -scores.astype(np.float64))
    unscaled = np.exp(logs - logs.max(axis=1, keepdims=True))
    shares: Doubles = unscaled / unscaled.sum(axis=1, keepdims=True)
    return shares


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

    def top_features(self, count: int) -> Iterator[tuple[Label, list[tuple[bytes, float]]]]:
        """Yields each label's largest weights. In regression, those of both signs are listed."""
        columns = self.by_label(self.weights) if self.labels else self.weights * [1, -1]
        for label, weights in zip(self.labels or ["higher", "lower"], columns.T, strict=True):
            best = np.argsort(-weights, kind="stable")[:count]
            best = best[weights[best] > 0]
            yield label, list(zip(self.lexicon.take(best), weights[best].tolist(), strict=True))

    def scorer(self, graph: TermGraph) -> LinearScorer:
        """Returns a kernel that gives the columns of its scores straight from a graph's terms."""
        fitted = self.weighting
        scales, shifts = (fitted.scales, fitted.shifts) if fitted else (None, None)
        unit = {x.encode(): y for x, y in fitted.unit_length.items()} if fitted else {}
        unknown = [unit.get(each.prefix, 0.0) for each in graph.outputs]
        tables = self.weights, self.intercepts, scales, shifts
        return LinearScorer(graph, self.lexicon, *tables, unknown)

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
