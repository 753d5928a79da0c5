"""Folds, as `cv=` declares them, and the one fold that a model is trained without."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import xxhash
from numpy.typing import NDArray

from chares import InputError
from chares.learners.data.folds import MOST_FOLDS, split_into
from chares.learners.features.feature import Feature, as_feature, column
from chares.learners.settings import real_number, whole_number
from chares.native.arrays import Longs

HELD_OUT_FOLDS = 5
_SPLITS = "spread", "sequential", "kth", "random", "stratified"


@dataclass(frozen=True)
class Folds:
    count: int | None  # It is None if each value of `groups` is a fold.
    split: str | None
    groups: Feature | None
    confidence: float


def folds(
    count: int | None = None,
    split: str | None = None,
    *,
    groups: str | Feature | None = None,
    by: str | Feature | None = None,
    confidence: float = 0.95,
) -> Folds:
    """Declares the folds of a cross-validation, for `cv=`.

    Examples that agree in the field or feature `groups` share a fold. With `by`, each value of that
    field or feature is a fold. `confidence` is the level of the interval around the mean score.
    """
    if by is not None and (count, split, groups) != (None, None, None):
        raise InputError("by= names each example's fold, so it takes no count, split or groups=")
    if split not in (None, *_SPLITS):
        raise InputError(f"a split is {' or '.join(map(repr, _SPLITS))}, not {split!r}")
    if split == "stratified" and groups is not None:
        raise InputError("folds cannot be both stratified and grouped")
    key = groups if by is None else by
    if key is not None:
        key = column(key) if isinstance(key, str) else as_feature(key, "groups= or by=")
    count = whole_number("cv=", count, 2, MOST_FOLDS) if by is None else None
    return Folds(count, split, key, real_number("confidence=", confidence, 0.5, 0.9999))


@dataclass(frozen=True)
class Fold:
    """One of `count` folds. The split "content" goes by a hash, so it needs no table."""

    index: int
    count: int
    split: str | None  # With None, the family chooses.
    seed: int

    def __str__(self) -> str:
        return f"{'held-out ' if self.is_by_content else ''}fold {self.index + 1}"

    @property
    def is_by_content(self) -> bool:
        return self.split == "content"

    def by_position(self, size: int, usual_split: str, noun: str) -> Longs:
        """Returns the fold of each of so many examples."""
        self.check_size(size, noun)
        return split_into(self.count, self.split or usual_split, size, self.seed)

    def check_size(self, size: int, noun: str) -> None:
        if self.count > size:
            raise InputError(f"{self.count} folds are too many for {size} {noun}; use fewer folds")


def stratified(count: int, strata: NDArray[np.number], split: str = "kth") -> Longs:
    """Returns folds that each get an equal share of every stratum."""
    found = np.empty(len(strata), np.int64)
    found[np.argsort(strata, kind="stable")] = split_into(count, split, len(strata), 0)
    return found


def content_hashes(contents: Iterable[bytes]) -> Longs:
    """An example's held-out fold is its hash, modulo `HELD_OUT_FOLDS`. So copies share a fold."""
    return np.array([xxhash.xxh3_64_intdigest(each) >> 1 for each in contents], np.int64)


def positions_in(seen: Longs, hashes: Longs) -> Longs:
    """Returns the position of each hash among the sorted ones that were seen, or else -1."""
    nearest = seen.searchsorted(hashes).clip(max=len(seen) - 1)
    return np.where(seen[nearest] == hashes, nearest, -1)
