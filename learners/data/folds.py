"""Assigns examples to folds and to shards.

Unless a spec says otherwise, that depends only on their position. Each group of `parts` consecutive
examples gives one example to every part, starting from a part that a hash picks. So data sorted by
class is spread evenly, and periodic data cannot fall in step with the assignment.
"""

import numpy as np
from numpy.typing import NDArray

from chares.native.arrays import Longs
from chares.native.linear import shuffle

_SHARDS, _FOLDS = 1, 2
MOST_FOLDS = 1000


def split_into(count: int, split: str, size: int, seed: int) -> Longs:
    """Returns the fold of each of `size` examples or groups."""
    places = np.arange(size)
    if split == "random":
        shuffle(order := places.astype(np.int32), seed, 0, count)
        return order.astype(np.int64) % count
    if split == "sequential":
        return places * count // size
    return places % count if split == "kth" else fold_of(places, None, count)


def shard_members(start: int, stop: int, shard: int, shards: int) -> Longs:
    """Returns the examples in `range(start, stop)` that belong to a shard."""
    runs = np.arange(start // shards, -(-stop // shards))
    members = runs * shards + (shard - _first_part(runs, shards, _SHARDS)) % shards
    return members[(start <= members) & (members < stop)]


def fold_of(examples: Longs, groups: Longs | None, folds: int) -> Longs:
    """Returns the fold that holds out each example. Examples of one group share a fold."""
    units = examples if groups is None else np.where(groups >= 0, groups, examples)
    return (units + _first_part(units // folds, folds, _FOLDS)) % folds


def _first_part(runs: Longs, parts: int, purpose: int) -> Longs:
    bits: NDArray[np.uint64] = (runs * 4 + purpose).astype(np.uint64)
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        bits *= np.uint64(multiplier)
        bits ^= bits >> np.uint64(31)
    return (bits % np.uint64(parts)).astype(np.int64)
