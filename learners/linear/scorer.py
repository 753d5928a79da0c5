"""What the models of examples have in common, whatever gives their scores."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from chares.learners.data.blocks import Block, Label, Labels
from chares.learners.data.model_file import StoredModel
from chares.learners.features.label_sets import as_set
from chares.native.arrays import Doubles, Floats, Ints, Rows
from chares.native.lexicon import Keys


@dataclass(frozen=True, kw_only=True)
class Scorer(ABC):
    """It never changes, so any number of threads can use it."""

    labels: list[Label]  # none in regression
    lexicon: Keys
    logistic: bool = False  # its scores are log-odds
    multiple: bool = False  # an example has every label that scores above 0

    @abstractmethod
    def with_keys(self, lexicon: Keys, places: Ints) -> Self:
        """Of a model of shards, in which the keys' ids are `places`."""

    @abstractmethod
    def rows_of(self, block: Block) -> Rows: ...

    @abstractmethod
    def scores(self, rows: Rows) -> Floats:
        """[examples, labels], or one column in regression."""

    @abstractmethod
    def heaviest(self, count: int) -> Iterator[tuple[Label, list[tuple[str, float]]]]: ...

    @abstractmethod
    def to_stored(self) -> StoredModel: ...

    def choose(self, scores: Floats) -> Labels | Floats:
        """The best labels, of which a tie goes to the earlier; or in regression, the numbers."""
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

    def chances(self, scores: Floats) -> Doubles:
        return (
            np.exp(-np.logaddexp(0, -scores, dtype=float))
            if self.multiple
            else probabilities(scores)
        )


def probabilities(scores: NDArray[np.floating]) -> Doubles:
    """Each label's chance against the rest, scaled so that a row's add up to 1."""
    logs = -np.logaddexp(0, -scores.astype(np.float64))
    chances = np.exp(logs - logs.max(axis=1, keepdims=True))
    shares: Doubles = chances / chances.sum(axis=1, keepdims=True)
    return shares
