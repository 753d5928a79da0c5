"""The search for C, and in regression for epsilon, with warm starts.

C doubles from a value too small to matter, until the solutions stand still (Chu, Ho, Tsai, Lin and
Lin, 2015; Hsia and Lin, 2020). The bounds and counts are those of LIBLINEAR's `-C`.
"""

import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np

from chares.learners.classifier.preparation import Prepared
from chares.learners.classifier.searching import TrialSchedule
from chares.learners.data.blocks import open_block

MOST_COST = {"classification": 2.0**10, "regression": 2.0**20}
_LEAST_COST = 2.0**-39  # the learners take nothing less
_STILL_TRIALS, _EPSILONS = 5, 20


def cost_search(
    learner: Any, first: float | None, widest: float | None, data: Prepared
) -> TrialSchedule:
    """`first` is the least C to try, and `widest` the greatest epsilon."""
    longest = data.shape.magnitudes.longest + learner.bias**2
    if learner.task != "regression":
        curvature = 1 if learner.traits.logistic else 2
        yield from _doubling(learner, first, 1 / (curvature * data.shape.examples * longest))
        return
    blocks = (open_block(Path(path)) for path in data.extracted.blocks)
    sizes = np.abs(np.concatenate([each.targets for each in blocks if each.targets is not None]))
    spacing = float(sizes.max()) / _EPSILONS
    steps = min(int(widest / spacing) + 1, _EPSILONS) if widest and spacing else _EPSILONS
    for step in reversed(range(steps if spacing else 1)):
        loss = float((np.maximum(sizes - step * spacing, 0) ** 2).sum())
        least = 0.01 * loss / (8 * float(sizes.sum()) ** 2 * longest) if loss else math.inf
        yield from _doubling(dataclasses.replace(learner, epsilon=step * spacing), first, least)


def _doubling(learner: Any, first: float | None, least: float) -> TrialSchedule:
    most = MOST_COST[learner.task]
    cost = min(first or 2.0 ** math.floor(math.log2(min(max(least, _LEAST_COST), most))), most)
    still, warm = 0, False
    while cost <= most and still < _STILL_TRIALS:
        trial = yield dataclasses.replace(learner, C=cost), warm
        still = 0 if trial.moved and warm else still + 1
        cost, warm = 2 * cost, True
