"""Features whose values are weighted by statistics of the training data.

Extraction stores their plain totals. Each model, and each fold, then fits a `Weighting` of its own.
"""

from abc import abstractmethod
from collections.abc import Iterator
from typing import NoReturn, Protocol

import numpy as np

from chares import InputError
from chares.learners.data.row import Example
from chares.learners.features.feature import Column, Derived, Feature, Function, Ngrams, as_feature
from chares.learners.features.text import tokens
from chares.native.arrays import Doubles, Ints


class Statistics(Protocol):
    """Describes one feature's keys, in the examples that a model trains on."""

    examples: int
    classes: int  # It is 0 unless each example has one label.

    @property
    def counts(self) -> Ints:
        """How many examples have each key."""

    def counts_by_class(self) -> Iterator[Ints]:
        """Yields, for each class, how many of its examples have each key."""

    def sum_of(self, power: int, about: Doubles | None = None) -> Doubles:
        """Adds up a power of each key's values, or of their distances from `about`."""


class Fitted(Derived):
    is_fitted = has_short_keys = True
    function: str  # This is the name of the function that makes it.
    total: str  # It says how an example's equal values add up, as `GraphOutput.total` does.
    has_unit_length = True

    def __init__(self, of: Feature) -> None:
        self.of = as_feature(of, f"what {self.function} wraps")
        self.is_real, self.name = self.of.is_real, f"{self.function}({self.of.name})"

    def __call__(self, example: Example) -> NoReturn:
        raise TypeError(f"{self.name} has values only within a model, so it cannot be called")

    def definition(self) -> list[object]:
        return [self.function, self.of]

    @abstractmethod
    def fit(self, statistics: Statistics) -> tuple[Doubles, Doubles | None]:
        """Returns each key's scale, and what to subtract from its values first, if anything."""


class TfIdf(Fitted):
    function, total = "tfidf", "log_sum"

    def fit(self, statistics: Statistics) -> tuple[Doubles, None]:
        return inverse_frequencies(statistics), None


class NbWeighted(Fitted):
    function = "nb_weighted"

    def __init__(self, of: Feature) -> None:
        super().__init__(of)
        self.total = "sum" if self.is_real else "presence"

    def fit(self, statistics: Statistics) -> tuple[Doubles, None]:
        return log_count_ratios(statistics), None


class Scaled(Fitted):
    function, total, has_unit_length = "scaled", "measurement", False

    def fit(self, statistics: Statistics) -> tuple[Doubles, Doubles]:
        counts = np.maximum(statistics.counts, 1)
        means = statistics.sum_of(1) / counts
        deviations = np.sqrt(statistics.sum_of(2, means) / counts)
        # A value that is rare or constant says most by being there, which centring would erase.
        varies = deviations > 1e-7 * np.abs(means)
        is_centred = varies & (2 * statistics.counts >= statistics.examples)
        sizes = np.where(is_centred, deviations, np.hypot(deviations, means))
        return 1 / np.where(sizes > 1e-30, sizes, np.inf), np.where(is_centred, means, 0)


class TextDefault(Fitted):
    """What `using="text"` stands for: the tokens of a field and their pairs, each counted once.

    A key's scale is its inverse frequency, times the square root of its log-count ratio if there
    are classes. On development data, that did better than either alone.
    """

    function, total = "text", "presence"

    def __init__(self, field: str) -> None:
        super().__init__(Ngrams(tokens(field), 1, 2))
        self.name = field

    def fit(self, statistics: Statistics) -> tuple[Doubles, None]:
        ratios = log_count_ratios(statistics) if statistics.classes > 1 else 1
        return inverse_frequencies(statistics) * np.sqrt(ratios), None


def inverse_frequencies(statistics: Statistics) -> Doubles:
    return np.log((1 + statistics.examples) / (1 + statistics.counts)) + 1


def log_count_ratios(statistics: Statistics) -> Doubles:
    """Returns the size of each key's naive Bayes log-count ratio (Wang and Manning, 2012).

    Among more than two classes, it is the largest for any class that has the key, against the rest.
    """
    counts = statistics.counts
    keys, total, largest = np.count_nonzero(counts), int(counts.sum()), np.ones(len(counts))
    for own in statistics.counts_by_class():
        # Every count is smoothed by 1, and then taken as a share of its side's total.
        balance = (total - (inside := int(own.sum())) + keys + 1) / (inside + keys + 1)
        if statistics.classes == 2:  # The other class has the opposite ratios.
            return np.abs(np.log((own + 1) / (counts - own + 1) * balance))
        has = np.flatnonzero(own > 0)
        ratios = (own[has] + 1) / (counts[has] - own[has] + 1) * balance
        largest[has] = np.maximum(largest[has], np.maximum(ratios, 1 / ratios))
    return np.log(largest)


def tfidf(feature: Feature) -> Feature:
    """Weights a feature's values by tf-idf, with a sublinear tf, and scales them to length 1."""
    return TfIdf(feature)


def nb_weighted(feature: Feature) -> Feature:
    """Weights a feature's values by how unevenly they fall among the classes, and scales them to
    length 1."""
    return NbWeighted(feature)


def scaled(feature: Feature) -> Feature:
    """Standardises a column, or each number of a real feature, to mean 0 and variance 1."""
    if isinstance(feature, Column):
        return Scaled(Function(feature, is_real=True))
    if not (feature := as_feature(feature, "what scaled wraps")).is_real:
        raise InputError(f"scaled needs numbers, and {feature.name} is discrete; use @real")
    return Scaled(feature)
