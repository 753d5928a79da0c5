"""The linear learners. docs/linear.md has their objectives, and their names in LIBLINEAR.

Every example gets one more feature of value `bias`, whose weight gives the intercept. With 0 there
is none. Under a dual solver, `tolerance` bounds the objective's relative distance from its optimum.
Under a primal one, it bounds the gradient's norm, relative to that at the start.
"""

import dataclasses
import importlib
import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from chares import saved_as
from chares.learners.data.targets import Scaling, Targets
from chares.learners.linear.base import Linear
from chares.learners.linear.class_weights import (
    ClassWeights,
    label_weights,
)
from chares.learners.linear.objective import Objective
from chares.learners.strategies.sharded_problems import (
    DataShape,
    SweepProblem,
)
from chares.native.arrays import Floats


@saved_as("chares:SVM")
@dataclass(frozen=True)
class SVM(Linear):
    """The linear support vector machine, which sets each class against the rest."""

    C: float = 1.0
    _: KW_ONLY
    loss: str = "squared_hinge"
    penalty: str = "l2"
    solver: str | None = None
    bias: float = 1.0
    penalise_bias: bool = True
    class_weights: ClassWeights = None
    tolerance: float | None = None

    def kernel_loss(self) -> str:
        self._choose("loss", "squared_hinge", "hinge")
        return self.loss


@saved_as("chares:LogisticRegression")
@dataclass(frozen=True)
class LogisticRegression(Linear):
    """Logistic regression of each class against the rest, which gives probabilities."""

    C: float = 1.0
    _: KW_ONLY
    penalty: str = "l2"
    solver: str | None = None
    bias: float = 1.0
    penalise_bias: bool = True
    class_weights: ClassWeights = None
    tolerance: float | None = None

    def kernel_loss(self) -> str:
        return "logistic"


@saved_as("chares:CrammerSinger")
@dataclass(frozen=True)
class CrammerSinger(Linear):
    """The support vector machine that sets the right class against the best of the wrong ones."""

    C: float = 1.0
    _: KW_ONLY
    bias: float = 1.0
    class_weights: ClassWeights = None
    tolerance: float | None = None

    def kernel_loss(self) -> str:
        return "joint_hinge"

    def objectives(self, shape: DataShape) -> list[Objective]:
        """With several labels, each is a problem of two classes, which is the hinge's at 2C."""
        if shape.task == "multilabel":
            hinge = SVM(2 * self.C, loss="hinge", bias=self.bias, class_weights=self.class_weights)
            return hinge.objectives(shape)
        weights = label_weights(self.class_weights, shape.labels)
        return [self.objective(shape, 1, [self.C], [self.C], class_weights=weights)]

    def assemble(self, solutions: list[Floats], shape: DataShape) -> tuple[Floats, Floats]:
        """Keeps one column for two classes, since the classes' weights add up to 0."""
        is_binary = len(shape.labels) == 2 and shape.task != "multilabel"
        return super().assemble([solutions[0][:, 1:]] if is_binary else solutions, shape)


@saved_as("chares:SVR")
@dataclass(frozen=True)
class SVR(Linear):
    """Support vector regression, in which an error of up to `epsilon` costs nothing.

    Without an `epsilon`, that and the scaling of the targets are chosen to suit them.
    """

    task = "regression"
    C: float = 1.0
    _: KW_ONLY
    epsilon: float | None = None
    loss: str = "squared"
    solver: str | None = None
    bias: float = 1.0
    penalise_bias: bool = True
    tolerance: float | None = None

    def kernel_loss(self) -> str:
        self._choose("loss", "squared", "absolute")
        return "squared_tube" if self.loss == "squared" else "tube"

    def objectives(self, shape: DataShape) -> list[Objective]:
        assert self.epsilon is not None
        return [self.objective(shape, self.epsilon, [self.C], [self.C])]

    def for_targets(self, targets: Targets) -> tuple["SVR", Scaling]:
        if self.epsilon is not None:
            return self, Scaling()
        scaling = targets.scaling(centres=bool(self.bias), scales=self.loss == "absolute")
        return dataclasses.replace(self, epsilon=targets.epsilon), scaling

    def data_warnings(self, shape: DataShape) -> list[str]:
        """Also warns of large targets, which a penalised intercept and a small C cannot reach."""
        mean, spread = dataclasses.astuple(Targets.of(shape.magnitudes, shape.examples))
        is_large = self.loss == "absolute" and abs(mean) + spread > 100 * self.C
        if abs(mean) <= 30 * spread and not is_large:
            return super().data_warnings(shape)
        return [
            *super().data_warnings(shape),
            f"the labels look unscaled, with a mean of {mean:g} and a spread of {spread:.3g}. The "
            "model can then be poor; leave epsilon out, and they are scaled for it",
        ]


@saved_as("chares:OneClassSVM")
@dataclass(frozen=True)
class OneClassSVM(Linear):
    """Separates the examples from the origin, leaving out the share `nu` of them as outliers."""

    task = "detection"
    nu: float = 0.5
    _: KW_ONLY
    tolerance: float | None = 1e-5

    def __post_init__(self) -> None:
        super().__post_init__()
        importlib.import_module("chares.learners.linear.one_class")  # Every rank will need it.

    def kernel_loss(self) -> str:
        return "hinge"

    def problems(self, shape: DataShape) -> list[SweepProblem]:
        from chares.learners.linear.one_class import OneClassProblem

        assert self.tolerance is not None
        super().problems(shape)  # This checks the data.
        return [OneClassProblem(self.objectives(shape)[0], self.tolerance, self.nu)]

    def objectives(self, shape: DataShape) -> list[Objective]:
        plain = self.objective(shape, 0, [1.0], [1.0])
        return [dataclasses.replace(plain, bias=_typical_norm(shape))]

    def assemble(self, solutions: list[Floats], shape: DataShape) -> tuple[Floats, Floats]:
        [weights] = solutions
        return weights[:-1], weights[-1] * np.float32(_typical_norm(shape))

    def model_warnings(self, weights: Any, shape: DataShape) -> list[str]:
        if np.linalg.norm(weights) > 0.03 * _typical_norm(shape) * min(self.nu * shape.examples, 1):
            return []
        return [
            "the examples surround the origin, so no plane parts them from it, and the answers "
            "mean nothing; shift the features to be positive, or raise nu"
        ]


def _typical_norm(shape: DataShape) -> float:
    """Returns the bias to use. Less would meet the constraint slowly, and more slow each step."""
    return math.sqrt(shape.magnitudes.total / shape.examples) or 1.0
