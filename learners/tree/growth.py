"""Grows the trees: clusters the labels level by level, and then trains all the nodes at once."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from chares import saved_as
from chares.learners.data.shards import Shard
from chares.learners.tree.clustering import EXAMPLES_A_LABEL, LabelClustering
from chares.learners.tree.examples import TrainingSet
from chares.learners.tree.links import fit_link, scores_for
from chares.learners.tree.node_training import NodeSettings, NodeTraining, TrainedNode
from chares.native.arrays import Doubles, Ints, Longs, offsets_of
from chares.native.tree import WIDTH
from chares.native.tree.search import Forest

# A pass over a node has this fixed cost, and each of its rows has this one, counted in non-zeros.
_PASS_WORK, _ROW_WORK = 3000, 10

Scalar = TypeVar("Scalar", bound=np.generic)

saved_as("chares:Forest")(Forest)


@saved_as("chares:LabelTreeProblem")
@dataclass(frozen=True)
class LabelTreeProblem:
    settings: NodeSettings
    trees: int
    leaf_size: int
    examples: int
    features: int
    nonzeros: int
    counts: Longs  # It has the number of each label's examples.

    @property
    def tolerance(self) -> float:
        return self.settings.tolerance

    def open(self, shards: list[tuple[Shard, Ints]]) -> TrainingSet:
        return TrainingSet(shards, self.features, len(self.counts))

    def growth(self, seed: int) -> "ForestGrowth":
        labels = np.arange(len(self.counts), dtype=np.int32)
        trees = self.trees if len(labels) > self.leaf_size else 1  # They would all be the same.
        return ForestGrowth(self, seed, [Branching(labels, 0) for _ in range(trees)])

    def pass_work(self, counts: Longs) -> float:
        """Estimates one pass over the examples of some labels, as if those were independent."""
        rows = min(self.examples * (1 - np.prod(1 - counts / self.examples)), counts.sum())
        return float(_PASS_WORK + rows * (_ROW_WORK + self.nonzeros / self.examples))


@saved_as("chares:Branching")
@dataclass
class Branching:
    """Holds the labels under a node. Unless it is a leaf, it says how they are split."""

    labels: Ints
    depth: int
    branches: Ints | None = None  # It has each label's child, counting from `first_child`.
    first_child: int = 0

    def children(self) -> Ints:
        """Returns its part of `Forest.children`."""
        if self.branches is None:
            return -1 - self.labels
        return self.first_child + np.arange(self.branches.max() + 1, dtype=np.int32)


@saved_as("chares:ForestGrowth")
@dataclass
class ForestGrowth:
    problem: LabelTreeProblem
    seed: int
    nodes: list[Branching]  # They are in order of depth.
    splitting: list[int] = field(default_factory=list)  # These nodes are being clustered.
    is_last: bool = False

    def next_jobs(
        self, results: list[Ints], most_passes: int
    ) -> list[LabelClustering] | list[NodeTraining]:
        for number, clusters in zip(self.splitting, results, strict=True):
            self._split(self.nodes[number], clusters)
        self.splitting = [
            number
            for number, node in enumerate(self.nodes)
            if node.branches is None and len(node.labels) > self.problem.leaf_size
        ]
        if self.splitting:
            return list(map(self._clustering, self.splitting))
        self.is_last = True
        settings = replace(self.problem.settings, most_passes=most_passes)
        return [self._training(number, settings) for number in range(len(self.nodes))]

    def solution(self, results: list[TrainedNode]) -> Forest:
        """Moves the results into one model. Nodes of one depth and kind share a link function."""
        levels = [(node.depth, node.branches is None) for node in self.nodes]
        histograms: dict[object, Doubles] = defaultdict(lambda: np.zeros(()))
        for level, trained in zip(levels, results, strict=True):
            histograms[level] = histograms[level] + trained.histogram
        links = {level: fit_link(histogram) for level, histogram in histograms.items()}
        children = [node.children() for node in self.nodes]
        intercepts = np.concatenate([each.intercepts for each in results])
        slots, weights = [each.slots for each in results], [each.weights for each in results]
        bases = [scores_for(x.shares, links[y]) for x, y in zip(results, levels, strict=True)]
        profile = results[0].profile
        assert profile is not None
        results.clear()
        return Forest(
            trees=sum(node.depth == 0 for node in self.nodes),
            slot_offsets=offsets_of(list(map(len, slots))),
            weight_offsets=offsets_of(list(map(len, weights))),
            child_offsets=offsets_of(list(map(len, children))),
            slots=_joined(slots),
            weights=_joined(weights),
            children=np.concatenate(children),
            intercepts=intercepts,
            links=np.array([links[level] for level in levels], np.float32),
            base_scores=np.concatenate(bases).astype(np.float32),
            profile=profile,
        )

    def _split(self, node: Branching, clusters: Ints) -> None:
        used, branches = np.unique(clusters, return_inverse=True)
        node.branches, node.first_child = branches.astype(np.int32), len(self.nodes)
        self.nodes += [Branching(node.labels[clusters == x], node.depth + 1) for x in used]

    def _clustering(self, number: int) -> LabelClustering:
        problem, labels = self.problem, self.nodes[number].labels
        clusters = min(math.ceil(len(labels) / problem.leaf_size), WIDTH)
        work = problem.pass_work(np.minimum(problem.counts[labels], EXAMPLES_A_LABEL))
        return LabelClustering(labels, clusters, self._seed_of(number), work)

    def _training(self, number: int, settings: NodeSettings) -> NodeTraining:
        node = self.nodes[number]
        own = np.arange(len(node.labels), dtype=np.int32)
        branches = own if node.branches is None else node.branches
        work = self.problem.pass_work(self.problem.counts[node.labels])
        seed = self._seed_of(number)
        return NodeTraining(node.labels, branches, not node.depth, settings, seed, work)

    def _seed_of(self, number: int) -> int:
        return (self.seed * 0x9E3779B97F4A7C15 + number) % 2**63


def _joined(parts: list[NDArray[Scalar]]) -> NDArray[Scalar]:
    """Concatenates arrays, and lets go of them."""
    whole = np.concatenate(parts)
    parts.clear()
    return whole
