"""Deals examples into equal parts, for folds and for shards, by their position alone.

Each run of `parts` examples gives one to every part, starting from a part that a hash picks. So
data sorted by class is spread evenly, and data with a period cannot fall in step with the deal.
"""

import numpy as np
from numpy.typing import NDArray

from chares.native.arrays import Longs

_SHARDS, _FOLDS = 1, 2


def shard_members(start: int, stop: int, shard: int, shards: int) -> Longs:
    """The examples in `range(start, stop)` that belong to a shard."""
    runs = np.arange(start // shards, -(-stop // shards))
    members = runs * shards + (shard - _turn(runs, shards, _SHARDS)) % shards
    return members[(start <= members) & (members < stop)]


def fold_of(examples: Longs, groups: Longs | None, folds: int) -> Longs:
    """The fold that holds out each example. One with a group goes where its group does."""
    units = examples if groups is None else np.where(groups >= 0, groups, examples)
    return (units + _turn(units // folds, folds, _FOLDS)) % folds


def _turn(runs: Longs, parts: int, purpose: int) -> Longs:
    bits: NDArray[np.uint64] = (runs * 4 + purpose).astype(np.uint64)
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        bits *= np.uint64(multiplier)
        bits ^= bits >> np.uint64(31)
    return (bits % np.uint64(parts)).astype(np.int64)
