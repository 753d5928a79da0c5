"""The label tree's learner. docs/many-labels.md has its method and its settings."""

import math
from dataclasses import KW_ONLY, dataclass, fields

import numpy as np

from chares import saved_as
from chares.learners.linear.learner import Learner, Traits, check_norm
from chares.learners.settings import check_numbers
from chares.learners.strategies.nodes import Nodes
from chares.learners.strategies.sharded_problems import DataShape
from chares.learners.strategies.strategy import ProblemKind
from chares.learners.tree.growth import LabelTreeProblem
from chares.learners.tree.model import MOST_BEAM, MOST_TREES, TreeModel
from chares.learners.tree.node_training import NodeSettings
from chares.native.arrays import Longs
from chares.native.lexicon import Keys
from chares.native.tree import MOST_CHILDREN
from chares.native.tree.search import Forest

_WHOLE = {
    "trees": (1, MOST_TREES),
    "leaf_size": (1, MOST_CHILDREN),
    "beam": (1, MOST_BEAM),
    "candidates": (1, 2**31 - 1),
}
_REAL = {"C": (1e-6, 1e6), "min_weight": (0, 1e3), "tolerance": (1e-6, 1e3)}
_MOST_PASSES = 20
_USUAL_MIN_WEIGHT, _SHARE_OF_A_VALUE = 0.1, 0.8
_LARGE_LEAVES = 2e7  # From so many non-zeros for the leaves to learn on, a model takes 100s of MB.


@saved_as("chares:LabelTree")
@dataclass(frozen=True)
class LabelTree(Learner):
    """Clusters the labels into trees, with a linear SVM for each branch, and searches by a beam.

    It scales each example to length 1, and gives probabilities for its best `candidates` labels.
    """

    C: float = 0.5
    _: KW_ONLY
    trees: int = 3
    leaf_size: int = 128
    min_weight: float | None = None
    tolerance: float = 0.1
    beam: int = 10
    candidates: int = 100

    def __post_init__(self) -> None:
        check_numbers(self, _WHOLE, _REAL)

    @property
    def traits(self) -> Traits:
        return Traits(
            "classification", ProblemKind.TREE, "nodes", logistic=True, epochs=_MOST_PASSES
        )

    def default_strategy(self, shape: DataShape) -> Nodes:
        return Nodes()

    def problems(self, shape: DataShape) -> list[LabelTreeProblem]:
        check_norm(shape.magnitudes.longest)
        counts = np.fromiter(shape.class_counts.values(), np.int64)
        least = _usual_min_weight(shape, counts) if self.min_weight is None else self.min_weight
        settings = NodeSettings(self.C, self.tolerance, least, _MOST_PASSES)
        sizes = shape.examples, shape.features, shape.nonzeros, counts
        return [LabelTreeProblem(settings, self.trees, self.leaf_size, *sizes)]

    def model(self, solutions: list[Forest], shape: DataShape) -> TreeModel:
        [forest] = solutions
        return TreeModel(
            labels=shape.classes,
            lexicon=Keys.of([]),
            weights={x.name: getattr(forest, x.name) for x in fields(forest) if x.name != "trees"},
            logistic=True,
            multiple=shape.task == "multilabel",
            trees=forest.trees,
            beam=self.beam,
            most_candidates=self.candidates,
        )

    def data_warnings(self, shape: DataShape) -> list[str]:
        return []

    def model_warnings(self, weights: dict[str, np.ndarray], shape: DataShape) -> list[str]:
        if len(weights["weights"]):
            return []
        return ["every weight is 0, so all answers are the same; raise C, or lower min_weight"]


def _usual_min_weight(shape: DataShape, counts: Longs) -> float:
    """Keeps smaller weights if rows are long, since each value is then smaller, and its weight too.

    On large data it is up to twice as high, which keeps a quarter as many.
    """
    row_size = max(shape.nonzeros / shape.examples, 1)
    least = min(_USUAL_MIN_WEIGHT, _SHARE_OF_A_VALUE / math.sqrt(row_size))
    return least * min(max(math.cbrt(counts.sum() * row_size / _LARGE_LEAVES), 1), 2)
