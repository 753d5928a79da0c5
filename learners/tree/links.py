"""Fits the link function, which turns a child's score into its probability, given its parent.

It is Platt's sigmoid with a knot, since the squared hinge crowds the negatives together near -1.
The log-odds therefore rise more steeply below the knot than above it.
"""

import numpy as np

from chares.native.arrays import Doubles
from chares.native.tree import BIN_SCORES

_KNOT = -0.5
# Each bin gets this share of an example that follows a sigmoid of this slope, for small data.
_PRIOR_EXAMPLES, _PRIOR_SLOPE = 0.1, 3.0
_LEAST_SLOPE, _STEPS = 0.5, 30
_LEAST_CHANCE = 1e-7


def fit_link(histogram: Doubles) -> list[float]:
    """Returns the knot, the log-odds there, and the slopes below and above it."""
    prior = 1 / (1 + np.exp(-_PRIOR_SLOPE * BIN_SCORES))
    positives = histogram[1] + _PRIOR_EXAMPLES * prior
    totals, distances = histogram.sum(axis=0) + _PRIOR_EXAMPLES, BIN_SCORES - _KNOT
    design = np.stack([np.ones(len(totals)), distances.clip(max=0), distances.clip(min=0)], axis=1)

    def loss(point: Doubles) -> float:
        log_odds = design @ point
        return float(totals @ np.logaddexp(0, log_odds) - positives @ log_odds)

    point = np.array([_PRIOR_SLOPE * _KNOT, _PRIOR_SLOPE, _PRIOR_SLOPE])
    for _ in range(_STEPS):
        chances = np.exp(-np.logaddexp(0, -design @ point))
        hessian = design.T * (totals * chances * (1 - chances)) @ design
        gradient = design.T @ (totals * chances - positives)
        step = np.linalg.lstsq(hessian, gradient, rcond=None)[0]
        while loss(point - step) > loss(point) and np.abs(step).max() > 1e-6:
            step /= 2
        point -= step
        if np.abs(step).max() < 1e-4:
            break
    return [_KNOT, point[0], *np.maximum(point[1:], _LEAST_SLOPE)]


def scores_for(chances: Doubles, link: list[float]) -> Doubles:
    """Returns the scores that a link turns into these probabilities."""
    knot, at_knot, below, above = link
    chances = chances.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
    rises = np.log(chances / (1 - chances)) - at_knot
    scores: Doubles = knot + rises / np.where(rises < 0, below, above)
    return scores
