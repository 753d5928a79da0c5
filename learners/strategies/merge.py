"""Strategies in which every shard makes its pass at once, and the changes are then merged.

Each shard starts from the same weights, and the weights move by the mean of the shards' changes.
The strategies differ in how a shard allows for the others.
"""

import dataclasses
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal

import chares
from chares.learners.strategies.chain import Chain
from chares.learners.strategies.epochs import graph_over
from chares.learners.strategies.momentum import Momentum
from chares.learners.strategies.problems import (
    Assignment,
    DataShape,
    PassSettings,
    PassStatistics,
    Solver,
)
from chares.learners.strategies.worker import ShardWorker, fewest_shards, own_copy, run_pass
from chares.native.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class Merge(ABC):
    momentum: bool = True

    @abstractmethod
    def share(self, shards: int) -> PassSettings: ...

    @property
    def serves(self) -> Literal["sweeps"]:
        return "sweeps"

    def default_shards(self, shape: DataShape, ranks: int, problems: int) -> int:
        return ranks * math.ceil(fewest_shards(shape) / ranks)

    async def create(
        self, assignments: list[Assignment], starts: list[Floats] | None
    ) -> list[Solver]:
        shards = len(assignments[0].shards)
        if shards == 1:  # with nothing to merge, every strategy is the serial algorithm
            return await Chain().create(assignments, starts)

        def star(each: Assignment) -> StarRoute:
            replicas = chares.create_array(MergeWorker, shards, [each])
            return StarRoute(replicas, self.share(shards), Momentum(each.problem, self.momentum))

        return [graph_over(star(each), each) for each in assignments]

    def describe(self) -> str:
        return "Fit ⇉ Replica[every shard] ⇉ Fit, broadcasting weights and reducing changes"


class Average(Merge):
    """Solution 2 of Jindal, Roth and Kale: each shard works as if alone, and the weights average.

    As printed, each shard keeps its whole change in α, which solves the SVM with C / shards.
    Here α is averaged along with the weights, so that it solves the problem as stated.
    """

    def share(self, shards: int) -> PassSettings:
        return PassSettings(keep=1 / shards)


class CoCoA(Merge):
    """CoCoA+ (Ma et al., 2015): each shard steps as if all did the same, and the steps add up."""

    def share(self, shards: int) -> PassSettings:
        return PassSettings(coupling=shards)


@chares.saved_as("chares:StarRoute")
@dataclass
class StarRoute:
    replicas: Any
    share: PassSettings
    momentum: Momentum

    async def sweep(self) -> PassStatistics:
        share = dataclasses.replace(self.share, momentum=self.momentum.leap())
        weights = self.momentum.weights
        merged: tuple[Floats, PassStatistics] = await self.replicas.propose.reduce(
            chares.SUM, weights, share
        )
        change, tally = merged
        change /= len(self.replicas)
        weights += change
        self.momentum.land(weights, tally)
        return tally

    async def measure(self) -> PassStatistics:
        tally: PassStatistics = await self.replicas.measure.reduce(
            chares.SUM, self.momentum.weights
        )
        return tally

    async def peek(self) -> Any:
        return self.momentum.weights

    async def finish(self) -> Floats:
        owned = await self.replicas.own()
        await chares.destroy(self.replicas)
        return self.momentum.finish(owned)

    async def discard(self) -> None:
        await chares.destroy(self.replicas)


@chares.saved_as("chares:MergeWorker")
class MergeWorker(ShardWorker):
    async def propose(self, weights: Floats, share: PassSettings) -> tuple[Floats, PassStatistics]:
        improved = own_copy(weights)
        tally = await run_pass(self.part.sweep(improved, share))
        improved -= weights
        return improved, dataclasses.replace(tally, work=tally.work + weights.size)

    async def measure(self, weights: Floats) -> PassStatistics:
        tally: PassStatistics = await run_pass(self.part.measure(weights))
        return tally
