"""The metrics of ranked labels: precision at k, and nDCG at k.

As in the Extreme Classification Repository, both are means over all the examples, and one that has
no labels scores 0.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from chares import saved_as
from chares.learners.data.blocks import Label, Labels
from chares.learners.data.label_sets import members_of_each
from chares.native.arrays import Doubles, Ints, Longs, Rows, offsets_of


@saved_as("chares:RankingScore")
@dataclass(frozen=True)
class RankingScore:
    """Holds sums over some examples, for each k from 1 up."""

    precision: Doubles
    ndcg: Doubles

    @staticmethod
    def of(is_right: NDArray[np.bool_], sizes: Longs, depth: int) -> "RankingScore":
        """`is_right` says which ranked labels are right, and `sizes` how many could have been."""
        hits, ranks = np.zeros((len(sizes), depth)), np.arange(1, depth + 1)
        hits[:, : is_right.shape[1]] = is_right[:, :depth]
        discounts = 1 / np.log2(ranks + 1)
        ideal = discounts.cumsum()[np.minimum(ranks, np.maximum(sizes, 1)[:, None]) - 1]
        ndcg = (hits * discounts).cumsum(axis=1) / ideal
        return RankingScore(hits.sum(axis=0).cumsum() / ranks, ndcg.sum(axis=0))


def means_at_k(parts: Sequence[RankingScore], examples: int) -> tuple[list[float], list[float]]:
    """Returns the precision and the nDCG at each k."""
    precision, ndcg = np.sum([[each.precision, each.ndcg] for each in parts], axis=0) / examples
    return precision.tolist(), ndcg.tolist()


def true_labels(truth: Labels, labels: Sequence[Label], multiple: bool) -> Rows:
    """Returns the positions of each example's labels, with -1 for one that is not among those."""
    lists = members_of_each(truth.values) if multiple else [[each] for each in truth.values]
    places = dict(zip(labels, itertools.count()))
    ids = np.array([places.get(x, -1) for each in lists for x in each], np.int32)
    return Rows(offsets_of(list(map(len, lists))), ids, None).take(truth.codes)


def are_right(truth: Rows, given: Ints) -> NDArray[np.bool_]:
    """Says which labels in each example's row of `given` are among its `true_labels`."""
    rows = np.arange(len(truth), dtype=np.int64) << 32
    right = np.sort(np.append(np.repeat(rows, np.diff(truth.offsets)) + truth.ids, 2**62))
    cells = rows[:, None] + given
    found: NDArray[np.bool_] = right[right.searchsorted(cells)] == cells
    return found
