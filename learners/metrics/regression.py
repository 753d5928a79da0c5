"""The metrics of regression, which say how far predicted numbers are from the true ones."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from chares import saved_as
from chares.learners import console
from chares.native.arrays import Doubles


@saved_as("chares:Deviations")
@dataclass(frozen=True)
class ErrorSums:
    """Holds the error sums of some examples. They are centred, so that they keep their digits."""

    count: int
    squared: float
    absolute: float
    means: Doubles  # These are the means of the truth and of the predictions.
    scatter: Doubles  # This is their 2 × 2 scatter matrix.

    def __bool__(self) -> bool:
        return self.count > 0


def error_sums(truth: NDArray[np.floating], predicted: NDArray[np.floating]) -> ErrorSums:
    both = np.array([truth, predicted], np.float64)
    errors, means = np.abs(both[0] - both[1]), both.sum(axis=1) / max(len(truth), 1)
    both -= means[:, None]
    scatter = np.einsum("in,jn->ij", both, both)
    return ErrorSums(len(truth), float((errors**2).sum()), float(errors.sum()), means, scatter)


@saved_as("chares:Errors")
@dataclass(frozen=True)
class RegressionScores:
    examples: int
    mean_squared_error: float
    mean_absolute_error: float
    squared_correlation: float | None  # It is None if the truth or the prediction never varies.
    custom: dict[str, float] = field(default_factory=dict)
    r_squared: float | None = None  # It is None if the truth never varies.

    @staticmethod
    def of(parts: Iterable[ErrorSums]) -> "RegressionScores":
        parts = list(parts)
        count = sum(part.count for part in parts)
        means = np.average([part.means for part in parts], 0, [part.count for part in parts])
        scatter = np.zeros((2, 2))
        for part in parts:
            scatter += part.scatter + part.count * np.outer(part.means - means, part.means - means)
        varies = np.diag(scatter) > 1e-24 * count * means**2
        squared = sum(part.squared for part in parts)
        return RegressionScores(
            count,
            squared / count,
            sum(part.absolute for part in parts) / count,
            float(scatter[0, 1] ** 2 / (scatter[0, 0] * scatter[1, 1])) if varies.all() else None,
            r_squared=float(1 - squared / scatter[0, 0]) if varies[0] else None,
        )

    def __str__(self) -> str:
        shown = [f"mean squared error {self.mean_squared_error:.6g}"]
        shown.append(f"mean absolute error {self.mean_absolute_error:.6g}")
        if self.r_squared is not None:
            shown.append(f"R² {self.r_squared:.4f}")
        if self.squared_correlation is not None:
            shown.append(f"squared correlation {self.squared_correlation:.4f}")
        shown += [f"{name} {value:.4g}" for name, value in self.custom.items()]
        return f"{', '.join(shown)}, on {console.count(self.examples, 'example')}"
