"""A trained label tree, which scores only the labels that its beam search reaches."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from chares.learners.data.blocks import Label
from chares.learners.data.model_file import StoredModel, key_arrays
from chares.learners.data.store import Array
from chares.learners.linear.scorer import Candidates, Scorer, unreached_penalty
from chares.native.arrays import Doubles, Floats, Ints, Longs, Rows
from chares.native.features import RowMaker, TermGraph
from chares.native.lexicon import Keys
from chares.native.tree import MOST_CHILDREN
from chares.native.tree.search import BeamSearch, Forest

KIND = "label tree"
MOST_TREES, MOST_BEAM = 100, 10_000


@dataclass(frozen=True, kw_only=True)
class TreeModel(Scorer):
    """Its scores are the log-odds of the labels' probabilities."""

    weights: dict[str, Array]  # These are the arrays of a `Forest`.
    trees: int
    beam: int
    most_candidates: int
    # It has each key's id in the nodes' hash tables, which would be slow to make again.
    columns: Ints | None = None

    def with_keys(self, lexicon: Keys, places: Ints) -> Self:
        return replace(self, lexicon=lexicon, columns=places)

    def columns_of(self, ids: Ints) -> Ints:
        assert self.columns is not None
        return np.where(ids < 0, ids, self.columns[ids])

    def candidates(self, rows: Rows) -> Candidates:
        return Candidates(*self._search.best(rows, self.most_candidates))

    def scores(self, rows: Rows) -> Floats:
        return self.candidates(rows).of_all_labels(len(self.labels))

    def probabilities(self, scores: Floats) -> Doubles:
        """With one label an example, those of all the labels add up to 1, candidates or not."""
        chances: Doubles = 1 / (1 + np.exp(-scores.astype(np.float64)))
        if self.multiple:
            return chances
        size, least = scores.shape[1], scores.min(axis=1, keepdims=True).astype(np.float64)
        each = 1 / (1 + np.exp(unreached_penalty(size, len(self.labels)) - least))
        chances /= chances.sum(axis=1, keepdims=True) + (len(self.labels) - size) * each
        return chances

    def row_maker(self, graph: TermGraph) -> RowMaker:
        assert self.columns is not None
        return RowMaker(self.lookup(graph), self.columns)

    def top_of_one(self, row: Any, count: int) -> list[tuple[Label, float]]:
        """Returns the likeliest labels of a `Rows *`, without NumPy, with their probabilities."""
        wanted = min(count, self.most_candidates) if self.multiple else self.most_candidates
        scores, found = self._search.best_of_one(row, wanted)
        chances = [1 / (1 + math.exp(-score)) for score in scores]
        labels, total = self.labels, 1.0
        if not self.multiple:
            penalty = unreached_penalty(len(scores), len(labels))
            total = sum(chances) + (len(labels) - len(scores)) / (
                1 + math.exp(penalty - scores[-1])
            )
        return [(labels[at], x / total) for at, x in zip(found[:count], chances, strict=False)]

    def answer_of_one(self, row: Any) -> Any:
        """Does as `answers` does for a `Rows *` of one example."""
        count = self.most_candidates if self.multiple or self.thresholds else 1
        scores, found = self._search.best_of_one(row, count)
        if thresholds := self.thresholds:
            scores = [score - thresholds[at] for score, at in zip(scores, found, strict=True)]
        if not self.multiple:
            return self.labels[found[scores.index(max(scores))]]
        chosen = [at for at, score in zip(found, scores, strict=True) if score > 0]
        return [self.labels[at] for at in sorted(chosen)]

    def top_features(self, count: int) -> Iterator[tuple[Label, list[tuple[bytes, float]]]]:
        """Yields the weights that set each label apart within a leaf, of one of the trees."""
        assert self.columns is not None
        forest, keys = self._forest, np.argsort(self.columns).astype(np.int32)
        found: dict[int, list[tuple[bytes, float]]] = {}
        for node in reversed(range(len(forest.links))):
            children = forest.children[slice(*forest.child_offsets[node : node + 2])]
            if children[0] >= 0 or -1 - children[0] in found:
                continue
            features, owners, weights = _unpacked(forest, node, len(children))
            for child, label in enumerate((-1 - children).tolist()):
                own = np.flatnonzero((owners == child) & (weights > 0))
                best = own[np.argsort(-weights[own], kind="stable")[:count]]
                names = self.lexicon.take(keys[features[best]])
                found[label] = list(zip(names, weights[best].tolist(), strict=True))
        return ((label, found.get(at, [])) for at, label in enumerate(self.labels))

    def to_stored(self) -> StoredModel:
        assert self.columns is not None
        arrays = key_arrays(self.lexicon) | {"columns": self.columns} | self.weights
        fields = {"labels": self.labels, "multiple": self.multiple, "trees": self.trees}
        fields |= {"beam": self.beam, "candidates": self.most_candidates}
        return self._completed(StoredModel(KIND, fields, arrays))

    @staticmethod
    def revive(stored: StoredModel) -> "TreeModel":
        keys, labels = stored.keys(), stored.labels()
        trees, beam, candidates = (stored.field(x, int) for x in ("trees", "beam", "candidates"))
        stored.check(0 < beam <= MOST_BEAM and candidates > 0 and labels, "beam")
        return TreeModel(
            labels=labels,
            lexicon=keys,
            weights=_checked_arrays(stored, trees, len(labels), len(keys)),
            logistic=True,
            multiple=stored.field("multiple", bool),
            trees=trees,
            beam=beam,
            most_candidates=candidates,
            columns=stored.places("columns", np.int32, len(keys), len(keys)),
        )._completed_from(stored)

    @functools.cached_property
    def _forest(self) -> Forest:
        return Forest(self.trees, **self.weights)

    @functools.cached_property
    def _search(self) -> BeamSearch:
        return BeamSearch(self._forest, len(self.labels), self.beam)


def _unpacked(forest: Forest, node: int, children: int) -> tuple[Ints, Longs, Floats]:
    """Returns the feature, the child and the value of each of a node's weights."""
    features, starts = forest.slots[slice(*forest.slot_offsets[node : node + 2])].T
    weights, sizes = forest.weights[slice(*forest.weight_offsets[node : node + 2])], np.diff(starts)
    places = np.arange(len(weights)) - np.repeat(starts[:-1], sizes)
    owners = np.where(np.repeat(sizes == children, sizes), places, weights.view(np.uint32) & 0xFF)
    return np.repeat(features[:-1], sizes), owners, weights


def _checked_arrays(stored: StoredModel, trees: int, labels: int, keys: int) -> dict[str, Array]:
    """Checks all that the search trusts, so that it stays within the arrays and comes to an end."""
    links, children = (
        stored.array("links", np.float32, None, 4),
        stored.array("children", np.int32, None),
    )
    slots, weights = (
        stored.array("slots", np.int32, None, 2),
        stored.array("weights", np.float32, None),
    )
    stored.check(0 < trees <= min(len(links), MOST_TREES), "trees")
    arrays: dict[str, Array] = {"links": links, "children": children, "slots": slots}
    arrays |= {
        "weights": weights,
        "intercepts": stored.array("intercepts", np.float32, len(children)),
        "base_scores": stored.array("base_scores", np.float32, len(children)),
        "profile": stored.array("profile", np.float32, 3),
    }
    stored.check((arrays["profile"] > 0).all(), "profile")
    limits = {
        "slot": (slots, 2, 2**31),
        "weight": (weights, 0, 2**31),
        "child": (children, 1, MOST_CHILDREN),
    }
    for name, (array, fewest, most) in limits.items():
        offsets = stored.places(f"{name}_offsets", np.int64, len(links) + 1, len(array) + 1)
        arrays[f"{name}_offsets"], sizes = offsets, np.diff(offsets)
        is_whole = offsets[0] == 0 and offsets[-1] == len(array)
        stored.check(is_whole and fewest <= sizes.min() and sizes.max() <= most, f"{name}_offsets")
    parents = np.repeat(np.arange(len(links)), np.diff(arrays["child_offsets"]))
    is_node = (parents < children) & (children < len(links))
    stored.check((is_node | ((children < 0) & (children >= -labels))).all(), "children")
    (features, starts), firsts = slots.T, arrays["slot_offsets"][:-1]
    lasts = arrays["slot_offsets"][1:] - 1
    is_empty, rises = features < 0, starts[1:] >= starts[:-1]
    is_empty[lasts], rises[lasts[:-1]] = False, True
    is_sound = np.logical_or.reduceat(is_empty, firsts).all() and features.max() < keys
    spans = not starts[firsts].any() and (starts[lasts] == np.diff(arrays["weight_offsets"])).all()
    stored.check(is_sound and rises.all() and spans, "slots")
    return arrays
