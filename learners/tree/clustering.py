"""Splits a node's labels evenly among its children, by spherical k-means.

A label is represented by the sum of its examples, as in Parabel (Prabhu et al., 2018). Those sums
are never stored, since they would be larger than the data: each product goes through the examples.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from chares import saved_as
from chares.learners.tree.examples import Reached, TrainingSet
from chares.native import linear, tree
from chares.native.arrays import Floats, Ints, Rows

ROUNDS = 5
EXAMPLES_A_LABEL = 64  # More would hardly move a label's direction.


@saved_as("chares:LabelClustering")
@dataclass
class LabelClustering:
    labels: Ints
    clusters: int
    seed: int
    round_work: float
    rounds: int = 0
    assignment: Ints | None = None  # It has each label's cluster.

    @property
    def work(self) -> float:
        return (ROUNDS - self.rounds) * self.round_work

    def steps(self, data: TrainingSet) -> Iterator[None]:
        reached = data.reaching(self.labels, most_each=EXAMPLES_A_LABEL)
        sizes = np.diff(reached.pair_offsets)
        # The sum of n unit vectors has a length from √n to n, which is all that need be known.
        shares = np.repeat(np.maximum(sizes, 1) ** -0.75, sizes).astype(np.float32)
        members = Rows(reached.pair_offsets, reached.pair_rows, shares)
        centres = reached.examples.new_table()
        while True:
            clusters = self._seeds(sizes) if self.assignment is None else self.assignment
            similarities = _similarities(reached, members, np.repeat(clusters, sizes), centres)
            self.assignment = tree.assign_balanced(similarities, self.clusters)
            self.rounds += 1
            if self.rounds == ROUNDS:
                return
            yield

    def result(self) -> Ints | None:
        return self.assignment

    def _seeds(self, sizes: Ints) -> Ints:
        """Starts each cluster from one random label that has examples, and leaves the rest out."""
        order = np.arange(len(sizes), dtype=np.int32)
        linear.shuffle(order, self.seed, 0, 0)
        chosen = order[sizes[order] > 0][: self.clusters]
        clusters = np.full(len(sizes), -1, np.int32)
        clusters[chosen] = np.arange(len(chosen))
        return clusters


def _similarities(reached: Reached, members: Rows, clusters: Ints, centres: Floats) -> Floats:
    """Returns each label's product with each centre, given the cluster of each of its pairs."""
    assert members.values is not None
    examples, is_in = reached.examples, clusters >= 0
    factors = np.zeros((len(examples.rows), tree.WIDTH), np.float32)
    cells = members.ids[is_in].astype(np.int64) * tree.WIDTH + clusters[is_in]
    np.add.at(factors.reshape(-1), cells, members.values[is_in])
    centres.fill(0)
    examples.add_to(centres, factors)
    lengths = np.sqrt(linear.column_moments(centres)[1]).clip(1e-20).astype(np.float32)
    products = linear.scores(members, examples.times(centres), np.zeros_like(lengths))
    products /= lengths
    return products
