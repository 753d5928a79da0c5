"""Solution 1 of Jindal, Roth and Kale: the weights pass from shard to shard."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import chares
from chares.learners.strategies.momentum import Momentum
from chares.learners.strategies.shard_worker import (
    ShardWorker,
    create_workers,
    fewest_shards,
    own_copy,
    run_pass,
)
from chares.learners.strategies.sharded_problems import (
    Assignment,
    DataShape,
    PassSettings,
    PassStatistics,
    ShardedStrategy,
    Solver,
)
from chares.learners.strategies.stopping import Topology, solver_over
from chares.learners.strategies.strategy import ProblemKind
from chares.native.arrays import Floats
from chares.native.linear import shuffle

# A lone shard takes up momentum if so many passes have each done this part of the first's work.
_PLAIN_PASSES, _BUSY = 8, 0.9


@dataclass(frozen=True, kw_only=True)
class Chain(ShardedStrategy):
    """The serial algorithm: one shard works at a time, so shards spread memory and not time.

    Class groups and folds are chains of their own, and those do run at the same time.
    """

    accepts = ProblemKind.EXACT_SWEEP, ProblemKind.ONLINE_SWEEP, ProblemKind.PLAIN_SWEEP
    momentum: bool = True

    def default_shards(self, shape: DataShape, ranks: int, problems: int) -> int:
        return fewest_shards(shape)

    async def start(self, problems: Sequence[Assignment], shards: int | None) -> list[Solver]:
        chains = create_workers(ChainWorker, problems)

        def route(at: int, each: Assignment) -> Topology:
            workers = chains[at]
            if len(workers) == 1:
                return SingleShardTopology(workers[0], self.momentum and each.problem.tolerance > 0)
            # Among the problems of one fold, so that each fold's chains turn as the model's do.
            count = sum(other.held_out == each.held_out for other in problems)
            turn = at % count * len(workers) // count
            return RingTopology(workers, Momentum(each.problem, self.momentum), each.seed, turn)

        return [solver_over(route(at, each), each) for at, each in enumerate(problems)]

    def describe(self) -> str:
        return (
            "Fit → ChainWorker[one shard] → ChainWorker[another] → … → Fit, handing on the weights"
        )


@chares.saved_as("chares:SingleShardRoute")
@dataclass
class SingleShardTopology:
    """With one shard, the weights never leave it.

    Momentum keeps examples from resting, so it is only for a problem in which few would.
    """

    worker: Any
    may_use_momentum: bool
    works: list[int] = dataclasses.field(default_factory=list)  # of the first passes

    async def sweep(self) -> PassStatistics:
        uses_momentum = len(self.works) == _PLAIN_PASSES and min(self.works) > _BUSY * self.works[0]
        statistics: PassStatistics = await (
            self.worker.sweep_with_momentum()
            if uses_momentum
            else self.worker.visit(PassSettings())
        )
        if self.may_use_momentum and len(self.works) < _PLAIN_PASSES:
            self.works.append(statistics.work)
        return statistics

    async def measure(self) -> PassStatistics:
        statistics: PassStatistics = await self.worker.visit(None)
        return statistics

    async def peek(self) -> Any:
        return await self.worker.peek()

    async def finish(self) -> Floats:
        weights: Floats = await self.worker.solution()
        await chares.destroy(self.worker)
        return weights

    async def discard(self) -> None:
        await chares.destroy(self.worker)


@chares.saved_as("chares:RingRoute")
@dataclass
class RingTopology:
    workers: list[Any]
    momentum: Momentum
    seed: int
    turn: int  # keeps chains that run at the same time on different ranks
    passes: int = 0

    async def sweep(self) -> PassStatistics:
        # A fixed order converges several times more slowly, as a fixed order of examples does.
        order = np.arange(len(self.workers), dtype=np.int32)
        shuffle(order, self.seed, len(self.workers), self.passes)
        order = (order + self.turn) % len(order)
        self.passes += 1
        share = PassSettings(momentum=self.momentum.leap())
        weights, statistics = await self._go_round([self.workers[at] for at in order], share)
        self.momentum.land(weights, statistics)
        return statistics

    async def measure(self) -> PassStatistics:
        return (await self._go_round(self.workers, None))[1]

    async def peek(self) -> Any:
        return self.momentum.weights

    async def finish(self) -> Floats:
        owned = await chares.gather(*(worker.local_result() for worker in self.workers))
        await chares.gather(*map(chares.destroy, self.workers))
        return self.momentum.finish(owned)

    async def discard(self) -> None:
        await chares.gather(*map(chares.destroy, self.workers))

    async def _go_round(
        self, workers: list[Any], share: PassSettings | None
    ) -> tuple[Floats, PassStatistics]:
        await workers[0].take(self.momentum.weights)
        by_worker = [
            await worker.visit(share, successor)
            for worker, successor in zip(workers, [*workers[1:], None], strict=True)
        ]
        weights, statistics = await workers[-1].give(), sum(by_worker[1:], by_worker[0])
        return weights, dataclasses.replace(
            statistics, work=statistics.work + len(workers) * weights.size // 4
        )


@chares.saved_as("chares:ChainWorker")
class ChainWorker(ShardWorker):
    def __init__(self, assignments: list[Assignment]) -> None:
        super().__init__(assignments)
        alone = len(self.assignment.shards) == 1
        first = self.assignment.problem.first_weights
        self.weights: Floats | None = first() if alone else None
        self.momentum = Momentum(self.assignment.problem, enabled=True)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if state.get("weights") is not None:
            self.take(state["weights"])

    async def visit(self, share: PassSettings | None, successor: Any = None) -> PassStatistics:
        """Sweeps or, without a share, measures. Then hands the weights to the successor, if any."""
        weights = self.weights
        assert weights is not None
        steps = self.part.sweep(weights, share) if share else self.part.measure(weights)
        statistics: PassStatistics = await run_pass(steps)
        if successor is not None:
            await successor.take(self.give())
        return statistics

    async def sweep_with_momentum(self) -> PassStatistics:
        """A sweep with momentum, by the only link."""
        self.momentum.current = self.weights
        statistics = await self.visit(PassSettings(momentum=self.momentum.leap()))
        self.momentum.land(self.momentum.weights, statistics)
        self.momentum.current = None  # or a checkpoint would hold the weights twice
        return statistics

    def take(self, weights: Floats) -> None:
        self.weights = own_copy(weights)

    def peek(self) -> Any:
        return self.weights

    def give(self) -> Floats:
        weights, self.weights = self.weights, None
        assert weights is not None
        return weights

    def solution(self) -> Floats:
        solution: Floats = self.assignment.problem.solution(self.give(), [self.local_result()])
        return solution
