"""Every shard makes its pass at once, and their changes to the weights are then merged.

Each shard starts from the same weights, and the weights move by the mean of the shards' changes.
The strategies differ in how a shard allows for the others.
"""

import dataclasses
import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import chares
from chares.learners.strategies.chain import Chain
from chares.learners.strategies.momentum import Momentum
from chares.learners.strategies.shard_worker import (
    ShardWorker,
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
from chares.learners.strategies.stopping import solver_over
from chares.learners.strategies.strategy import ChareProxy, ProblemKind
from chares.native.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class Merge(ShardedStrategy):
    momentum: bool = True

    @abstractmethod
    def pass_settings(self, shards: int) -> PassSettings: ...

    def default_shards(self, shape: DataShape, ranks: int, problems: int) -> int:
        return ranks * math.ceil(fewest_shards(shape) / ranks)

    async def start(self, problems: Sequence[Assignment], shards: int | None) -> list[Solver]:
        count = len(problems[0].shards)
        if count == 1:  # With nothing to merge, every strategy is the serial algorithm.
            return await Chain().start(problems, shards)

        def star(each: Assignment) -> StarTopology:
            workers = chares.create_array(MergeWorker, count, [each])
            momentum = Momentum(each.problem, self.momentum)
            return StarTopology(workers, self.pass_settings(count), momentum)

        return [solver_over(star(each), each) for each in problems]

    def describe(self) -> str:
        return "Fit ⇉ MergeWorker[every shard] ⇉ Fit, broadcasting weights and reducing changes"


class Average(Merge):
    """Each shard works as if alone, and the weights are averaged (Jindal, Roth and Kale, no. 2).

    In that paper, each shard keeps its whole change in α, which solves the SVM with C / shards.
    Here α is averaged along with the weights, so that it solves the problem as stated.
    """

    accepts = ProblemKind.EXACT_SWEEP, ProblemKind.ONLINE_SWEEP, ProblemKind.PLAIN_SWEEP

    def pass_settings(self, shards: int) -> PassSettings:
        return PassSettings(keep=1 / shards)


class CoCoA(Merge):
    """In CoCoA+ (Ma et al., 2015), each shard steps as if all did the same, and the steps add."""

    accepts = (ProblemKind.EXACT_SWEEP,)

    def pass_settings(self, shards: int) -> PassSettings:
        return PassSettings(coupling=shards)


@chares.saved_as("chares:StarRoute")
@dataclass
class StarTopology:
    """The weights are broadcast to every worker, and the workers' changes are reduced."""

    workers: ChareProxy
    settings: PassSettings
    momentum: Momentum

    async def sweep(self) -> PassStatistics:
        settings = dataclasses.replace(self.settings, momentum=self.momentum.extrapolate())
        weights = self.momentum.weights
        reduction = self.workers.sweep.reduce(chares.SUM, weights, settings)
        total: tuple[Floats, PassStatistics] = await reduction
        change, statistics = total
        change /= len(self.workers)
        weights += change
        self.momentum.update(weights, statistics)
        return statistics

    async def measure(self) -> PassStatistics:
        total: PassStatistics = await self.workers.measure.reduce(chares.SUM, self.momentum.weights)
        return total

    async def current_weights(self) -> Floats:
        return self.momentum.weights

    async def finish(self) -> Floats:
        local_results = await self.workers.local_result()
        await self.discard()
        return self.momentum.finish(local_results)

    async def discard(self) -> None:
        await chares.destroy(self.workers)


@chares.saved_as("chares:MergeWorker")
class MergeWorker(ShardWorker[Sweeper]):
    async def sweep(self, weights: Floats, settings: PassSettings) -> tuple[Floats, PassStatistics]:
        """Sweeps a copy of the weights over its shard, and returns the change."""
        change = writable_copy(weights)
        statistics = await run_pass(self.local.sweep(change, settings))
        change -= weights
        return change, dataclasses.replace(statistics, work=statistics.work + weights.size)

    async def measure(self, weights: Floats) -> PassStatistics:
        return await run_pass(self.local.measure(weights))

    def local_result(self) -> object:
        return self.local.local_result()
