"""A trained linear model, and the base class of every model that scores single examples."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from chares.learners.data import model_file
from chares.learners.data.blocks import Block, Label, Labels
from chares.learners.data.lexicon import ids_in
from chares.learners.data.model_file import StoredModel, key_arrays
from chares.learners.features.label_sets import as_set
from chares.learners.features.values import JOINER
from chares.native import linear
from chares.native.arrays import Doubles, Floats, Ints, Rows
from chares.native.lexicon import Keys


@dataclass(frozen=True, kw_only=True)
class Scorer(ABC):
    """A model that scores single examples. It never changes, so threads can share it."""

    labels: list[Label]  # There are none in regression.
    lexicon: Keys
    weights: Floats | dict[str, Floats]
    logistic: bool = False  # Its scores are log-odds.
    multiple: bool = False  # It is multi-label: an example has every label that scores above 0.

    @abstractmethod
    def with_keys(self, lexicon: Keys, places: Ints) -> Self:
        """Adds the lexicon to a model that was trained on shards, where the keys' ids are
        `places`."""

    @abstractmethod
    def rows_of(self, block: Block) -> Rows: ...

    @abstractmethod
    def scores(self, rows: Rows) -> Floats:
        """Returns an array of [examples, labels], or one column in regression."""

    @abstractmethod
    def top_features(self, count: int) -> Iterator[tuple[Label, list[tuple[str, float]]]]: ...

    @abstractmethod
    def to_stored(self) -> StoredModel: ...

    def choose(self, scores: Floats) -> Labels | Floats:
        """Returns the best labels, with ties going to the earlier, or in regression the numbers."""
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

    def probabilities(self, scores: Floats) -> Doubles:
        if self.multiple:
            return np.exp(-np.logaddexp(0, -scores, dtype=float))
        return probabilities(scores)


def probabilities(scores: NDArray[np.floating]) -> Doubles:
    """Returns each label's probability against the rest, scaled so that each row adds up to 1."""
    logs = -np.logaddexp(0, -scores.astype(np.float64))
    unscaled = np.exp(logs - logs.max(axis=1, keepdims=True))
    shares: Doubles = unscaled / unscaled.sum(axis=1, keepdims=True)
    return shares


_KIND = "linear model"


@dataclass(frozen=True, kw_only=True)
class LinearModel(Scorer):
    weights: Floats  # Its shape is [features, labels]. Regression and two classes have one column.
    intercepts: Floats

    def with_keys(self, lexicon: Keys, places: Ints) -> Self:
        return replace(self, lexicon=lexicon, weights=self.weights.take(places, axis=0))

    def rows_of(self, block: Block) -> Rows:
        return block.rows.renumber(ids_in(self.lexicon, block.keys))

    def scores(self, rows: Rows) -> Floats:
        return self._by_label(linear.scores(rows, self.weights, self.intercepts))

    def top_features(self, count: int) -> Iterator[tuple[Label, list[tuple[str, float]]]]:
        """Yields each label's largest weights. In regression, those of both signs are listed."""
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
