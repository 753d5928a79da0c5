"""Strategies in which every shard makes its pass at once, and the changes are then merged.

Each shard starts from the same weights, and the weights move by the mean of the shards' changes.
The strategies differ in how a shard allows for the others.
"""

import dataclasses
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

import chares
from chares.learners.protocols import Assignment, Problem, Shape, Share, Tally
from chares.learners.strategies.chain import Chain
from chares.learners.strategies.worker import Worker, run_pass
from chares.native.arrays import Floats, aligned_copy


class Merge(ABC):
    @abstractmethod
    def share(self, shards: int) -> Share: ...

    def default_shards(self, shape: Shape, ranks: int) -> int:
        return max(ranks, Chain().default_shards(shape, ranks))

    def default_passes(self, shards: int) -> int:
        return Chain().default_passes(shards) * shards

    def create(self, assignments: list[Assignment]) -> list["Star"]:
        shards = len(assignments[0].shards)
        return [
            Star(each.problem, chares.create_array(Replica, shards, each), self.share(shards))
            for each in assignments
        ]

    def describe(self) -> str:
        return "Fit ⇉ Replica[every shard] ⇉ Fit, broadcasting weights and reducing changes"


@dataclass(frozen=True)
class Average(Merge):
    """Solution 2 of Jindal, Roth and Kale: each shard works as if alone, and the weights average.

    As printed, each shard keeps its whole change in α, which solves the SVM with C / shards.
    Here α is averaged along with the weights, so that it solves the problem as stated.
    """

    def share(self, shards: int) -> Share:
        return Share(keep=1 / shards)


@dataclass(frozen=True)
class CoCoA(Merge):
    """CoCoA+ (Ma et al., 2015): each shard steps as if all did the same, and the steps add up."""

    def share(self, shards: int) -> Share:
        return Share(coupling=shards)


@dataclass
class Star:
    problem: Problem
    replicas: Any
    share: Share
    weights: Floats | None = None  # made where the fit runs, and not sent there

    async def sweep(self) -> Tally:
        weights = self._weights()
        change, tally = await self.replicas.propose.reduce(chares.SUM, weights, self.share)
        change /= len(self.replicas)
        weights += change
        assert isinstance(tally, Tally)
        return tally

    async def measure(self) -> Tally:
        tally: Tally = await self.replicas.measure.reduce(chares.SUM, self._weights())
        return tally

    async def finish(self) -> Floats:
        await self.replicas.release()
        weights, self.weights = self._weights(), None
        return self.problem.trim(weights)

    def _weights(self) -> Floats:
        if self.weights is None:
            self.weights = self.problem.first_weights()
        return self.weights


class Replica(Worker):
    def __init__(self, assignment: Assignment) -> None:
        super().__init__(assignment, self.index)

    async def propose(self, weights: Floats, share: Share) -> tuple[Floats, Tally]:
        improved = aligned_copy(weights)
        tally = await run_pass(self.part.sweep(improved, share))
        change = np.subtract(improved, weights, out=weights)
        return change, dataclasses.replace(tally, work=tally.work + weights.size)

    async def measure(self, weights: Floats) -> Tally:
        return await run_pass(self.part.measure(weights))
