"""The base of the linear learners. It checks their settings, and chooses a solver for the data."""

import dataclasses
import importlib
import itertools
import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np

from chares import InputError
from chares.learners.linear.class_weights import (
    ClassWeights,
    checked_class_weights,
    label_weights,
    unknown_label_warnings,
    weights_with_and_without,
)
from chares.learners.linear.dual import DualProblem
from chares.learners.linear.interior import InteriorProblem
from chares.learners.linear.learner import PATIENCE, Learner, Traits, check_norm
from chares.learners.linear.newton import NewtonProblem
from chares.learners.linear.objective import Objective
from chares.learners.linear.start import StartingWeights
from chares.learners.settings import real_number
from chares.learners.strategies.chain import Chain
from chares.learners.strategies.shard_worker import fewest_shards
from chares.learners.strategies.sharded_problems import (
    DataShape,
    ShardedStrategy,
    SumProblem,
    SweepProblem,
    TaskKind,
)
from chares.learners.strategies.strategy import ProblemKind
from chares.learners.strategies.sum_gradients import Sum
from chares.native.arrays import Floats
from chares.native.linear import WIDTHS

# The kernels work in single precision.
_RANGES = {
    "C": (1e-12, 1e12),
    "bias": (0, 1e12),
    "epsilon": (0, 1e12),
    "nu": (1e-9, 1),
    "tolerance": (1e-12, 1e3),
}

_SMOOTH = "squared_hinge", "logistic", "squared_tube"

_ROWS_IN_CACHE = 1 << 17
_DENSE_COLUMN = 1000  # Dense data has this many non-zeros a feature, and at least its square.
# These bound the examples for each feature, the share of non-zeros, and the loss's curvature along
# an example, past which Newton's method has been measured to beat the dual.
_CROWDED, _DENSE, _STIFF, _VERY_STIFF = 10, 0.1, 10, 1000
# The interior-point method factors a matrix of the features, and keeps 96 bytes for each term.
_MOST_EQUATIONS, _MOST_TERMS = 300, 4_000_000
# The hinge's last digits come slowly: on 20 Newsgroups a gap of 0.005 already beats LIBLINEAR's
# default stop, and 0.001 takes nearly twice the passes.
_GAPS = {"hinge": 0.005, "joint_hinge": 0.005, "tube": 0.005}
_GAP, _GRADIENT, _REGRESSION_GRADIENT = 0.001, 0.01, 0.0001


class Linear(Learner):
    """The base of the linear learners. Its defaults stand for the settings that one lacks."""

    task: TaskKind = "classification"
    C: float = 1.0
    bias: float = 0.0
    penalty: str = "l2"
    penalise_bias: bool = True
    solver: str | None = "dual"
    class_weights: ClassWeights = None
    tolerance: float | None = None
    stands_in = False  # It takes a dual solver's place, and keeps its rule on the duality gap.

    @abstractmethod
    def kernel_loss(self) -> str:
        """Returns the name of a `Loss` in native/linear/api.h."""

    def __post_init__(self) -> None:
        self._choose("penalty", "l2", "l1")
        self._choose("solver", None, "dual", "primal")
        smooth = self.kernel_loss() in _SMOOTH
        needs_primal = 'penalty="l1"' if self.penalty == "l1" else "penalise_bias=False"
        wants_primal = self.penalty == "l1" or not self.penalise_bias
        if self.solver is None:
            is_primal = smooth and (wants_primal or self.kernel_loss() != "squared_hinge")
            self._set("solver", "primal" if is_primal else "dual")
        if self.solver == "primal" and not smooth:
            raise self._refusal("this loss has no primal solver; use the squared one")
        if self.solver == "dual" and wants_primal:
            raise self._refusal(
                f'{needs_primal} needs a squared or logistic loss, and solver="primal"'
            )
        if self.tolerance is None:
            self._set("tolerance", self._default_tolerance())
        for name, value in list(vars(self).items()):
            if name in _RANGES and not (name == "epsilon" and value is None):
                self._set(name, self._number(name, value, *_RANGES[name]))
        if not self.penalise_bias and not self.bias:
            raise self._refusal("penalise_bias=False needs a bias above 0")
        if self.class_weights is not None:
            checked = checked_class_weights(self.class_weights, type(self).__name__)
            self._set("class_weights", checked)
        if self.penalty == "l1":
            # Every rank may be sent this solver's classes, and decoding a message never imports.
            importlib.import_module("chares.learners.linear.dense_lasso")
            importlib.import_module("chares.learners.linear.owlqn")

    @property
    def traits(self) -> Traits:
        by_columns, is_dual = self.penalty == "l1", self.solver == "dual" and not self.stands_in
        return Traits(
            self.task,
            ProblemKind.EXACT_SWEEP if is_dual or by_columns else ProblemKind.SUM,
            "duality gap" if is_dual or self.stands_in else "gradient",
            by_columns,
            self.kernel_loss() == "logistic",
            can_start=self.penalty == "l2" and self.task != "detection",
            is_one_vs_rest=self.task == "classification" and self.kernel_loss() != "joint_hinge",
            more_kinds=(ProblemKind.SUM,) if by_columns else (),
        )

    def default_strategy(self, shape: DataShape) -> ShardedStrategy:
        """Never chooses CoCoA: it takes over twice a chain's passes, and so needs many ranks."""
        is_sum = self.traits.kind is ProblemKind.SUM or self._prefers_rows(shape)
        return Sum() if is_sum else Chain()

    def default_shards(self, shape: DataShape) -> int | None:
        """Under the L1 penalty, rows make an even number of shards, for two cores."""
        return 2 * math.ceil(fewest_shards(shape) / 2) if self._prefers_rows(shape) else None

    def problems(self, shape: DataShape) -> Sequence[SweepProblem | SumProblem]:
        assert self.tolerance is not None
        check_norm(shape.magnitudes.longest + self.bias**2, factor=2)
        objectives = self.objectives(shape)
        if self.solver == "dual" and self.stands_in:
            alone = (each.alone(at) for each in objectives for at in range(each.outputs))
            return [InteriorProblem(each, self.tolerance) for each in alone]
        if self.solver == "dual":
            return [DualProblem(each, self.tolerance) for each in objectives]
        if self.penalty == "l2":
            return [
                NewtonProblem(each, self.tolerance, _balance(each, shape), self.stands_in)
                for each in objectives
            ]
        from chares.learners.linear.dense_lasso import DenseLassoProblem, most_dense_weights
        from chares.learners.linear.lasso import LassoProblem

        tolerance, most = self.tolerance, most_dense_weights(shape)
        given = [(each, tolerance, _balance(each, shape), shape.examples) for each in objectives]
        return [DenseLassoProblem(*each, most) if most else LassoProblem(*each) for each in given]

    def problems_under(
        self, strategy: ShardedStrategy, shape: DataShape
    ) -> Sequence[SweepProblem | SumProblem]:
        if self.traits.kind in strategy.accepts:
            return self.problems(shape)
        from chares.learners.linear.owlqn import OrthantProblem

        assert self.tolerance is not None
        check_norm(shape.magnitudes.longest + self.bias**2, factor=2)
        objectives = self.objectives(shape)
        return [OrthantProblem(each, self.tolerance, _balance(each, shape)) for each in objectives]

    def objectives(self, shape: DataShape) -> list[Objective]:
        """Sets each class against the rest.

        As in LIBLINEAR, a dict of weights does not weight a rest of several classes. Balancing
        must, or the largest class would still make up most of every other's negatives.
        """
        if shape.task == "multilabel":
            return self._objectives_of_labels(shape)
        weights, everywhere = label_weights(self.class_weights, shape.labels), None
        if self.class_weights == "balanced" and len(weights) > 2:
            weights, everywhere = [1.0] * len(weights), weights
        costs = [self.C * weight for weight in weights]
        rest = costs[0] if len(costs) == 2 else self.C
        # Two classes are one problem, of the second against the first.
        return [
            self.objective(shape, 1, costs[first : first + size], [rest] * size, first, everywhere)
            for first, size in ([(1, 1)] if len(costs) == 2 else self._class_groups(shape))
        ]

    def _objectives_of_labels(self, shape: DataShape) -> list[Objective]:
        """Sets the examples that have each label against those that lack it."""
        sides = weights_with_and_without(self.class_weights, shape.class_counts, shape.examples)
        have, lack = ([self.C * weight for weight in side] for side in sides)
        return [
            self.objective(shape, 1, have[first : first + size], lack[first : first + size], first)
            for first, size in self._class_groups(shape)
        ]

    def _class_groups(self, shape: DataShape) -> list[tuple[int, int]]:
        classes = len(shape.classes)
        groups, wave = class_groups(classes, self._solves_classes_apart(shape)), shape.wave
        return [each for each in groups if wave is None or wave[0] <= each[0] < wave[1]]

    def objective(
        self,
        shape: DataShape,
        margin: float,
        positive: list[float],
        negative: list[float],
        first_class: int = 0,
        class_weights: list[float] | None = None,
    ) -> Objective:
        sizes = shape.features, self.bias, margin, positive, negative
        options = self.penalise_bias, class_weights, StartingWeights.of(shape)
        return Objective(self.kernel_loss(), *sizes, first_class, *options)

    def assemble(self, solutions: list[Floats], shape: DataShape) -> tuple[Floats, Floats]:
        weights = np.hstack(solutions)
        return weights[:-1], weights[-1] * np.float32(self.bias)

    def data_warnings(self, shape: DataShape) -> list[str]:
        warnings = unknown_label_warnings(self.class_weights, shape.class_counts)
        largest = shape.magnitudes.largest
        length = math.sqrt(shape.magnitudes.total / shape.examples)
        if largest > 1e4 or (largest > 10 and length > 100) or largest < 1e-3:
            warnings.append(
                f"the features look unscaled, as the largest value is {largest:g}. Training can "
                "then be slow, or stop at a poor model; scale them to about -1 to 1"
            )
        return warnings

    def model_warnings(self, weights: Floats | dict[str, Floats], shape: DataShape) -> list[str]:
        if (weights["values"] if isinstance(weights, dict) else weights).any():
            return []
        advice = "raise C, or lower epsilon" if self.task == "regression" else "raise C"
        return [f"every weight is 0, so all answers are the same; {advice}"]

    def fallback(self) -> "Linear | None":
        """Returns Newton's method, for a dual solver is slow on unscaled data or at a large C."""
        if self.solver != "dual" or self.kernel_loss() not in _SMOOTH:
            return None
        primal = self.changed(solver="primal")
        primal._set("stands_in", True)
        return primal

    def first_solver(self, shape: DataShape, most_passes: int) -> "Linear":
        """Passes over the dual solver where that would be slow, for one that uses curvature.

        A coordinate step sees only its own example. If many long examples lie in few dimensions,
        each undoes the steps of the others, and the passes grow with C times their squared length.
        """
        sizes, crowding = shape.magnitudes, shape.examples / (shape.features + 1)
        length = sizes.total / shape.examples + self.bias**2
        stiffness = self.C * (0.25 if self.kernel_loss() == "logistic" else 2) * length
        is_dense = shape.nonzeros >= _DENSE * shape.examples * shape.features
        is_slow = crowding >= _CROWDED and stiffness >= (_STIFF if is_dense else _VERY_STIFF)
        # A few features that dwarf the rest leave, in effect, only a few dimensions.
        is_slow |= crowding >= 1 and sizes.largest**2 >= length and stiffness >= 10 * _VERY_STIFF
        if most_passes <= PATIENCE:
            return self
        if self.kernel_loss() in _SMOOTH:
            return (self.fallback() if is_slow else None) or self
        is_plain = self.kernel_loss() != "joint_hinge" and self.task != "detection"
        terms = shape.examples * max(len(shape.classes), 1)
        fits = shape.features <= _MOST_EQUATIONS and terms <= _MOST_TERMS and not shape.start
        if not (is_plain and fits and (is_slow or stiffness >= _VERY_STIFF)):
            return self
        interior = self.changed()
        interior._set("stands_in", True)
        return interior

    def changed(self, **settings: object) -> Self:
        return dataclasses.replace(self, **settings)

    def split_solutions(self, solutions: list[Floats], shape: DataShape) -> list[Floats]:
        ends = np.cumsum([each.outputs for each in self.objectives(shape)])
        return np.hsplit(np.hstack(solutions), ends[:-1])

    def _prefers_rows(self, shape: DataShape) -> bool:
        """Says whether the L1 penalty is quicker by OWL-QN over rows than by descent over columns.

        Descent is slow once its tables, which have a row for each example, outgrow the cache. In
        one shard it still wins with several classes, or with many more features than examples.
        On dense data, OWL-QN's few passes take less time than the transposition does.
        """
        if self.penalty != "l1":
            return False
        is_long, is_binary = shape.examples > _ROWS_IN_CACHE, len(shape.classes) <= 2
        is_tall = is_long and 2 * shape.examples >= shape.features
        is_dense = shape.nonzeros >= _DENSE_COLUMN * max(shape.features, _DENSE_COLUMN)
        return (is_long and fewest_shards(shape) > 1) or (is_binary and (is_tall or is_dense))

    def _solves_classes_apart(self, shape: DataShape) -> bool:
        """Says whether each class is better solved alone than in SIMD lanes.

        In the primal, each class of the squared hinge soon needs only a few examples of its own.
        Lanes then gain little, and lose if their tables are too large for the cache.
        """
        is_sparse = self.solver == "primal" and self.kernel_loss() == "squared_hinge"
        rows = shape.examples if self.penalty == "l1" else shape.features
        return is_sparse and rows > _ROWS_IN_CACHE

    def _default_tolerance(self) -> float:
        if self.solver == "dual":
            return _GAPS.get(self.kernel_loss(), _GAP)
        return _REGRESSION_GRADIENT if self.task == "regression" else _GRADIENT

    def _choose(self, name: str, *choices: str | None) -> None:
        if (value := getattr(self, name)) not in choices:
            listed = " or ".join(map(repr, filter(None, choices)))
            raise InputError(f"{type(self).__name__}'s {name} is {listed}, not {value!r}")

    def _number(self, name: str, value: object, low: float, high: float) -> float:
        return real_number(f"{type(self).__name__}'s {name}", value, low, high)

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _refusal(self, reason: str) -> InputError:
        return InputError(f"{type(self).__name__}: {reason}")


def class_groups(classes: int, alone: bool = False) -> list[tuple[int, int]]:
    """Returns the first class and the size of each group that shares a row of SIMD lanes.

    Classes that overfill the narrowest vector make at least two groups, for two cores. The rank
    count plays no part, so that it cannot change the model.
    """
    if alone:
        return [(first, 1) for first in range(classes)]
    groups = 1 if classes <= WIDTHS[1] else 2 * math.ceil(classes / (2 * WIDTHS[-1]))
    edges = [classes * group // groups for group in range(groups + 1)]
    return [(first, stop - first) for first, stop in itertools.pairwise(edges)]


def _balance(objective: Objective, shape: DataShape) -> list[float]:
    """Returns the rarer side's share of the examples, so that a rare class does not stop too
    soon."""
    counts = list(shape.class_counts.values())[objective.first_class :][: objective.outputs]
    rarer = [max(min(count, shape.examples - count), 1) for count in counts]
    return [count / shape.examples for count in rarer] or [1.0]
