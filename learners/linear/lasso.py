"""Minimises an L1 penalty plus a smooth loss, by proximal Newton steps over shards of columns.

The roles in the dual solver are swapped: a shard keeps the weights of its own features, and the
examples' margins pass from shard to shard. So the same strategies serve both solvers.
"""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from chares import saved_as
from chares.learners.data.shards import Shard
from chares.learners.linear.objective import Objective, row_work, slices
from chares.learners.strategies.sharded_problems import Pass, PassSettings, PassStatistics, Sweeper
from chares.native.arrays import Doubles, Floats, Ints, aligned_zeros
from chares.native.linear import shuffle
from chares.native.linear.descent import Examples, Lasso, PassStats

# The quadratic model is solved until this much of the subgradient is left, or for so many passes.
_INNER_TOLERANCE, _MOST_INNER_PASSES = 0.2, 20
_MOST_HALVINGS = 20
# The loss is summed from floats, so a step may seem to raise it by this much. The errors of a few
# examples do not average out, and allowing less for them would refuse the last steps for ever.
_NOISE, _NOISE_OF_ONE = 1e-7, 1e-5
_SMALL_GAIN = 0.01
# Far on the wrong side, the logistic loss is steep and straight, and its model would let a rare
# feature's weight run away. So its curvature is taken to be at least this much of its slope.
_LEAST_CURVATURE = 0.03


@saved_as("chares:LassoProblem")
@dataclass(frozen=True)
class LassoProblem:
    objective: Objective
    tolerance: float
    balance: list[float]  # Each output's gradient must meet this share of the tolerance.
    examples: int

    def first_weights(self) -> Floats:
        return aligned_zeros((self.examples, self.objective.width))

    def open(self, shard: Shard, rows: Ints, seed: int, state: "LassoState | None") -> Sweeper:
        return LassoSweep(self, shard, rows, seed, state)

    def dual_objective(self, weights: Floats, statistics: PassStatistics) -> None:
        return None

    def solution(self, weights: Floats, owned: list[Floats]) -> Floats:
        joined = np.empty((self.objective.features + 1, self.objective.outputs), np.float32)
        for number, part in enumerate(owned):
            joined[number :: len(owned)] = part
        joined[-1] /= self.objective.bias or 1
        return joined


@saved_as("chares:LassoState")
@dataclass
class LassoState:
    weights: Floats
    # It is the norm of this shard's part of the gradient at 0.
    first_gradient: Doubles | None = None
    candidates: Ints | None = None  # These columns need a step, if they have just been measured.
    passes: int = 0
    slack: Floats | None = None  # The last descent had it, and so do the visits that only measure.


class LassoSweep:
    def __init__(
        self, problem: LassoProblem, shard: Shard, rows: Ints, seed: int, state: LassoState | None
    ) -> None:
        objective, columns = problem.objective, len(shard.rows)
        self.state = state or LassoState(aligned_zeros((columns, objective.width)))
        self._problem, self._shard, self._seed = problem, shard, seed
        self._columns = np.arange(columns, dtype=np.int32)
        if _has_intercept(objective, shard) and not objective.bias:
            self._columns = self._columns[:-1]
        self._penalties = column_penalties(objective, shard)
        examples = bound_examples(objective, shard, rows)
        self._kernel = Lasso(examples, shard.total, self.state.weights, self._penalties)
        self._work, self._outputs = 0, objective.outputs

    def sweep(self, margins: Floats, share: PassSettings) -> Pass:
        state, kernel = self.state, self._kernel
        yield from self._begin(margins)
        loss = kernel.fit_quadratic(margins)
        if self._problem.objective.loss == "logistic":
            least = _LEAST_CURVATURE * np.abs(kernel.slopes)
            np.maximum(kernel.curvatures, least, out=kernel.curvatures)
        # The loss is convex, so the mean of such steps is sure to be no worse.
        if share.averaged_passes != 1:
            kernel.curvatures *= share.averaged_passes
        order = self._columns.copy() if state.candidates is None else state.candidates
        active, found = yield from self._visit(order, descend=False)
        state.candidates, before = None, state.weights[active]

        order, enough = active.copy(), self._scale() * self._problem.tolerance / 2
        wanted, slack = np.maximum(_INNER_TOLERANCE * found.gap, enough / 10), found.highest
        for _ in range(_MOST_INNER_PASSES):
            shuffle(order, self._seed, self._shard.number, state.passes)
            state.passes += 1
            order, found = yield from self._visit(order, slack, descend=True)
            slack = found.highest
            if (found.gap <= wanted).all():
                break
        fall = yield from self._line_search(margins, active, before, loss, share.averaged_passes)
        # The model's own gap is a guess at the next pass's. But a small gradient can be far from
        # the optimum, so nothing is promised until the steps have also ceased to gain much.
        unsettled = np.maximum(found.gap, 4 * enough)
        return self._statistics(loss, np.where(fall > _SMALL_GAIN, unsettled, found.gap))

    def measure(self, margins: Floats) -> Pass:
        yield from self._begin(margins)
        loss = self._kernel.fit_quadratic(margins)
        self.state.candidates, found = yield from self._visit(self._columns.copy(), descend=False)
        penalty = self._penalty(self._columns, self.state.weights[self._columns])
        objective = loss + penalty if self._shard.number == 0 else penalty  # The loss counts once.
        return self._statistics(objective, found.gap)

    def local_result(self) -> Floats:
        return self.state.weights[:, : self._outputs]

    def _begin(self, margins: Floats) -> Generator[None, None, None]:
        self._work = margins.size
        if self.state.first_gradient is None:
            self._kernel.fit_quadratic(np.zeros_like(margins))
            active, found = yield from self._visit(self._columns.copy(), descend=False)
            self.state.first_gradient = found.gap
            self.state.candidates = None if margins.any() else active

    def _line_search(
        self, margins: Floats, active: Ints, before: Floats, loss: Doubles, among: float
    ) -> Generator[None, None, Doubles]:
        """Takes the quadratic model's step, halved until the true objective falls.

        It returns the relative fall over the step's length, as a short step gains little anywhere.
        """
        kernel, outputs = self._kernel, self._outputs
        changes = self.state.weights[active] - before
        moves, done = aligned_zeros(margins.shape), 0
        for columns in slices(active, self._column_work(active)):
            kernel.add_columns(moves, columns, changes[done : done + len(columns)])
            done += len(columns)
            yield
        moves *= among
        start = loss / among + self._penalty(active, before)
        lengths = np.ones(margins.shape[1], np.float32)
        trial, weights = margins + moves, before + changes
        highest = start * (1 + max(_NOISE, _NOISE_OF_ONE / len(margins) ** 0.5))
        for halvings in range(_MOST_HALVINGS + 1):
            reached = kernel.fit_quadratic(trial) / among + self._penalty(active, weights)
            short = ~(reached <= highest)
            if not short.any():
                break
            lengths[:outputs][short] *= 0.5 if halvings < _MOST_HALVINGS else 0
            trial, weights = margins + lengths * moves, before + lengths * changes
            yield
        margins[...], self.state.weights[active] = trial, weights
        return (1 - reached / np.maximum(start, 1e-30)) / np.maximum(lengths[:outputs], 1e-3)

    def _visit(
        self, order: Ints, slack: Floats | None = None, *, descend: bool
    ) -> Generator[None, None, tuple[Ints, PassStats]]:
        """Visits columns, and returns those not shrunk. Near the optimum, `slack` can be less."""
        if slack is not None:
            self.state.slack = slack / np.float32(self._shard.total)
        room = np.zeros(0, np.float32) if self.state.slack is None else self.state.slack
        kept: list[Ints] = []
        work = self._column_work(order)
        self._work += len(order) * work
        for columns in slices(order, work):
            if kept:
                yield
            kept.append(self._kernel.visit(columns, room, descend=descend))
        return np.concatenate(kept), self._kernel.stats.take()

    def _column_work(self, columns: Ints) -> int:
        """Estimates the work on one of these columns, which are much longer than the average."""
        offsets, sample = self._shard.rows.offsets, columns[:: len(columns) // 4096 + 1]
        lengths = int((offsets[sample + 1] - offsets[sample]).sum())
        return max(lengths // max(len(sample), 1), row_work(self._shard.rows))

    def _penalty(self, columns: Ints, weights: Floats) -> Doubles:
        sizes = np.abs(weights[:, : self._outputs], dtype=np.float64)
        total: Doubles = np.einsum("i,ij->j", self._penalties[columns].astype(np.float64), sizes)
        return total

    def _scale(self) -> Doubles:
        assert self.state.first_gradient is not None
        return self.state.first_gradient * self._problem.balance

    def _statistics(self, objective: Doubles, gap: Doubles) -> PassStatistics:
        return PassStatistics(objective, gap, self._scale(), np.zeros_like(gap), self._work)


def column_penalties(objective: Objective, shard: Shard) -> Floats:
    penalties = np.ones(len(shard.rows), np.float32)
    # The last column is all ones, so its weight is the intercept: the bias times its weight.
    if _has_intercept(objective, shard):
        penalties[-1] = 1 / (objective.bias or 1) if objective.penalise_bias else 0
    return penalties


def bound_examples(objective: Objective, shard: Shard, rows: Ints) -> Examples:
    """Binds a shard of columns, in which the examples other than `rows` have no cost."""
    costs = np.zeros(shard.total, np.float32)
    costs[rows] = 1 if shard.costs is None else shard.costs[rows]
    return objective.bind(shard, costs)


def _has_intercept(objective: Objective, shard: Shard) -> bool:
    return shard.number == objective.features % shard.shards
