"""Solves a problem on one shard in memory, with no chares, and with the bits of `Chain` or `Sum`.

Each function yields between kernel calls, and returns the solution and its status.
"""

import types
from collections.abc import Generator
from typing import Any

from chares.learners.data.shards import Shard
from chares.learners.strategies.chain import SingleShardTopology
from chares.learners.strategies.momentum import Momentum
from chares.learners.strategies.shard_worker import check_finite
from chares.learners.strategies.sharded_problems import (
    Pass,
    PassSettings,
    SolverStatus,
    SumProblem,
    SweepProblem,
)
from chares.learners.strategies.stopping import GapSolver
from chares.native.arrays import Floats, Ints


def solve_by_sweeps(
    problem: SweepProblem, shard: Shard, rows: Ints, seed: int, most_passes: int
) -> Generator[None, None, tuple[Floats, SolverStatus]]:
    worker, status = _Worker(problem, shard, rows, seed), SolverStatus()
    solver = GapSolver(SingleShardTopology(worker, may_use_momentum=True), problem.tolerance)
    while not status.stopped:
        status, _ = yield from solver.advance(status, most_passes).__await__()
        yield
    return problem.solution(worker.momentum.weights, [worker.local.local_result()]), status


def solve_by_sums(
    problem: SumProblem, shard: Shard, rows: Ints, seed: int, most_passes: int
) -> Generator[None, None, tuple[Floats, SolverStatus]]:
    local, optimiser = problem.open(shard, rows, seed, None), problem.optimiser(None)
    status = SolverStatus()
    while not status.stopped and status.passes < most_passes:
        optimiser.advance((yield from local.partial_sum(optimiser.query())), status)
        check_finite(status.objective)
        status.passes += 1
        yield
    return optimiser.solution(), status


class _Worker:
    """Stands in for the proxy of a `ChainWorker`. Awaiting a call runs the pass here."""

    def __init__(self, problem: SweepProblem, shard: Shard, rows: Ints, seed: int) -> None:
        self.local = problem.open(shard, rows, seed, None)
        self.momentum = Momentum(problem, enabled=True)

    @types.coroutine
    def visit(self, settings: PassSettings | None) -> Pass:
        weights, local = self.momentum.weights, self.local
        return (yield from local.sweep(weights, settings) if settings else local.measure(weights))

    async def sweep_with_momentum(self) -> Any:
        statistics = await self.visit(PassSettings(momentum=self.momentum.extrapolate()))
        self.momentum.update(self.momentum.weights, statistics)
        return statistics
