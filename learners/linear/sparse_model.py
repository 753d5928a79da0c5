"""A linear model of many labels, which stores only the weights that are not 0."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from chares.learners.data.blocks import Label
from chares.learners.data.model_file import StoredModel, key_arrays
from chares.learners.data.store import Array
from chares.learners.linear.model import LinearModel
from chares.learners.linear.scorer import Scorer
from chares.native import linear
from chares.native.arrays import Floats, Ints, Rows, offsets_of
from chares.native.features import renumbered
from chares.native.lexicon import Keys

KIND = "sparse linear model"
# With fewer labels or weights than these, a dense model is small, and is quicker to apply.
_FEWEST_LABELS, _FEWEST_CELLS = 100, 1 << 22
_MOST_DENSITY = 1 / 4  # A weight takes twice the room in a sparse model.


def is_large(features: int, labels: int) -> bool:
    return labels >= _FEWEST_LABELS and features * labels >= _FEWEST_CELLS


@dataclass(frozen=True, kw_only=True)
class SparseLinearModel(Scorer):
    """Its weights are a sparse matrix of [features, labels], plus a product of two thin ones.

    That product is for naive Bayes, whose smoothing gives every feature a weight for every label.
    """

    # It has the `offsets`, `ids` and `values` of the sparse rows, and the thin `feature_factors`
    # [features, rank] and `label_factors` [rank, labels].
    weights: dict[str, Array]
    intercepts: Floats

    @staticmethod
    def of(
        like: Scorer, rows: Rows, intercepts: Floats, factors: tuple[Floats, Floats] | None = None
    ) -> "SparseLinearModel":
        """Takes its labels, its lexicon and the rest from another model."""
        shapes = (len(rows), 0), (0, len(intercepts))
        left, right = factors or (np.zeros(shape, np.float32) for shape in shapes)
        weights = vars(rows) | {"feature_factors": left, "label_factors": right}
        return SparseLinearModel(**_shared(like), weights=weights, intercepts=intercepts)

    def dense(self) -> LinearModel:
        weights = self._rows_of_weights(np.arange(len(self._matrix), dtype=np.int32))
        return LinearModel(**_shared(self), weights=weights, intercepts=self.intercepts)

    def with_keys(self, lexicon: Keys, places: Ints) -> Self:
        taken = vars(renumbered(self._matrix, None, places.astype(np.int64)))
        taken |= {"feature_factors": self.weights["feature_factors"][places]}
        return replace(self, lexicon=lexicon, weights=self.weights | taken)

    def scores(self, rows: Rows) -> Floats:
        return self._products(rows, self.intercepts)

    def squared_norms(self) -> Floats:
        """Returns the sum of each key's squared weights, apart from the product."""
        return linear.squared_norms(self._matrix)

    def top_features(self, count: int) -> Iterator[tuple[Label, list[tuple[bytes, float]]]]:
        matrix, left, right = self._matrix, *self._factors
        order = np.argsort(matrix.ids, kind="stable")
        offsets = offsets_of(np.bincount(matrix.ids, minlength=len(self.labels)))
        for at, label in enumerate(self.labels):
            own = order[offsets[at] : offsets[at + 1]]
            features = (matrix.offsets.searchsorted(own, "right") - 1).astype(np.int32)
            weights = self.weights["values"][own] + left[features] @ right[:, at]
            best = np.argsort(-weights, kind="stable")[:count]
            best = best[weights[best] > 0]
            keys = self.lexicon.take(features[best])
            yield label, list(zip(keys, weights[best].tolist(), strict=True))

    def to_stored(self) -> StoredModel:
        arrays = key_arrays(self.lexicon) | self.weights | {"intercepts": self.intercepts}
        own = {"labels": self.labels, "logistic": self.logistic, "multiple": self.multiple}
        return self._completed(StoredModel(KIND, own | {"rank": len(self._factors[1])}, arrays))

    @staticmethod
    def revive(stored: StoredModel) -> "SparseLinearModel":
        keys, labels, rank = stored.keys(), stored.labels(), stored.field("rank", int)
        ids = stored.places("ids", np.int32, None, len(labels))
        offsets = stored.places("offsets", np.int64, len(keys) + 1, len(ids) + 1)
        is_whole = offsets[0] == 0 and offsets[-1] == len(ids)
        stored.check(labels and is_whole and (np.diff(offsets) >= 0).all(), "offsets")
        weights: dict[str, Array] = {"offsets": offsets, "ids": ids}
        weights["values"] = stored.array("values", np.float32, len(ids))
        weights["feature_factors"] = stored.array("feature_factors", np.float32, len(keys), rank)
        weights["label_factors"] = stored.array("label_factors", np.float32, rank, len(labels))
        return SparseLinearModel(
            labels=labels,
            lexicon=keys,
            logistic=stored.field("logistic", bool),
            multiple=stored.field("multiple", bool),
            weights=weights,
            intercepts=stored.array("intercepts", np.float32, len(labels)),
        )._completed_from(stored)

    @functools.cached_property
    def _matrix(self) -> Rows:
        return Rows(self.weights["offsets"], self.weights["ids"], self.weights["values"])

    @property
    def _factors(self) -> tuple[Floats, Floats]:
        return self.weights["feature_factors"], self.weights["label_factors"]

    def _products(self, rows: Rows, intercepts: Floats) -> Floats:
        scores = linear.sparse_scores(rows, self._matrix, intercepts)
        left, right = self._factors
        if len(right):
            sums = linear.scores(rows, left, np.zeros(len(right), np.float32))
            for of_rows, of_labels in zip(sums.T, right, strict=True):  # BLAS rounds by the batch.
                scores += of_rows[:, None] * of_labels
        return scores

    def _rows_of_weights(self, ids: Ints, values: Floats | None = None) -> Floats:
        alone = Rows(np.arange(len(ids) + 1), ids, values)
        return self._products(alone, np.zeros_like(self.intercepts))

    def _contributions(self, row: Rows) -> Floats:
        return self._rows_of_weights(row.ids, row.values)


def nonzero_rows(weights: Floats, min_weight: float | None, first_label: int = 0) -> Rows:
    """Returns the weights that are not 0, and not smaller than any `min_weight`."""
    is_kept = np.abs(weights) >= min_weight if min_weight else weights != 0
    cells = np.flatnonzero(is_kept)
    ids = (cells % weights.shape[1] + first_label).astype(np.int32)
    return Rows(offsets_of(np.count_nonzero(is_kept, axis=1)), ids, weights.reshape(-1)[cells])


def pruned(model: LinearModel, min_weight: float | None) -> Scorer:
    """Drops the small weights, and returns a sparse model if that is then worth it."""
    features, columns = model.weights.shape
    if min_weight:
        kept = np.where(np.abs(model.weights) >= min_weight, model.weights, np.float32(0))
        model = replace(model, weights=kept)
    may_be_sparse = columns > 2 and (min_weight is not None or is_large(features, columns))
    if may_be_sparse and np.count_nonzero(model.weights) <= _MOST_DENSITY * model.weights.size:
        return SparseLinearModel.of(model, nonzero_rows(model.weights, None), model.intercepts)
    return model


def dense_model(stored: StoredModel) -> LinearModel:
    """Opens a linear model of either kind, with all its weights in one table."""
    is_sparse = stored.kind == KIND
    return SparseLinearModel.revive(stored).dense() if is_sparse else LinearModel.revive(stored)


def _shared(model: Scorer) -> dict[str, Any]:
    return {x.name: getattr(model, x.name) for x in fields(Scorer) if x.name != "weights"}
