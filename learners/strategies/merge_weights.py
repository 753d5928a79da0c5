"""Strategies in which every shard makes its pass at once, and the changes are then merged.

Each shard starts from the same weights, and the weights move by the mean of the shards' changes.
The strategies differ in how a shard allows for the others.
"""

import dataclasses
import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import chares
from chares.learners.strategies.chain import Chain
from chares.learners.strategies.momentum import Momentum
from chares.learners.strategies.shard_worker import ShardWorker, fewest_shards, own_copy, run_pass
from chares.learners.strategies.sharded_problems import (
    Assignment,
    DataShape,
    PassSettings,
    PassStatistics,
    ShardedStrategy,
    Solver,
)
from chares.learners.strategies.stopping import solver_over
from chares.learners.strategies.strategy import ProblemKind
from chares.native.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class Merge(ShardedStrategy):
    momentum: bool = True

    @abstractmethod
    def share(self, shards: int) -> PassSettings: ...

    def default_shards(self, shape: DataShape, ranks: int, problems: int) -> int:
        return ranks * math.ceil(fewest_shards(shape) / ranks)

    async def start(self, problems: Sequence[Assignment], shards: int | None) -> list[Solver]:
        count = len(problems[0].shards)
        if count == 1:  # with nothing to merge, every strategy is the serial algorithm
            return await Chain().start(problems, shards)

        def star(each: Assignment) -> StarTopology:
            replicas = chares.create_array(MergeWorker, count, [each])
            return StarTopology(replicas, self.share(count), Momentum(each.problem, self.momentum))

        return [solver_over(star(each), each) for each in problems]

    def describe(self) -> str:
        return "Fit ⇉ MergeWorker[every shard] ⇉ Fit, broadcasting weights and reducing changes"


class Average(Merge):
    """Solution 2 of Jindal, Roth and Kale: each shard works as if alone, and the weights average.

    As printed, each shard keeps its whole change in α, which solves the SVM with C / shards.
    Here α is averaged along with the weights, so that it solves the problem as stated.
    """

    accepts = ProblemKind.EXACT_SWEEP, ProblemKind.ONLINE_SWEEP, ProblemKind.PLAIN_SWEEP

    def share(self, shards: int) -> PassSettings:
        return PassSettings(keep=1 / shards)


class CoCoA(Merge):
    """CoCoA+ (Ma et al., 2015): each shard steps as if all did the same, and the steps add up."""

    accepts = (ProblemKind.EXACT_SWEEP,)

    def share(self, shards: int) -> PassSettings:
        return PassSettings(coupling=shards)


@chares.saved_as("chares:StarRoute")
@dataclass
class StarTopology:
    replicas: Any
    share: PassSettings
    momentum: Momentum

    async def sweep(self) -> PassStatistics:
        share = dataclasses.replace(self.share, momentum=self.momentum.leap())
        weights = self.momentum.weights
        merged: tuple[Floats, PassStatistics] = await self.replicas.propose.reduce(
            chares.SUM, weights, share
        )
        change, statistics = merged
        change /= len(self.replicas)
        weights += change
        self.momentum.land(weights, statistics)
        return statistics

    async def measure(self) -> PassStatistics:
        statistics: PassStatistics = await self.replicas.measure.reduce(
            chares.SUM, self.momentum.weights
        )
        return statistics

    async def peek(self) -> Any:
        return self.momentum.weights

    async def finish(self) -> Floats:
        owned = await self.replicas.local_result()
        await chares.destroy(self.replicas)
        return self.momentum.finish(owned)

    async def discard(self) -> None:
        await chares.destroy(self.replicas)


@chares.saved_as("chares:MergeWorker")
class MergeWorker(ShardWorker):
    async def propose(self, weights: Floats, share: PassSettings) -> tuple[Floats, PassStatistics]:
        improved = own_copy(weights)
        statistics = await run_pass(self.part.sweep(improved, share))
        improved -= weights
        return improved, dataclasses.replace(statistics, work=statistics.work + weights.size)

    async def measure(self, weights: Floats) -> PassStatistics:
        statistics: PassStatistics = await run_pass(self.part.measure(weights))
        return statistics
