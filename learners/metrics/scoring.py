"""Scores a model on a part of the data, and puts the parts together, for labels or numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.learners.data.blocks import Labels
from chares.learners.linear.model import LinearModel
from chares.learners.metrics.confusion import Confusion, Scores, confusion
from chares.learners.metrics.errors import Deviations, Errors, deviations
from chares.native.arrays import Rows

Part = Confusion | Deviations
Figures = Scores | Errors


def score(model: LinearModel, rows: Rows, truth: Labels | NDArray[np.floating] | None) -> Part:
    assert truth is not None
    if isinstance(truth, Labels):
        return confusion(truth, model.labels, model.scores(rows).argmax(axis=1))
    return deviations(truth, model.scores(rows)[:, 0])


def figures_of(parts: Sequence[Any]) -> Figures:
    return Errors.of(parts) if isinstance(parts[0], Deviations) else Scores.of(parts)


def figures_from_json(fields: dict[str, Any]) -> Figures:
    return Scores.from_json(fields) if "accuracy" in fields else Errors(**fields)
