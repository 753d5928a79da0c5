"""Trains a node: a linear SVM for each of its children, on the examples that reach the node."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from chares import saved_as
from chares.learners.tree.examples import Reached, TrainingSet
from chares.native import tree
from chares.native.arrays import Doubles, Floats, Ints, LaneMasks, aligned_copy

_BIAS = 0.3  # Beside rows of length 1, a larger constant feature slows the descent.
USUAL_PASSES = 6

# The kernels know nothing of checkpoints, so their class gets its saved name here.
saved_as("chares:DescentState")(tree.DescentState)


@saved_as("chares:NodeSettings")
@dataclass(frozen=True)
class NodeSettings:
    C: float
    tolerance: float
    min_weight: float
    most_passes: int


@saved_as("chares:TrainedNode")
@dataclass(frozen=True)
class TrainedNode:
    slots: Ints
    weights: Floats
    intercepts: Floats
    histogram: Doubles  # It counts the held-out negatives and positives, by their scores.
    shares: Doubles  # Each child has this share of the examples' weight.
    profile: Floats | None  # Only a root has it.


@saved_as("chares:NodeTraining")
@dataclass
class NodeTraining:
    labels: Ints
    branches: Ints  # It has the child that each label lies under.
    is_root: bool
    settings: NodeSettings
    seed: int
    pass_work: float  # This is the work of one pass for one group of children.
    state: tree.DescentState | None = None
    histogram: Doubles | None = None
    # Each group that is done has its weights' rows, those weights, and its intercepts.
    groups: list[tuple[Ints, Floats, Floats]] = field(default_factory=list)
    trained: TrainedNode | None = None

    @property
    def work(self) -> float:
        if self.trained:
            return 0
        passes = min(self.state.passes, USUAL_PASSES - 1) if self.state else 0
        groups = math.ceil((int(self.branches.max()) + 1) / tree.WIDTH) - len(self.groups)
        return (groups * USUAL_PASSES - passes) * self.pass_work

    def steps(self, data: TrainingSet) -> Iterator[None]:
        reached, settings = data.reaching(self.labels, self.is_root), self.settings
        children = int(self.branches.max()) + 1
        self.state = state = self.state or tree.DescentState.first(reached.examples)
        if self.histogram is None:
            self.histogram = np.zeros((2, len(tree.BIN_SCORES)))
        else:  # It may have been restored.
            state.weights, state.alpha = aligned_copy(state.weights), aligned_copy(state.alpha)
        descent = tree.Descent(
            reached.examples,
            (settings.C * reached.weights).clip(1e-20),
            state,
            self.histogram,
            seed=self.seed,
            most_passes=settings.most_passes,
            bias=_BIAS,
            tolerance=settings.tolerance,
            min_weight=settings.min_weight,
        )
        masks = _lane_masks(reached, self.branches, children)
        while True:
            first = len(self.groups) * tree.WIDTH
            descent.advance(masks[len(self.groups)], lanes := min(children - first, tree.WIDTH))
            if state.is_done:
                rows, weights, of_bias = state.take_weights(first, settings.min_weight)
                self.groups.append((rows, weights, of_bias[:lanes] * np.float32(_BIAS)))
            if len(self.groups) == len(masks):
                break
            yield
        rows, weights, intercepts = map(np.concatenate, zip(*self.groups, strict=True))
        packed = tree.pack_node(reached.examples.features, rows, weights, children)
        shares = _shares(masks, reached.weights, children)
        profile = data.profile() if self.is_root else None
        histogram = self.histogram / settings.C
        self.trained = TrainedNode(*packed, intercepts, histogram, shares, profile)
        self.state, self.histogram, self.groups = None, None, []

    def result(self) -> TrainedNode | None:
        return self.trained


def _lane_masks(reached: Reached, branches: Ints, children: int) -> LaneMasks:
    """Returns, for each group of 16 children, which of them each example is under."""
    masks = np.zeros((math.ceil(children / tree.WIDTH), len(reached.weights)), np.uint16)
    groups, lanes = np.divmod(np.repeat(branches, np.diff(reached.pair_offsets)), tree.WIDTH)
    cells = groups.astype(np.int64) * masks.shape[1] + reached.pair_rows
    np.bitwise_or.at(masks.reshape(-1), cells, np.left_shift(1, lanes).astype(np.uint16))
    return masks


def _shares(masks: LaneMasks, weights: Floats, children: int) -> Doubles:
    """Returns each child's share of the weight. Those of 8 lanes follow from 256 sums."""
    bits = np.arange(256)[:, None] >> np.arange(8) & 1
    octets = (octet for group in masks for octet in (group & 255, group >> 8))
    sums = np.array([np.bincount(octet, weights, 256) for octet in octets])
    shares: Doubles = np.einsum("ij,jk->ik", sums, bits).ravel()[:children]
    return shares / max(sums[0].sum(), 1e-30)
