"""Turns a classifier's scores into probabilities, by a map that is fitted on held-out examples.

With one label an example, that is temperature scaling (Guo et al., 2017). Each label also gets an
offset if the examples show that they need one, as they do when a class is rare or weighted. With
several labels, each has a sigmoid (Platt, 1999), and all share one slope.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from chares.learners.data.model_file import StoredModel
from chares.learners.data.store import Json
from chares.native.arrays import Doubles

FIELD = "calibration"
_OFFSET_PRIOR = 0.25  # This is the precision of a normal prior on each offset.
MOST_OFFSETS = 300  # The Newton step of a softmax costs the square of this for each example.
_MOST_STEPS, _TOLERANCE, _LEAST_SLOPE = 50, 1e-4, 1e-6


@dataclass(frozen=True)
class Calibration:
    slope: float
    offsets: list[float]

    def probabilities(self, scores: NDArray[np.floating], multiple: bool) -> Doubles:
        return np.exp(_log_probabilities(self.logits(scores), multiple))

    def logits(self, scores: NDArray[np.floating]) -> Doubles:
        return self.slope * scores.astype(np.float64) + self.offsets

    def as_field(self) -> dict[str, Json]:
        return {FIELD: {"slope": self.slope, "offsets": self.offsets}}

    @staticmethod
    def revive(stored: StoredModel, labels: int) -> "Calibration | None":
        if FIELD not in stored.fields:
            return None
        given = replace(stored, fields=stored.field(FIELD, dict))
        slope, offsets = given.field("slope", float), given.items("offsets", float)
        stored.check(slope > 0 and len(offsets) == labels, FIELD)
        return Calibration(slope, offsets)


def calibrate(scores: NDArray[np.floating], truth: Doubles, multiple: bool) -> Calibration:
    """Fits the map. `truth` has the shape of the scores, and is 1 where a label is right."""
    examples, labels = scores.shape
    centred = scores - (0 if multiple else scores.mean(axis=1, keepdims=True, dtype=np.float64))
    spread = math.sqrt(np.mean(np.square(centred, dtype=np.float64))) if examples else 0
    standard = centred.astype(np.float64) / (spread or 1)
    # As in Platt's method, the targets stop short of 0 and 1, so that the slope stays finite.
    doubt = 1 / (examples + 2)
    targets = truth * (1 - doubt * (2 if multiple else 1)) + doubt / (1 if multiple else labels)
    loss, best = _minimise(standard, targets, multiple, np.ones(1))
    if multiple or labels <= MOST_OFFSETS:
        lower, with_offsets = _minimise(standard, targets, multiple, np.append(best, [0] * labels))
        # This is the Bayesian information criterion. Without offsets, the best label is likeliest.
        if multiple or loss - lower > (labels - 1) * math.log(examples + 1) / 2:
            best = with_offsets
    return Calibration(float(best[0]) / (spread or 1), best[1:].tolist() or [0.0] * labels)


def _log_probabilities(logits: Doubles, multiple: bool) -> Doubles:
    if multiple:
        return -np.logaddexp(0, -logits)
    shifted = logits - logits.max(axis=1, keepdims=True)
    logs: Doubles = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return logs


def _minimise(
    scores: Doubles, targets: Doubles, multiple: bool, start: Doubles
) -> tuple[float, Doubles]:
    """Runs Newton's method on the log loss. The parameters are the slope, then any offsets."""

    def evaluate(point: Doubles) -> tuple[float, Doubles]:
        logits = point[0] * scores + (point[1:] if len(point) > 1 else 0)
        logs = _log_probabilities(logits, multiple)
        loss = -np.vdot(targets, logs) - (np.vdot(1 - targets, logs - logits) if multiple else 0)
        return float(loss + _OFFSET_PRIOR * (point[1:] @ point[1:]) / 2), np.exp(logs)

    point, (loss, chances) = start, evaluate(start)
    for _ in range(_MOST_STEPS):
        step = _newton_step(scores, targets, chances, multiple, point[1:])
        # A negative slope would reverse the order of the labels.
        step *= min(1, 0.9 * (point[0] - _LEAST_SLOPE) / step[0]) if step[0] > 0 else 1
        while (found := evaluate(point - step))[0] > loss and np.abs(step).max() > _TOLERANCE:
            step /= 2
        gain, point, (loss, chances) = loss - found[0], point - step, found
        if gain <= _TOLERANCE * loss:
            break
    return loss, point


def _newton_step(
    scores: Doubles, targets: Doubles, chances: Doubles, multiple: bool, offsets: Doubles
) -> Doubles:
    errors, weighted = chances - targets, chances * scores
    # This is the derivative of each probability by the slope.
    slopes = weighted - chances * (weighted if multiple else weighted.sum(axis=1, keepdims=True))
    gradient, curvature = np.vdot(errors, scores), np.vdot(slopes, scores) + 1e-9
    if not len(offsets):
        return np.array([gradient / curvature])
    # The offsets are eliminated first, since with several labels their own block is diagonal.
    cross, gradients = slopes.sum(axis=0), errors.sum(axis=0) + _OFFSET_PRIOR * offsets
    diagonal, sides = chances.sum(axis=0) + _OFFSET_PRIOR, np.stack([gradients, cross], axis=1)
    if multiple:
        solved = sides / (diagonal - np.square(chances).sum(axis=0))[:, None]
    else:
        solved = np.linalg.solve(np.diag(diagonal) - chances.T @ chances, sides)
    slope = (gradient - cross @ solved[:, 0]) / max(curvature - cross @ solved[:, 1], 1e-9)
    return np.append(slope, solved[:, 0] - slope * solved[:, 1])
