"""The base class of every model that scores single examples, and how it turns scores to answers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from chares.learners.data.blocks import Block, Label, Labels
from chares.learners.data.label_sets import as_set
from chares.learners.data.model_file import StoredModel
from chares.learners.data.weighting import Weighting
from chares.learners.linear.calibration import Calibration
from chares.native.arrays import Doubles, Floats, Ints, Longs, Rows
from chares.native.features import TermGraph, TermLookup, renumbered
from chares.native.lexicon import Keys


class Candidates(NamedTuple):
    """Holds the scores of the labels that a model has considered, with a row for each example."""

    scores: Floats
    among: Ints | None = None  # It has each score's label. With None, they are all, in order.

    @staticmethod
    def joined(parts: Sequence["Candidates"]) -> "Candidates":
        scores, among = zip(*parts, strict=True)
        return Candidates(
            np.concatenate(scores), None if among[0] is None else np.concatenate(among)
        )

    def numbers(self) -> Ints:
        """Returns the position of each score's label."""
        every = np.arange(self.scores.shape[1], dtype=np.int32)
        return np.broadcast_to(every, self.scores.shape) if self.among is None else self.among

    def of_all_labels(self, count: int) -> Floats:
        """Gives the labels that are not candidates a score below those of all that are."""
        if self.among is None:
            return self.scores
        size = self.scores.shape[1]
        rest = self.scores.min(axis=1, keepdims=True) - np.float32(unreached_penalty(size, count))
        scores = np.repeat(rest, count, axis=1)
        np.put_along_axis(scores, self.among, self.scores, axis=1)
        return scores


def unreached_penalty(candidates: int, labels: int) -> float:
    """Returns how far the other labels' log-odds are below the last candidate's.

    Together, they are then no likelier than half as many more of that one as there are candidates.
    """
    return math.log(2 * max((labels - candidates) / candidates, 1))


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

    def lookup(self, graph: TermGraph) -> TermLookup:
        """Returns a kernel that finds a graph's terms in the lexicon, and weights them."""
        fitted = self.weighting
        scales, shifts = (fitted.scales, fitted.shifts) if fitted else (None, None)
        unit = {x.encode(): y for x, y in fitted.unit_length.items()} if fitted else {}
        unknown = [unit.get(each.prefix, 0.0) for each in graph.outputs]
        return TermLookup(graph, self.lexicon, scales, shifts, unknown)

    def candidates(self, rows: Rows) -> Candidates:
        """Scores the labels that are worth considering. The methods below take either form."""
        return Candidates(self.scores(rows))

    def choose(self, scores: Floats, among: Ints | None = None) -> Labels | Floats:
        """Returns the best labels, with ties going to the earlier, or in regression the numbers."""
        if not self.labels:
            return scores[:, 0]
        if self.multiple:
            return Labels.of([as_set(each) for each in self.answers(scores, among)])
        best = self.margins(scores, among).argmax(axis=1).astype(np.int32)
        return Labels(self.labels, best if among is None else among[np.arange(len(best)), best])

    def answers(self, scores: Floats, among: Ints | None = None) -> list[Any]:
        if self.multiple:
            pairs = zip(
                Candidates(scores, among).numbers(), self.margins(scores, among) > 0, strict=True
            )
            return [
                [self.labels[at] for at in sorted(row[chosen].tolist())] for row, chosen in pairs
            ]
        best = self.choose(scores, among)
        return best.listed() if isinstance(best, Labels) else list(best.tolist())

    def ranking(self, scores: Floats, count: int) -> Longs:
        """Returns the columns of each row's likeliest labels, with ties going to the earlier."""
        keys: NDArray[np.floating] = (
            -self.calibration.logits(scores) if self.calibration else -scores
        )
        if 8 * count >= keys.shape[1]:
            return np.argsort(keys, axis=1, kind="stable")[:, :count]
        last = np.partition(keys, count - 1, axis=1)[:, count - 1 : count]
        is_tied, is_better = keys == last, keys < last
        is_tied &= is_tied.cumsum(axis=1) <= count - is_better.sum(axis=1, keepdims=True)
        best = np.nonzero(is_better | is_tied)[1].reshape(-1, count)
        order = np.argsort(np.take_along_axis(keys, best, axis=1), axis=1, kind="stable")
        return np.take_along_axis(best, order, axis=1)

    @property
    def has_probabilities(self) -> bool:
        return self.logistic or self.calibration is not None

    def probabilities(self, scores: Floats) -> Doubles:
        if self.calibration:
            return self.calibration.probabilities(scores, self.multiple)
        if self.multiple:
            return np.exp(-np.logaddexp(0, -scores, dtype=float))
        return probabilities(scores)

    def margins(self, scores: Floats, among: Ints | None = None) -> NDArray[np.floating]:
        """Returns how far each score is above its label's threshold."""
        if self.thresholds is None:
            return scores
        thresholds = np.array(self.thresholds, float)
        margins: Doubles = scores - (thresholds if among is None else thresholds[among])
        return margins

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
