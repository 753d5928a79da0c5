"""The order in which `-C` tries C, and in regression epsilon.

C doubles from a value too small to matter, until the solutions stand still (Chu, Ho, Tsai, Lin and
Lin, 2015; Hsia and Lin, 2020). The bounds and counts are those of LIBLINEAR's `-C`.
"""

import math
from collections.abc import Callable, Generator
from typing import NamedTuple

import numpy as np

from chares.learners.liblinear.solvers import MOST_COST
from chares.learners.linear.base import Linear
from chares.learners.strategies.sharded_problems import DataShape
from chares.native.arrays import Doubles

_LEAST_COST = 2.0**-39  # The learners accept no smaller C.
_STILL_TRIALS, _EPSILONS = 5, 20


class TrialStep(NamedTuple):
    settings: dict[str, float]  # These replace the learner's own.
    is_warm: bool  # If so, it has twice the last trial's C, and starts from that solution.


# These are sent whether any solution moved, and after a restart all of that again. So they must
# depend on nothing else.
TrialSteps = Generator[TrialStep, bool, None]
# A schedule is given the data's shape, and a function that reads its regression targets.
Schedule = Callable[[DataShape, Callable[[], Doubles]], TrialSteps]


class Outcome(NamedTuple):
    settings: dict[str, float]
    figure: float  # It is the accuracy, the micro F1 or the mean squared error, over all the folds.
    converged: bool


def one_trial(shape: DataShape, targets: Callable[[], Doubles]) -> TrialSteps:
    yield TrialStep({}, False)


def cost_schedule(
    learner: Linear,
    first: float | None,
    widest: float | None,
    shape: DataShape,
    targets: Callable[[], Doubles],
) -> TrialSteps:
    """Schedules LIBLINEAR's search. `first` is the least C, and `widest` the greatest epsilon."""
    longest = shape.magnitudes.longest + learner.bias**2
    if learner.task != "regression":
        curvature = 1 if learner.traits.logistic else 2
        yield from _doubling(learner, first, 1 / (curvature * shape.examples * longest))
        return
    sizes = np.abs(targets())
    spacing = float(sizes.max()) / _EPSILONS
    steps = min(int(widest / spacing) + 1, _EPSILONS) if widest and spacing else _EPSILONS
    for step in reversed(range(steps if spacing else 1)):
        loss = float((np.maximum(sizes - step * spacing, 0) ** 2).sum())
        least = 0.01 * loss / (8 * float(sizes.sum()) ** 2 * longest) if loss else math.inf
        yield from _doubling(learner, first, least, epsilon=step * spacing)


def _doubling(learner: Linear, first: float | None, least: float, **others: float) -> TrialSteps:
    most = MOST_COST[learner.task]
    least = min(max(least, _LEAST_COST), most)
    cost = min(first or 2.0 ** math.floor(math.log2(least)), most)
    still, warm = 0, False
    while cost <= most and still < _STILL_TRIALS:
        moved = yield TrialStep({"C": cost, **others}, warm)
        still = 0 if moved and warm else still + 1
        cost, warm = 2 * cost, True
