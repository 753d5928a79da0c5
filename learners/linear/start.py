"""Reads the weights of an earlier model, from which training continues."""

from dataclasses import dataclass

import numpy as np

import chares
from chares.learners.data.store import map_arrays
from chares.learners.data.targets import Scaling
from chares.learners.strategies.sharded_problems import DataShape
from chares.native.arrays import Floats


@chares.saved_as("chares:StartingWeights")
@dataclass(frozen=True)
class StartingWeights:
    """Names the file of `DataShape.start`, so that the weights are neither sent nor saved."""

    path: str
    classes: int
    scaling: Scaling

    @staticmethod
    def of(shape: DataShape) -> "StartingWeights | None":
        if shape.start is None:
            return None
        return StartingWeights(shape.start, len(shape.classes), shape.scaling)

    def write_to(self, table: Floats, first_class: int = 0, bias: float = 1.0) -> None:
        """Fills a table that has a row for each feature and then the bias's, in training's units.

        Its columns are those of the classes from `first_class` on.
        """
        arrays = map_arrays(chares.directory() / self.path)[0]
        intercepts = arrays["intercepts"]
        weights = arrays["weights"].reshape(len(table) - 1, len(intercepts))
        if len(intercepts) < self.classes:  # One column favours the second of two classes.
            weights, intercepts = (np.hstack([0 - each, each]) for each in (weights, intercepts))
        columns = slice(first_class, first_class + table.shape[1])
        table[:-1] = weights[:, columns]
        table[-1] = (intercepts[columns].astype(float) - self.scaling.offset) / bias if bias else 0
        table /= np.float32(self.scaling.scale)
