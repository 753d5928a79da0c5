"""The linear support vector machine, one class against the rest."""

import itertools
import math
import numbers
from dataclasses import KW_ONLY, dataclass

import numpy as np

from chares import InputError
from chares.learners.linear.dual import DualProblem
from chares.learners.protocols import Shape, Strategy
from chares.learners.strategies.chain import Chain
from chares.native.arrays import Floats
from chares.native.linear import WIDTHS

# The losses, with their default tolerances. The hinge's last digits come slowly: on 20 Newsgroups
# 0.005 already beats LIBLINEAR's default stop, and 0.001 takes nearly twice the passes.
_LOSSES = {"squared_hinge": 0.001, "hinge": 0.005}


@dataclass(frozen=True)
class SVM:
    """Minimises `|w|² / 2 + C · Σ loss` for each class, by dual coordinate descent.

    Every example gets one more feature of value `bias`, whose weight makes the intercept; with 0
    there is none. Training stops when the duality gap proves each class's objective to be within
    `tolerance` of its optimum, relatively: by default 0.001, or 0.005 with the hinge.
    """

    C: float = 1.0
    _: KW_ONLY
    loss: str = "squared_hinge"
    bias: float = 1.0
    tolerance: float | None = None

    def __post_init__(self) -> None:
        if self.loss not in _LOSSES:
            raise InputError(f"SVM's loss is {' or '.join(map(repr, _LOSSES))}, not {self.loss!r}")
        if self.tolerance is None:
            object.__setattr__(self, "tolerance", _LOSSES[self.loss])
        # The kernels work in single precision.
        for name, low, high in [("C", 1e-12, 1e12), ("bias", 0, 1e12), ("tolerance", 1e-7, 1)]:
            value = getattr(self, name)
            if not isinstance(value, numbers.Real) or not low <= float(value) <= high:
                raise InputError(
                    f"SVM's {name} is a number from {low:g} to {high:g}, not {value!r}"
                )
            object.__setattr__(self, name, float(value))

    def default_strategy(self) -> Strategy:
        return Chain()

    def problems(self, shape: Shape) -> list[DualProblem]:
        assert self.tolerance is not None
        squared = self.loss == "squared_hinge"
        return [
            DualProblem(*group, shape.features, self.C, self.bias, squared, self.tolerance)
            for group in class_groups(shape.classes)
        ]

    def assemble(self, solutions: list[Floats]) -> tuple[Floats, Floats]:
        weights = np.hstack(solutions)
        return weights[:-1], weights[-1] * np.float32(self.bias)


def class_groups(classes: int) -> list[tuple[int, int]]:
    """The first class and the size of each group that shares a row of SIMD lanes.

    Two classes are one problem, for the second against the first. More than fill the narrowest
    vector make at least two groups, for two cores. The rank count plays no part, so that it cannot
    change the model.
    """
    if classes == 2:
        return [(1, 1)]
    groups = 1 if classes <= WIDTHS[1] else 2 * math.ceil(classes / (2 * WIDTHS[-1]))
    edges = [classes * group // groups for group in range(groups + 1)]
    return [(first, stop - first) for first, stop in itertools.pairwise(edges)]
