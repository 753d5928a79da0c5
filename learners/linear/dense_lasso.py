"""Minimises an L1 penalty plus a smooth loss on small data, by exact proximal Newton steps.

Coordinate descent crawls where columns are nearly parallel, as raw measurements are, and the norm
of the gradient then says little about any but the largest columns. These steps use a dense Hessian,
and go on until the duality gap is small too. They need all the columns in one shard.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from chares import saved_as
from chares.learners.data.shards import Shard
from chares.learners.linear.lasso import (
    LassoProblem,
    LassoState,
    LassoSweep,
    bound_examples,
    column_penalties,
)
from chares.learners.strategies.sharded_problems import (
    DataShape,
    Pass,
    PassSettings,
    PassStatistics,
    Sweeper,
)
from chares.native.arrays import Doubles, Floats, Ints
from chares.native.linear import squared_norms
from chares.native.linear.dense_lasso import DenseLasso, Measurement

# These keep a step to tens of milliseconds. Its work is the examples times the squared weights.
_MOST_WEIGHTS, _MOST_WORK, _MOST_NONZEROS = 600, 1e9, 2e6
_WORK_A_NONZERO = 2000  # Coordinate descent is quicker than steps that have more work than this.
_UNSCALED = 10  # A value over this looks unscaled.
_COMMON = 0.1  # A measurement is not 0 in at least this share of the examples.
_FEW_FEATURES, _TINY_TABLE = 100, 200_000  # On so little, exact steps are quicker at any scale.


def most_dense_weights(shape: DataShape) -> int:
    """Returns how many of an output's weights may leave 0 under exact steps. With 0, take none.

    The optimum needs no more weights than there are examples. If that many would be too slow, the
    steps are still worth a try on raw measurements, where the penalty often keeps only a few.
    """
    examples, features, sizes = shape.examples, shape.features, shape.magnitudes
    if features <= _FEW_FEATURES and examples * features <= _TINY_TABLE:
        return features + 1
    if sizes.largest <= _UNSCALED or shape.nonzeros > _MOST_NONZEROS:
        return 0
    affordable = math.sqrt(min(_MOST_WORK, _WORK_A_NONZERO * shape.nonzeros) / examples)
    if min(features, examples) <= min(affordable, _MOST_WEIGHTS):
        return features + 1
    is_raw = sizes.total >= _UNSCALED**2 * shape.nonzeros
    return min(int(affordable), _FEW_FEATURES) if is_raw else 0


@saved_as("chares:DenseLassoState")
@dataclass
class DenseLassoState:
    weights: Doubles  # Its shape is [outputs, columns].
    reaches: Doubles  # Each output has one, for the kernel.
    scales: list[float]  # Each output's subgradient is relative to this.
    descent: LassoState | None = None  # It is set once coordinate descent has taken over.


@saved_as("chares:DenseLassoProblem")
@dataclass(frozen=True)
class DenseLassoProblem(LassoProblem):
    most_weights: int  # If an output needs more than these, coordinate descent starts afresh.

    def open(
        self, shard: Shard, rows: Ints, seed: int, state: DenseLassoState | LassoState | None
    ) -> Sweeper:
        descent = functools.partial(LassoSweep, self, shard, rows, seed)
        if isinstance(state, LassoState) or (state is None and not self._suits(shard)):
            return descent(state)
        weights = np.zeros((self.objective.outputs, len(shard.rows)))
        state = state or DenseLassoState(weights, np.zeros(len(weights)), [])
        return _WithFallback(DenseLassoSweep(self, shard, rows, state), descent, self.most_weights)

    def _suits(self, shard: Shard) -> bool:
        """If the steps may have to be given up, the heaviest column must look like a measurement,
        and not like the count of a rare word."""
        if shard.shards > 1:
            return False
        if self.most_weights >= len(shard.rows):
            return True
        heaviest = int(squared_norms(shard.rows).argmax())
        start, stop = shard.rows.offsets[heaviest : heaviest + 2].tolist()
        return bool(stop - start >= _COMMON * shard.total)


class _WithFallback:
    """Takes exact steps for as long as the weights are few enough."""

    def __init__(
        self,
        dense: "DenseLassoSweep",
        descent: Callable[[LassoState | None], LassoSweep],
        most_weights: int,
    ) -> None:
        self.state, self._descent, self._most_weights = dense.state, descent, most_weights
        self._sweeper = descent(dense.state.descent) if dense.state.descent else dense

    def sweep(self, margins: Floats, share: PassSettings) -> Pass:
        state, most = self.state, self._most_weights
        may_exceed = state.descent is None and state.weights.shape[1] > most
        if may_exceed and np.count_nonzero(state.weights, axis=1).max() > most:
            self._sweeper = descent = self._descent(None)
            state.descent = descent.state
        return self._sweeper.sweep(margins, share)

    def measure(self, margins: Floats) -> Pass:
        return self._sweeper.measure(margins)

    def local_result(self) -> Floats:
        return self._sweeper.local_result()


class DenseLassoSweep:
    """Each sweep is one step for each output. It leaves the single-precision margins at 0."""

    def __init__(
        self, problem: LassoProblem, shard: Shard, rows: Ints, state: DenseLassoState
    ) -> None:
        objective = problem.objective
        penalties = column_penalties(objective, shard)[: objective.features + bool(objective.bias)]
        examples = bound_examples(objective, shard, rows)
        # Arrays that come from a checkpoint may be read-only.
        state.weights, state.reaches = state.weights.copy(), state.reaches.copy()
        self._kernel = DenseLasso(examples, shard.total, state.weights, state.reaches, penalties)
        self.state, self._problem, self._work = state, problem, len(shard.rows.ids)
        self._solved: dict[int, Measurement] = {}

    def sweep(self, margins: Floats, share: PassSettings) -> Pass:
        return self._visit(descend=True)

    def measure(self, margins: Floats) -> Pass:
        return self._visit(descend=False)

    def local_result(self) -> Floats:
        return self.state.weights.T.astype(np.float32)

    def _visit(self, *, descend: bool) -> Pass:
        kernel, scales, tolerance = self._kernel, self.state.scales, self._problem.tolerance
        objectives, gaps = np.zeros((2, len(self._problem.balance)))
        for output, balance in enumerate(self._problem.balance):
            if output == len(scales):
                scales.append(max(balance * kernel.measure(output).subgradient, 1e-30))
            if output in self._solved:
                found = self._solved[output]
            elif descend:
                found = kernel.step(output, tolerance, tolerance * scales[output])
                if found.is_solved:
                    self._solved[output] = found
                yield
            else:
                found = kernel.measure(output)
            objectives[output] = found.objective
            relative_gap = found.gap / max(found.objective, 1e-30)
            gaps[output] = max(relative_gap, found.subgradient / scales[output])
        return PassStatistics(objectives, gaps, np.ones(len(gaps)), 0 * gaps, self._work)
