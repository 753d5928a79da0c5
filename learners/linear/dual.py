"""Dual coordinate descent over one shard. native/linear/lanes/dual.h has the mathematics.

Shrinking follows LIBLINEAR: an example is left out if it is at a bound and its gradient is large
beside the last pass's projected gradients. It returns at the next measurement of every example.

To continue from the weights w₀, it starts there with every α at 0. The steps and the gap are then
those of the penalty |w - w₀|² / 2, whose dual objective is dual_sum - |w|² / 2 + |w₀|² / 2.
"""

import functools
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from chares import saved_as
from chares.learners.data.shards import Shard
from chares.learners.linear.objective import Objective, row_work, slices
from chares.learners.strategies.sharded_problems import Pass, PassSettings, PassStatistics
from chares.native import linear
from chares.native.arrays import Doubles, Floats, Ints, aligned_copy, aligned_room, aligned_zeros
from chares.native.linear.descent import Dual, PassStats, shrinking_bounds

_REFINED_GAP = 0.01  # Refining leaves this share of a pass's gap.
# Refining may visit this many support vectors for each row of the shard.
_VISITS_ALONE, _VISITS_IN_LANES = 2, 8
_FEWEST_ROUNDS, _MOST_ROUNDS = 8, 100
_TURN_WORK = 3_000_000  # Refining lets its rank answer others after this many non-zeros.


@saved_as("chares:DualProblem")
@dataclass(frozen=True)
class DualProblem:
    objective: Objective
    tolerance: float

    def first_weights(self) -> Floats:
        return self.objective.origin()

    def open(self, shard: Shard, rows: Ints, seed: int, state: "DualState | None") -> "DualSweep":
        return DualSweep(self, shard, rows, seed, state)

    def dual_objective(self, weights: Floats, statistics: PassStatistics) -> Doubles | None:
        """Leaves out the constant that comes from any starting weights."""
        return statistics.partial_dual - self.penalty(weights)

    def penalty(self, weights: Floats) -> Doubles:
        outputs = self.objective.outputs
        columns = weights.reshape(-1, 1) if outputs == 1 else weights
        return linear.column_moments(columns)[1, :outputs] / 2

    def solution(self, weights: Floats, owned: list[None]) -> Floats:
        return weights[: self.objective.features + 1, : self.objective.columns]


@saved_as("chares:DualState")
@dataclass
class DualState:
    alpha: Floats
    active: Ints
    bounds: tuple[Floats, Floats]  # An example is shrunk if its gradient is beyond these.
    dual_sum: Doubles  # It is this shard's part of the dual objective, without the penalty.
    passes: int = 0
    previous: Floats | None = None  # It is alpha one pass ago, once there is momentum.


class DualSweep:
    refines = True

    def __init__(
        self, problem: DualProblem, shard: Shard, rows: Ints, seed: int, state: DualState | None
    ) -> None:
        objective = problem.objective
        if state is None:
            alpha = aligned_zeros((len(shard.rows), objective.width))
            bounds = shrinking_bounds(objective.outputs)
            state = DualState(alpha, rows.copy(), bounds, np.zeros(objective.outputs))
        else:
            state.alpha = aligned_copy(state.alpha)
        self.state, self.problem = state, problem
        self.shard, self.rows, self._seed = shard, rows, seed
        self._row_work = row_work(shard.rows) * max(objective.width // 16, 1)
        self._norms = linear.squared_norms(shard.rows) + np.float32(objective.bias**2)
        self._examples = objective.bind(shard)
        self._kernel = self._bind()
        self._start_margins = _start_margins(objective, shard) if objective.start else None

    def sweep(self, weights: Floats, share: PassSettings) -> Pass:
        state = self.state
        work = len(state.active) * self._row_work
        if share.momentum is not None:
            if state.previous is None:
                state.previous = aligned_copy(state.alpha)
                self._kernel = self._bind()
            linear.extrapolate(state.alpha, state.previous, share.momentum)
            work += state.alpha.size // 16
        linear.shuffle(state.active, self._seed, self.shard.number, state.passes)
        self._kernel.begin(*state.bounds, share.coupling, share.keep)
        found = yield from self._visit(weights, state.active, descend=True)
        state.passes += 1
        state.dual_sum = state.dual_sum + found.gain
        work += yield from self._refine(weights, found.gap)
        estimate = self._estimate_objective()
        return PassStatistics(estimate, found.gap, estimate, state.dual_sum, work)

    def measure(self, weights: Floats) -> Pass:
        self._kernel.begin(*self.state.bounds)
        found = yield from self._visit(weights, self.rows.copy(), descend=False)
        objective = found.loss
        if self.shard.number == 0:  # The penalty must be counted only once.
            whole = self.problem.objective
            objective += self.problem.penalty(weights - whole.origin() if whole.start else weights)
        work = len(self.rows) * self._row_work
        return PassStatistics(objective, found.gap, objective, self.state.dual_sum, work)

    def local_result(self) -> None:
        vars(self).pop("_room", None)  # The copy of the solution can then have its pages.

    def _estimate_objective(self) -> Doubles:
        """Returns a low estimate of this shard's part of the objective.

        At the optimum, the dual sum less α times the starting margins is the objective plus the
        penalty, and so at most twice the objective.
        """
        total = self.state.dual_sum
        if self._start_margins is not None:
            lanes = np.einsum("ij,ij->j", self.state.alpha, self._start_margins, dtype=np.float64)
            total = total - (lanes.sum() if len(total) == 1 else lanes[: len(total)])
        return total / 2

    def _refine(self, weights: Floats, gaps: Doubles) -> Generator[None, None, int]:
        """Refines a lone shard's solution. With several, so close a fit to one would be wasted."""
        state, objective = self.state, self.problem.objective
        is_sparse = self.refines and objective.loss in ("hinge", "squared_hinge")
        if self.shard.shards > 1 or not is_sparse:
            return 0
        enough = self.problem.tolerance * self._estimate_objective()
        wanted = np.where(gaps > enough / 2, np.maximum(enough / 5, _REFINED_GAP * gaps), np.inf)
        seed = self._seed ^ state.passes
        gains, work = yield from refine_support(
            objective, self.shard, self._norms, weights, state.alpha, wanted, seed, self._room
        )
        state.dual_sum = state.dual_sum + gains
        return work

    @functools.cached_property
    def _room(self) -> Floats:
        """Refining copies columns here. It is kept, since fresh pages cost more than the copy."""
        objective = self.problem.objective
        rows = objective.features + 1 + len(self.shard.rows)
        return aligned_room((objective.outputs * rows if objective.width > 1 else 0,))

    def _bind(self) -> Dual:
        state = self.state
        previous = state.alpha if state.previous is None else state.previous
        return Dual(self._examples, self._norms, state.alpha, previous)

    def _visit(
        self, weights: Floats, order: Ints, *, descend: bool
    ) -> Generator[None, None, PassStats]:
        kept: list[Ints] = []
        for rows in slices(order, self._row_work):
            if kept:
                yield
            kept.append(self._kernel.visit(weights, rows, descend=descend))
        found = self._kernel.stats.take()
        self.state.active = np.concatenate(kept)
        self.state.bounds = shrinking_bounds(len(found.gap), found)
        return found


def _start_margins(objective: Objective, shard: Shard) -> Floats:
    """Returns each example's scores under the starting weights, with the signs that α has."""
    origin = objective.origin()
    scores = linear.scores(shard.rows, origin[:-1], origin[-1] * np.float32(objective.bias))
    if shard.labels is None or objective.loss == "joint_hinge":
        return scores
    masks = shard.lane_masks(range(objective.first_class, objective.first_class + objective.width))
    return np.where(masks[:, None] >> np.arange(objective.width) & 1, scores, -scores)


def refine_support(
    objective: Objective,
    shard: Shard,
    norms: Floats,
    weights: Floats,
    alpha: Floats,
    wanted: Doubles,
    seed: int,
    room: Floats,
) -> Generator[None, None, tuple[Doubles, int]]:
    """Makes extra passes for each class alone, over only its support vectors.

    Where those are few, most of a full pass is spent on rows and lanes that stay at 0. One class's
    weights and support vectors also fit in the cache, where those of all the lanes do not.

    It lowers each output's gap to `wanted`, unless that is infinite. It returns the gain in each
    output's dual sum, and the work done.
    """
    gains, work, outputs = np.zeros(objective.outputs), 0, np.flatnonzero(wanted < np.inf).tolist()
    support = int(np.count_nonzero(alpha != 0)) * len(outputs) // objective.outputs
    visits = len(alpha) * (_VISITS_ALONE if objective.width == 1 else _VISITS_IN_LANES)
    rounds = min(visits // max(support, 1), _MOST_ROUNDS)
    if not outputs or rounds < _FEWEST_ROUNDS:
        return gains, work

    columns = _split(weights, outputs, room)
    alphas = _split(alpha, outputs, room[columns.size :])
    unbroken, each_row = 0, row_work(shard.rows)
    for output, own_weights, own_alpha in zip(outputs, columns, alphas, strict=True):
        kernel = Dual(objective.alone(output).bind(shard), norms, own_alpha, own_alpha)
        order, at_once = np.flatnonzero(own_alpha != 0).astype(np.int32), _TURN_WORK // each_row + 1
        gains[output], visited = yield from kernel.repeat(
            own_weights, order, (seed, output), rounds, wanted[output], at_once
        )
        work, unbroken = work + visited * each_row, unbroken + visited
        if unbroken >= at_once:
            unbroken = 0
            yield
    _join(weights, outputs, columns)
    _join(alpha, outputs, alphas)
    return gains, work // (1 if objective.width == 1 else 4)


def _split(table: Floats, outputs: list[int], room: Floats) -> Floats:
    if table.shape[1] == 1:
        return table[None]
    columns = room[: len(outputs) * len(table)].reshape(len(outputs), len(table), 1)
    linear.copy_columns(columns, table, outputs)
    return columns


def _join(table: Floats, outputs: list[int], columns: Floats) -> None:
    if table.shape[1] > 1:  # Otherwise `_split` gave a view.
        linear.copy_columns(columns, table, outputs, back=True)
