"""In a chain, the weights pass from shard to shard. It is solution 1 of Jindal, Roth and Kale."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import chares
from chares.learners.strategies.momentum import Momentum
from chares.learners.strategies.shard_worker import (
    ShardWorker,
    create_workers,
    fewest_shards,
    run_pass,
    writable_copy,
)
from chares.learners.strategies.sharded_problems import (
    Assignment,
    DataShape,
    PassSettings,
    PassStatistics,
    ShardedStrategy,
    Solver,
    Sweeper,
)
from chares.learners.strategies.stopping import MeasuringTopology, solver_over
from chares.learners.strategies.strategy import ChareProxy, ProblemKind
from chares.native.arrays import Floats
from chares.native.linear import shuffle

# A single shard starts to use momentum if each of its first passes did most of a full pass's work.
_PLAIN_PASSES, _MOST_OF_THE_WORK = 8, 0.9


@dataclass(frozen=True, kw_only=True)
class Chain(ShardedStrategy):
    """Runs the serial algorithm: one shard works at a time, so shards spread only the memory.

    Class groups and folds are chains of their own, and those do run at the same time.
    """

    accepts = ProblemKind.EXACT_SWEEP, ProblemKind.ONLINE_SWEEP, ProblemKind.PLAIN_SWEEP
    momentum: bool = True

    def default_shards(self, shape: DataShape, ranks: int, problems: int) -> int:
        return fewest_shards(shape)

    async def start(self, problems: Sequence[Assignment], shards: int | None) -> list[Solver]:
        chains = create_workers(ChainWorker, problems)

        def topology(at: int, each: Assignment) -> MeasuringTopology:
            workers = chains[at]
            if len(workers) == 1:
                return SingleShardTopology(workers[0], self.momentum and each.problem.tolerance > 0)
            # Only one fold's problems count, so that its chains have the offsets of the model's.
            count = sum(other.held_out == each.held_out for other in problems)
            offset = at % count * len(workers) // count
            return RingTopology(workers, Momentum(each.problem, self.momentum), each.seed, offset)

        return [solver_over(topology(at, each), each) for at, each in enumerate(problems)]

    def describe(self) -> str:
        return (
            "Fit → ChainWorker[one shard] → ChainWorker[another] → … → Fit, handing on the weights"
        )


@chares.saved_as("chares:SingleShardRoute")
@dataclass
class SingleShardTopology:
    """With one shard, the weights never leave its worker.

    Momentum prevents shrinking, so it is used only on a problem that would shrink little.
    """

    worker: ChareProxy
    may_use_momentum: bool
    early_work: list[int] = dataclasses.field(default_factory=list)  # The first passes did this.

    async def sweep(self) -> PassStatistics:
        work = self.early_work
        if len(work) == _PLAIN_PASSES and min(work) > _MOST_OF_THE_WORK * work[0]:
            reply = self.worker.sweep_with_momentum()
        else:
            reply = self.worker.visit(PassSettings())
        statistics: PassStatistics = await reply
        if self.may_use_momentum and len(work) < _PLAIN_PASSES:
            work.append(statistics.work)
        return statistics

    async def measure(self) -> PassStatistics:
        statistics: PassStatistics = await self.worker.visit(None)
        return statistics

    async def current_weights(self) -> object:
        return await self.worker.current_weights()

    async def finish(self) -> object:
        solution = await self.worker.solution()
        await self.discard()
        return solution

    async def discard(self) -> None:
        await chares.destroy(self.worker)


@chares.saved_as("chares:RingRoute")
@dataclass
class RingTopology:
    """The weights visit every worker in turn, and come back here between passes."""

    workers: list[ChareProxy]
    momentum: Momentum
    seed: int
    offset: int  # It keeps chains that run at the same time on different ranks.
    passes: int = 0

    async def sweep(self) -> PassStatistics:
        # A fixed order converges several times more slowly, as a fixed order of examples does.
        order = np.arange(len(self.workers), dtype=np.int32)
        shuffle(order, self.seed, len(self.workers), self.passes)
        order = (order + self.offset) % len(order)
        self.passes += 1
        settings = PassSettings(momentum=self.momentum.extrapolate())
        weights, statistics = await self._visit_all([self.workers[at] for at in order], settings)
        self.momentum.update(weights, statistics)
        return statistics

    async def measure(self) -> PassStatistics:
        _, statistics = await self._visit_all(self.workers, None)
        return statistics

    async def current_weights(self) -> Floats:
        return self.momentum.weights

    async def finish(self) -> Floats:
        local_results = await chares.gather(*(worker.local_result() for worker in self.workers))
        await self.discard()
        return self.momentum.finish(local_results)

    async def discard(self) -> None:
        await chares.gather(*map(chares.destroy, self.workers))

    async def _visit_all(
        self, workers: list[ChareProxy], settings: PassSettings | None
    ) -> tuple[Floats, PassStatistics]:
        await workers[0].set_weights(self.momentum.weights)
        successors = [*workers[1:], None]
        first, *rest = [
            await worker.visit(settings, successor)
            for worker, successor in zip(workers, successors, strict=True)
        ]
        weights = await workers[-1].pop_weights()
        statistics = sum(rest, first)
        sending = len(workers) * weights.size // 4
        return weights, dataclasses.replace(statistics, work=statistics.work + sending)


@chares.saved_as("chares:ChainWorker")
class ChainWorker(ShardWorker[Sweeper]):
    def __init__(self, assignments: list[Assignment]) -> None:
        super().__init__(assignments)
        problem, is_alone = self.assignment.problem, len(self.assignment.shards) == 1
        self.weights: Floats | None = problem.first_weights() if is_alone else None
        self.momentum = Momentum(problem, enabled=True)

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        if self.weights is not None:
            self.set_weights(self.weights)

    async def visit(
        self, settings: PassSettings | None, successor: ChareProxy = None
    ) -> PassStatistics:
        """Sweeps or, without settings, measures. Then hands the weights to any successor."""
        weights = self.weights
        assert weights is not None
        steps = self.local.sweep(weights, settings) if settings else self.local.measure(weights)
        statistics = await run_pass(steps)
        if successor is not None:
            await successor.set_weights(self.pop_weights())
        return statistics

    async def sweep_with_momentum(self) -> PassStatistics:
        """Extrapolates the weights and sweeps. Only a chain's sole worker does this itself."""
        self.momentum.current = self.weights
        statistics = await self.visit(PassSettings(momentum=self.momentum.extrapolate()))
        self.momentum.update(self.momentum.weights, statistics)
        self.momentum.current = None  # A checkpoint would otherwise hold the weights twice.
        return statistics

    def set_weights(self, weights: Floats) -> None:
        self.weights = writable_copy(weights)

    def current_weights(self) -> Floats | None:
        return self.weights

    def pop_weights(self) -> Floats:
        weights, self.weights = self.weights, None
        assert weights is not None
        return weights

    def local_result(self) -> object:
        return self.local.local_result()

    def solution(self) -> object:
        return self.assignment.problem.solution(self.pop_weights(), [self.local_result()])
