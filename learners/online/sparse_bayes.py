"""Multinomial naive Bayes for many classes, which keeps only the counts that are not 0.

With smoothing, every weight is log(count + smoothing) less a term of its class. That is
log(1 + count / smoothing), which is sparse, plus terms of the class alone and of the feature alone.
The scores are those of `bayes`, which is quicker for a few classes.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from chares import saved_as
from chares.learners.data.shards import Shard
from chares.learners.linear.class_weights import times_label_weights
from chares.learners.linear.objective import row_work, slices
from chares.learners.online.bayes import check_counts
from chares.learners.online.problem import OnlineState
from chares.learners.strategies.sharded_problems import Pass, PassSettings, PassStatistics
from chares.native.arrays import Doubles, Floats, Ints, Longs, Rows


@saved_as("chares:SparseCounts")
@dataclass
class SparseCounts:
    """A matrix with a row for each feature and then the examples' own count, and a column for each
    class and then all of them. It has the arithmetic that the strategies use."""

    columns: int
    offsets: Longs
    ids: Ints
    values: Doubles

    @property
    def size(self) -> int:
        return len(self.values)

    def matrix(self) -> Any:
        shape = len(self.offsets) - 1, self.columns
        return _scipy().csr_array((self.values, self.ids, self.offsets), shape)

    def add(self, matrix: Any) -> Self:
        total = self.matrix() + matrix
        total.sort_indices()
        self.offsets, self.ids = total.indptr.astype(np.int64), total.indices.astype(np.int32)
        self.values = total.data
        return self

    def copy(self) -> "SparseCounts":
        return replace(self)  # Its arrays are replaced, and never changed.

    def __add__(self, other: "SparseCounts") -> "SparseCounts":
        return self.copy().add(other.matrix())

    def __iadd__(self, other: "SparseCounts") -> Self:
        return self.add(other.matrix())

    def __isub__(self, other: "SparseCounts") -> Self:
        return self.add(-other.matrix())

    def __itruediv__(self, divisor: int) -> Self:
        self.values = self.values / divisor
        return self


class BayesWeights(NamedTuple):
    rows: Rows
    intercepts: Floats
    factors: tuple[Floats, Floats]


@saved_as("chares:SparseBayesProblem")
@dataclass(frozen=True)
class SparseBayesProblem:
    smoothing: float
    features: int
    classes: int
    class_weights: list[float] | None
    tolerance: float = 0.0

    def first_weights(self) -> SparseCounts:
        offsets = np.zeros(self.features + 2, np.int64)
        return SparseCounts(self.classes + 1, offsets, np.zeros(0, np.int32), np.zeros(0))

    def open(
        self, shard: Shard, rows: Ints, seed: int, state: OnlineState | None
    ) -> "SparseBayesSweep":
        check_counts(shard)
        return SparseBayesSweep(self, shard, rows, state or OnlineState())

    def dual_objective(self, weights: SparseCounts, statistics: PassStatistics) -> None:
        return None

    def solution(self, weights: SparseCounts, owned: list[None]) -> SparseCounts:
        return weights


class SparseBayesSweep:
    def __init__(
        self, problem: SparseBayesProblem, shard: Shard, rows: Ints, state: OnlineState
    ) -> None:
        self.state, self._problem, self._shard, self._rows = state, problem, shard, rows
        self._costs = times_label_weights(shard.costs, shard, problem.class_weights)

    def sweep(self, weights: SparseCounts, share: PassSettings) -> Pass:
        """Counts the examples in the first pass. Any later pass has nothing to add."""
        rows, work = self._rows[:0] if self.state.passes else self._rows, row_work(self._shard.rows)
        for some in slices(rows, 4 * work):
            # The factor makes the shards' mean equal to their sum.
            weights.add(self._counts(some) * round(share.averaged_passes))
            yield
        self.state.passes += 1
        return PassStatistics.of_loss(0, len(rows), work * len(rows))

    def local_result(self) -> None:
        return None

    def _counts(self, rows: Ints) -> Any:
        shard, problem = self._shard, self._problem
        assert shard.labels is not None
        codes, sets = shard.labels[rows], shard.label_sets
        labels = sets.take(codes) if sets else Rows(np.arange(len(rows) + 1), codes, None)
        costs = np.ones(len(rows)) if self._costs is None else self._costs[rows].astype(np.float64)
        features = _with_ones(shard.rows.take(rows), problem.features)
        return (
            features.T @ (_scipy().diags_array(costs) @ _with_ones(labels, problem.classes))
        ).tocsr()


def _with_ones(rows: Rows, columns: int) -> Any:
    values = np.ones(len(rows.ids)) if rows.values is None else rows.values.astype(np.float64)
    matrix = _scipy().csr_array((values, rows.ids, rows.offsets), (len(rows), columns))
    return _scipy().hstack([matrix, _scipy().csr_array(np.ones((len(rows), 1)))], format="csr")


def weights_of(counts: SparseCounts, smoothing: float, multiple: bool) -> BayesWeights:
    """Turns counts into weights. A feature with no count has none, so a fold ignores it."""
    matrix = counts.matrix()
    own, of_features = matrix[:-1, :-1], matrix[:-1, [-1]].toarray().ravel()
    *_, examples = of_classes = matrix[[-1]].toarray().ravel()
    of_classes, totals, is_used = of_classes[:-1], own.sum(axis=0), of_features > 0
    pseudo_counts = smoothing * max(int(is_used.sum()), 1)
    values, by_class = np.log1p(own.data / smoothing), -np.log(totals + pseudo_counts)
    priors, kept = np.log(np.maximum(of_classes, 1e-9)), np.ones(len(totals))
    if multiple:  # Each label is weighed against the examples that lack it.
        others, whole = (
            np.maximum(examples - of_classes, 0),
            np.repeat(of_features, np.diff(own.indptr)),
        )
        values += np.log((whole + smoothing) / (np.maximum(whole - own.data, 0) + smoothing))
        by_class += np.log(np.maximum(of_features.sum() - totals, 0) + pseudo_counts)
        by_feature = -np.log1p(of_features / smoothing)
        priors -= np.log(np.maximum(others, 1e-9))
        kept[(of_classes == 0) | (others == 0)] = 0  # The features say nothing of such a label.
    else:
        # A class with no examples would give every feature one probability, and could win.
        if (is_seen := of_classes > 0).any():
            by_class[~is_seen], priors[~is_seen] = (
                by_class[is_seen].min(),
                priors[is_seen].min() - 1,
            )
        # Centring changes no answer, and shows the features that tell the classes apart.
        sums = _scipy().csr_array((values, own.indices, own.indptr), own.shape).sum(axis=1)
        by_feature = -sums / len(totals)
        by_class, priors = by_class - by_class.mean(), priors - priors.mean()
    values *= kept[own.indices]
    rows = Rows(
        own.indptr.astype(np.int64), own.indices.astype(np.int32), values.astype(np.float32)
    )
    left = np.stack([is_used, by_feature], axis=1).astype(np.float32)
    right = np.stack([by_class * kept, kept]).astype(np.float32)
    return BayesWeights(rows, priors.astype(np.float32), (left, right))


def _scipy() -> Any:
    """Every online learner imports this module, and SciPy's import takes a tenth of a second."""
    from scipy import sparse

    return sparse
