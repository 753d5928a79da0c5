"""The online learners. docs/online.md has their rules."""

import math
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from chares import InputError
from chares.learners.online.problem import OnlineProblem
from chares.learners.protocols import Shape, Strategy, Task, Traits
from chares.learners.spec.grid import Tunable
from chares.learners.spec.multilabel import members
from chares.learners.spec.settings import real_number
from chares.learners.strategies.chain import Chain
from chares.learners.strategies.merge import Average
from chares.learners.strategies.worker import fewest_shards
from chares.native.arrays import Floats, Rows, offsets_of
from chares.native.online import Step
from chares.native.online.table import Table

_RANGES = {
    "rate": (1e-9, 1e6),
    "margin": (0, 1e9),
    "dropout": (0, 0.95),
    "C": (1e-9, 1e9),
    "epsilon": (0, 1e12),
    "l2": (0, 1e3),
    "smoothing": (1e-9, 1e9),
}
_LABELS: tuple[Task, ...] = "classification", "multilabel"


class Online(Tunable, ABC):
    """A subclass is a frozen dataclass."""

    tasks: ClassVar[tuple[Task, ...]] = _LABELS
    averages: ClassVar[bool] = False
    is_structured: ClassVar[bool] = False  # in a tagger, it learns from its own decoding
    epochs: ClassVar[int] = 10

    @abstractmethod
    def step(self, problem: OnlineProblem, passes: float, among: float) -> Step:
        """After so many passes, on one `among` several shards whose changes are averaged."""

    def __post_init__(self) -> None:
        for name in _RANGES.keys() & vars(self).keys():
            if (value := getattr(self, name)) is not None or name != "margin":
                checked = real_number(f"{type(self).__name__}'s {name}", value, *_RANGES[name])
                object.__setattr__(self, name, checked)

    @property
    def traits(self) -> Traits:
        return Traits("classification", "sweeps", "loss", more_tasks=self.tasks, epochs=self.epochs)

    @property
    def decay(self) -> float:
        """The share of the weights that an example takes away, at a rate of 1."""
        return 0.0

    def default_strategy(self, shape: Shape) -> Strategy:
        """Averaging learns less in a pass, so it is only for data that fills several shards."""
        return Average() if fewest_shards(shape) > 1 else Chain()

    def problems(self, shape: Shape) -> list[Any]:
        classes, sets = shape.classes, None
        if shape.task == "multilabel":
            numbers = {label: at for at, label in enumerate(classes)}
            lists = [[numbers[each] for each in members(label)] for label in shape.labels]
            ids = np.array([number for each in lists for number in each], np.int32)
            sets = Rows(offsets_of(list(map(len, lists))), ids, None)
        length = 1 + shape.magnitudes.total / shape.examples
        decoder = shape.decoder if self.is_structured else None
        return [OnlineProblem(self, shape.features, len(classes) or 1, length, sets, decoder)]

    def finished(self, table: Table, problem: OnlineProblem) -> Table:
        return table

    def assemble(self, solutions: list[Any], shape: Shape) -> tuple[Floats, Floats]:
        weights = solutions[0].dense(len(shape.classes) or 1)
        return weights[:-1], weights[-1]

    def doubts(self, shape: Shape) -> list[str]:
        if shape.magnitudes.largest <= 100:
            return []
        return [
            f"the features look unscaled, as the largest value is {shape.magnitudes.largest:g}. "
            "The model can then be poor; scale them to about -1 to 1"
        ]

    def faults(self, weights: Floats, shape: Shape) -> list[str]:
        if not np.isfinite(weights).all():
            raise InputError("training overflowed; scale the real features, or lower the rate")
        return []

    def successor(self) -> None:
        return None

    def divide(self, solutions: list[Floats], shape: Shape) -> list[Floats]:
        return solutions


@dataclass(frozen=True, kw_only=True)
class Perceptron(Online):
    """Learns from each example that the right label fails to win by more than `margin`.

    `dropout` is the chance that a feature of a training example is passed over.
    """

    is_structured = True
    margin: float | None = 0.0
    dropout: float = 0.0

    def step(self, problem: OnlineProblem, passes: float, among: float) -> Step:
        margin = problem.length if self.margin is None else self.margin
        return Step("mistake", 1, margin, self.dropout)


@dataclass(frozen=True, kw_only=True)
class AveragedPerceptron(Perceptron):
    """Keeps the mean of the weights over all of training. By default, the margin is an example's
    mean squared length: about as much as one update adds to its score."""

    averages = True
    margin: float | None = None


@dataclass(frozen=True, kw_only=True)
class Winnow(Online):
    """Balanced Winnow: a mistake multiplies each feature's two weights by e^±rate."""

    averages = True
    rate: float = 0.1
    margin: float = 1.0

    def step(self, problem: OnlineProblem, passes: float, among: float) -> Step:
        return Step("factor", self.rate, self.margin)


@dataclass(frozen=True)
class PassiveAggressive(Online):
    """PA-I: the least step, of at most `C`, that wins by 1 or comes within `epsilon`."""

    tasks, averages = (*_LABELS, "regression"), True
    C: float = 1.0
    _: KW_ONLY
    epsilon: float = 0.1

    def step(self, problem: OnlineProblem, passes: float, among: float) -> Step:
        is_regression = problem.classes == 1 and problem.sets is None
        return Step("distance", self.C, self.epsilon if is_regression else 1)


@dataclass(frozen=True, kw_only=True)
class LinearSGD(Online):
    """Stochastic gradient descent on each class against the rest, or on the squared error.

    The step is `rate` over an example's mean squared length, and falls with the root of time.
    """

    tasks, averages = (*_LABELS, "regression"), True
    loss: str = "logistic"
    rate: float = 4.0
    l2: float = 1e-6

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.loss not in ("logistic", "hinge"):
            raise InputError(f"LinearSGD's loss is 'logistic' or 'hinge', not {self.loss!r}")

    @property
    def traits(self) -> Traits:
        return replace(super().traits, logistic=self.loss == "logistic")

    @property
    def decay(self) -> float:
        return self.l2

    def step(self, problem: OnlineProblem, passes: float, among: float) -> Step:
        rate = self.rate / problem.length / math.sqrt(1 + passes)
        if problem.classes == 1 and problem.sets is None:
            return Step("square", rate / 16)  # its curvature is 8 times the logistic loss's
        return Step(self.loss, rate, 1)


@dataclass(frozen=True, kw_only=True)
class NaiveBayes(Online):
    """Multinomial naive Bayes, which counts in one pass, and gives the same model on any shards."""

    epochs = 1
    smoothing: float = 1.0

    def step(self, problem: OnlineProblem, passes: float, among: float) -> Step:
        return Step("count", 0 if passes >= 1 else among)

    def finished(self, table: Table, problem: OnlineProblem) -> Table:
        """The counts have a column for each class, and then one for all the examples."""
        counts, classes = table.weights[1:].astype(np.float64), problem.classes
        if counts.min(initial=0) < 0:
            raise InputError("NaiveBayes counts features, so their values cannot be negative")
        bias, own = table.slots[-1] - 1, counts[:, :classes]
        logs = self._logs(own, bias)
        if problem.sets is not None:
            logs -= self._logs(np.maximum(counts[:, classes, None] - own, 0), bias)
        else:  # which changes no answer, and shows the features that tell the classes apart
            logs -= logs.mean(axis=1, keepdims=True)
        table.weights[1:] = 0
        table.weights[1:, :classes] = logs
        return table

    def _logs(self, counts: Any, bias: int) -> Any:
        """Of each feature's chance in each class, and in the bias's row, of the class's own."""
        totals = counts.sum(axis=0) - counts[bias] + self.smoothing * max(len(counts) - 1, 1)
        logs = np.log(counts + self.smoothing) - np.log(totals)
        logs[bias] = np.log(np.maximum(counts[bias], 1e-9))
        return logs
