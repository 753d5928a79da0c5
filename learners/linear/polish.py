"""Extra passes of dual coordinate descent for each class alone, over its support vectors.

Where those are few, most of a full pass is wasted on rows and lanes that will stay at 0. One
class's weights and support vectors also fit in the cache, where all the lanes' do not.
"""

from collections.abc import Generator

import numpy as np

from chares.learners.data.shards import Shard
from chares.learners.linear.objective import Objective, row_work, slices
from chares.native import linear
from chares.native.arrays import Doubles, Floats, aligned_zeros
from chares.native.linear.descent import Dual, shrinking_bounds

# Polishing may visit this many support vectors for each row of the shard.
_VISITS_ALONE, _VISITS_IN_LANES = 2, 8
_FEWEST_ROUNDS, _MOST_ROUNDS = 8, 100
_ROWS_IN_CACHE = 4096


def polish(
    objective: Objective,
    shard: Shard,
    norms: Floats,
    weights: Floats,
    alpha: Floats,
    wanted: Doubles,
    seed: int,
) -> Generator[None, None, tuple[Doubles, int]]:
    """Lowers each output's gap among its support vectors to `wanted`, unless that is infinite.

    Returns the gain in each output's worth, and the work.
    """
    gains, work, outputs = np.zeros(objective.outputs), 0, np.flatnonzero(wanted < np.inf).tolist()
    support = int(np.count_nonzero(alpha != 0)) * len(outputs) // objective.outputs
    visits = len(alpha) * (_VISITS_ALONE if objective.width == 1 else _VISITS_IN_LANES)
    rounds = min(visits // max(support, 1), _MOST_ROUNDS)
    if not outputs or rounds < _FEWEST_ROUNDS:
        return gains, work

    columns, alphas = _split(weights, outputs), _split(alpha, outputs)
    for output, own_weights, own_alpha in zip(outputs, columns, alphas, strict=True):
        kernel = Dual(objective.alone(output).bind(shard), norms, own_alpha, own_alpha)
        order, bounds = np.flatnonzero(own_alpha != 0).astype(np.int32), shrinking_bounds(1)
        for number in range(rounds):
            linear.shuffle(order, seed, output, number)
            work += len(order) * row_work(shard.rows)
            kernel.begin(*bounds)
            kept = []
            for rows in slices(order, row_work(shard.rows)):
                kept.append(kernel.visit(own_weights, rows, descend=True))
                yield
            order, found = np.concatenate(kept), kernel.stats.take()
            gains[output] += found.gain[0]
            bounds = shrinking_bounds(1, found)
            if found.gap[0] <= wanted[output]:
                break
    _join(weights, outputs, columns)
    _join(alpha, outputs, alphas)
    return gains, work // (1 if objective.width == 1 else 4)


def _split(table: Floats, outputs: list[int]) -> Floats:
    if table.shape[1] == 1:
        return table[None]
    columns = aligned_zeros((len(outputs), len(table), 1))
    for start in range(0, len(table), _ROWS_IN_CACHE):
        rows = slice(start, start + _ROWS_IN_CACHE)
        for column, output in zip(columns, outputs, strict=True):
            column[rows, 0] = table[rows, output]
    return columns


def _join(table: Floats, outputs: list[int], columns: Floats) -> None:
    for start in range(0, len(table) if table.shape[1] > 1 else 0, _ROWS_IN_CACHE):
        rows = slice(start, start + _ROWS_IN_CACHE)
        for column, output in zip(columns, outputs, strict=True):
            table[rows, output] = column[rows, 0]
